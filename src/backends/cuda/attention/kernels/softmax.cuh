// The running FP32 softmax of a warp's 16 queries, which takes the keys a chunk at a time.
//
// Probabilities that the model rounds need their row's sum first, so the keys then pass twice: once to be
// summed, and once to be weighed by whole numbers of steps, which FP16 holds exactly.
#pragma once

#include "backends/cuda/attention/kernels/work.cuh"
#include "backends/cuda/convert.cuh"

namespace octavo::cuda::attention {

constexpr float kLog2E = 1.44269504f;

OCTAVO_INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

OCTAVO_INLINE float sum_over_row(float x) {
  x += __shfl_xor_sync(~0u, x, 1);
  return x + __shfl_xor_sync(~0u, x, 2);
}

OCTAVO_INLINE float fast_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// What turns a row's weighted values into its result. An empty row gives 0 times infinity, which is NaN.
OCTAVO_INLINE float normalizer(const Params& p, float sum) {
  return sum == 0 && p.zero_empty_rows ? 0 : fast_inverse(sum);
}

template <class Config>
constexpr int kPasses = Config::kRounded ? 2 : 1;

template <class Config>
OCTAVO_INLINE bool reads_values(int pass) {
  return !Config::kRounded || pass == 1;
}

template <int kCount>
OCTAVO_INLINE void add_mask(const Params& p, const float (&mask)[kCount], float (&scores)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) scores[i] = fmaf(scores[i], p.scale, mask[i]);
}

// As the first operand of the product with the values.
template <int kCount>
OCTAVO_INLINE void pack_weights(const float (&weights)[kCount], u32 (&packed)[kCount / 2]) {
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) packed[i] = pack_halves(weights[2 * i], weights[2 * i + 1]);
}

template <class Config, int kColumns>
struct Softmax {
  float output[kColumns / 2] = {};
  // Weights are exp(score - top). It starts finite, so that a score of -infinity weighs 0 and not NaN.
  float top[2] = {kLowest, kLowest};
  // This lane's share of the weights. In a second pass, the steps that a weight of 1 is worth.
  float total[2] = {};

  // Turns scores into weights. If `masked`, they have been through add_mask(); if not, they are plain
  // products, and the scale must be positive.
  template <int kCount>
  OCTAVO_INLINE void weigh(const Params& p, int first_query, int first_key, int pass, bool masked,
                           float (&scores)[kCount]) {
    hide_unseen<Config>(p, first_query, first_key, scores);
    const bool rounding = Config::kRounded && pass == 1;
    if (!rounding) follow_maximum(scores, masked ? 1 : p.scale, first_key == 0);
    float factor = p.scale * kLog2E;
    float offset[] = {-fmaxf(top[0] * kLog2E, kLowest), -fmaxf(top[1] * kLog2E, kLowest)};
    if (masked) {
      // A masked row's top is huge, and would not cancel once it had been multiplied and rounded.
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] -= top[i / 2 % 2];
      factor = kLog2E, offset[0] = offset[1] = 0;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) scores[i] = fast_exp2(fmaf(scores[i], factor, offset[i / 2 % 2]));
    if (rounding) {
      constexpr float kRounder = 12582912.0f;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        scores[i] = at_most(fmaf(scores[i], total[i / 2 % 2], kRounder) - kRounder, p.most_steps);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) total[i / 2 % 2] += scores[i] + scores[i + 1];
    }
  }

  // An empty row's probabilities are NaN, which rounds to 0 steps.
  OCTAVO_INLINE void begin_rounding(const Params& p) {
#pragma unroll
    for (float& share : total) {
      const float sum = sum_over_row(share);
      share = sum == 0 ? 0 : __fdividef(p.inverse_step, sum);
    }
  }

  OCTAVO_INLINE float2 normalizers(const Params& p) const {
    if constexpr (Config::kRounded)
      return {p.step, p.step};
    else
      return {normalizer(p, sum_over_row(total[0])), normalizer(p, sum_over_row(total[1]))};
  }

 private:
  // `top` need only keep the weights within FP16, so it may lag behind the maximum, and seldom moves. It
  // moves only for its own row's sake, or the bits of a query would depend on the padding beside it.
  template <int kCount>
  OCTAVO_INLINE void follow_maximum(const float (&scores)[kCount], float scale, bool first) {
    constexpr float kLag = 5.5f;
    float most[4] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
    for (int i = 4; i < kCount; ++i) most[i % 4] = fmaxf(most[i % 4], scores[i]);
    float highest[] = {fmaxf(most[0], most[1]) * scale, fmaxf(most[2], most[3]) * scale};
    if (!__any_sync(~0u, highest[0] > top[0] + kLag || highest[1] > top[1] + kLag)) return;
    float shrink[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float& high = highest[half];
      high = fmaxf(high, __shfl_xor_sync(~0u, high, 1));
      high = fmaxf(high, __shfl_xor_sync(~0u, high, 2));
      high = high > top[half] + kLag ? high : top[half];
      shrink[half] = fast_exp2((top[half] - high) * kLog2E);
      top[half] = high;
      total[half] *= shrink[half];
    }
    if (Config::kRounded || first) return;
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) output[i] *= shrink[i / 2 % 2];
  }
};

}  // namespace octavo::cuda::attention
