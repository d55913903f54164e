// A lane's way down the input's tile.
#pragma once

#include "backends/cuda/separable/tile.cuh"
#include "backends/cuda/stem/pairs.cuh"

namespace octavo::cuda::separable {

// A *pair* is two adjacent pixels. An MMA takes one pair for each quarter of the lanes.
template <class C>
struct Reader {
  static constexpr bool kExpands = Tile<C>::kFront != Front::kNothing,
                        kCells = Tile<C>::kFront == Front::kCells;
  static constexpr int kPairs = C::kRun / 2, kTapPairs = (C::Expansion::kTapsX + 1) / 2;
  // The taps of cells move a pixel across the gaps of place_of_column(), so each needs an address of its own.
  static constexpr int kAddresses = kCells ? (kPairs + 1) / 2 * kTapPairs : 1;

  u32 inside[kPairs];  // Each half is set if its pixel's column is not padding.
  u32 addresses[kAddresses];
  int y;

  // The compiler would compute these anew in every row, to save their registers, unless they are opaque.
  OCTAVO_INLINE Reader(const Params& p, const Tile<C>& tile) : y(tile.top) {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const u32 x = tile.left + quarter() * C::kRun + 2 * pair;
      inside[pair] =
          stem::opaque((x < p.input_size.x ? 0xffff : 0) | (x + 1 < p.input_size.x ? 0xffff0000 : 0));
    }
    // For an MMA, lanes 0 to 7 name the pixels' first 16 bytes of depth and lanes 8 to 15 the rest. The
    // others do that for the next pair, if there is one.
    const int half = lane() / 8 % 2, pair = (kExpands ? lane() / 16 : lane() / 8) % kPairs;
    const int x = lane() % 8 / 2 * C::kRun + 2 * pair + lane() % 2, plane = kExpands && !kCells ? half : 0;
#pragma unroll
    for (int i = 0; i < kAddresses; ++i) {
      const int column = x + (kCells ? i / kTapPairs * 4 + i % kTapPairs * 2 + half : 0);
      addresses[i] = stem::opaque(hopper::shared_address(shared_memory) + plane * Tile<C>::kPlaneBytes +
                                  16 * place_of_column(column));
    }
  }

  // For ldmatrix, of an even pair and 32 bytes of depth.
  OCTAVO_INLINE u32 address(int pair, int slice) const {
    return kCells
               ? addresses[pair / 2 * kTapPairs + slice % kTapPairs] + slice / kTapPairs * Tile<C>::kRowBytes
               : addresses[0] + 32 * pair + 2 * slice * Tile<C>::kPlaneBytes;
  }

  OCTAVO_INLINE void next_row() {
    ++y;
#pragma unroll
    for (u32& address : addresses) address += Tile<C>::kRowBytes;
  }
};

}  // namespace octavo::cuda::separable
