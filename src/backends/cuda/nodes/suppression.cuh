// NonMaxSuppression in its padded form. A block takes one class of one sample, and a second kernel joins the
// blocks' lists.
#pragma once

#include "backends/cuda/nodes/params.h"
#include "backends/cuda/nodes/ranking.cuh"
#include "base/boxes.h"

namespace octavo::cuda {

// Which of 32 candidates stay, given those that no earlier box removes, and for each lane the better
// candidates that overlap its own. Round n settles at least lane n, and two or three rounds are usual.
OCTAVO_INLINE u32 survivors_of(u32 alive, u32 rivals) {
  const bool is_alive = (alive >> threadIdx.x % 32 & 1) != 0;
  for (u32 kept = alive;;) {
    const u32 next = __ballot_sync(~0u, is_alive && (rivals & kept) == 0);
    if (next == kept) return kept;
    kept = next;
  }
}

template <class Config>
OCTAVO_INLINE void run_suppress(const SuppressionParams& p) {
  constexpr u32 kThreads = Config::kThreads, kWarps = kThreads / 32, kAtOnce = 1024;
  __shared__ u64 sorted[kAtOnce];
  __shared__ Box boxes[kAtOnce];
  __shared__ u32 passed, rivals[32], removed[kWarps], kept_so_far;
  let_next_kernel_start();
  const u32 group = blockIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32, sample = group / p.classes;
  u64* candidates = p.candidates + u64(group) * p.count;
  Box* kept_boxes = static_cast<Box*>(p.kept_boxes) + u64(group) * p.most_kept;
  u32* kept = p.kept + u64(group) * p.most_kept;
  if (threadIdx.x == 0) passed = 0;
  __syncthreads();
  wait_for_previous_kernel();
  const u32 limit = max(min(load<s64, s64>(p.limit, 0), s64(p.most_kept)), 0ll);
  const float most_overlap =
      p.most_overlap.data != nullptr ? load<typename Config::In3>(p.most_overlap, 0) : 0.0f;
  const bool filters = p.least_score.data != nullptr;
  const float least_score = filters ? load<typename Config::In4>(p.least_score, 0) : 0.0f;

  const s64 scores = sample * p.scores.strides[0] + group % p.classes * p.scores.strides[1];
  visit_loaded<kThreads>(
      [&](u32 i) { return load<typename Config::In1>(p.scores, scores + i * p.scores.strides[2]); }, p.count,
      [&](float score, u32 i) {
        if (!filters || score > least_score)
          candidates[atomicAdd(&passed, 1)] = key_of<float>(score, i, true);
      });
  __syncthreads();

  const u32 count = passed;
  u32 kept_count = 0;
  for (u32 first = 0; first < count && kept_count < limit; first += kAtOnce) {
    const u32 size = min(count - first, kAtOnce);
    collect_ranks<kThreads>([&](u32 i) { return candidates[i]; }, count, first, first + size, sorted);
    sort_keys<kThreads>(sorted, size);
    for (u32 i = threadIdx.x; i < size; i += kThreads) {
      const s64 start = sample * p.boxes.strides[0] + u32(sorted[i]) * p.boxes.strides[1];
      const auto number = [&](int k) {
        return load<typename Config::In0>(p.boxes, start + k * p.boxes.strides[2]);
      };
      boxes[i] = box_from(number(0), number(1), number(2), number(3), p.centred);
    }
    __syncthreads();
    // Each lane stands for one of the next 32 candidates, and the warps share the boxes to compare it with.
    for (u32 tile = 0; tile < size && kept_count < limit; tile += 32) {
      const bool present = tile + lane < size;
      const Box own = present ? boxes[tile + lane] : Box{};
      bool gone = !present;
#pragma unroll 4
      for (u32 i = warp; i < kept_count; i += kWarps)
        gone |= overlap_exceeds(Box(kept_boxes[i]), own, most_overlap);
      const u32 gone_lanes = __ballot_sync(~0u, gone);
      if (lane == 0) removed[warp] = gone_lanes;
      for (u32 i = warp; i < 32; i += kWarps) {
        const u32 better = __ballot_sync(
            ~0u, lane < i && tile + i < size && overlap_exceeds(own, boxes[tile + i], most_overlap));
        if (lane == 0) rivals[i] = better;
      }
      __syncthreads();
      if (warp == 0) {
        u32 alive = ~0u;
        for (u32 i = 0; i < kWarps; ++i) alive &= ~removed[i];
        const u32 staying = survivors_of(alive, rivals[lane]),
                  place = kept_count + __popc(staying & ((1u << lane) - 1));
        if ((staying >> lane & 1) != 0 && place < limit)
          kept_boxes[place] = own, kept[place] = u32(sorted[tile + lane]);
        if (lane == 0) kept_so_far = min(kept_count + __popc(staying), limit);
      }
      __syncthreads();
      kept_count = kept_so_far;
    }
  }
  if (threadIdx.x == 0) p.kept_counts[group] = kept_count;
}

template <class Config>
OCTAVO_INLINE void run_list_boxes(const SuppressionParams& p) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const u32 group = blockIdx.x, count = p.most_kept > 0 ? p.kept_counts[group] : 0;
  const bool is_last = group + 1 == gridDim.x;
  if (count == 0 && !is_last && !p.clears_padding) return;
  u32 share = 0;
  for (u32 i = threadIdx.x; i < group; i += Config::kThreads) share += p.kept_counts[i];
  const u32 before = sum_over_block<Config::kThreads>(share).total;
  if (is_last && threadIdx.x == 0) *p.total = before + count;
  for (u32 i = threadIdx.x; i < count; i += Config::kThreads) {
    const s64 row = (before + i) * p.rows.strides[0];
    store<s64>(p.rows, row, group / p.classes);
    store<s64>(p.rows, row + p.rows.strides[1], group % p.classes);
    store<s64>(p.rows, row + 2 * p.rows.strides[1], p.kept[u64(group) * p.most_kept + i]);
  }
  // The rows that the groups leave unused are dealt out from the end.
  const u32 unused = p.clears_padding ? p.most_kept - count : 0;
  const s64 first = s64(gridDim.x - group) * p.most_kept + before - unused;
  for (s64 i = threadIdx.x; i < 3ll * unused; i += Config::kThreads)
    store<s64>(p.rows, (first + i / 3) * p.rows.strides[0] + i % 3 * p.rows.strides[1], 0);
}

}  // namespace octavo::cuda
