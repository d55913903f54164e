#include "engine/data_census.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arrays.h"
#include "base/text.h"
#include "quantize/row_sample.h"

namespace octavo {
namespace {

constexpr int64_t kFewestSamples = 8;
constexpr int64_t kLargestSetting = 64;
// A range this many times too wide leaves the other samples under 5 of their 8 bits.
constexpr float kOutlierRatio = 10;

bool has_one_value(const Tensor& tensor) {
  const size_t step = size_of(tensor.dtype());
  const auto* bytes = static_cast<const char*>(tensor.data());
  return std::memcmp(bytes, bytes + step, tensor.bytes() - step) == 0;
}

}  // namespace

void DataCensus::Input::add_peak(const Tensor& tensor, const std::string& origin) {
  const Tensor floats = cast(tensor, DType::kFloat32);
  float peak = 0;
  for (const float value : floats.values<float>()) peak = std::max(peak, std::abs(value));
  if (!std::isnormal(peak)) return;
  Octave& octave = octaves[std::ilogb(peak)];
  ++octave.runs;
  if (peak > octave.peak) octave = {octave.runs, peak, origin};
}

std::string DataCensus::Input::outlier() const {
  int64_t runs = 0, usual = 0;
  for (const auto& [exponent, octave] : octaves) runs += octave.runs;
  if (runs < 3) return {};
  auto bound = octaves.begin();
  while ((usual += bound->second.runs) < runs - std::max<int64_t>(runs / 10, 1)) ++bound;
  const Octave& top = octaves.rbegin()->second;
  if (top.peak < kOutlierRatio * bound->second.peak) return {};
  return fmt::format("reaches {:.3g} in {}, but only {:.3g} in {}% of the data", top.peak, top.origin,
                     bound->second.peak, 100 * usual / runs);
}

void DataCensus::add(const Batch& batch, int64_t samples, const std::string& origin) {
  samples_ += samples;
  if (distinct_ < kFewestSamples && hashes_.insert(seed_of(batch)).second) distinct_ += samples;
  for (const auto& [name, tensor] : batch) {
    if (tensor.size() == 0) continue;
    Input& input = inputs_[name];
    if (is_float(tensor.dtype())) input.add_peak(tensor, origin);
    only_scalars_ = only_scalars_ && tensor.size() == 1;
    input.flat = input.flat && has_one_value(tensor);
    if (!input.flat) continue;
    const float value = to_floats(tensor.reshaped({tensor.size()}).rows(0, 1))[0];
    input.binary = input.binary && (value == 0 || value == 1);
    input.is_data = is_float(tensor.dtype()) && tensor.size() > kLargestSetting * samples;
  }
}

void DataCensus::warn_of_faults(const Observer& observer) const {
  for (const auto& [name, input] : inputs_)
    if (const std::string outlier = input.outlier(); !outlier.empty())
      return warn(observer,
                  fmt::format("calibration input {} {}; one corrupt value can ruin every range, so mend that "
                              "sample or leave it out, or clip with --calibrator percentile:99.9",
                              quote(name), outlier));
  const bool all_flat =
      !only_scalars_ && std::ranges::all_of(inputs_, [](const auto& entry) { return entry.second.flat; });
  for (const auto& [name, input] : inputs_) {
    if (!all_flat && !(input.flat && input.is_data && !input.binary)) continue;
    return warn(observer, fmt::format("calibration input {} is constant in every sample; check the data and "
                                      "its preprocessing",
                                      quote(name)));
  }
  if (distinct_ >= kFewestSamples) return;
  const std::string fault =
      distinct_ == samples_
          ? fmt::format("calibration has only {} sample{}", samples_, samples_ == 1 ? "" : "s")
      : distinct_ == 1 ? fmt::format("the {} calibration samples are all identical", samples_)
                       : fmt::format("all but {} of the {} calibration samples are identical to others",
                                     distinct_, samples_);
  warn(observer,
       fault + "; that is too few for ranges that hold on other data, so give 32 or more that differ");
}

}  // namespace octavo
