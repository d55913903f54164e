// The arithmetic of every back end, defined once. This header compiles as C++ (with -ffp-contract=off) and
// under NVRTC (with --fmad=false), so a product and a sum fuse only where fmaf is written.
#pragma once

#ifdef __CUDACC_RTC__
#define OCTAVO_INLINE __device__ __forceinline__
#else
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has these names in the global namespace.
#define OCTAVO_INLINE inline
#endif

namespace octavo {

// Rounds half to even and saturates to [lowest, highest]. NaN gives the zero point. The clamp comes before
// the conversion, which is undefined out of range.
OCTAVO_INLINE int quantize(float y, float inverse_scale, int zero_point, int lowest, int highest) {
  const float steps = y * inverse_scale;
  if (steps != steps) return zero_point;
  const float low = static_cast<float>(lowest - zero_point), high = static_cast<float>(highest - zero_point);
  return static_cast<int>(rintf(steps < low ? low : steps > high ? high : steps)) + zero_point;
}

OCTAVO_INLINE float dequantize(int code, float scale, int zero_point) {
  return static_cast<float>(code - zero_point) * scale;
}

// From the exact sum of a product to a real value.
OCTAVO_INLINE float rescale(int sum, float scale, float bias) {
  return fmaf(static_cast<float>(sum), scale, bias);
}

// `sum` is over (code - zero point), and `count` is the window's divisor.
OCTAVO_INLINE float average(int sum, float scale, int count) {
  return static_cast<float>(sum) * (scale / static_cast<float>(count));
}

// Element-wise functions of up to three values a, b, c and two constants alpha, beta. Truth is 1 or 0.
// Those down to kWhere give the same bits everywhere; the rest agree to a few units in the last place.
enum class Fn {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kNeg,
  kAbs,
  kFloor,
  kCeil,
  kRound,
  kSqrt,
  kReciprocal,
  kClip,         // to [alpha, beta], either of which may be infinite; Relu is [0, inf]
  kLeakyRelu,    // slope alpha
  kPRelu,        // slope b
  kHardSigmoid,  // alpha * a + beta, clipped to [0, 1]
  kHardSwish,
  kEqual,
  kLess,
  kLessOrEqual,
  kWhere,  // a ? b : c
  kExp,
  kLog,
  kPow,
  kErf,
  kTanh,
  kSigmoid,
  kGelu,
  kGeluTanh,
  kSin,
  kCos,
};

// NaN passes through.
OCTAVO_INLINE float clip(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

OCTAVO_INLINE float apply(Fn fn, float a, float b, float c, float alpha, float beta) {
  // clang-format off
  switch (fn) {
    case Fn::kAdd: return a + b;
    case Fn::kSub: return a - b;
    case Fn::kMul: return a * b;
    case Fn::kDiv: return a / b;
    case Fn::kMin: return b < a || b != b ? b : a;
    case Fn::kMax: return b > a || b != b ? b : a;
    case Fn::kNeg: return -a;
    case Fn::kAbs: return fabsf(a);
    case Fn::kFloor: return floorf(a);
    case Fn::kCeil: return ceilf(a);
    case Fn::kRound: return rintf(a);
    case Fn::kSqrt: return sqrtf(a);
    case Fn::kReciprocal: return 1.0f / a;
    case Fn::kClip: return clip(a, alpha, beta);
    case Fn::kLeakyRelu: return a < 0 ? alpha * a : a;
    case Fn::kPRelu: return a < 0 ? b * a : a;
    case Fn::kHardSigmoid: return clip(fmaf(alpha, a, beta), 0.0f, 1.0f);
    case Fn::kHardSwish: return a * clip(fmaf(1.0f / 6, a, 0.5f), 0.0f, 1.0f);
    case Fn::kEqual: return a == b ? 1.0f : 0.0f;
    case Fn::kLess: return a < b ? 1.0f : 0.0f;
    case Fn::kLessOrEqual: return a <= b ? 1.0f : 0.0f;
    case Fn::kWhere: return a != 0 ? b : c;
    case Fn::kExp: return expf(a);
    case Fn::kLog: return logf(a);
    case Fn::kPow: return powf(a, b);
    case Fn::kErf: return erff(a);
    case Fn::kTanh: return tanhf(a);
    case Fn::kSigmoid: return 1.0f / (1.0f + expf(-a));
    case Fn::kGelu: return 0.5f * a * (1.0f + erff(a * 0.70710678f));
    case Fn::kGeluTanh: return 0.5f * a * (1.0f + tanhf(0.79788456f * fmaf(0.044715f * a * a, a, a)));
    case Fn::kSin: return sinf(a);
    case Fn::kCos: return cosf(a);
  }
  // clang-format on
  return a;
}

}  // namespace octavo
