// A block's tile, and how the input under it reaches shared memory.
#pragma once

#include "backends/cuda/direct/epilogue.cuh"
#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/hopper/kernels/ptx.cuh"
#include "backends/cuda/separable/params.h"
#include "backends/cuda/stem/cell.cuh"

namespace octavo::cuda::separable {

using hopper::shared_memory;

OCTAVO_INLINE int lane() { return threadIdx.x % 32; }
OCTAVO_INLINE int quarter() { return threadIdx.x % 4; }

// As load_matrices(), for two or four matrices.
template <int kCount>
OCTAVO_INLINE void read_matrices(u32 (&words)[4], u32 line) {
  if constexpr (kCount == 4) {
    load_matrices(words, __cvta_shared_to_generic(line));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(line)
                 : "memory");
  }
}

// The same for four, but lane i gets the 16-bit element i / 4 of lines i % 4 * 2 and the next.
OCTAVO_INLINE void read_transposed(u32 (&words)[4], u32 line) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(line)
               : "memory");
}

template <class C>
struct Tile {
  static constexpr Front kFront = Front(C::kFront);
  static constexpr int kOutputs = C::kRun / C::kStrideX;  // Of one thread in one row.
  static constexpr int kColumns = 4 * C::kRun + C::Expansion::kTapsX - 1;
  static constexpr int kPlaneBytes = plane_bytes(kColumns), kRowBytes = C::kPlanes * kPlaneBytes;
  static constexpr int kSlabBytes = (C::kBlockGroups + 1) / 2 * 2 * kGroupBytes;

  int image, y, x, rows, columns;  // Of the outputs.
  int top, left;                   // The depthwise convolution's first input.

  OCTAVO_INLINE explicit Tile(const Params& p) {
    u32 block = p.reverse ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    x = split_off(block, p.tiles_x) * p.tile.x, y = split_off(block, p.tiles_y) * p.tile.y;
    image = block;
    rows = min(p.tile.y, p.output_size.y - y), columns = min(p.tile.x, p.output_size.x - x);
    top = y * C::kStrideY - p.pad_before.y, left = x * C::kStrideX - p.pad_before.x;
  }

  OCTAVO_INLINE int input_rows() const { return (rows - 1) * C::kStrideY + C::kHeight; }
  OCTAVO_INLINE int slabs() const { return rows * (kOutputs / 2); }

  // Which pixel of the output lane i / 4 holds of each of these slabs, or -1 for none. `first` is a multiple
  // of their count.
  template <int kCount>
  OCTAVO_INLINE void find_pixels(const Params& p, u32 first, bool wanted, int (&pixels)[kCount]) const {
    constexpr int kAcross = kOutputs / 2;
    const int row = first / kAcross,
              column = lane() / 8 * kOutputs + lane() / 4 % 2 + (kCount < kAcross ? first % kAcross * 2 : 0);
    const int corner = (image * p.output_size.y + y + row) * p.output_size.x + x + column;
    const int rows_left = wanted ? rows - row : 0, columns_left = columns - column;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int down = i / kAcross, across = i % kAcross * 2;
      pixels[i] =
          (down < rows_left) & (across < columns_left) ? corner + down * p.output_size.x + across : -1;
    }
  }

  // Waits for the previous kernel, as late as it can, and not for the copies.
  OCTAVO_INLINE void load_input(const Params& p) const {
    if constexpr (kFront == Front::kCells) {
      gather_cells(p);
    } else {
      copy_pixels(p);
    }
  }

 private:
  // What lies outside the image stays as it was: whatever comes of it is replaced by padding.
  OCTAVO_INLINE void copy_pixels(const Params& p) const {
    constexpr int kUnits = kColumns * C::kPlanes,
                  kRowsAtOnce = kUnits < C::kThreads ? C::kThreads / kUnits : 1;
#pragma unroll 1
    for (u32 first = 0; first < kRowsAtOnce * kUnits; first += C::kThreads) {
      const u32 unit = first + threadIdx.x;
      const int plane = unit % C::kPlanes, column = unit / C::kPlanes % kColumns;
      const bool inside = (unit < kRowsAtOnce * kUnits) & (u32(left + column) < p.input_size.x);
      const int end = inside ? min(input_rows(), p.input_size.y - top) : 0;
      int row = max(-top, 0) + unit / kUnits;
      u32 to = hopper::shared_address(shared_memory) + row * kRowBytes + plane * kPlaneBytes +
               16 * place_of_column(column);
      const int pixel = (image * p.input_size.y + top + row) * p.input_size.x + left + column;
      const char* from = address_of<char>(p.input, pixel, 16 * plane);
      const s64 step = s64(kRowsAtOnce * p.input_size.x) * p.input.pitch;
      asm volatile("" : "+r"(to), "+l"(from), "+r"(row));
      wait_for_previous_kernel();
#pragma unroll 1
      for (; row < end; row += kRowsAtOnce, to += kRowsAtOnce * kRowBytes, from += step)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
                     "l"(__cvta_generic_to_global(from))
                     : "memory");
    }
    hopper::commit_fetches();
  }

  OCTAVO_INLINE void gather_cells(const Params& p) const {
    constexpr int kAtOnce = 4;
    wait_for_previous_kernel();
    const u32 count = (input_rows() + C::Expansion::kTapsY - 1) * kColumns;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += kAtOnce * C::kThreads) {
      stem::Cell<typename C::Expansion> cells[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const u32 at = first + i * C::kThreads;
        cells[i].load(p.cells, image, top + at / kColumns, left + at % kColumns, at < count);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const u32 at = first + i * C::kThreads;
        auto* row = reinterpret_cast<uint4*>(shared_memory + at / kColumns * kRowBytes);
        if (at < count) row[place_of_column(at % kColumns)] = cells[i].codes(p.cells);
      }
    }
  }
};

}  // namespace octavo::cuda::separable
