// Pairs of 16-bit integers in 32-bit lanes: making them from bytes, multiplying them, and packing the
// results. Highway has no portable form of x86's lane order, which is free there, so each architecture has
// its own.
#pragma once

#include "backends/cpu/direct/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

constexpr int64_t kPanel = 2 * kLanes;

// One value for each channel of a panel.
template <class Vector>
struct Panel {
  Vector low, high;
};

constexpr bool kPairsApart = OCTAVO_NEON;

#if OCTAVO_WIDE_X86

constexpr int kRun = 4;

HWY_INLINE Words splat_words(int value) { return hn::Set(kWords, static_cast<int16_t>(value)); }

template <class T>
HWY_INLINE Words load_words(const T* from) {
  return hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<T, decltype(kWords)>(), from));
}

HWY_INLINE Panel<Ints> pair_up(Words first, Words second) {
  return {hn::BitCast(kInts, hn::InterleaveLower(kWords, first, second)),
          hn::BitCast(kInts, hn::InterleaveUpper(kWords, first, second))};
}

// Given intrinsics, g++ 12 follows each of these with a move, or reorders them into spills.
HWY_INLINE void add_products(Ints& sum, Ints pairs, Ints operand) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(pairs.raw), "vm"(operand.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(pairs.raw), "xm"(operand.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(_mm256_madd_epi16(pairs.raw, operand.raw)));
#else
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(_mm512_madd_epi16(pairs.raw, operand.raw)));
#endif
}

// The same where the sum does not keep its register.
HWY_INLINE Ints plus_products(Ints sum, Ints pairs, Ints operand) {
#if HWY_TARGET == HWY_AVX2 && !defined(__AVXVNNI__)
  asm("vpaddd %2, %1, %0" : "=x"(sum.raw) : "x"(_mm256_madd_epi16(pairs.raw, operand.raw)), "xm"(sum.raw));
#else
  add_products(sum, pairs, operand);
#endif
  return sum;
}

HWY_INLINE Panel<Ints> in_channel_order(Panel<Ints> lanes) {
#if HWY_TARGET == HWY_AVX2
  return {hn::ConcatLowerLower(kInts, lanes.high, lanes.low),
          hn::ConcatUpperUpper(kInts, lanes.high, lanes.low)};
#else
  const __m512i first = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
  const __m512i second = _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15);
  return {Ints{_mm512_permutex2var_epi64(lanes.low.raw, first, lanes.high.raw)},
          Ints{_mm512_permutex2var_epi64(lanes.low.raw, second, lanes.high.raw)}};
#endif
}

// Adds the zero point to the rounded results of two pixels, clamps them, and stores them as codes.
class CodeWriter {
 public:
  HWY_INLINE CodeWriter(int offset, uint8_t low, uint8_t high, uint8_t flip)
      : offset_(splat_words(offset)),
        low_(hn::Set(kBytes, low)),
        high_(hn::Set(kBytes, high)),
        flip_(hn::Set(kBytes, flip)) {}

  template <bool kBoth>
  HWY_INLINE void write(Panel<Ints> first, Panel<Ints> second, uint8_t* first_to, uint8_t* second_to,
                        int64_t channels) const {
    const Words a = hn::SaturatedAdd(hn::ReorderDemote2To(kWords, first.low, first.high), offset_);
    const Words b = hn::SaturatedAdd(hn::ReorderDemote2To(kWords, second.low, second.high), offset_);
#if HWY_TARGET == HWY_AVX2
    const Bytes both{_mm256_permute4x64_epi64(_mm256_packus_epi16(a.raw, b.raw), 0xd8)};
#else
    const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    const Bytes both{_mm512_permutexvar_epi64(order, _mm512_packus_epi16(a.raw, b.raw))};
#endif
    const Bytes codes = hn::Xor(hn::Min(hn::Max(both, low_), high_), flip_);
    constexpr hn::Half<decltype(kBytes)> kPixel;
    store_first(hn::LowerHalf(kPixel, codes), kPixel, first_to, channels);
    if (kBoth) store_first(hn::UpperHalf(kPixel, codes), kPixel, second_to, channels);
  }

 private:
  Words offset_;
  Bytes low_, high_, flip_;
};

#elif OCTAVO_NEON

constexpr int kRun = kLanes;
using Words = int16x8_t;

HWY_INLINE Words splat_words(int value) { return vdupq_n_s16(static_cast<int16_t>(value)); }
HWY_INLINE Words load_words(const int8_t* from) { return vmovl_s8(vld1_s8(from)); }
HWY_INLINE Words load_words(const uint8_t* from) { return Words(vmovl_u8(vld1_u8(from))); }

HWY_INLINE Panel<Ints> pair_up(Words first, Words second) {
  const auto a = vreinterpretq_s64_s16(first), b = vreinterpretq_s64_s16(second);
  return {Ints(vreinterpretq_s32_s64(vzip1q_s64(a, b))), Ints(vreinterpretq_s32_s64(vzip2q_s64(a, b)))};
}

// Given intrinsics, g++ 12 copies the halves of each operand to registers of their own.
HWY_INLINE void add_products(Ints& sum, Ints pairs, Ints operand) {
  asm("smlal %0.4s, %1.4h, %2.4h\n\tsmlal2 %0.4s, %1.8h, %2.8h"
      : "+&w"(sum.raw)
      : "w"(pairs.raw), "w"(operand.raw));
}

HWY_INLINE Ints plus_products(Ints sum, Ints pairs, Ints operand) {
  add_products(sum, pairs, operand);
  return sum;
}

HWY_INLINE Panel<Ints> in_channel_order(Panel<Ints> lanes) { return lanes; }

class CodeWriter {
 public:
  HWY_INLINE CodeWriter(int offset, uint8_t low, uint8_t high, uint8_t flip)
      : offset_(splat_words(offset)),
        low_(vdupq_n_u8(low)),
        high_(vdupq_n_u8(high)),
        flip_(vdupq_n_u8(flip)) {}

  template <bool kBoth>
  HWY_INLINE void write(Panel<Ints> first, Panel<Ints> second, uint8_t* first_to, uint8_t* second_to,
                        int64_t channels) const {
    const uint8x16_t both = narrow_to_bytes({first.low, first.high, second.low, second.high}, offset_);
    const hn::Vec128<uint8_t> codes(vminq_u8(vmaxq_u8(both, low_), high_) ^ flip_);
    constexpr hn::Full64<uint8_t> kPixel;
    store_first(hn::LowerHalf(kPixel, codes), kPixel, first_to, channels);
    if (kBoth) store_first(hn::UpperHalf(kPixel, codes), kPixel, second_to, channels);
  }

 private:
  Words offset_;
  uint8x16_t low_, high_, flip_;
};

#else

constexpr int kRun = kLanes;
using Words = Panel<Ints>;

HWY_INLINE Words splat_words(int value) { return {hn::Set(kInts, value), hn::Set(kInts, value)}; }

template <class T>
HWY_INLINE Words load_words(const T* from) {
  return {widen(from), widen(from + kLanes)};
}

HWY_INLINE Panel<Ints> pair_up(Words first, Words second) {
  const Ints mask = hn::Set(kInts, 0xffff);
  return {hn::Or(hn::And(first.low, mask), hn::ShiftLeft<16>(second.low)),
          hn::Or(hn::And(first.high, mask), hn::ShiftLeft<16>(second.high))};
}

HWY_INLINE Ints plus_products(Ints sum, Ints pairs, Ints operand) {
  const auto first = [](Ints pair) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pair)); };
  return sum + first(pairs) * first(operand) + hn::ShiftRight<16>(pairs) * hn::ShiftRight<16>(operand);
}

HWY_INLINE void add_products(Ints& sum, Ints pairs, Ints operand) {
  sum = plus_products(sum, pairs, operand);
}

HWY_INLINE Panel<Ints> in_channel_order(Panel<Ints> lanes) { return lanes; }

class CodeWriter {
 public:
  CodeWriter(int offset, uint8_t low, uint8_t high, uint8_t flip)
      : offset_(offset), low_(low), high_(high), flip_(flip) {}

  template <bool kBoth>
  HWY_INLINE void write(Panel<Ints> first, Panel<Ints> second, uint8_t* first_to, uint8_t* second_to,
                        int64_t channels) const {
    write_pixel(first, first_to, channels);
    if (kBoth) write_pixel(second, second_to, channels);
  }

 private:
  HWY_INLINE void write_pixel(Panel<Ints> pixel, uint8_t* to, int64_t channels) const {
    constexpr hn::Rebind<uint8_t, decltype(kInts)> kCodes;
    const auto codes = [&](Ints steps) HWY_ATTR {
      const Ints clamped =
          hn::Min(hn::Max(steps + hn::Set(kInts, offset_), hn::Set(kInts, low_)), hn::Set(kInts, high_));
      return hn::Xor(hn::DemoteTo(kCodes, clamped), hn::Set(kCodes, flip_));
    };
    store_first(codes(pixel.low), kCodes, to, channels);
    if (channels > kLanes) store_first(codes(pixel.high), kCodes, to + kLanes, channels - kLanes);
  }

  int offset_;
  uint8_t low_, high_, flip_;
};

#endif

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
