#include "engine/data_census.h"

#include <algorithm>
#include <cstring>

#include "base/arrays.h"
#include "base/text.h"
#include "quantize/row_sample.h"

namespace octavo {
namespace {

constexpr int64_t kFewestSamples = 8;
constexpr int64_t kLargestSetting = 64;

bool has_one_value(const Tensor& tensor) {
  const size_t step = size_of(tensor.dtype());
  const auto* bytes = static_cast<const char*>(tensor.data());
  return std::memcmp(bytes, bytes + step, tensor.bytes() - step) == 0;
}

}  // namespace

void DataCensus::add(const Batch& batch, int64_t samples) {
  samples_ += samples;
  if (distinct_ < kFewestSamples && hashes_.insert(seed_of(batch)).second) distinct_ += samples;
  for (const auto& [name, tensor] : batch) {
    if (tensor.size() == 0) continue;
    Input& input = inputs_[name];
    only_scalars_ = only_scalars_ && tensor.size() == 1;
    input.flat = input.flat && has_one_value(tensor);
    if (!input.flat) continue;
    const float value = to_floats(tensor.reshaped({tensor.size()}).rows(0, 1))[0];
    input.binary = input.binary && (value == 0 || value == 1);
    input.is_data = is_float(tensor.dtype()) && tensor.size() > kLargestSetting * samples;
  }
}

void DataCensus::warn_of_faults(const Observer& observer) const {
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
