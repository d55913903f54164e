// Short vectors of elements, and their conversion to and from float. These give the bits of base/numerics.h,
// but keep off the conversion unit, which is slower than memory.
#pragma once

#include "backends/cuda/primitives.cuh"

namespace octavo::cuda {

// `n` elements that move as one access, or as several of 16 bytes. Narrow ones stay packed in words.
template <class T, int n>
struct alignas(sizeof(T) * n < 16 ? sizeof(T) * n : 16) Vector {
  static constexpr int kBytes = sizeof(T) * n, kWords = (kBytes + 3) / 4;
  typename Types<u8, u16, u32>::template At<(kBytes < 4 ? kBytes / 2 : 2)> words[kWords];
};

OCTAVO_INLINE float half_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

OCTAVO_INLINE u32 pack_halves(float low, float high) {
  u32 word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

// Element i as a plain number. A code is not scaled, and loses `zero_point` at no cost. `i` must be known
// after unrolling.
template <class T, int n>
OCTAVO_INLINE float element(const Vector<T, n>& vector, int i, float zero_point = 0) {
  const u32 word = vector.words[i * sizeof(T) / 4];
  if constexpr (sizeof(T) == 1) {
    // Puts the byte into the low bits of 2^23, having made it unsigned, and takes both away again.
    constexpr bool kSigned = kSame<T, s8>;
    const u32 bits = __byte_perm(0x4b000000, kSigned ? word ^ 0x80808080 : word, 0x3004 + i % 4);
    return __uint_as_float(bits) - ((kSigned ? 8388736.0f : 8388608.0f) + zero_point);
  } else if constexpr (kSame<T, f16>) {
    return half_to_float(word >> 16 * (i % 2));
  } else if constexpr (kSame<T, float>) {
    return __uint_as_float(word);
  } else if constexpr (sizeof(T) == 8) {
    const u64 bits = u64(vector.words[2 * i + 1]) << 32 | word;
    return kSame<T, double> ? float(__longlong_as_double(bits)) : float(T(bits));
  } else {
    return float(T(word >> 8 * (i * sizeof(T) % 4)));
  }
}

// Rounds half to even and saturates; NaN gives 0. ptxas makes two F2IP instructions of all this.
template <class T>
OCTAVO_INLINE u32 pack_codes(float a, float b, float c, float d) {
  const int first = __float2int_rn(a), second = __float2int_rn(b);
  const int third = __float2int_rn(c), fourth = __float2int_rn(d);
  u32 word;
  if constexpr (kSame<T, s8>) {
    asm("{ .reg .b32 high; cvt.pack.sat.s8.s32.b32 high, %4, %3, 0; cvt.pack.sat.s8.s32.b32 %0, %2, %1, "
        "high; }"
        : "=r"(word)
        : "r"(first), "r"(second), "r"(third), "r"(fourth));
  } else {
    asm("{ .reg .b32 high; cvt.pack.sat.u8.s32.b32 high, %4, %3, 0; cvt.pack.sat.u8.s32.b32 %0, %2, %1, "
        "high; }"
        : "=r"(word)
        : "r"(first), "r"(second), "r"(third), "r"(fourth));
  }
  return word;
}

// Adding 1.5 * 2^23 rounds to an integer, which must happen before an odd zero point is added. Beyond 2^22
// it is not exact, but there the code saturates anyway.
template <bool kNeverNan = false>
OCTAVO_INLINE float round_and_shift(float steps, int zero_point) {
  constexpr float kRounder = 12582912.0f;
  return ((kNeverNan || steps == steps ? steps : 0.0f) + kRounder) - (kRounder - float(zero_point));
}

// What a store of y[0] to y[n - 1] writes. T is float, f16, s8, u8, s32, s64 or bool.
template <class T, int n>
OCTAVO_INLINE Vector<T, n> to_stored(const float* y, const Quantizer& quantizer) {
  Vector<T, n> vector;
  if constexpr (kIs8Bit<T>) {
    float steps[n < 4 ? 4 : n] = {};
#pragma unroll
    for (int i = 0; i < n; ++i) steps[i] = y[i] * quantizer.inverse_scale;
    if (quantizer.zero_point != 0) {
#pragma unroll
      for (int i = 0; i < n; ++i) steps[i] = round_and_shift(steps[i], quantizer.zero_point);
    }
#pragma unroll
    for (int i = 0; i < n; i += 4)
      vector.words[i / 4] = pack_codes<T>(steps[i], steps[i + 1], steps[i + 2], steps[i + 3]);
  } else if constexpr (kSame<T, f16>) {
#pragma unroll
    for (int i = 0; i < n; i += 2) vector.words[i / 2] = pack_halves(y[i], n > 1 ? y[i + 1] : 0.0f);
  } else if constexpr (kSame<T, bool>) {
    vector = {};
#pragma unroll
    for (int i = 0; i < n; ++i) vector.words[i / 4] |= u32(y[i] != 0) << 8 * (i % 4);
  } else if constexpr (kSame<T, s32> || kSame<T, s64>) {
    // The values are whole, and at most 2^24 in size.
#pragma unroll
    for (int i = 0; i < n; ++i) {
      const int whole = __float2int_rz(y[i]);
      vector.words[i * sizeof(T) / 4] = whole;
      if constexpr (kSame<T, s64>) vector.words[2 * i + 1] = whole >> 31;
    }
  } else {
    static_assert(kSame<T, float>);
#pragma unroll
    for (int i = 0; i < n; ++i) vector.words[i] = __float_as_uint(y[i]);
  }
  return vector;
}

// As clip(), in half the instructions, but for the sign of a zero.
OCTAVO_INLINE float at_least(float x, float low) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(low));
  return x;
#else
  return x < low ? low : x;
#endif
}

OCTAVO_INLINE float at_most(float x, float high) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(high));
  return x;
#else
  return x > high ? high : x;
#endif
}

}  // namespace octavo::cuda
