#include "engine/calibration_data.h"

#include <cmath>
#include <utility>

#include "base/arrays.h"
#include "base/batches.h"
#include "base/text.h"
#include "data/sources.h"
#include "engine/fit.h"
#include "engine/samples.h"

namespace octavo {
namespace {

// What is kept of the samples: for the summary alone, and of each kind for a search.
constexpr int64_t kSummarySamples = 8, kSearchSamples = 32;
constexpr size_t kSummaryBytes = size_t{16} << 20, kSearchBytes = size_t{128} << 20;

std::vector<ExpectedInput> inputs_of(const Graph& graph, const Profile& profile) {
  std::vector<ExpectedInput> inputs = expected_inputs(graph, profile);
  if (takes_only_vectors(inputs))
    for (ExpectedInput& input : inputs)
      if (input.has_samples && input.tensor.shape[0].is_free()) input.has_samples = false;
  return inputs;
}

}  // namespace

CalibrationData::CalibrationData(DataSource& source, const Graph& graph, const Profile& profile,
                                 const Observer& observer, bool holds_out)
    : CalibrationData(source, graph, inputs_of(graph, profile), observer, holds_out) {}

CalibrationData::CalibrationData(DataSource& source, const Graph& graph,
                                 const std::vector<ExpectedInput>& inputs, const Observer& observer,
                                 bool holds_out)
    : pieces_(source, inputs), observer_(observer) {
  warn_of_skipped_pictures(source, observer);
  read_in_small_batches(source);
  if (const TensorInfo* lead = leading_input(inputs)) batch_ = std::max<int64_t>(lead->shape[0].size, 1);
  if (batch_ > 1 && for_one_sample(graph, names_with_samples(inputs))) {
    shrunk_ = names_with_samples(inputs);
    batch_ = 1;
  }
  pieces_.set_size({.least = batch_, .most = batch_});
  const std::optional<Batch> first = pieces_.next();
  if (!first) refuse("the calibration data has no samples", "give --calib some typical inputs of the model");
  first_ = cloned(*first);
  // Spread over all of the data, which may be sorted by class.
  if (holds_out) stride_ = std::max(kHeldOutStride, pieces_.samples() / std::max(kSearchSamples, batch_));
}

Graph CalibrationData::fitted(const Graph& graph) const {
  return shrunk_.empty() ? graph : again_for_one_sample(graph, shrunk_);
}

std::optional<Batch> CalibrationData::read() {
  std::optional<Batch> piece = batches_read_ > 0 ? pieces_.next() : first_;
  ended_ = !piece;
  if (ended_) return {};
  ++batches_read_;
  if (pieces_.real_samples() < pieces_.filled_samples() && !std::exchange(warned_of_repeats_, true))
    warn(observer_,
         fmt::format("the model needs whole batches, so calibration repeats {} to fill one; give a "
                     "multiple of {} samples",
                     origin(), batch_));
  for (const auto& [name, array] : *piece) {
    if (!is_float(array.dtype())) continue;
    const Tensor floats = cast(array, DType::kFloat32);
    for (const float x : floats.values<float>()) {
      if (std::isnan(x))
        refuse(fmt::format("calibration input {} has a NaN in {}", quote(name), origin()),
               "check the preprocessing, or leave that sample out");
      if (std::isinf(x) && !std::exchange(warned_, true))
        warn(observer_, fmt::format("calibration input {} has an infinity in {}", quote(name), origin()));
    }
  }
  return piece;
}

bool CalibrationData::has_room(const KeptBatches& kept) const {
  return stride_ > 0 ? kept.samples < kSearchSamples && kept.bytes < kSearchBytes
                     : kept.samples < kSummarySamples && kept.bytes < kSummaryBytes;
}

void CalibrationData::keep(const Batch& piece, KeptBatches& kept) const {
  kept.batches.push_back(cloned(piece));
  kept.indices.push_back(samples_read_);
  kept.samples += pieces_.real_samples();
  kept.bytes += batch_bytes(piece);
}

std::optional<Batch> CalibrationData::next() {
  while (std::optional<Batch> piece = read()) {
    const bool held = stride_ > 0 && batches_read_ % stride_ == 0 && has_room(held_out_);
    if (KeptBatches& kept = held ? held_out_ : seen_; has_room(kept)) keep(*piece, kept);
    samples_read_ += pieces_.real_samples();
    if (held) continue;
    census_.add(*piece, pieces_.real_samples(), origin());
    return piece;
  }
  return {};
}

int64_t CalibrationData::samples() const {
  return std::max<int64_t>(round_up(pieces_.samples(), batch_) - held_out_.samples, 0);
}

void CalibrationData::finish() {
  if (ended_) return census_.warn_of_faults(observer_);
  while (!ended_ && (has_room(seen_) || (stride_ > 0 && has_room(held_out_)))) next();
}

}  // namespace octavo
