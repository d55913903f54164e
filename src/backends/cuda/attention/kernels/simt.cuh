// Attention on CUDA cores in FP32, for any chip and any size of head. A block takes one item, and a slice of
// the width. Tiles pass through shared memory as floats, the depth a slab at a time.
#pragma once

#include "backends/cuda/attention/kernels/softmax.cuh"
#include "backends/cuda/attention/kernels/store.cuh"

namespace octavo::cuda::attention {

template <class Config>
class Simt {
 public:
  static OCTAVO_INLINE void run(const Params& all) {
    __shared__ Tiles tiles;
    let_next_kernel_start();
    Item item = item_at<Config>(all, blockIdx.x, kSimtQueries);
    const ItemParams<Config> p = narrow_to_sequence<Config>(all, item, kSimtQueries);
    const int first_row = threadIdx.x / 32 * 16, first_query = item.first_query + first_row;
    const int first_column = blockIdx.y * kColumns;
    const int keys = keys_seen<Config>(p, item.first_query + kSimtQueries - 1);
    const int own_keys = first_query < p.queries ? keys_seen<Config>(p, first_query + 15) : 0;
    const char* const queries = row_of(p.q, item.sequence, item.head, item.first_query);
    Softmax<Config, kColumns> softmax;
    wait_for_previous_kernel();
#pragma unroll 1
    for (int pass = 0; pass < kPasses<Config>; ++pass) {
      if (pass == 1) softmax.begin_rounding(p);
#pragma unroll 1
      for (int key = 0; key < keys; key += kSimtKeys) {
        float scores[kSimtKeys / 2] = {}, mask[kSimtKeys / 2];
        load_mask<Config>(p, item, first_query, key, mask);
#pragma unroll 1
        for (int d = 0; d < Config::kDepth; d += kSlab) {
          __syncthreads();
          if (Config::kDepth > kSlab || key + pass == 0)
            fill<Config::kDepth>(tiles.q, queries, p.q.row, p.queries - item.first_query, d);
          fill<Config::kDepth>(tiles.k, row_of(p.k, item.sequence, item.group, key), p.k.row, keys - key, d);
          if (d == 0 && reads_values<Config>(pass))
            fill<Config::kWidth>(tiles.v, row_of(p.v, item.sequence, item.group, key), p.v.row, keys - key,
                                 first_column);
          __syncthreads();
          if (key < own_keys) score(tiles, first_row, scores);
        }
        if (key >= own_keys) continue;
        // Even with no mask, since this way takes a scale of any sign.
        add_mask(p, mask, scores);
        softmax.weigh(p, first_query, key, pass, true, scores);
        if (reads_values<Config>(pass)) accumulate(tiles, scores, softmax.output);
      }
    }
    store<Config>(p, item, first_query, first_column, softmax.output, softmax.normalizers(p));
  }

 private:
  using Input = typename Config::Input;
  static constexpr int kThreads = 2 * kSimtQueries, kSkew = 4;
  static constexpr int kSlab = Config::kDepth < 64 ? padded(Config::kDepth, 8) : 64;
  static constexpr int kColumns = Config::kWidth < kSimtColumns ? padded(Config::kWidth) : kSimtColumns;

  // The skew puts neighbouring rows in different banks.
  struct alignas(16) Tiles {
    float q[kSimtQueries][kSlab + kSkew], k[kSimtKeys][kSlab + kSkew], v[kSimtKeys][kColumns + kSkew];
  };

  // Four elements of a row of kLength, and zeros past its end.
  template <int kLength>
  static OCTAVO_INLINE float4 load_four(const char* row, int first) {
    float four[4] = {};
    if (first + 4 <= kLength) {
      const auto vector = *reinterpret_cast<const Vector<Input, 4>*>(row + first * sizeof(Input));
#pragma unroll
      for (int i = 0; i < 4; ++i) four[i] = element(vector, i);
    } else if (first < kLength) {
#pragma unroll
      for (int i = 0; i < kLength % 4; ++i)
        four[i] = element(reinterpret_cast<const Vector<Input, 1>*>(row)[first + i], 0);
    }
    return {four[0], four[1], four[2], four[3]};
  }

  template <int kLength, int kRows, int kPitch>
  static OCTAVO_INLINE void fill(float (&tile)[kRows][kPitch], const char* from, s64 pitch, int rows,
                                 int first) {
    constexpr int kFours = (kPitch - kSkew) / 4, kEach = (kRows * kFours + kThreads - 1) / kThreads;
    float4 loaded[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int at = i * kThreads + threadIdx.x, row = at / kFours;
      loaded[i] =
          row < min(rows, kRows) ? load_four<kLength>(from + row * pitch, first + at % kFours * 4) : float4{};
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int at = i * kThreads + threadIdx.x;
      if (at < kRows * kFours) reinterpret_cast<float4*>(tile[at / kFours])[at % kFours] = loaded[i];
    }
  }

  static OCTAVO_INLINE void score(const Tiles& tiles, int first_row, float (&scores)[kSimtKeys / 2]) {
#pragma unroll 2
    for (int d = 0; d < kSlab; d += 4) {
#pragma unroll
      for (int i = 0; i < kSimtKeys / 2; ++i) {
        const float4 q =
            *reinterpret_cast<const float4*>(tiles.q[first_row + lane_row() + i / 2 % 2 * 8] + d);
        const float4 k = *reinterpret_cast<const float4*>(tiles.k[column_of(i) + lane_column()] + d);
        scores[i] = fmaf(q.w, k.w, fmaf(q.z, k.z, fmaf(q.y, k.y, fmaf(q.x, k.x, scores[i]))));
      }
    }
  }

  // A row's weights are spread over four lanes, which take turns to hand theirs round.
  static OCTAVO_INLINE void accumulate(const Tiles& tiles, const float (&weights)[kSimtKeys / 2],
                                       float (&output)[kColumns / 2]) {
#pragma unroll 1
    for (int lane = 0; lane < 4; ++lane) {
#pragma unroll
      for (int i = 0; i < kSimtKeys / 2; ++i) {
        if (i / 2 % 2 == 1) continue;
        const float upper = __shfl_sync(~0u, weights[i], lane, 4),
                    lower = __shfl_sync(~0u, weights[i + 2], lane, 4);
        const float* const row = tiles.v[column_of(i) + 2 * lane] + lane_column();
#pragma unroll
        for (int j = 0; j < kColumns / 2; j += 4) {
          const float2 v = *reinterpret_cast<const float2*>(row + column_of(j));
          output[j] = fmaf(upper, v.x, output[j]), output[j + 1] = fmaf(upper, v.y, output[j + 1]);
          output[j + 2] = fmaf(lower, v.x, output[j + 2]), output[j + 3] = fmaf(lower, v.y, output[j + 3]);
        }
      }
    }
  }
};

}  // namespace octavo::cuda::attention
