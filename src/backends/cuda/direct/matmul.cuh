// A batched product of two computed tensors. A block stages 64 bytes of depth of both factors at a time, and
// each warp sums 32 by 32 results: on tensor cores for codes and FP16, and otherwise in FP32. The sums then
// pass through shared memory, so that the steps and stores work on runs along the columns.
#pragma once

#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

constexpr int kStageBytes = 64;
constexpr int kStagePitch = kStageBytes + 16;  // Eight lines then lie in different banks.

// Brings one factor's tile to shared memory, as a line of depth for each row or column. What lies outside the
// tensor becomes 0.
template <class Config, class T, int outer, bool along_depth, bool contiguous>
class Stager {
  static constexpr bool kConverts = Config::kInFloats != 0;
  static constexpr int kSize = kConverts ? 4 : sizeof(T), n = 16 / kSize;
  static constexpr int kTurns = outer * kStageBytes / 16 / Config::kThreads;
  static constexpr int kAccess = contiguous ? kContiguous : kStrided;
  struct Walk {
    static constexpr int kRun = n, kLoops = Config::kLoops, kInterleaved = 0;
  };

 public:
  static constexpr int kDepth = kStageBytes / kSize;

  OCTAVO_INLINE Stager(const MatMulParams::Factor& factor, const u32* batch, int first)
      : factor_(factor), first_(first) {
#pragma unroll
    for (int i = 2; i < Config::kLoops; ++i) place_.index[i] = batch[i];
  }

  OCTAVO_INLINE void load(int start, int depth) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int line = first_ + line_of(turn), at = start + depth_of(turn);
      const int lines_left = factor_.outer - line, depth_left = depth - at;
      place_.first = along_depth ? at : line;
      place_.index[1] = along_depth ? line : at;
      place_.count = lines_left > 0 && depth_left > 0 ? min(along_depth ? depth_left : lines_left, n) : 0;
      counts_[turn] = place_.count;
      runs_[turn] =
          place_.template load<kAccess>(factor_.walked, place_.template address<T, kAccess>(factor_.walked));
    }
  }

  OCTAVO_INLINE void store(u8* tile) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      u8* to = tile + line_of(turn) * kStagePitch + depth_of(turn) * kSize;
      if constexpr (kConverts) {
        float values[n];
#pragma unroll
        for (int i = 0; i < n; ++i)
          values[i] = i < counts_[turn] ? real_value(runs_[turn], i, factor_.codes) : 0;
        store_run(to, to_stored<float, n>(values, {}));
      } else {
        store_run(to, runs_[turn]);
      }
    }
  }

 private:
  // Across the depth, pairs of threads read a sector between them.
  static OCTAVO_INLINE int line_of(int turn) {
    const u32 run = turn * Config::kThreads + threadIdx.x;
    return along_depth ? run / 4 : (run / (2 * kDepth) * 2 + run % 2) * n;
  }

  static OCTAVO_INLINE int depth_of(int turn) {
    const u32 run = turn * Config::kThreads + threadIdx.x;
    return along_depth ? run % 4 * n : run / 2 % kDepth;
  }

  template <class Staged>
  static OCTAVO_INLINE void store_run(u8* to, const Vector<Staged, n>& run) {
    if constexpr (along_depth) {
      store_vector(reinterpret_cast<Staged*>(to), run);
    } else {
#pragma unroll
      for (int i = 0; i < n; ++i)
        store_vector(reinterpret_cast<Staged*>(to + i * kStagePitch), extract(run, i));
    }
  }

  const MatMulParams::Factor& factor_;
  int first_;
  Place<Walk> place_;
  Vector<T, n> runs_[kTurns];
  int counts_[kTurns];
};

// A warp's results, as 2 by 4 tiles in the layout of mma().
template <class Config>
class WarpSums {
  using Left = typename Config::Left;
  using Right = typename Config::Right;
  static constexpr bool kCodes = !Config::kInFloats && kIs8Bit<Left>;
  using Sum = typename Types<float, int>::template At<kCodes>;

 public:
  static OCTAVO_INLINE int row_of(int i, int k) { return 16 * i + 8 * (k / 2) + threadIdx.x % 32 / 4; }
  static OCTAVO_INLINE int column_of(int j, int k) { return 8 * j + threadIdx.x % 4 * 2 + k % 2; }

  OCTAVO_INLINE void add(const MatMulParams& p, const u8* left, const u8* right) {
    if constexpr (Config::kInFloats != 0) {
      add_floats(left, right);
    } else {
#pragma unroll
      for (int at = 0; at < kStageBytes; at += 32) add_fragments(p, left + at, right + at);
    }
  }

  OCTAVO_INLINE float result(const MatMulParams& p, int i, int j, int k) const {
    if constexpr (kCodes) {
      // Terms may wrap around, and the whole is still exact.
      const u32 zeros = u32(p.depth) * int(p.left.codes.zero_point) * int(p.right.codes.zero_point);
      const int sum = u32(sums_[i][j][k]) - row_terms_[i][k] - column_terms_[j][k] + zeros;
      return float(sum) * (p.left.codes.scale * p.right.codes.scale);
    } else {
      return sums_[i][j][k];
    }
  }

 private:
  OCTAVO_INLINE void add_floats(const u8* left, const u8* right) {
#pragma unroll 1
    for (int at = 0; at < kStageBytes; at += 16) {
#pragma unroll
      for (int each = 0; each < 32; ++each) {
        const int i = each / 16, j = each / 4 % 4, k = each % 4;
        const float4 a = *reinterpret_cast<const float4*>(left + row_of(i, k) * kStagePitch + at);
        const float4 b = *reinterpret_cast<const float4*>(right + column_of(j, k) * kStagePitch + at);
        sums_[i][j][k] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sums_[i][j][k]))));
      }
    }
  }

  // A zero point's term is one more product, with a factor that holds it throughout.
  OCTAVO_INLINE void add_fragments(const MatMulParams& p, const u8* left, const u8* right) {
    const u32 lane = threadIdx.x % 32;
    const u32 left_zero = repeat_byte(int(p.left.codes.zero_point));
    const u32 right_zero = repeat_byte(int(p.right.codes.zero_point));
    u32 a[2][4], b[2][4];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      load_matrices(a[i], left + (16 * i + lane % 16) * kStagePitch + lane / 16 * 16);
      load_matrices(b[i], right + (16 * i + lane / 16 * 8 + lane % 8) * kStagePitch + lane / 8 % 2 * 16);
      if constexpr (Config::kRightHasZero != 0) mma<Left, Right>(row_terms_[i], a[i], right_zero, right_zero);
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const u32 low = b[j / 2][j % 2 * 2], high = b[j / 2][j % 2 * 2 + 1];
#pragma unroll
      for (int i = 0; i < 2; ++i) mma<Left, Right>(sums_[i][j], a[i], low, high);
      if constexpr (Config::kLeftHasZero != 0)
        mma<Left, Right>(column_terms_[j], {left_zero, left_zero, left_zero, left_zero}, low, high);
    }
  }

  Sum sums_[2][4][4] = {}, row_terms_[2][4] = {}, column_terms_[4][4] = {};
};

template <class Config, class Steps>
OCTAVO_INLINE void run_matmul(const MatMulParams& p) {
  constexpr int kRows = Config::kRows, kColumns = Config::kColumns, n = Config::kRun;
  constexpr int kResultPitch = kColumns + 4;
  __shared__ union {
    alignas(16) u8 stage[(kRows + kColumns) * kStagePitch];
    float results[kRows][kResultPitch];
  } shared;
  let_next_kernel_start();

  Place<Config> place;
  u32 block = p.loops.reverse ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
#pragma unroll
  for (int i = 0; i < Config::kLoops; ++i) place.index[i] = split_off(block, p.loops.extents[i]);
  const int first_column = place.index[0] * kColumns, first_row = place.index[1] * kRows;
  Stager<Config, typename Config::Left, kRows, Config::kAlongDepth[0], Config::kContiguousRuns[0]> left(
      p.left, place.index, first_row);
  Stager<Config, typename Config::Right, kColumns, Config::kAlongDepth[1], Config::kContiguousRuns[1]> right(
      p.right, place.index, first_column);
  u8* const right_stage = shared.stage + kRows * kStagePitch;
  const u32 warp = threadIdx.x / 32;
  const u32 warp_row = warp / (kColumns / 32) * 32, warp_column = warp % (kColumns / 32) * 32;
  wait_for_previous_kernel();

  // Each turn loads one stage while it multiplies the one before.
  WarpSums<Config> sums;
#pragma unroll 1
  for (int start = 0;; start += left.kDepth) {
    if (start < p.depth) left.load(start, p.depth), right.load(start, p.depth);
    if (start > 0)
      sums.add(p, shared.stage + warp_row * kStagePitch, right_stage + warp_column * kStagePitch);
    __syncthreads();
    if (start >= p.depth) break;
    left.store(shared.stage), right.store(right_stage);
    __syncthreads();
  }

#pragma unroll
  for (int each = 0; each < 32; ++each) {
    const int i = each / 16, j = each / 4 % 4, k = each % 4;
    shared.results[warp_row + sums.row_of(i, k)][warp_column + sums.column_of(j, k)] =
        sums.result(p, i, j, k);
  }
  __syncthreads();
#pragma unroll 1
  for (u32 at = threadIdx.x * n; at < kRows * kColumns; at += Config::kThreads * n) {
    const int row = at / kColumns, column = at % kColumns;
    place.first = first_column + column;
    place.index[1] = first_row + row;
    place.count = min(p.right.outer - first_column - column, n);
    if (place.count <= 0 || first_row + row >= p.left.outer) continue;
    const Vector<float, n> run = load_vector<n>(&shared.results[row][column]);
    float y[n];
#pragma unroll
    for (int i = 0; i < n; ++i) y[i] = element(run, i);
    place.template finish<Steps>(p, y, place.template load_inputs<Steps>(p));
  }
}

}  // namespace octavo::cuda
