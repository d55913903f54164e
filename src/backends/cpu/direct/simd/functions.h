// The element-wise functions of base/numerics.h on vectors. Coefficients are minimax fits of the relative
// error; rounding brings exp to 2 units in the last place, and tanh and erf to 5.
#pragma once

#include "backends/cpu/direct/simd/convert.h"
// After vectors.h, which configures Highway.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

constexpr float kInfinity = __builtin_inff();

// Highest power first.
template <int kCount>
HWY_INLINE Floats polynomial(Floats x, const float (&coefficients)[kCount]) {
  Floats sum = splat(coefficients[0]);
  OCTAVO_UNROLL for (int i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, splat(coefficients[i]));
  return sum;
}

// Adding this to a small number rounds it to an integer, and leaves that in the low bits as a biased
// exponent.
constexpr float kExponentShift = 12582912.0f + 127;

// exp(kSign * x) is the result times 2 to the power of `shifted` - kExponentShift.
template <int kSign>
HWY_INLINE Floats exp_fraction(Floats x, Floats& shifted) {
  shifted = hn::MulAdd(x, splat(kSign * 1.44269504f), splat(kExponentShift));
  const Floats n = shifted - splat(kExponentShift);
  // ln 2 in two parts, the first so short that its product is exact.
  const Floats rest =
      hn::MulAdd(n, splat(kSign * 2.12194440e-4f), hn::MulAdd(n, splat(kSign * -0.693359375f), x));
  return polynomial(
      rest, {kSign * 0.008290319f, 0.041897967f, kSign * 0.16667636f, 0.4999915f, kSign * 0.9999997f, 1.0f});
}

// 128 gives infinity.
HWY_INLINE Floats power_of_two(Floats shifted) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
}

HWY_INLINE Floats exponential(Floats x) {
  Floats shifted;
  const Floats fraction = exp_fraction<1>(clamp(x, splat(-105), splat(89)), shifted);
  // Two factors reach the subnormal and the largest results, whose exponent is out of one's range.
  const Floats part = hn::CopySignToAbs(splat(64), x);
  return fraction * power_of_two(shifted - part) * power_of_two(part + splat(kExponentShift));
}

// 1 + exp(-x). It overflows a little early, where the sigmoid is subnormal.
HWY_INLINE Floats sigmoid_divisor(Floats x) {
  Floats shifted;
  const Floats fraction = exp_fraction<-1>(clamp(x, splat(-89), splat(80)), shifted);
  return hn::MulAdd(fraction, power_of_two(shifted), splat(1));
}

HWY_INLINE Floats logarithm(Floats x) {
  const Floats zero = splat(0);
  const Floats outside = hn::IfThenElse(hn::Eq(x, zero), splat(-kInfinity),
                                        hn::IfThenElse(hn::Lt(x, zero), splat(__builtin_nanf("")), x));
  return hn::IfThenElse(hn::And(hn::Gt(x, zero), hn::Lt(x, splat(kInfinity))), hn::Log(kFloats, x), outside);
}

// x P(x²) / Q(x²), for an odd function that rounds to 1 beyond `limit`.
template <int kCount>
HWY_INLINE Floats saturating_ratio(Floats x, float limit, const float (&numerator)[kCount],
                                   const float (&denominator)[kCount]) {
  const Floats square = x * x, one = splat(1);
  const Floats ratio = x * polynomial(square, numerator) / polynomial(square, denominator);
  return clamp(hn::IfThenElse(hn::Gt(square, splat(limit * limit)), x, ratio), hn::Neg(one), one);
}

HWY_INLINE Floats error_function(Floats x) {
  return saturating_ratio(
      x, 3.92f, {2.0538819e-06f, 0.00028433878f, 0.0037428327f, 0.05267929f, 0.18987942f, 1.1283792f},
      {3.8102233e-05f, 0.0011569296f, 0.0149239935f, 0.11389133f, 0.5016092f, 1.0f});
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  return saturating_ratio(x, 9.02f, {1.3384258e-08f, 2.0635802e-05f, 0.0034974564f, 0.13382687f, 1.0f},
                          {7.7902365e-07f, 0.00032885154f, 0.025884356f, 0.46716008f, 1.0f});
}

// Only squares are common. The C library knows the many special cases of the rest.
HWY_INLINE Floats power(Floats base, Floats exponent) {
  if (hn::AllTrue(kFloats, hn::Eq(exponent, splat(2)))) return base * base;
  float bases[kLanes], exponents[kLanes];
  store_floats(base, bases), store_floats(exponent, exponents);
  for (int i = 0; i < kLanes; ++i) bases[i] = __builtin_powf(bases[i], exponents[i]);
  return load_floats(bases);
}

// Only position embeddings take these, and the C library reduces any argument exactly.
HWY_INLINE Floats wave(Floats x, bool sine) {
  float values[kLanes];
  store_floats(x, values);
  for (float& value : values) value = sine ? __builtin_sinf(value) : __builtin_cosf(value);
  return load_floats(values);
}

HWY_INLINE Floats truth(hn::Mask<decltype(kFloats)> mask) { return hn::IfThenElseZero(mask, splat(1)); }

// Highway's scalar target loses the sign of a zero result.
HWY_INLINE Floats signed_as(Floats rounded, Floats x) {
  return HWY_TARGET == HWY_SCALAR ? hn::CopySign(rounded, x) : rounded;
}

template <Fn kFn>
HWY_INLINE Floats evaluate(Floats a, Floats b, Floats c, Floats alpha, Floats beta) {
  const Floats zero = splat(0), one = splat(1), half = splat(0.5f);
  // clang-format off
  if constexpr (kFn == Fn::kAdd) return a + b;
  if constexpr (kFn == Fn::kSub) return a - b;
  if constexpr (kFn == Fn::kMul) return a * b;
  if constexpr (kFn == Fn::kDiv) return a / b;
  if constexpr (kFn == Fn::kMin) return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
  if constexpr (kFn == Fn::kMax) return maximum(a, b);
  if constexpr (kFn == Fn::kNeg) return hn::Neg(a);
  if constexpr (kFn == Fn::kAbs) return hn::AndNot(hn::SignBit(kFloats), a);
  if constexpr (kFn == Fn::kFloor) return signed_as(hn::Floor(a), a);
  if constexpr (kFn == Fn::kCeil) return signed_as(hn::Ceil(a), a);
  if constexpr (kFn == Fn::kRound) return round_to_even(a);
  if constexpr (kFn == Fn::kSqrt) return hn::Sqrt(a);
  if constexpr (kFn == Fn::kReciprocal) return one / a;
  if constexpr (kFn == Fn::kClip) return clip_exactly(a, alpha, beta);
  if constexpr (kFn == Fn::kLeakyRelu) return hn::IfThenElse(hn::Lt(a, zero), alpha * a, a);
  if constexpr (kFn == Fn::kPRelu) return hn::IfThenElse(hn::Lt(a, zero), b * a, a);
  if constexpr (kFn == Fn::kHardSigmoid) return clamp(fused(alpha, a, beta), zero, one);
  if constexpr (kFn == Fn::kHardSwish) return hard_swish(a);
  if constexpr (kFn == Fn::kEqual) return truth(hn::Eq(a, b));
  if constexpr (kFn == Fn::kLess) return truth(hn::Lt(a, b));
  if constexpr (kFn == Fn::kLessOrEqual) return truth(hn::Le(a, b));
  if constexpr (kFn == Fn::kWhere) return hn::IfThenElse(hn::Eq(a, zero), c, b);
  if constexpr (kFn == Fn::kExp) return exponential(a);
  if constexpr (kFn == Fn::kLog) return logarithm(a);
  if constexpr (kFn == Fn::kPow) return power(a, b);
  if constexpr (kFn == Fn::kErf) return error_function(a);
  if constexpr (kFn == Fn::kTanh) return hyperbolic_tangent(a);
  if constexpr (kFn == Fn::kSigmoid) return one / sigmoid_divisor(a);
  if constexpr (kFn == Fn::kGelu) return half * a * (one + error_function(a * splat(0.70710678f)));
  if constexpr (kFn == Fn::kSin || kFn == Fn::kCos) return wave(a, kFn == Fn::kSin);
  // 1 + tanh(u) is twice the sigmoid of 2u.
  if constexpr (kFn == Fn::kGeluTanh)
    return a / sigmoid_divisor(splat(1.59576912f) * hn::MulAdd(splat(0.044715f) * a * a, a, a));
  // clang-format on
}

template <Fn kFn>
void apply_one(const Argument* arguments, float alpha, float beta, float* to, int64_t count) {
  const float *a = arguments[0].values, *b = arguments[1].values, *c = arguments[2].values;
  const auto step = [&](int i) HWY_ATTR { return arguments[i].constant ? 0 : kLanes; };
  const int64_t a_step = step(0), b_step = step(1), c_step = step(2);
  const Floats alphas = splat(alpha), betas = splat(beta);
  for (const float* end = to + count; to < end; to += kLanes, a += a_step, b += b_step, c += c_step) {
    store_floats(evaluate<kFn>(load_floats(a), load_floats(b), load_floats(c), alphas, betas), to);
  }
}

// A function that is added to Fn and not here draws a warning.
inline void apply_array(Fn fn, const Argument* arguments, float alpha, float beta, float* to, int64_t count) {
  if (fn == Fn::kClip && alpha <= beta && !arguments[0].constant) {
    return store_array({DType::kFloat32, 1, 0, alpha, beta}, arguments[0].values, to, count);
  }
#define OCTAVO_CASE(name) \
  case Fn::name:          \
    return apply_one<Fn::name>(arguments, alpha, beta, to, count);
  // clang-format off
  switch (fn) {
    OCTAVO_CASE(kAdd) OCTAVO_CASE(kSub) OCTAVO_CASE(kMul) OCTAVO_CASE(kDiv) OCTAVO_CASE(kMin) OCTAVO_CASE(kMax)
    OCTAVO_CASE(kNeg) OCTAVO_CASE(kAbs) OCTAVO_CASE(kFloor) OCTAVO_CASE(kCeil) OCTAVO_CASE(kRound)
    OCTAVO_CASE(kSqrt) OCTAVO_CASE(kReciprocal) OCTAVO_CASE(kClip) OCTAVO_CASE(kLeakyRelu) OCTAVO_CASE(kPRelu)
    OCTAVO_CASE(kHardSigmoid) OCTAVO_CASE(kHardSwish) OCTAVO_CASE(kEqual) OCTAVO_CASE(kLess)
    OCTAVO_CASE(kLessOrEqual) OCTAVO_CASE(kWhere) OCTAVO_CASE(kExp) OCTAVO_CASE(kLog) OCTAVO_CASE(kPow)
    OCTAVO_CASE(kErf) OCTAVO_CASE(kTanh) OCTAVO_CASE(kSigmoid) OCTAVO_CASE(kGelu) OCTAVO_CASE(kGeluTanh)
    OCTAVO_CASE(kSin) OCTAVO_CASE(kCos)
  }
  // clang-format on
#undef OCTAVO_CASE
}

inline void silu_array(const float* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats x = load_floats(from + i);
    store_floats(x / sigmoid_divisor(x), to + i);
  }
}

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
