// One warp takes 16 channels through the expansion and the depthwise convolution, row by row down the tile.
//
// The expansion's weights are the MMAs' left operand. So a thread gets two channels of C::kRun adjacent
// pixels, which is just what dp4a wants, and the wide tensor never leaves the registers.
#pragma once

#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/separable/reader.cuh"
#include "backends/cuda/stem/pairs.cuh"

namespace octavo::cuda::separable {

// As mma() with signed weights on the left, but it adds to other registers than it writes, and takes 16 or 32
// bytes of depth.
// clang-format off
#define OCTAVO_MMA_ONTO(shape, type, operands)                                                              \
  asm volatile("mma.sync.aligned." shape ".row.col.s32.s8." type ".s32 {%0, %1, %2, %3}, " operands         \
               ", {%10, %11, %12, %13};"                                                                    \
               : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])                                 \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]),                          \
                 "r"(onto[0]), "r"(onto[1]), "r"(onto[2]), "r"(onto[3]))
#define OCTAVO_MMA_OF(type)                                                                                 \
  if (whole) OCTAVO_MMA_ONTO("m16n8k32", type, "{%4, %5, %6, %7}, {%8, %9}");                               \
  else OCTAVO_MMA_ONTO("m16n8k16", type, "{%4, %5}, {%8}")
// clang-format on

template <class Right>
OCTAVO_INLINE void mma_onto(int* sums, const int* onto, const u32* a, const u32* b, bool whole) {
  if constexpr (kSame<Right, s8>) {
    OCTAVO_MMA_OF("s8");
  } else {
    OCTAVO_MMA_OF("u8");
  }
}

// The codes of two pixels, from their sums by channel and then pixel.
template <class Link>
OCTAVO_INLINE u32 codes_of_sums(const int (&sums)[4], const PairTerms& terms, const InnerLink& link) {
  const auto real = [&](int i) { return Link::kFloats ? __int_as_float(sums[i]) : float(sums[i]); };
  return stem::paired_codes<typename Link::Steps>({real(0), real(2), real(1), real(3)}, terms.scale,
                                                  terms.bias, link.constants, link.quantizer);
}

template <class C>
class Group {
 public:
  // Loads only constants. `group` counts through all blocks.
  OCTAVO_INLINE Group(const Params& p, int group) : terms_(p.depthwise.terms[8 * group + lane() / 4]) {
    if constexpr (kExpands) {
      front_terms_ = p.front.terms[8 * group + lane() / 4];
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice)
        fragments_[slice] =
            load_vector<4>(p.front.weights + (group * kSlices * 32 + lane()) * 4 + slice * 128);
    }
    const u32* taps = p.depthwise.weights + group * C::kHeight * kRowWords * 16 + lane() / 4 * 2;
#pragma unroll
    for (int i = 0; i < C::kHeight * kRowWords; ++i)
      taps_[i / kRowWords][i % kRowWords] = load_vector<2>(taps + 16 * i);
  }

  // `place` is the group's among those of the block.
  OCTAVO_INLINE void run(const Params& p, const Tile<C>& tile, Reader<C> reader, int place) const {
    if (!kExpands) reader.addresses[0] += place * Tile<C>::kPlaneBytes;
    // An odd group swaps its pairs of channels about, which keeps read_slabs() out of the even one's banks.
    const u32 first = p.slabs_at + place * kGroupBytes + (lane() * 4 ^ place % 2 * 32);
    char* to = shared_memory + (C::kRows == 0 ? stem::opaque(first) : first);
    constexpr int kKept = C::kHeight - C::kStrideY;
    Row window[C::kHeight];
#pragma unroll
    for (int i = 0; i < kKept; ++i) window[i] = make_row(p, reader);
    const auto step = [&] {
#pragma unroll
      for (int i = kKept; i < C::kHeight; ++i) window[i] = make_row(p, reader);
#pragma unroll
      for (int slab = 0; slab < Tile<C>::kOutputs / 2; ++slab, to += Tile<C>::kSlabBytes)
        *reinterpret_cast<u32*>(to) = convolve(p, window, 2 * slab);
#pragma unroll
      for (int i = 0; i < kKept; ++i) window[i] = window[i + C::kStrideY];
    };
    if constexpr (C::kRows > 0) {
#pragma unroll
      for (int row = 0; row < C::kRows; ++row) step();
    } else {
      // Unrolled over its height, a small window moves by renaming registers.
      constexpr int kUnrolled = C::kStrideY == 1 && C::kHeight <= 3 ? C::kHeight : 1;
      int left = tile.rows;
#pragma unroll 1
      for (; left >= kUnrolled; left -= kUnrolled) {
#pragma unroll
        for (int turn = 0; turn < kUnrolled; ++turn) step();
      }
#pragma unroll 1
      for (; kUnrolled > 1 && left > 0; --left) step();
    }
  }

 private:
  using Expansion = typename C::Expansion;
  using Depthwise = typename C::Depthwise;
  static constexpr bool kExpands = Reader<C>::kExpands;
  static constexpr int kUnits = C::kPlanes * Expansion::kTapsY * Expansion::kTapsX;
  static constexpr int kSlices = kExpands ? (kUnits + 1) / 2 : 1, kRowWords = (C::kWidth + 3) / 4;
  // The pairs that a thread makes, and those that its windows reach. Each is a word, by pixel and channel.
  static constexpr int kPairs = C::kRun / 2, kReach = (C::kRun - C::kStrideX + C::kWidth + 1) / 2;

  // For each channel, the four codes from each even column.
  struct Row {
    u32 runs[2][kReach];
  };

  OCTAVO_INLINE void expand(const Params& p, const Reader<C>& reader, u32* pairs) const {
    int sums[kPairs][4];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int first = 0; first < kPairs; first += 2) {
        u32 pixels[4];
        read_matrices<(kPairs > 1 ? 4 : 2)>(pixels, reader.address(first, slice));
#pragma unroll
        for (int pair = first; pair < first + 2 && pair < kPairs; ++pair)
          mma_onto<typename Expansion::Input>(sums[pair], slice == 0 ? front_terms_.offsets : sums[pair],
                                              fragments_[slice].words, pixels + pair % 2 * 2,
                                              2 * slice + 1 < kUnits);
      }
    }
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair)
      pairs[pair] = codes_of_sums<Expansion>(sums[pair], front_terms_, p.front);
  }

  OCTAVO_INLINE Row make_row(const Params& p, Reader<C>& reader) const {
    const u32 padding = Depthwise::kInputZero ? repeat_byte(p.depthwise.zero_point) : 0;
    const bool in_image = u32(reader.y) < p.input_size.y;
    u32 pairs[kReach];
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) pairs[pair] = padding;
    // Without a branch, the few rows of a small tile overlap.
    if (C::kRows > 0 || in_image) {
      u32 made[4];
      if constexpr (kExpands) {
        expand(p, reader, made);
      } else {
        read_transposed(made, reader.address(0, 0));
      }
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const u32 inside = in_image ? reader.inside[pair] : 0;
        pairs[pair] = made[pair] & inside | padding & ~inside;
      }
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
      const int channel = i / 2, x = (first + i % 2) * C::kStrideX, shift = x % 2;
      sums[i] = terms_.offsets[2 * channel];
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
    return codes_of_sums<Depthwise>(sums, terms_, p.depthwise);
  }

  PairTerms front_terms_, terms_;
  Vector<u32, 4> fragments_[kSlices];
  Vector<u32, 2> taps_[C::kHeight][kRowWords];
};

}  // namespace octavo::cuda::separable
