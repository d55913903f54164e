// What the loops of this folder share. Each of these headers is included by one file per instruction set, and
// all that they define has internal linkage.
#pragma once

// Highway's x86 targets would otherwise ask for AES as well.
#define HWY_DISABLE_PCLMUL_AES
#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#include "backends/cpu/direct/loops.h"

#define OCTAVO_WIDE_X86 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#define OCTAVO_NEON HWY_ARCH_ARM_A64
#define OCTAVO_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, kMaxLanes> kFloats;
constexpr hn::Rebind<int32_t, decltype(kFloats)> kInts;
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kVectorBytes = kLanes * sizeof(float);

#if OCTAVO_WIDE_X86
constexpr hn::ScalableTag<int16_t> kWords;
constexpr hn::ScalableTag<uint8_t> kBytes;
using Words = hn::Vec<decltype(kWords)>;
using Bytes = hn::Vec<decltype(kBytes)>;
#endif

HWY_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load_floats(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store_floats(Floats values, float* to) { hn::StoreU(values, kFloats, to); }

// One rounding, even where Highway's MulAdd has two.
HWY_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  float x[kLanes], y[kLanes], z[kLanes];
  store_floats(a, x), store_floats(b, y), store_floats(c, z);
  for (int i = 0; i < kLanes; ++i) z[i] = __builtin_fmaf(x[i], y[i], z[i]);
  return load_floats(z);
#endif
}

HWY_INLINE Floats clip_exactly(Floats x, Floats low, Floats high) {
  return hn::IfThenElse(hn::Lt(x, low), low, hn::IfThenElse(hn::Gt(x, high), high, x));
}

// The same where low <= high. x86 returns the second operand for NaN and for equal values.
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) {
#if OCTAVO_WIDE_X86
  return hn::Min(high, hn::Max(low, x));
#else
  return clip_exactly(x, low, high);
#endif
}

HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
}

HWY_INLINE Floats hard_swish(Floats x) {
  return x * clamp(fused(splat(1.0f / 6), x, splat(0.5f)), splat(0), splat(1));
}

HWY_INLINE Floats round_to_even(Floats x) {
#if HWY_TARGET == HWY_SCALAR
  return splat(__builtin_rintf(hn::GetLane(x)));  // Highway's adds a half, which can round twice.
#else
  return hn::Round(x);
#endif
}

// For values within INT32. Highway's NearestInt spends three more instructions on those that are not.
HWY_INLINE Ints nearest(Floats x) {
#if OCTAVO_NEON
  return Ints(vcvtnq_s32_f32(x.raw));
#elif !OCTAVO_WIDE_X86
  return hn::ConvertTo(kInts, round_to_even(x));
#elif HWY_TARGET == HWY_AVX2
  return Ints{_mm256_cvtps_epi32(x.raw)};
#else
  return Ints{_mm512_cvtps_epi32(x.raw)};
#endif
}

#if OCTAVO_NEON
// Each value plus `offset`, saturated to [0, 255].
HWY_INLINE uint8x16_t narrow_to_bytes(const Ints (&ints)[4], int16x8_t offset) {
  const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(ints[0].raw), ints[1].raw), offset);
  const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(ints[2].raw), ints[3].raw), offset);
  return vqmovun_high_s16(vqmovun_s16(low), high);
}
#endif

template <class T>
HWY_INLINE Ints widen(const T* from) {
  if constexpr (sizeof(T) == sizeof(int32_t)) {
    return hn::LoadU(kInts, from);
  } else {
    return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<T, decltype(kInts)>(), from));
  }
}

// Moves kBytes to 2 * kBytes bytes as two pieces that may overlap.
template <int kBytes>
HWY_INLINE void move_ends(const char* from, char* to, int64_t bytes) {
  __builtin_memcpy(to, from, kBytes);
  __builtin_memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
}

// memcpy for 1 to 64 bytes, without the call.
HWY_INLINE void move_few(const void* source, void* destination, int64_t bytes) {
  const auto* from = static_cast<const char*>(source);
  auto* to = static_cast<char*>(destination);
  if (bytes > 32) {
    move_ends<32>(from, to, bytes);
  } else if (bytes > 16) {
    move_ends<16>(from, to, bytes);
  } else if (bytes >= 8) {
    move_ends<8>(from, to, bytes);
  } else if (bytes >= 4) {
    move_ends<4>(from, to, bytes);
  } else if (bytes >= 2) {
    move_ends<2>(from, to, bytes);
  } else {
    *to = *from;
  }
}

// The first `count` elements of an array that may end there, followed by zeros.
template <class T>
struct Padded {
  HWY_INLINE Padded(const T* from, int64_t count) { move_few(from, values, count * sizeof(T)); }
  T values[64 / sizeof(T)] = {};
};

// Stores min(count, lanes) lanes. `count` is positive.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> values, D tag, hn::TFromD<D>* to, int64_t count) {
  if (HWY_LIKELY(count >= static_cast<int64_t>(hn::MaxLanes(tag)))) return hn::StoreU(values, tag, to);
  hn::TFromD<D> all[64 / sizeof(*to)];
  hn::StoreU(values, tag, all);
  move_few(all, to, count * sizeof(*to));
}

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
