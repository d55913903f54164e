// A thread's share of a tile: its sums, and where in the output they belong.
#pragma once

#include "backends/cuda/convert.cuh"
#include "backends/cuda/hopper/kernels/ptx.cuh"

namespace octavo::cuda::hopper {

// A position of the grid. `index` counts through all images.
struct Position {
  int index, image, y, x;
  bool valid;
};

// Each MMA leaves a thread two rows, 8 apart, of C::kTileN / 4 columns.
template <class C>
struct Sums {
  static constexpr int kRows = 2 * C::kMmas, kParts = C::kTileN / C::kMmaN;
  typename C::Sum parts[C::kMmas][kParts][C::kMmaN / 2];

  // Adds the product of 32 bytes of depth to MMA m's sums. `b` has rows of C::kTileK bytes.
  OCTAVO_INLINE void multiply(int m, u64 a, u64 b, bool accumulate) {
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      C::mma(parts[m][part], a, advance(b, part * C::kMmaN * C::kTileK), accumulate);
  }

  OCTAVO_INLINE void wait() {
    mma_wait<0>();
#pragma unroll
    for (int i = 0; i < C::kMmas * kParts; ++i) {
#pragma unroll
      for (auto& sum : parts[i / kParts][i % kParts]) pin(sum);
    }
  }

  // Channel i of this thread's four in the group of 16 columns that starts at `column`.
  OCTAVO_INLINE typename C::Sum at(int row, int column, int i) const {
    return parts[row / 2][column / C::kMmaN][column % C::kMmaN / 2 + i / 2 * 4 + row % 2 * 2 + i % 2];
  }
};

OCTAVO_INLINE int quarter() { return threadIdx.x % 4; }

// With mma.sync, C::kWarpsN warps lie side by side in a block, and each has C::kTileN columns of its own.
template <class C>
constexpr int block_columns() {
  if constexpr (requires { C::kWarpsN; }) return C::kWarpsN * C::kTileN;
  return C::kTileN;
}

// The first column of this warp within its block.
template <class C>
OCTAVO_INLINE u32 warp_column() {
  return threadIdx.x / 32 % (block_columns<C>() / C::kTileN) * C::kTileN;
}

// And within the product.
template <class C>
OCTAVO_INLINE u32 first_column() {
  return blockIdx.x * block_columns<C>() + warp_column<C>();
}

// Calls body<first column, channels in one thread>().
template <class C, class Body>
OCTAVO_INLINE void for_each_span(Body body) {
  unroll<C::kTileN / 16>([&]<int kGroup>(Index<kGroup>) {
    constexpr int kSpan = span_at(16 * kGroup, C::kTileN, C::kSpan);
    if constexpr (16 * kGroup % kSpan == 0) body.template operator()<16 * kGroup, kSpan / 4>();
  });
}

// Where a thread's channels of one span and row lie in the output.
struct Target {
  u32 pixel;
  int channel;  // Less the span's column, which kSpanOffset stands for, unless there are phases.
  bool valid;

  template <class T>
  OCTAVO_INLINE char* in(const Port& port) const {
    return port.data + u64(pixel) * u32(port.pitch) + s64(channel) * sizeof(T);
  }
};

// Written into the instruction. The compiler would otherwise keep a 64-bit sum in registers for every span.
template <class C, class T, int kColumn>
constexpr int kSpanOffset = C::kPhased ? 0 : kColumn * sizeof(T);

template <class C>
OCTAVO_INLINE Target target_of(const ProductParams& p, const Position& row, int column, int own) {
  if constexpr (C::kPhased) {
    u32 phase = first_column<C>() + column;
    const int channel = split_off(phase, p.phase_filters) + quarter() * own;
    const u32 x = row.x * p.x.phases.value + p.x.origin + split_off(phase, p.x.phases);
    const u32 y = row.y * p.y.phases.value + p.y.origin + phase;
    return {(row.image * p.y.output + y) * p.x.output + x, channel,
            row.valid && channel < p.filters && phase < p.y.phases.value && y < p.y.output && x < p.x.output};
  } else {
    const int channel = first_column<C>() + quarter() * own;
    return {u32(row.index), channel, row.valid && (!C::kRagged || channel + column < p.filters)};
  }
}

}  // namespace octavo::cuda::hopper
