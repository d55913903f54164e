// Rows of a head in shared memory, as the tensor cores want them: swizzled panels that lie side by side.
// Whatever is past the end of a row or of the sequence becomes 0, so no NaN from there reaches a product.
#pragma once

#include "backends/cuda/attention/kernels/work.cuh"
#include "backends/cuda/hopper/kernels/ptx.cuh"
#include "backends/cuda/pieces.cuh"

namespace octavo::cuda::attention {

template <int kRows, int kElements>
struct alignas(1024) Panels {
  static constexpr int kPanel = panel_of(kElements), kCount = (kElements + kPanel - 1) / kPanel;
  static constexpr int kRowBytes = 2 * kPanel, kPanelBytes = kRows * kRowBytes;
  char bytes[kCount * kPanelBytes];

  static constexpr int bytes_in(int rows) { return kCount * rows * kRowBytes; }
  // Of an element in row 0.
  static constexpr u32 offset_of(u32 element) {
    return element / kPanel * kPanelBytes + element % kPanel * 2;
  }
  static constexpr u32 swizzle_of(u32 row) { return row * kRowBytes / 128 % (kRowBytes / 16) * 16; }

  OCTAVO_INLINE u64 descriptor() const {
    return hopper::describe_operand<kRowBytes>(hopper::shared_address(bytes));
  }

  // By the copy engine, for one thread. An axis that broadcasts has one position in the map.
  OCTAVO_INLINE void copy(hopper::Barrier& done, const hopper::TensorMap& map, const Rows& rows, u64 policy,
                          int sequence, int head, int row, int to_row = 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      hopper::copy_patch({hopper::shared_address(bytes + i * kPanelBytes) + to_row * kRowBytes, done}, &map,
                         policy, i * kPanel, row, rows.head != 0 ? head : 0,
                         rows.sequence != 0 ? sequence : 0);
  }

  // For the whole block. Only `rows` rows exist.
  template <int kThreads>
  OCTAVO_INLINE void fetch(const char* from, s64 pitch, int rows) {
    constexpr int kPieces = padded(kElements) / 8, kAtOnce = kThreads / kPieces;
    const int piece = threadIdx.x % kPieces, first = threadIdx.x / kPieces;
    const int size = kElements == 8 * kPieces ? 16 : max(0, min(2 * kElements - 16 * piece, 16));
    if (kThreads % kPieces != 0 && first >= kAtOnce) return;
    from += first * pitch + 16 * piece;
#pragma unroll
    for (int done = 0; done < kRows; done += kAtOnce, from += kAtOnce * pitch) {
      const int row = first + done;
      if (done + kAtOnce > kRows && row >= kRows) break;
      const u32 to = row * kRowBytes + (offset_of(8 * piece) ^ swizzle_of(kAtOnce % 8 == 0 ? first : row));
      fetch_piece(bytes + to, from, done < rows - first ? size : 0);
    }
  }

  // What this lane gives ldmatrix for a square of 16. Its quarters come down the columns, or along the rows.
  template <bool kAlongRows = false>
  OCTAVO_INLINE const char* line_of(int row, int element) const {
    const u32 lane = threadIdx.x % 32, lower = kAlongRows ? lane / 16 : lane / 8 % 2,
              right = kAlongRows ? lane / 8 % 2 : lane / 16;
    const u32 within = (8 * lower + lane % 8) * kRowBytes + (16 * right ^ swizzle_of(lane % 8));
    return bytes + row * kRowBytes + element / kPanel * kPanelBytes + (within ^ element % kPanel * 2);
  }
};

// Panels::copy() with an item's own arguments. A map of packed tokens has a window for each token, which ends
// there. So the copy engine stops at the end of the sequence, and not in the next one.
template <class Config, class Tile>
OCTAVO_INLINE void copy_tile(Tile& tile, hopper::Barrier& done, const hopper::TensorMap& map,
                             const Rows& rows, u64 policy, const Params& p, int sequence, int head, int row,
                             int to_row = 0) {
  tile.copy(done, map, rows, policy, sequence + (Config::kPacked ? p.queries : 0), head,
            row + (Config::kPacked ? p.padding : 0), to_row);
}

}  // namespace octavo::cuda::attention
