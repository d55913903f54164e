// Sliding with vpdpbusd. A lane holds the three codes of one channel's column, so each instruction does a
// third of a window. A panel is a whole vector of bytes: unpacking it leaves four vectors of lanes, in just
// the order that packing the results undoes.
#pragma once

#include "backends/cpu/direct/simd/depthwise.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

struct Quads {
  Ints vectors[4];
};

HWY_INLINE Quads load_quads(const char* entries, int64_t index) {
  const Entry first = load_entry(entries, 2 * index), second = load_entry(entries, 2 * index + 1);
  return {first.low, first.high, second.low, second.high};
}

// The fourth byte of each lane meets a weight of 0.
HWY_INLINE Quads interleave_rows(Bytes top, Bytes middle, Bytes bottom) {
  const auto words = [](Bytes pairs) HWY_ATTR { return hn::BitCast(kWords, pairs); };
  const Entry low = pair_up(words(hn::InterleaveLower(kBytes, top, middle)),
                            words(hn::InterleaveLower(kBytes, bottom, bottom)));
  const Entry high = pair_up(words(hn::InterleaveUpper(kBytes, top, middle)),
                             words(hn::InterleaveUpper(kBytes, bottom, bottom)));
  return {low.low, low.high, high.low, high.high};
}

HWY_INLINE Quads plus_quads(Quads sums, const Quads& codes, const Quads& weights) {
  OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0"
        : "+x"(sums.vectors[i].raw)
        : "x"(codes.vectors[i].raw), "xm"(weights.vectors[i].raw));
#else
    asm("vpdpbusd %2, %1, %0"
        : "+v"(sums.vectors[i].raw)
        : "v"(codes.vectors[i].raw), "vm"(weights.vectors[i].raw));
#endif
  }
  return sums;
}

// From one pixel's sums to its codes.
class QuadWriter {
 public:
  HWY_INLINE QuadWriter(const PanelInput& in, const PanelOutput& out)
      : constants_(in.constants),
        channels_(out.channels),
        encoding_(out.encoding),
        flip_(encoding_.dtype == DType::kInt8 ? 128 : 0),
        hard_swish_(out.hard_swish),
        scaled_(hard_swish_ || encoding_.inverse_scale != 1),
        shifted_(flip_ != 0 || encoding_.zero != 0 || encoding_.low != 0) {}

  HWY_INLINE void write(const Quads& sums, char* to) const {
    const Quads scales = load_quads(constants_, kScaleEntry), biases = load_quads(constants_, kBiasEntry);
    Floats y[4];
    OCTAVO_UNROLL for (int i = 0; i < 4; ++i) y[i] = fused(
        hn::ConvertTo(kFloats, sums.vectors[i]), as_floats(scales.vectors[i]), as_floats(biases.vectors[i]));
    if (HWY_UNLIKELY(scaled_)) {
      OCTAVO_UNROLL for (Floats& value : y) value =
          (hard_swish_ ? hard_swish(value) : value) * splat(encoding_.inverse_scale);
    }
    const Words low = hn::ReorderDemote2To(kWords, nearest(y[0]), nearest(y[1]));
    const Words high = hn::ReorderDemote2To(kWords, nearest(y[2]), nearest(y[3]));
    store_first(HWY_UNLIKELY(shifted_) ? shifted_codes(low, high) : hn::Min(pack(low, high), highest_),
                kBytes, reinterpret_cast<uint8_t*>(to), channels_);
  }

 private:
  static HWY_INLINE Bytes pack(Words low, Words high) {
#if HWY_TARGET == HWY_AVX2
    return Bytes{_mm256_packus_epi16(low.raw, high.raw)};
#else
    return Bytes{_mm512_packus_epi16(low.raw, high.raw)};
#endif
  }

  HWY_INLINE Bytes shifted_codes(Words low, Words high) const {
    const Bytes codes = pack(hn::SaturatedAdd(low, offset_), hn::SaturatedAdd(high, offset_));
    return hn::Xor(hn::Min(hn::Max(codes, lowest_), highest_), hn::Set(kBytes, flip_));
  }

  const char* constants_;
  int64_t channels_;
  Encoding encoding_;
  uint8_t flip_;
  bool hard_swish_, scaled_, shifted_;
  Words offset_ = splat_words(encoding_.zero + flip_);
  Bytes lowest_ = hn::Set(kBytes, static_cast<uint8_t>(encoding_.low)),
        highest_ = hn::Set(kBytes, static_cast<uint8_t>(encoding_.high));
};

// Signed codes become unsigned by kFlip, which adds as much to their zero point.
template <uint8_t kFlip, int kStride>
HWY_NOINLINE void slide_quad_rows(const PanelInput in, const char* padding, const PanelOutput out) {
  const QuadWriter writer(in, out);
  const int zero = in.zero + kFlip;
  Quads start = load_quads(in.constants, kWeightSumEntry);
  OCTAVO_UNROLL for (Ints& sum : start.vectors) sum = sum * hn::Set(kInts, -zero);
  const Quads left = load_quads(in.constants, kFirstWeightEntry),
              middle = load_quads(in.constants, kFirstWeightEntry + 1),
              right = load_quads(in.constants, kFirstWeightEntry + 2);
  const uint64_t row_bytes = in.width * in.pixel_bytes;
  for (int64_t row = 0; row < out.extent.rows; ++row) {
    const char* rows[3];
    OCTAVO_UNROLL for (int i = 0; i < 3; ++i) rows[i] =
        row_at(in, in.top + row * in.row_stride + i * in.row_dilation, padding);
    int64_t offset = (in.left - 1) * in.pixel_bytes;
    const auto read = [&]() HWY_ATTR __attribute__((always_inline)) {
      offset += in.pixel_bytes;
      const bool inside = static_cast<uint64_t>(offset) < row_bytes;
      Bytes codes[3];
      OCTAVO_UNROLL for (int i = 0; i < 3; ++i) {
        codes[i] = hn::LoadU(
            kBytes, reinterpret_cast<const uint8_t*>(HWY_LIKELY(inside) ? rows[i] + offset : padding));
        if (kFlip != 0) codes[i] = hn::Xor(codes[i], hn::Set(kBytes, kFlip));
      }
      return interleave_rows(codes[0], codes[1], codes[2]);
    };
    // The sums of the windows that have seen so many columns.
    Quads one_column = plus_quads(start, read(), left), two_columns = one_column;
    if constexpr (kStride == 1) {
      const Quads column = read();
      two_columns = plus_quads(one_column, column, middle);
      one_column = plus_quads(start, column, left);
    }
    char* to = out.data + row * out.row_bytes;
    for (int64_t count = out.extent.columns; count > 0; --count, to += out.pixel_bytes) {
      if constexpr (kStride == 2) two_columns = plus_quads(one_column, read(), middle);
      const Quads column = read(), sums = plus_quads(two_columns, column, right);
      if constexpr (kStride == 1) two_columns = plus_quads(one_column, column, middle);
      one_column = plus_quads(start, column, left);
      writer.write(sums, to);
    }
  }
}

inline void slide_quads(const PanelInput& in, const char* padding, const PanelOutput& out) {
  const auto function = in.dtype == DType::kInt8
                            ? (in.stride == 1 ? slide_quad_rows<128, 1> : slide_quad_rows<128, 2>)
                            : (in.stride == 1 ? slide_quad_rows<0, 1> : slide_quad_rows<0, 2>);
  function(in, padding, out);
}

constexpr DepthwiseLoops kTheseLoopsWithQuads{kLanes, kRun, spread, slide<Slider>, kPairsApart, slide_quads};

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
