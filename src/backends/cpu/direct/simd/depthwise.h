// The loops of depthwise_loops.h.
#pragma once

#include "backends/cpu/direct/depthwise_loops.h"
#include "backends/cpu/direct/simd/pairs.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

constexpr int64_t kEntryBytes = 2 * kVectorBytes;

HWY_INLINE Panel<Ints> load_entry(const char* from) {
  const auto* lanes = reinterpret_cast<const int32_t*>(from);
  return {hn::Load(kInts, lanes), hn::Load(kInts, lanes + kLanes)};
}

HWY_INLINE void store_entry(Panel<Ints> entry, char* to) {
  hn::Store(entry.low, kInts, reinterpret_cast<int32_t*>(to));
  hn::Store(entry.high, kInts, reinterpret_cast<int32_t*>(to) + kLanes);
}

HWY_INLINE Floats as_floats(Ints bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Ints as_bits(Floats values) { return hn::BitCast(kInts, values); }

// Floats travel as their bits, so T is an integer type.
template <class T, bool kCareful>
HWY_INLINE auto load_pixel(const char* from, int64_t readable) {
  const auto* elements = reinterpret_cast<const T*>(from);
  T padded[kPanel] = {};
  if constexpr (kCareful) {
    __builtin_memcpy(padded, from, readable * sizeof(T));
    elements = padded;
  }
  if constexpr (sizeof(T) == 1) {
    return load_words(elements);
  } else {
    return Panel<Ints>{widen(elements), widen(elements + kLanes)};
  }
}

template <class T, bool kCareful>
void spread_as(const Spreading& given) {
  const Spreading s = given;
  T zeros[kPanel];
  for (T& zero : zeros) zero = static_cast<T>(s.padding);
  const auto padding = load_pixel<T, false>(reinterpret_cast<const char*>(zeros), 0);
  char* to = s.buffer;
  for (int64_t y = s.top; y < s.top + s.lines; ++y) {
    const char* line = s.image + y * s.width * s.pixel_bytes;
    // One unsigned comparison covers all four edges.
    const uint64_t width = y >= 0 && y < s.height ? s.width : 0;
    const auto pixel = [&](int64_t x) HWY_ATTR {
      return HWY_LIKELY(static_cast<uint64_t>(x) < width)
                 ? load_pixel<T, kCareful>(line + x * s.pixel_bytes, s.readable)
                 : padding;
    };
    for (int64_t phase = 0; phase < s.phase_count; ++phase) {
      int64_t x = s.left + s.phases[phase];
      const char* end = to + s.entries * kEntryBytes;
      if constexpr (sizeof(T) > 1) {
        for (; to < end; to += kEntryBytes, x += s.stride) store_entry(pixel(x), to);
      } else if (s.stride == s.dilation) {
        for (Words first = pixel(x); to < end; to += kEntryBytes) {
          const Words second = pixel(x += s.stride);
          store_entry(pair_up(first, second), to);
          first = second;
        }
      } else {
        for (; to < end; to += kEntryBytes, x += s.stride)
          store_entry(pair_up(pixel(x), pixel(x + s.dilation)), to);
      }
    }
  }
}

template <class T>
void spread_type(const Spreading& spreading) {
  spreading.readable > 0 ? spread_as<T, true>(spreading) : spread_as<T, false>(spreading);
}

inline void spread(const Spreading& spreading) {
  if (spreading.dtype == DType::kUInt8) return spread_type<uint8_t>(spreading);
  if (spreading.dtype == DType::kInt8) return spread_type<int8_t>(spreading);
  spread_type<int32_t>(spreading);
}

template <bool kCodes, Finish kFinish>
class Convolver {
 public:
  explicit HWY_INLINE Convolver(const Convolution& convolution)
      : c_(convolution),
        scale_(load_entry(c_.constants + c_.taps * kEntryBytes)),
        bias_(load_entry(c_.constants + (c_.taps + 1) * kEntryBytes)),
        start_(bias_),
        writer_(c_.encoding.zero + flip(), kFinish == Finish::kCodes ? c_.encoding.low : 0,
                kFinish == Finish::kCodes ? c_.encoding.high : 0, flip()) {
    if constexpr (kCodes) {
      const Panel<Ints> sums = load_entry(c_.constants + (c_.taps + 2) * kEntryBytes);
      start_ = {sums.low * hn::Set(kInts, -c_.zero), sums.high * hn::Set(kInts, -c_.zero)};
    }
  }

  HWY_INLINE void run() const {
    for (int64_t row = 0; row < c_.extent.rows; ++row) {
      const char* from = c_.buffer + row * c_.line_bytes;
      char* to = c_.output + row * c_.row_bytes;
      int64_t left = c_.extent.columns;
      for (; left >= 4; left -= 4, from += 4 * kEntryBytes, to += 4 * c_.pixel_bytes) tile<4>(from, to);
      if (left == 3) tile<3>(from, to);
      if (left == 2) tile<2>(from, to);
      if (left == 1) tile<1>(from, to);
    }
  }

 private:
  HWY_INLINE uint8_t flip() const { return c_.encoding.dtype == DType::kInt8 ? 128 : 0; }

  static HWY_INLINE void accumulate(Ints& sum, Ints input, Ints weights) {
    if constexpr (kCodes) {
      add_products(sum, input, weights);
    } else {
      sum = as_bits(hn::MulAdd(as_floats(input), as_floats(weights), as_floats(sum)));
    }
  }

  template <int kPixels>
  HWY_INLINE void tile(const char* from, char* to) const {
    Panel<Ints> sums[kPixels];
    OCTAVO_UNROLL for (auto& sum : sums) sum = start_;
    int64_t tap = 0;
    do {
      const Panel<Ints> weights = load_entry(c_.constants + tap * kEntryBytes);
      const char* entries = from + c_.tap_offsets[tap];
#if OCTAVO_WIDE_X86
      // Intel's cores split an instruction whose address has an index in two.
      asm("" : "+r"(entries));
#endif
      OCTAVO_UNROLL for (int p = 0; p < kPixels; ++p) {
        const Panel<Ints> input = load_entry(entries + p * kEntryBytes);
        accumulate(sums[p].low, input.low, weights.low);
        accumulate(sums[p].high, input.high, weights.high);
      }
    } while (++tap < c_.taps);

    if constexpr (kFinish != Finish::kSums) finish(sums);
    if constexpr (kFinish == Finish::kCodes) {
      OCTAVO_UNROLL for (int p = 0; p < kPixels; p += 2) {
        auto* first = reinterpret_cast<uint8_t*>(to + p * c_.pixel_bytes);
        const bool both = p + 1 < kPixels;
        writer_.write(sums[p], sums[both ? p + 1 : p], first, both ? first + c_.pixel_bytes : nullptr,
                      c_.channels);
      }
    } else {
      OCTAVO_UNROLL for (int p = 0; p < kPixels; ++p) {
        const Panel<Ints> ordered = kCodes ? in_channel_order(sums[p]) : sums[p];
        auto* pixel = reinterpret_cast<int32_t*>(to + p * c_.pixel_bytes);
        store_first(ordered.low, kInts, pixel, c_.channels);
        if (c_.channels > kLanes) store_first(ordered.high, kInts, pixel + kLanes, c_.channels - kLanes);
      }
    }
  }

  // Turns sums into the bits of results, or into results rounded to the output's steps.
  template <int kPixels>
  HWY_INLINE void finish(Panel<Ints> (&sums)[kPixels]) const {
    Floats y[2 * kPixels];
    OCTAVO_UNROLL for (int i = 0; i < 2 * kPixels; ++i) {
      const auto half = [i](const Panel<Ints>& panel)
                            HWY_ATTR { return i % 2 == 0 ? panel.low : panel.high; };
      const Ints sum = half(sums[i / 2]);
      y[i] = kCodes ? fused(hn::ConvertTo(kFloats, sum), as_floats(half(scale_)), as_floats(half(bias_)))
                    : as_floats(sum);
    }
    if (c_.hard_swish) {
      OCTAVO_UNROLL for (Floats& value : y) value = hard_swish(value);
    }
    if constexpr (kFinish == Finish::kFloats) {
      OCTAVO_UNROLL for (Floats& value : y) value =
          clamp(value, splat(c_.encoding.low), splat(c_.encoding.high));
    } else if (c_.encoding.inverse_scale != 1) {
      OCTAVO_UNROLL for (Floats& value : y) value = value * splat(c_.encoding.inverse_scale);
    }
    OCTAVO_UNROLL for (int p = 0; p < kPixels; ++p) {
      sums[p] = kFinish == Finish::kCodes ? Panel<Ints>{nearest(y[2 * p]), nearest(y[2 * p + 1])}
                                          : Panel<Ints>{as_bits(y[2 * p]), as_bits(y[2 * p + 1])};
    }
  }

  const Convolution c_;
  Panel<Ints> scale_, bias_, start_;
  CodeWriter writer_;
};

template <bool kCodes, Finish kFinish>
HWY_NOINLINE void convolve(const Convolution& convolution) {
  Convolver<kCodes, kFinish>(convolution).run();
}

inline void convolve_codes(const Convolution& convolution) {
  if (convolution.finish == Finish::kCodes) return convolve<true, Finish::kCodes>(convolution);
  if (convolution.finish == Finish::kFloats) return convolve<true, Finish::kFloats>(convolution);
  convolve<true, Finish::kSums>(convolution);
}

constexpr DepthwiseLoops kTheseDepthwiseLoops{kLanes, kRun, spread, convolve_codes,
                                              convolve<false, Finish::kFloats>};

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
