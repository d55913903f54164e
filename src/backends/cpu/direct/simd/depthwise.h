// The two methods of depthwise_loops.h.
#pragma once

#include "backends/cpu/direct/simd/depthwise_results.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

HWY_INLINE void store_entry(Entry entry, char* to) {
  hn::Store(entry.low, kInts, reinterpret_cast<int32_t*>(to));
  hn::Store(entry.high, kInts, reinterpret_cast<int32_t*>(to) + kLanes);
}

// T is int32_t for floats.
template <class T, bool kEndsMemory = false>
HWY_INLINE auto load_pixel(const void* from, int64_t channels = kPanel) {
  const auto* elements = static_cast<const T*>(from);
  T padded[kPanel] = {};
  if constexpr (kEndsMemory) {
    __builtin_memcpy(padded, from, channels * sizeof(T));
    elements = padded;
  }
  if constexpr (sizeof(T) == 1) {
    return load_words(elements);
  } else {
    return Entry{widen(elements), widen(elements + kLanes)};
  }
}

template <class T>
HWY_INLINE auto padding_pixel(int zero) {
  if constexpr (sizeof(T) == 1) {
    return splat_words(zero);
  } else {
    return Entry{hn::Zero(kInts), hn::Zero(kInts)};
  }
}

// Structs come by value here and below: a store of bytes could otherwise change them, as far as the compiler
// knows.
template <class T, bool kEndsMemory>
HWY_NOINLINE void fill_buffer(const PanelInput in, const Spreading spreading, int64_t channels) {
  const auto padding = padding_pixel<T>(in.zero);
  char* to = spreading.buffer;
  for (int64_t y = in.top; y < in.top + spreading.lines; ++y) {
    const char* line = in.image + y * in.width * in.pixel_bytes;
    // One unsigned comparison covers all four edges.
    const uint64_t width = y >= 0 && y < in.height ? in.width : 0;
    const auto pixel = [&](int64_t x) HWY_ATTR {
      return HWY_LIKELY(static_cast<uint64_t>(x) < width)
                 ? load_pixel<T, kEndsMemory>(line + x * in.pixel_bytes, channels)
                 : padding;
    };
    for (int64_t phase = 0; phase < spreading.phase_count; ++phase) {
      int64_t x = in.left + spreading.phases[phase];
      const char* end = to + spreading.entries * kEntryBytes;
      if constexpr (sizeof(T) > 1) {
        for (; to < end; to += kEntryBytes, x += in.stride) store_entry(pixel(x), to);
      } else if (in.stride == in.dilation) {
        for (Words first = pixel(x); to < end; to += kEntryBytes) {
          const Words second = pixel(x += in.stride);
          store_entry(pair_up(first, second), to);
          first = second;
        }
      } else {
        for (; to < end; to += kEntryBytes, x += in.stride)
          store_entry(pair_up(pixel(x), pixel(x + in.dilation)), to);
      }
    }
  }
}

template <bool kCodes, int kPixels>
HWY_INLINE void sum_taps(const char* weights, const Spreading& spreading, const char* from,
                         Entry (&sums)[kPixels]) {
  const auto accumulate = [](Ints& sum, Ints weight, Ints input) HWY_ATTR {
    if constexpr (kCodes) {
      add_products(sum, weight, input);
    } else {
#if OCTAVO_NEON  // Given the casts, g++ 12 moves each sum to another register and back.
      asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum.raw) : "w"(weight.raw), "w"(input.raw));
#else
      sum = as_bits(hn::MulAdd(as_floats(weight), as_floats(input), as_floats(sum)));
#endif
    }
  };
  const int64_t *offset = spreading.tap_offsets, *end = offset + spreading.taps;
  do {
    const Entry weight = load_entry(weights, 0);
    const char* entries = from + *offset;
#if OCTAVO_WIDE_X86
    // Intel's cores split an instruction whose address has an index in two.
    asm("" : "+r"(entries));
#endif
    OCTAVO_UNROLL for (int p = 0; p < kPixels; ++p) {
      const Entry input = load_entry(entries, p);
      accumulate(sums[p].low, weight.low, input.low);
      accumulate(sums[p].high, weight.high, input.high);
    }
    weights += kEntryBytes;
  } while (++offset < end);
}

template <bool kCodes, Finish kFinish>
HWY_NOINLINE void convolve_buffer(const PanelInput in, const Spreading spreading, const PanelOutput out) {
  const ResultWriter<kCodes, kFinish> writer(in, out);
  const Entry start = kCodes ? zero_point_correction(in) : load_entry(in.constants, kBiasEntry);
  const char* weights = in.constants + kFirstWeightEntry * kEntryBytes;
  for (int64_t row = 0; row < out.extent.rows; ++row) {
    const char* from =
        spreading.buffer + row * in.row_stride * spreading.phase_count * spreading.entries * kEntryBytes;
    char* to = out.data + row * out.row_bytes;
    int64_t left = out.extent.columns;
    for (; left >= 4; left -= 4, from += 4 * kEntryBytes, to += 4 * out.pixel_bytes) {
      Entry sums[] = {start, start, start, start};
      sum_taps<kCodes>(weights, spreading, from, sums);
      writer.template write<true>(sums[0], sums[1], to);
      writer.template write<true>(sums[2], sums[3], to + 2 * out.pixel_bytes);
    }
    if (left >= 2) {
      Entry sums[] = {start, start};
      sum_taps<kCodes>(weights, spreading, from, sums);
      writer.template write<true>(sums[0], sums[1], to);
    }
    if (left % 2 == 1) {
      Entry sums[] = {start};
      sum_taps<kCodes>(weights, spreading, from + (left - 1) * kEntryBytes, sums);
      writer.template write<false>(sums[0], sums[0], to + (left - 1) * out.pixel_bytes);
    }
  }
}

inline void spread(const PanelInput& in, const Spreading& spreading, const PanelOutput& out) {
  const auto fill = [&](auto element) HWY_ATTR {
    using T = decltype(element);
    const bool ends = spreading.ends_memory && out.channels < kPanel;
    (ends ? fill_buffer<T, true> : fill_buffer<T, false>)(in, spreading, out.channels);
  };
  if (in.dtype == DType::kFloat32) {
    fill(int32_t{});
    return convolve_buffer<false, Finish::kFloats>(in, spreading, out);
  }
  in.dtype == DType::kInt8 ? fill(int8_t{}) : fill(uint8_t{});
  if (out.finish == Finish::kCodes) return convolve_buffer<true, Finish::kCodes>(in, spreading, out);
  if (out.finish == Finish::kFloats) return convolve_buffer<true, Finish::kFloats>(in, spreading, out);
  convolve_buffer<true, Finish::kSums>(in, spreading, out);
}

HWY_INLINE const char* row_at(const PanelInput& in, int64_t y, const char* padding) {
  return y >= 0 && y < in.height ? in.image + y * in.width * in.pixel_bytes : padding;
}

// The state of a 3x3 window that moves along three rows.
template <class T, int kStride>
class Slider {
 public:
  explicit HWY_INLINE Slider(const PanelInput& in)
      : start_(zero_point_correction(in)),
        padding_(splat_words(in.zero)),
        pixel_bytes_(in.pixel_bytes),
        row_bytes_(in.width * in.pixel_bytes) {
    OCTAVO_UNROLL for (int i = 0; i < kSlidingEntries; ++i) weights_[i] =
        load_entry(in.constants, kFirstWeightEntry + i);
  }

  // Reads the columns of the first window that next() will not.
  HWY_INLINE void begin(const PanelInput& in, int64_t top, const char* padding) {
    OCTAVO_UNROLL for (int i = 0; i < 3; ++i) rows_[i] = row_at(in, top + i * in.row_dilation, padding);
    offset_ = in.left * pixel_bytes_;
    const Column left = read();
    one_column_ = two_columns_ = plus(start_, left.upper, 0);
    lowest_ = left.lowest;
    if constexpr (kStride == 1) {
      next();
    } else {
      one_column_ = plus(one_column_, pair_up(lowest_, lowest_), 4);
    }
  }

  // The next window's sums.
  HWY_INLINE Entry next() {
    if constexpr (kStride == 1) {
      const Column column = read();
      const Entry lowest = pair_up(lowest_, column.lowest);
      const Entry sums = plus(plus(two_columns_, column.upper, 2), lowest, 3);
      two_columns_ = plus(plus(one_column_, column.upper, 1), lowest, 4);
      one_column_ = plus(start_, column.upper, 0);
      lowest_ = column.lowest;
      return sums;
    } else {
      const Column middle = read();
      const Entry partial = plus(one_column_, middle.upper, 1);
      const Column right = read();
      const Entry lowest = pair_up(middle.lowest, right.lowest);
      one_column_ = plus(plus(start_, right.upper, 0), lowest, 4);
      return plus(plus(partial, right.upper, 2), lowest, 3);
    }
  }

 private:
  struct Column {
    Entry upper;  // The first two rows, paired.
    Words lowest;
  };

  HWY_INLINE Column read() {
    const int64_t offset = offset_;
    offset_ += pixel_bytes_;
    if (HWY_UNLIKELY(static_cast<uint64_t>(offset) >= row_bytes_))
      return {pair_up(padding_, padding_), padding_};
    return {pair_up(load_pixel<T>(rows_[0] + offset), load_pixel<T>(rows_[1] + offset)),
            load_pixel<T>(rows_[2] + offset)};
  }

  HWY_INLINE Entry plus(Entry sums, Entry pairs, int weights) const {
    return {plus_products(sums.low, pairs.low, weights_[weights].low),
            plus_products(sums.high, pairs.high, weights_[weights].high)};
  }

  Entry weights_[kSlidingEntries], start_;
  Entry one_column_, two_columns_;  // The sums of the windows that have seen so many columns.
  Words padding_, lowest_;
  const char* rows_[3];
  int64_t offset_, pixel_bytes_;
  uint64_t row_bytes_;
};

template <class Window, Finish kFinish>
HWY_NOINLINE void slide_rows(const PanelInput in, const char* padding, const PanelOutput out) {
  const ResultWriter<true, kFinish> writer(in, out);
  Window slider(in);
  for (int64_t row = 0; row < out.extent.rows; ++row) {
    slider.begin(in, in.top + row * in.row_stride, padding);
    char* to = out.data + row * out.row_bytes;
    int64_t left = out.extent.columns;
    for (; left >= 2; left -= 2, to += 2 * out.pixel_bytes) {
      const Entry first = slider.next();
      writer.template write<true>(first, slider.next(), to);
    }
    if (left == 1) {
      const Entry last = slider.next();
      writer.template write<false>(last, last, to);
    }
  }
}

template <class Window>
auto slider_for(Finish finish) {
  return finish == Finish::kCodes ? slide_rows<Window, Finish::kCodes> : slide_rows<Window, Finish::kFloats>;
}

template <template <class, int> class Window>
void slide(const PanelInput& in, const char* padding, const PanelOutput& out) {
  const auto choose =
      in.dtype == DType::kInt8
          ? (in.stride == 1 ? slider_for<Window<int8_t, 1>> : slider_for<Window<int8_t, 2>>)
          : (in.stride == 1 ? slider_for<Window<uint8_t, 1>> : slider_for<Window<uint8_t, 2>>);
  choose(out.finish)(in, padding, out);
}

constexpr DepthwiseLoops kTheseDepthwiseLoops{kLanes, kRun, spread, slide<Slider>, kPairsApart};

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
