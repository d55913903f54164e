// NonZero in its padded form. If there are several blocks, a first launch counts what each will write.
#pragma once

#include "backends/cuda/nodes/block_sum.cuh"
#include "backends/cuda/nodes/params.h"
#include "backends/cuda/nodes/strided.cuh"

namespace octavo::cuda {

template <class Config>
OCTAVO_INLINE void run_non_zero(const NonZeroParams& p) {
  constexpr u32 kThreads = Config::kThreads, kEach = NonZeroParams::kEach;
  let_next_kernel_start();
  wait_for_previous_kernel();
  u32 share = 0;
  for (u32 i = threadIdx.x; p.writes && i < blockIdx.x; i += kThreads) share += p.counts[i];
  u32 written = sum_over_block<kThreads>(share).total;
  const u32 begin = blockIdx.x * p.span, end = min(begin + p.span, p.count);
  for (u32 tile = begin; tile < end; tile += kThreads * kEach) {
    const u32 first = tile + threadIdx.x * kEach;
    u32 found = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i)
      if (first + i < end)
        found |= u32(load<typename Config::In0, bool>(p.input, offset_of(p.input, first + i))) << i;
    const BlockSum sum = sum_over_block<kThreads>(__popc(found));
    for (u32 column = written + sum.before; p.writes && found != 0; found &= found - 1, ++column) {
      u32 number = first + __ffs(found) - 1;
      for (int axis = p.shape.rank - 1; axis >= 0; --axis)
        store<s64>(p.output, axis * p.output.strides[0] + column * p.output.strides[1],
                   split_off(number, p.shape.extents[axis]));
    }
    written += sum.total;
  }
  if (threadIdx.x != 0) return;
  if (!p.writes) p.counts[blockIdx.x] = written;
  if (p.writes && blockIdx.x + 1 == gridDim.x) *p.total = written;
}

}  // namespace octavo::cuda
