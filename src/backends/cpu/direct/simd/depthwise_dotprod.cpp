// Sliding with sdot. A lane holds the three codes of one channel's column, so that each instruction does a
// third of four windows. Other windows, and weights that their zero point takes beyond INT8, go by pairs.
#include "backends/cpu/direct/simd/depthwise.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

// Four channels' first taps of a pair, and then their second.
HWY_INLINE int16x8_t weight_pairs(const PanelInput& in, int entry, int vector) {
  const Entry weights = load_entry(in.constants, kFirstWeightEntry + entry);
  return vreinterpretq_s16_s32((vector == 0 ? weights.low : weights.high).raw);
}

HWY_INLINE bool weights_fit_bytes(const PanelInput& in) {
  uint16x8_t bits = vdupq_n_u16(0);
  OCTAVO_UNROLL for (int i = 0; i < 2 * kSlidingEntries; ++i) bits |=
      vreinterpretq_u16_s16(weight_pairs(in, i / 2, i % 2) + 128);
  return vmaxvq_u16(bits) <= UINT8_MAX;
}

// The counterpart of Slider.
template <class T, int kStride>
class ColumnSlider {
 public:
  explicit HWY_INLINE ColumnSlider(PanelInput in)
      : padding_(vdupq_n_s8(static_cast<int8_t>(in.zero - kShift))),
        pixel_bytes_(in.pixel_bytes),
        row_bytes_(in.width * in.pixel_bytes) {
    in.zero -= kShift;
    start_ = zero_point_correction(in);
    weights_[0] = column_weights(in, 0, 4, kStride - 1);
    weights_[1] = column_weights(in, 1, 3, 0);
    weights_[2] = column_weights(in, 2, 3, 1);
  }

  HWY_INLINE void begin(const PanelInput& in, int64_t top, const char* padding) {
    OCTAVO_UNROLL for (int i = 0; i < 3; ++i) rows_[i] = row_at(in, top + i * in.row_dilation, padding);
    offset_ = in.left * pixel_bytes_;
    one_column_ = two_columns_ = plus(start_, read(), 0);
    if constexpr (kStride == 1) next();
  }

  HWY_INLINE Entry next() {
    if constexpr (kStride == 2) two_columns_ = plus(one_column_, read(), 1);
    const Column column = read();
    const Entry sums = plus(two_columns_, column, 2);
    if constexpr (kStride == 1) two_columns_ = plus(one_column_, column, 1);
    one_column_ = plus(start_, column, 0);
    return sums;
  }

 private:
  struct Column {
    int8x16_t low, high;
  };

  // sdot takes signed codes.
  static constexpr int kShift = hwy::IsSigned<T>() ? 0 : 128;

  // From the entries of kSlidingEntries. The fourth byte of each lane is 0.
  static HWY_INLINE Column column_weights(const PanelInput& in, int upper, int lowest, int8_t half) {
    const int8x16_t places = int8x16_t{0, 4, 8, -1, 1, 5, 9, -1, 2, 6, 10, -1, 3, 7, 11, -1} +
                             vreinterpretq_s8_s32(vdupq_n_s32(4 * half << 16));
    const auto four_channels = [&](int vector) HWY_ATTR {
      const int8x16_t taps =
          vmovn_high_s16(vmovn_s16(weight_pairs(in, upper, vector)), weight_pairs(in, lowest, vector));
      return vqtbl1q_s8(taps, vreinterpretq_u8_s8(places));
    };
    return {four_channels(0), four_channels(1)};
  }

  HWY_INLINE Column read() {
    const int64_t offset = offset_;
    offset_ += pixel_bytes_;
    if (HWY_UNLIKELY(static_cast<uint64_t>(offset) >= row_bytes_)) return {padding_, padding_};
    const auto interleaved = [&](int first, int second) HWY_ATTR {
      int8x16_t pairs;
      // Given intrinsics, g++ 12 first clears the upper halves, which are never read.
      asm("zip1 %0.16b, %1.16b, %2.16b"
          : "=w"(pairs)
          : "w"(vld1_s8(reinterpret_cast<const int8_t*>(rows_[first] + offset))),
            "w"(vld1_s8(reinterpret_cast<const int8_t*>(rows_[second] + offset))));
      return vreinterpretq_s16_s8(pairs ^ static_cast<int8_t>(kShift));
    };
    const int16x8_t upper = interleaved(0, 1), lowest = interleaved(2, 2);
    return {vreinterpretq_s8_s16(vzip1q_s16(upper, lowest)), vreinterpretq_s8_s16(vzip2q_s16(upper, lowest))};
  }

  HWY_INLINE Entry plus(Entry sums, Column codes, int column) const {
    return {Ints(vdotq_s32(sums.low.raw, codes.low, weights_[column].low)),
            Ints(vdotq_s32(sums.high.raw, codes.high, weights_[column].high))};
  }

  Column weights_[3];
  Entry start_, one_column_, two_columns_;
  int8x16_t padding_;
  const char* rows_[3];
  int64_t offset_, pixel_bytes_;
  uint64_t row_bytes_;
};

void spread_pairs(const PanelInput& in, const Spreading& spreading, const PanelOutput& out) {
  kPortableDepthwise.spread(in, spreading, out);
}

void slide_columns(const PanelInput& in, const char* padding, const PanelOutput& out) {
  (weights_fit_bytes(in) ? slide<ColumnSlider> : kPortableDepthwise.slide)(in, padding, out);
}

}  // namespace

const DepthwiseLoops kDotprodDepthwise{kLanes, kRun, spread_pairs, slide_columns, kPairsApart};

}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
