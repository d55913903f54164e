// One warp takes 16 channels through the expansion and the depthwise convolution, row by row down the tile.
//
// The expansion's weights are the MMAs' left operand. So a thread gets two channels of C::kRun adjacent
// pixels, which is just what dp4a wants, and the wide tensor never leaves the registers.
#pragma once

#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/separable/tile.cuh"
#include "backends/cuda/stem/pairs.cuh"

namespace octavo::cuda::separable {

template <class C>
class Group {
 public:
  // Loads only constants. `group` counts through all blocks.
  OCTAVO_INLINE Group(const Params& p, int group)
      : front_terms_(kExpands ? p.front.filters : p.depthwise.filters, 16 * group + lane() / 4 * 2),
        terms_(p.depthwise.filters, 16 * group + lane() / 4 * 2) {
    const u32* expansion =
        static_cast<const u32*>(p.front.filters.weights) + group * kSlices * 128 + lane() * 4;
#pragma unroll
    for (int slice = 0; kExpands && slice < kSlices; ++slice)
      fragments_[slice] = load_vector<4>(expansion + slice * 128);
    const u32* taps =
        static_cast<const u32*>(p.depthwise.filters.weights) + group * C::kHeight * kRowWords * 16;
#pragma unroll
    for (int i = 0; i < C::kHeight * kRowWords; ++i)
      taps_[i / kRowWords][i % kRowWords] = load_vector<2>(taps + 16 * i + lane() / 4 * 2);
  }

  // `place` is the group's among those of the block.
  OCTAVO_INLINE void run(const Params& p, const Tile<C>& tile, int place) const {
    Reader reader(p, tile, place);
    // An odd group swaps its pairs of channels about, which keeps read_slabs() out of the even one's banks.
    char* to = shared_memory + kept(p.slabs_at + place * kGroupBytes + (lane() * 4 ^ place % 2 * 32));
    constexpr int kKept = C::kHeight - C::kStrideY;
    Row window[C::kHeight];
#pragma unroll
    for (int i = 0; i < kKept; ++i) window[i] = make_row(p, reader);
    // Unrolled over the window's height, a small window moves by renaming registers.
    constexpr int kUnrolled = C::kStrideY == 1 && C::kHeight <= 3 ? C::kHeight : 1;
#pragma unroll 1
    for (int left = tile.rows;;) {
#pragma unroll
      for (int turn = 0; turn < kUnrolled; ++turn) {
#pragma unroll
        for (int i = kKept; i < C::kHeight; ++i) window[i] = make_row(p, reader);
#pragma unroll
        for (int slab = 0; slab < Tile<C>::kOutputs / 2; ++slab, to += Tile<C>::kSlabBytes)
          *reinterpret_cast<u32*>(to) = convolve(p, window, 2 * slab);
        if (--left == 0) return;
#pragma unroll
        for (int i = 0; i < kKept; ++i) window[i] = window[i + C::kStrideY];
      }
    }
  }

 private:
  using Expansion = typename C::Expansion;
  using Depthwise = typename C::Depthwise;
  static constexpr bool kExpands = Tile<C>::kFront != Front::kNothing,
                        kCells = Tile<C>::kFront == Front::kCells;
  static constexpr int kSlices = kExpands ? (C::kPlanes * Expansion::kTapsY * Expansion::kTapsX + 1) / 2 : 1;
  static constexpr int kRowWords = (C::kWidth + 3) / 4;
  // A *pair* is a word of two adjacent pixels by two channels. A thread makes some, and its windows reach
  // more.
  static constexpr int kPairs = C::kRun / 2, kReach = (C::kRun - C::kStrideX + C::kWidth + 1) / 2;

  // For each channel, the four codes from each even column.
  struct Row {
    u32 runs[2][kReach];
  };

  // What a lane needs to take the next row of the input's tile.
  struct Reader {
    // The taps of cells move a pixel across the gaps of place_of_column(), so each needs an address of its
    // own.
    static constexpr int kTapPairs = (Expansion::kTapsX + 1) / 2,
                         kAddresses = kCells ? (kPairs + 1) / 2 * kTapPairs : 1;
    u32 inside[kPairs];  // Masks of the pixels that are not padding.
    u32 addresses[kAddresses];
    int y;

    OCTAVO_INLINE Reader(const Params& p, const Tile<C>& tile, int place) : y(tile.top) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const u32 x = tile.left + quarter() * C::kRun + 2 * pair;
        inside[pair] = kept((x < p.input_size.x ? 0xffff : 0) | (x + 1 < p.input_size.x ? 0xffff0000 : 0));
      }
      // For an MMA, lanes 0 to 7 name the pixels' first 16 bytes of depth and lanes 8 to 15 the rest. The
      // others do that for the next pair, if there is one.
      const int half = lane() / 8 % 2, pair = (kExpands ? lane() / 16 : lane() / 8) % kPairs;
      const int x = lane() % 8 / 2 * C::kRun + 2 * pair + lane() % 2;
      const int plane = kCells ? 0 : kExpands ? half : place;
#pragma unroll
      for (int i = 0; i < kAddresses; ++i) {
        const int column = x + (kCells ? i / kTapPairs * 4 + i % kTapPairs * 2 + half : 0);
        addresses[i] = kept(hopper::shared_address(shared_memory) + plane * Tile<C>::kPlaneBytes +
                            16 * place_of_column(column));
      }
    }

    // Of an even pair.
    OCTAVO_INLINE u32 address(int pair, int slice) const {
      return kCells ? addresses[pair / 2 * kTapPairs + slice % kTapPairs] +
                          slice / kTapPairs * Tile<C>::kRowBytes
                    : addresses[0] + 32 * pair + 2 * slice * Tile<C>::kPlaneBytes;
    }

    OCTAVO_INLINE void next_row() {
      ++y;
#pragma unroll
      for (u32& address : addresses) address += Tile<C>::kRowBytes;
    }
  };

  // The compiler would otherwise compute such a value anew in every row, to save a register.
  static OCTAVO_INLINE u32 kept(u32 value) { return __shfl_sync(~0u, value, lane()); }

  OCTAVO_INLINE void expand(const Params& p, const Reader& reader, u32* pairs) const {
    int sums[kPairs][4];
#pragma unroll
    for (int i = 0; i < 4 * kPairs; ++i)
      sums[i / 4][i % 4] = front_terms_.offset(i % 4 / 2, p.front.filters.zero_point, 0);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int pair = 0; pair < kPairs; pair += 2) {
        u32 pixels[4];
        read_matrices<(kPairs > 1 ? 4 : 2)>(pixels, reader.address(pair, slice));
#pragma unroll
        for (int i = 0; i < 2 && i < kPairs; ++i)
          mma<s8, typename Expansion::Input>(sums[pair + i], fragments_[slice].words, pixels[2 * i],
                                             pixels[2 * i + 1]);
      }
    }
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const int by_pixel[] = {sums[pair][0], sums[pair][2], sums[pair][1], sums[pair][3]};
      pairs[pair] = stem::paired_codes<typename Expansion::Steps>(by_pixel, front_terms_, p.front.constants,
                                                                  p.front.quantizer);
    }
  }

  OCTAVO_INLINE Row make_row(const Params& p, Reader& reader) const {
    const u32 padding = Depthwise::kInputZero ? repeat_byte(p.depthwise.filters.zero_point) : 0;
    u32 pairs[kReach];
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) pairs[pair] = padding;
    if (u32(reader.y) < p.input_size.y) {
      u32 made[4];
      if constexpr (kExpands) {
        expand(p, reader, made);
      } else {
        read_transposed(made, reader.address(0, 0));
      }
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair)
        pairs[pair] = made[pair] & reader.inside[pair] | padding & ~reader.inside[pair];
    }
    reader.next_row();
    // The host lets a window reach past the tile's columns only where the image ends.
#pragma unroll
    for (int pair = kPairs; pair < kReach; ++pair) {
      const u32 borrowed = __shfl_down_sync(~0u, pairs[pair % kPairs], pair / kPairs);
      pairs[pair] = quarter() + pair / kPairs < 4 ? borrowed : padding;
    }
    Row made;
#pragma unroll
    for (int i = 0; i < 2 * kReach; ++i)
      made.runs[i % 2][i / 2] =
          __byte_perm(pairs[i / 2], pairs[min(i / 2 + 1, kReach - 1)], i % 2 == 0 ? 0x6420 : 0x7531);
    return made;
  }

  // The pair of outputs from `first`. One at an odd column moves its weights rather than its codes.
  OCTAVO_INLINE u32 convolve(const Params& p, const Row (&window)[C::kHeight], int first) const {
    int sums[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int channel = i % 2, x = (first + i / 2) * C::kStrideX, shift = x % 2;
      sums[i] = terms_.offset(channel, p.depthwise.filters.zero_point, 0);
#pragma unroll
      for (int y = 0; y < C::kHeight; ++y) {
#pragma unroll
        for (int word = 0; word <= kRowWords; ++word) {
          if (4 * word >= shift + C::kWidth) break;
          const u32 lower = word > 0 ? taps_[y][word - 1].words[channel] : 0;
          const u32 upper = word < kRowWords ? taps_[y][word].words[channel] : 0;
          sums[i] = dot4<typename Depthwise::Input>(window[y].runs[channel][x / 2 + 2 * word],
                                                    shift == 0 ? upper : __byte_perm(lower, upper, 0x6543),
                                                    sums[i]);
        }
      }
    }
    return stem::paired_codes<typename Depthwise::Steps>(sums, terms_, p.depthwise.constants,
                                                         p.depthwise.quantizer);
  }

  FilterTerms<Expansion, 2> front_terms_;
  FilterTerms<Depthwise, 2> terms_;
  Vector<u32, 4> fragments_[kSlices];
  Vector<u32, 2> taps_[C::kHeight][kRowWords];
};

}  // namespace octavo::cuda::separable
