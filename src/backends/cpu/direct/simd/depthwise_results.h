// From the sums of a panel's pixels to what is stored.
#pragma once

#include "backends/cpu/direct/depthwise_loops.h"
#include "backends/cpu/direct/simd/pairs.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

// Floats travel in entries as their bits.
using Entry = Panel<Ints>;
constexpr int64_t kEntryBytes = 2 * kVectorBytes;

HWY_INLINE Entry load_entry(const char* entries, int64_t index) {
  const auto* lanes = reinterpret_cast<const int32_t*>(entries + index * kEntryBytes);
  return {hn::Load(kInts, lanes), hn::Load(kInts, lanes + kLanes)};
}

HWY_INLINE Floats as_floats(Ints bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Ints as_bits(Floats values) { return hn::BitCast(kInts, values); }

// Sums of codes start here, which takes off the input's zero point.
HWY_INLINE Entry zero_point_correction(const PanelInput& input) {
  const Entry sums = load_entry(input.constants, kWeightSumEntry);
  return {sums.low * hn::Set(kInts, -input.zero), sums.high * hn::Set(kInts, -input.zero)};
}

// kCodes: the sums are integers.
template <bool kCodes, Finish kFinish>
class ResultWriter {
 public:
  HWY_INLINE ResultWriter(const PanelInput& input, const PanelOutput& output)
      : scale_(load_entry(input.constants, kScaleEntry)),
        bias_(load_entry(input.constants, kBiasEntry)),
        low_(splat(output.encoding.low)),
        high_(splat(output.encoding.high)),
        inverse_scale_(splat(output.encoding.inverse_scale)),
        codes_(kFinish == Finish::kCodes ? code_writer(output.encoding) : CodeWriter(0, 0, 0, 0)),
        channels_(output.channels),
        pixel_bytes_(output.pixel_bytes),
        gains_(output.gains),
        hard_swish_(output.hard_swish),
        plain_(!output.hard_swish && output.encoding.inverse_scale == 1) {}

  // Two neighbouring pixels, or just the first.
  template <bool kBoth>
  HWY_INLINE void write(Entry first, Entry second, char* to) const {
    if constexpr (kFinish != Finish::kSums) {
      Floats y[] = {real(first.low, scale_.low, bias_.low), real(first.high, scale_.high, bias_.high),
                    real(second.low, scale_.low, bias_.low), real(second.high, scale_.high, bias_.high)};
      if (!plain_) {
        if (hard_swish_) {
          OCTAVO_UNROLL for (Floats& value : y) value = hard_swish(value);
        }
        if (gains_ != nullptr) {
          const Entry gains = load_entry(gains_, 0);
          OCTAVO_UNROLL for (int i = 0; i < 4; ++i) y[i] =
              y[i] * as_floats(i % 2 == 0 ? gains.low : gains.high);
        }
        OCTAVO_UNROLL for (Floats& value : y) value = value * inverse_scale_;
      }
      first = {encode(y[0]), encode(y[1])};
      second = kBoth ? Entry{encode(y[2]), encode(y[3])} : first;
    }
    if constexpr (kFinish == Finish::kCodes) {
      auto* codes = reinterpret_cast<uint8_t*>(to);
      codes_.write<kBoth>(first, second, codes, codes + pixel_bytes_, channels_);
    } else {
      write_lanes(first, to);
      if (kBoth) write_lanes(second, to + pixel_bytes_);
    }
  }

 private:
  static HWY_INLINE CodeWriter code_writer(const Encoding& encoding) {
    const uint8_t flip = encoding.dtype == DType::kInt8 ? 128 : 0;
    return {encoding.zero + flip, static_cast<uint8_t>(encoding.low), static_cast<uint8_t>(encoding.high),
            flip};
  }

  static HWY_INLINE Floats real(Ints sum, Ints scale, Ints bias) {
    return kCodes ? fused(hn::ConvertTo(kFloats, sum), as_floats(scale), as_floats(bias)) : as_floats(sum);
  }

  HWY_INLINE Ints encode(Floats y) const {
    return kFinish == Finish::kCodes ? nearest(y) : as_bits(clamp(y, low_, high_));
  }

  HWY_INLINE void write_lanes(Entry lanes, char* to) const {
    const Entry ordered = kCodes ? in_channel_order(lanes) : lanes;
    auto* pixel = reinterpret_cast<int32_t*>(to);
    store_first(ordered.low, kInts, pixel, channels_);
    if (channels_ > kLanes) store_first(ordered.high, kInts, pixel + kLanes, channels_ - kLanes);
  }

  Entry scale_, bias_;
  Floats low_, high_, inverse_scale_;
  CodeWriter codes_;
  int64_t channels_, pixel_bytes_;
  const char* gains_;
  bool hard_swish_, plain_;
};

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
