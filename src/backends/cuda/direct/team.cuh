// The threads that share a row. A block holds kRows teams of kLanes threads. Neighbouring threads are lanes
// of one team, or with kAcross the same lane of neighbouring teams. All threads of a block must make each
// call.
#pragma once

#include "backends/cuda/primitives.cuh"

namespace octavo::cuda {

template <class Config>
class Team {
  static constexpr int kLanes = Config::kLanes, kRows = Config::kRows;
  static constexpr int kApart = Config::kAcross ? kRows : 1;  // The threads from one lane to the next.
  static constexpr int kRoom = kApart < 32 ? 32 / kApart : 1;
  static constexpr int kNear = kLanes < kRoom ? kLanes : kRoom;  // The lanes in one warp.
  static constexpr int kWarps = kLanes / kNear;
  static constexpr u32 kWholeWarp = 0xffffffff;
  static_assert(kLanes % kNear == 0 && 32 % kNear == 0 && kLanes * kRows % 32 == 0);

 public:
  const u32 lane = Config::kAcross ? threadIdx.x / kRows % kLanes : threadIdx.x % kLanes;
  const u32 number = Config::kAcross ? threadIdx.x % kRows : threadIdx.x / kLanes;

  // Every lane gets the same bits.
  template <class Merge>
  OCTAVO_INLINE float reduce(float value, Merge merge) {
#pragma unroll
    for (int distance = 1; distance < kNear; distance *= 2)
      value = merge(value, __shfl_xor_sync(kWholeWarp, value, distance * kApart));
    if constexpr (kWarps > 1) {
      const float* parts = publish(value);
      value = parts[0];
#pragma unroll
      for (int warp = 1; warp < kWarps; ++warp) value = merge(value, parts[warp * kRows]);
    }
    return value;
  }

  // Returns `carry` plus the values of the lanes up to this one, and adds those of all lanes to `carry`.
  OCTAVO_INLINE float scan(float value, float& carry) {
#pragma unroll
    for (int distance = 1; distance < kNear; distance *= 2) {
      const float before = __shfl_up_sync(kWholeWarp, value, distance * kApart);
      if (lane % kNear >= distance) value += before;
    }
    if constexpr (kWarps == 1) {
      value += carry;
      carry = __shfl_sync(kWholeWarp, value, threadIdx.x % 32 + (kNear - 1 - lane) * kApart);
    } else {
      const float* parts = publish(value);
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        if (warp == lane / kNear) value += carry;
        carry += parts[warp * kRows];
      }
    }
    return value;
  }

 private:
  // Shows the team the value of each warp's last lane. Two buffers in turn save a second barrier.
  OCTAVO_INLINE const float* publish(float value) {
    __shared__ float buffers[2][kWarps * kRows];
    turn_ ^= 1;
    float* parts = buffers[turn_] + number;
    if (lane % kNear == kNear - 1) parts[lane / kNear * kRows] = value;
    __syncthreads();
    return parts;
  }

  int turn_ = 0;
};

}  // namespace octavo::cuda
