#include "quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/check.h"

namespace octavo {
namespace {

constexpr uint32_t kSign = 0x80000000, kInfinityBits = 0x7f800000;

float from_bits(uint32_t bits) { return std::bit_cast<float>(bits); }

}  // namespace

Histogram::Histogram(int channels, int mantissa_bits, int octaves)
    : channels_(channels),
      shift_(23 - mantissa_bits),
      bins_(octaves << mantissa_bits),
      counts_(static_cast<size_t>(bins_) * 2 * channels) {}

void Histogram::raise_floor(int floor) {
  const size_t row = 2 * static_cast<size_t>(channels_), dropped = std::min(floor - floor_, bins_ - 1);
  for (size_t bin = 1; bin <= dropped; ++bin)
    for (size_t i = 0; i < row; ++i) counts_[i] += counts_[bin * row + i];
  const auto end = std::copy(counts_.begin() + (dropped + 1) * row, counts_.end(), counts_.begin() + row);
  std::fill(end, counts_.end(), 0);
  floor_ = floor;
}

void Histogram::add(std::span<const float> values) {
  check(values.size() % channels_ == 0, "a tensor does not have its histogram's channels");
  // As signed integers the positive floats come last, and as unsigned ones the negative floats do.
  auto above = static_cast<int32_t>(above_);
  uint32_t below = below_ | kSign;
  for (const float value : values) {
    above = std::max(above, std::bit_cast<int32_t>(value));
    below = std::max(below, std::bit_cast<uint32_t>(value));
  }
  above_ = above;
  below_ = below & ~kSign;
  const uint32_t largest = std::max(above_, below_);
  if (largest >= kInfinityBits) return;
  const int needed = static_cast<int>(largest >> shift_) - (bins_ - 1);
  if (needed > floor_) raise_floor(needed);

  const size_t channels = channels_;
  const uint32_t shift = shift_, floor = floor_;
  uint64_t* counts = counts_.data();
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    for (size_t channel = 0; channel < channels; ++channel) {
      const auto bits = std::bit_cast<uint32_t>(values[pixel + channel]);
      const size_t bin = std::max((bits & ~kSign) >> shift, floor) - floor;
      ++counts[(2 * bin + (bits >> 31)) * channels + channel];
    }
  }
}

Range Histogram::range() const { return {-from_bits(below_), from_bits(above_)}; }

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> result;
  const uint64_t* count = counts_.data();
  for (int bin = 0; bin < bins_; ++bin) {
    const uint32_t start = static_cast<uint32_t>(floor_ + bin) << shift_;
    for (const bool negative : {false, true}) {
      const uint32_t extreme = negative ? below_ : above_, sign = negative ? kSign : 0;
      const auto bounded = [&](uint32_t bits) {
        return bin == 0 ? 0 : from_bits(std::min(bits, extreme) | sign);
      };
      const float inner = bounded(start), centre = bounded(start + (1U << (shift_ - 1))),
                  outer = bounded(start + (1U << shift_));
      for (int channel = 0; channel < channels_; ++channel, ++count)
        if (*count != 0) result.push_back({channel, inner, centre, outer, static_cast<double>(*count)});
    }
  }
  return result;
}

Distribution Histogram::distribution() const {
  Distribution result;
  for (const Bin& bin : bins()) {
    result.range = result.range.joined({bin.outer, bin.outer});
    result.points.push_back({bin.centre, bin.count});
  }
  return result;
}

}  // namespace octavo
