// Quicker forms of the smooth activations, which would otherwise cost several times the rest of an epilogue.
#pragma once

#include "backends/cuda/hopper/kernels/params.h"
#include "backends/cuda/primitives.cuh"

namespace octavo::cuda::hopper {

OCTAVO_INLINE float rough_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Within a few units in the last place of FP32, so that small results keep their relative precision.
OCTAVO_INLINE float quick_sigmoid(float x) {
  x *= -1.44269504f;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  x += 1.0f;
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// GELU(a) is a * (1 + tanh(u)) / 2 for this u. For erf's GELU it is a minimax fit that errs by 3e-5.
OCTAVO_INLINE float gelu_argument(Fn fn, float a) {
  if (fn == Fn::kGeluTanh) return a * fmaf(a * a, 0.79788456f * 0.044715f, 0.79788456f);
  const float square = fminf(a * a, 50.0f);  // The quintic turns back beyond this.
  return a * fmaf(square, fmaf(square, -3.5151679e-4f, 0.03700565f), 0.79750788f);
}

// For results that are stored as FP16.
OCTAVO_INLINE float apply_for_halves(Fn fn, float a, float b, float c, float alpha, float beta) {
  if (fn == Fn::kSigmoid) return quick_sigmoid(a);
  if (fn == Fn::kGelu || fn == Fn::kGeluTanh) return a * quick_sigmoid(2.0f * gelu_argument(fn, a));
  return apply(fn, a, b, c, alpha, beta);
}

// For results that are stored in 8 bits, where tanh.approx's error of 2^-11 is a fraction of a step.
OCTAVO_INLINE float apply_for_codes(Fn fn, float a, float b, float c, float alpha, float beta) {
  if (fn == Fn::kTanh) return rough_tanh(a);
  if (fn == Fn::kSigmoid) return fmaf(rough_tanh(0.5f * a), 0.5f, 0.5f);
  if (fn == Fn::kGelu || fn == Fn::kGeluTanh) return a * fmaf(rough_tanh(gelu_argument(fn, a)), 0.5f, 0.5f);
  return apply(fn, a, b, c, alpha, beta);
}

// GELU(a) * 2 * half_gain + zero_point, not yet rounded. Adding the zero point first moves only ties.
OCTAVO_INLINE float gelu_steps(GeluCodes form, float a, float half_gain, float zero_point) {
  const float argument = form == GeluCodes::kCubic
                             ? a * fmaf(a * a, 0.03470089f, 0.80015708f)
                             : gelu_argument(form == GeluCodes::kTanh ? Fn::kGeluTanh : Fn::kGelu, a);
  return fmaf(a, fmaf(rough_tanh(argument), half_gain, half_gain), zero_point);
}

}  // namespace octavo::cuda::hopper
