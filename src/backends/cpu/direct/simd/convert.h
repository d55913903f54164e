// Loads and stores of flat arrays: between a tensor's type and FP32, and from byte to byte through a table.
#pragma once

#include "backends/cpu/direct/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

template <class T, bool kHasZero, Combine kCombine>
void load_combined(const Decoding& decoding, const T* from, const float* other, float* to, int64_t count) {
  const Floats scale = splat(decoding.scale);
  const Ints zero = hn::Set(kInts, decoding.zero);
  const auto convert = [&](const T* source, int64_t i) HWY_ATTR {
    Floats x;
    if constexpr (hwy::IsFloat<T>()) {
      x = load_floats(source);
    } else {
      x = hn::ConvertTo(kFloats, kHasZero ? widen(source) - zero : widen(source));
    }
    if constexpr (kCombine == Combine::kNone) x = x * scale;
    if constexpr (kCombine == Combine::kAdd) x = load_floats(other + i) + x * scale;
    if constexpr (kCombine == Combine::kMul) x = load_floats(other + i) * (x * scale);
    if constexpr (kCombine == Combine::kFused) x = fused(x, scale, load_floats(other + i));
    store_floats(x, to + i);
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes)
    convert(from + i, i), convert(from + i + kLanes, i + kLanes);
  if (i + kLanes <= count) convert(from + i, i), i += kLanes;
  if (i < count) convert(Padded<T>(from + i, count - i).values, i);
}

template <class T, bool kHasZero = true>
void load_as(const Decoding& decoding, const void* source, Combine combine, const float* other, float* to,
             int64_t count) {
  const auto* from = static_cast<const T*>(source);
  switch (combine) {
    case Combine::kNone:
      return load_combined<T, kHasZero, Combine::kNone>(decoding, from, other, to, count);
    case Combine::kAdd:
      return load_combined<T, kHasZero, Combine::kAdd>(decoding, from, other, to, count);
    case Combine::kMul:
      return load_combined<T, kHasZero, Combine::kMul>(decoding, from, other, to, count);
    case Combine::kFused:
      return load_combined<T, kHasZero, Combine::kFused>(decoding, from, other, to, count);
  }
}

inline void load_array(const Decoding& decoding, const void* from, Combine combine, const float* other,
                       float* to, int64_t count) {
  switch (decoding.dtype) {
    case DType::kUInt8:
      if (decoding.zero == 0) return load_as<uint8_t, false>(decoding, from, combine, other, to, count);
      return load_as<uint8_t>(decoding, from, combine, other, to, count);
    case DType::kInt8:
      if (decoding.zero == 0) return load_as<int8_t, false>(decoding, from, combine, other, to, count);
      return load_as<int8_t>(decoding, from, combine, other, to, count);
    case DType::kInt32:
      return load_as<int32_t>(decoding, from, combine, other, to, count);
    default:
      return load_as<float>(decoding, from, combine, other, to, count);
  }
}

#if OCTAVO_WIDE_X86

// Saturates 32-bit values that were packed in pairs of vectors. The packs work within each 128 bits, and the
// permutation undoes that.
HWY_INLINE Bytes pack_bytes(Words first, Words second) {
#if HWY_TARGET == HWY_AVX2
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  return Bytes{_mm256_permutevar8x32_epi32(_mm256_packus_epi16(first.raw, second.raw), order)};
#else
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return Bytes{_mm512_permutexvar_epi32(order, _mm512_packus_epi16(first.raw, second.raw))};
#endif
}

// Clamps bytes rather than floats, which halves the work. NaN and values beyond INT32 convert to the lowest
// integer, so if that turns up where it may, nothing counts as done. Returns how many elements are.
template <bool kTame, class Values>
HWY_INLINE int64_t store_whole_vectors(const Encoding& encoding, Values values, uint8_t* to, int64_t count,
                                       uint8_t flip) {
  const int offset = encoding.zero + flip;
  const auto code = [&](float steps) HWY_ATTR {
    return hn::Set(kBytes, static_cast<uint8_t>(_mm_cvtss_si32(_mm_set_ss(steps)) + offset));
  };
  const Bytes low = code(encoding.low), high = code(encoding.high), flips = hn::Set(kBytes, flip);
  const Floats inverse = splat(encoding.inverse_scale);
  const Words offsets = hn::Set(kWords, static_cast<int16_t>(offset));
  Words least = hn::Zero(kWords);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    Words halves[2];
    OCTAVO_UNROLL for (int h = 0; h < 2; ++h) {
      const int64_t at = i + 2 * h * kLanes;
      const Words steps =
          hn::ReorderDemote2To(kWords, nearest(values(at) * inverse), nearest(values(at + kLanes) * inverse));
      least = hn::Min(least, steps);
      halves[h] = hn::SaturatedAdd(steps, offsets);
    }
    const Bytes codes = pack_bytes(halves[0], halves[1]);
    hn::StoreU(hn::Xor(hn::Min(hn::Max(codes, low), high), flips), kBytes, to + i);
  }
  return kTame || hn::AllFalse(kWords, hn::Eq(least, hn::Set(kWords, INT16_MIN))) ? i : 0;
}

#elif OCTAVO_NEON

// NaN passes through NEON's minimum and maximum, and converts to 0.
template <bool kTame, class Values>
HWY_INLINE int64_t store_whole_vectors(const Encoding& encoding, Values values, uint8_t* to, int64_t count,
                                       uint8_t flip) {
  const Floats inverse = splat(encoding.inverse_scale), low = splat(encoding.low),
               high = splat(encoding.high);
  const int16x8_t offset = vdupq_n_s16(static_cast<int16_t>(encoding.zero + flip));
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    Ints steps[4];
    OCTAVO_UNROLL for (int j = 0; j < 4; ++j) steps[j] =
        nearest(Floats(vminq_f32(vmaxq_f32((values(i + j * kLanes) * inverse).raw, low.raw), high.raw)));
    vst1q_u8(to + i, narrow_to_bytes(steps, offset) ^ flip);
  }
  return i;
}

#endif

// `values(i)` is the vector that starts at element i. kTame promises that none is NaN or scales beyond INT32.
// Signed codes are made as unsigned ones 128 higher, and then have their top bit flipped.
template <bool kTame, class Values>
HWY_INLINE void store_codes(const Encoding& encoding, Values values, uint8_t* to, int64_t count) {
  const uint8_t flip = encoding.dtype == DType::kInt8 ? 128 : 0;
  int64_t i = 0;
#if OCTAVO_WIDE_X86 || OCTAVO_NEON
  i = store_whole_vectors<kTame>(encoding, values, to, count, flip);
#endif
  constexpr hn::Rebind<uint8_t, decltype(kInts)> kCodes;
  const Floats inverse = splat(encoding.inverse_scale), low = splat(encoding.low),
               high = splat(encoding.high);
  const Ints offset = hn::Set(kInts, encoding.zero + flip);
  for (; i < count; i += kLanes) {
    const Floats y = values(i) * inverse;
    const Ints steps = nearest(hn::IfThenZeroElse(hn::IsNaN(y), clamp(y, low, high)));
    store_first(hn::Xor(hn::DemoteTo(kCodes, steps + offset), hn::Set(kCodes, flip)), kCodes, to + i,
                count - i);
  }
}

// Dequantizes either 8-bit type in the same instructions. A code, made unsigned, becomes the low bits of
// 2^23.
class CodeReader {
 public:
  explicit HWY_INLINE CodeReader(const Decoding& decoding)
      : bits_(hn::Set(kInts, 0x4b000000 + flip(decoding))),
        zero_(splat(static_cast<float>(0x800000 + flip(decoding) + decoding.zero))),
        scale_(splat(decoding.scale)) {}

  HWY_INLINE Floats operator()(const uint8_t* from) const {
    return (hn::BitCast(kFloats, hn::Xor(widen(from), bits_)) - zero_) * scale_;
  }

 private:
  static HWY_INLINE int flip(const Decoding& decoding) { return decoding.dtype == DType::kInt8 ? 128 : 0; }

  Ints bits_;
  Floats zero_, scale_;
};

template <Gating kGating, bool kAdds>
HWY_FLATTEN void sum_as(const GatedSum& sum, const uint8_t* x, const float* gate, const uint8_t* addend,
                        uint8_t* to, int64_t count) {
  const CodeReader read_x(sum.x), read_addend(sum.addend);
  const auto values = [&](int64_t i) HWY_ATTR {
    Floats y = read_x(x + i);
    if constexpr (kGating == Gating::kProduct) y = y * load_floats(gate + i);
    if constexpr (kGating == Gating::kProductPlusX) y = y * load_floats(gate + i) + y;
    if constexpr (kAdds) y = y + read_addend(addend + i);
    return y;
  };
  store_codes<true>(sum.result, values, to, count);
}

inline void gated_sum(const GatedSum& sum, const uint8_t* x, const float* gate, const uint8_t* addend,
                      uint8_t* to, int64_t count) {
  auto loop = sum_as<Gating::kNone, true>;
  if (sum.gating == Gating::kProduct)
    loop = sum.adds ? sum_as<Gating::kProduct, true> : sum_as<Gating::kProduct, false>;
  if (sum.gating == Gating::kProductPlusX) {
    loop = sum.adds ? sum_as<Gating::kProductPlusX, true> : sum_as<Gating::kProductPlusX, false>;
  }
  const int64_t rest = count % kLanes, whole = count - rest;
  loop(sum, x, gate, addend, to, whole);
  if (rest == 0) return;
  const Padded<uint8_t> last_x(x + whole, rest), last_addend((sum.adds ? addend : x) + whole, rest);
  loop(sum, last_x.values, gate + whole, last_addend.values, to + whole, rest);
}

inline void store_array(const Encoding& encoding, const float* from, void* to, int64_t count) {
  if (encoding.dtype != DType::kFloat32) {
    const auto values = [from](int64_t i) HWY_ATTR { return load_floats(from + i); };
    return store_codes<false>(encoding, values, static_cast<uint8_t*>(to), count);
  }
  const Floats low = splat(encoding.low), high = splat(encoding.high);
  for (int64_t i = 0; i < count; i += kLanes) {
    store_first(clamp(load_floats(from + i), low, high), kFloats, static_cast<float*>(to) + i, count - i);
  }
}

#if OCTAVO_WIDE_X86 || OCTAVO_NEON

constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
constexpr hn::Rebind<uint16_t, decltype(kFloats)> kHalfBits;

inline void from_half(const void* source, float* to, int64_t count) {
  const auto* from = static_cast<const uint16_t*>(source);
  const auto convert = [](const uint16_t* bits) HWY_ATTR {
    return hn::PromoteTo(kFloats, hn::BitCast(kHalves, hn::LoadU(kHalfBits, bits)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_floats(convert(from + i), to + i);
  if (i < count) store_floats(convert(Padded<uint16_t>(from + i, count - i).values), to + i);
}

inline void to_half(const float* from, void* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto bits = hn::BitCast(kHalfBits, hn::DemoteTo(kHalves, load_floats(from + i)));
    store_first(bits, kHalfBits, static_cast<uint16_t*>(to) + i, count - i);
  }
}

#else

// Highway's emulation knows neither infinity nor rounding.
constexpr decltype(Loops::from_half) from_half = nullptr;
constexpr decltype(Loops::to_half) to_half = nullptr;

#endif

inline void look_up(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
  int64_t i = 0;
#if OCTAVO_WIDE_X86
  // A byte shuffle looks up 16 entries, and gives 0 where the index is negative. Each half of the table is
  // kept as the differences of its eight parts: an index that drops by 16 each time then collects, by
  // exclusive or, all parts up to its own.
  Bytes parts[16];
  for (int p = 0; p < 16; ++p) {
    parts[p] = hn::LoadDup128(kBytes, table + 16 * p);
    if (p % 8) parts[p] = hn::Xor(parts[p], hn::LoadDup128(kBytes, table + 16 * (p - 1)));
  }
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    const Bytes codes = hn::LoadU(kBytes, from + i);
    Bytes index = hn::And(codes, hn::Set(kBytes, 127)), lower = hn::Zero(kBytes), upper = lower;
    OCTAVO_UNROLL for (int p = 0; p < 8; ++p) {
      lower = hn::Xor(lower, hn::TableLookupBytesOr0(parts[p], index));
      upper = hn::Xor(upper, hn::TableLookupBytesOr0(parts[8 + p], index));
      index = index - hn::Set(kBytes, 16);
    }
    hn::StoreU(hn::IfThenElse(hn::TestBit(codes, hn::Set(kBytes, 128)), upper, lower), kBytes, to + i);
  }
#elif OCTAVO_NEON
  // A look-up takes 64 entries, and keeps what it has where the index is beyond them.
  const uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64),
                     third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    const uint8x16_t codes = vld1q_u8(from + i),
                     lower = vqtbx4q_u8(vqtbl4q_u8(first, codes), second, codes - 64);
    vst1q_u8(to + i, vqtbx4q_u8(vqtbx4q_u8(lower, third, codes - 128), fourth, codes - 192));
  }
#endif
  for (; i < count; ++i) to[i] = table[from[i]];
}

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
