#include "engine/compare/scores.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr const char* kSaveAgain =
    "save the model's outputs for this data under their names, as `octavo run` does";

std::string names_of(const Batch& batch) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : batch) names.push_back(name.empty() ? "an unnamed array" : quote(name));
  return join(names, ", ");
}

Tensor with_rows(const Tensor& tensor) { return tensor.rank() == 0 ? tensor.reshaped({1}) : tensor; }

// The first float output that has one score for each class and nothing else, and how many those are.
std::pair<std::string, int64_t> find_classes(const Graph& model) {
  for (const ValueId id : model.outputs()) {
    const Value& output = model.value(id);
    if (!is_float(output.dtype) || output.rank() < 2) continue;
    const Shape sample(output.shape.begin() + 1, output.shape.end());
    if (is_constant(sample) && std::ranges::count(sample, Dim(1)) + 1 == std::ssize(sample))
      return {output.name, product(sample).value()};
  }
  refuse("--labels needs an output of shape [samples, classes], and the model has none",
         "leave out --labels");
}

// A NaN is never picked, and a row of them picks no class.
int64_t best_class(const Tensor& scores, int64_t row) {
  const std::vector<float> values = to_floats(scores.rows(row, row + 1));
  int64_t best = kNone;
  for (int64_t k = 0; k < std::ssize(values); ++k)
    if (best == kNone ? !std::isnan(values[k]) : values[k] > values[best]) best = k;
  return best;
}

Batch without_filling(Batch outputs, const PairedRun& run) {
  for (auto& [name, output] : outputs)
    if (output.rank() > 0 && output.shape()[0] == run.filled) output = output.rows(0, run.samples);
  return outputs;
}

}  // namespace

bool SavedOutputs::read_more(const Batch& like) {
  const std::optional<Batch> batch = source_.next();
  if (!batch) return false;
  const bool unnamed =
      like.size() == 1 && batch->size() == 1 && (batch->contains("") || batch->contains("arr_0"));
  for (const auto& [name, tensor] : like) {
    const auto found = unnamed ? batch->begin() : batch->find(name);
    if (found == batch->end())
      refuse(fmt::format("the reference {} has no array for output {}; it holds {}", source_.origin(),
                         quote(name), names_of(*batch)),
             kSaveAgain);
    const Tensor rows = with_rows(found->second);
    if (rows.shape()[0] > 0) held_[name].push_back(rows.clone());
  }
  return true;
}

Batch SavedOutputs::take(const Batch& like) {
  Batch taken;
  for (const auto& [name, output] : like) {
    const Tensor result(DType::kFloat32, with_rows(output).shape());
    std::deque<Tensor>& held = held_[name];
    for (int64_t done = 0; done < result.shape()[0];) {
      while (held.empty())
        if (!read_more(like))
          refuse(fmt::format("the reference has fewer samples of output {} than the data gives", quote(name)),
                 kSaveAgain);
      const int64_t rows = held.front().shape()[0], count = std::min(rows, result.shape()[0] - done);
      if (held.front().rows(0, 0).shape() != result.rows(0, 0).shape())
        refuse(fmt::format("the reference {} has rows of shape {} for output {}, and the model gives {}",
                           source_.origin(), shape_text(held.front().rows(0, 1).shape()), quote(name),
                           shape_text(result.rows(0, 1).shape())),
               kSaveAgain);
      copy(view_of(cast(held.front().rows(0, count), DType::kFloat32)),
           view_of(result.rows(done, done + count)));
      held.front() = held.front().rows(count, rows);
      if (count == rows) held.pop_front();
      done += count;
    }
    taken[name] = result;
  }
  return taken;
}

void SavedOutputs::finish(const Batch& like) {
  read_more(like);
  for (const auto& [name, held] : held_)
    if (!held.empty())
      refuse(fmt::format("the reference has more samples of output {} than the data gives", quote(name)),
             kSaveAgain);
}

Scores::Scores(const Graph& model, const CompareOptions& options, int64_t samples) : options_(options) {
  for (const ValueId id : model.outputs()) names_.push_back(model.value(id).name);
  if (options.reference) saved_.emplace(*options.reference);
  if (!options.labels) return;
  const auto [output, classes] = find_classes(model);
  hits_.output = output;
  if (saved_) hits_.reference = 0;
  if (samples > 0) check_label_count(samples);
  for (size_t i = 0; i < options.labels->size(); ++i) {
    const int64_t label = (*options.labels)[i];
    if (label < 0 || label >= classes)
      refuse(fmt::format("the label of sample {} is {}, and output {} has the classes 0 to {}", i, label,
                         quote(output), classes - 1),
             "number the classes from 0, in the model's order");
  }
}

void Scores::check_label_count(int64_t samples) const {
  if (samples != std::ssize(*options_.labels))
    refuse(fmt::format("there are {} labels for {} samples", options_.labels->size(), samples),
           "give one class number for each sample, in the data's order");
}

void Scores::count_hits(const Batch& fp32, const Batch& engine, const Batch& saved, int64_t samples) {
  if (fp32.at(hits_.output).shape()[0] != samples)
    refuse(fmt::format("--labels needs one row of output {} for each sample", quote(hits_.output)),
           "leave out --labels");
  // Samples beyond the labels are still counted, so that finish() can say how many there are.
  for (int64_t i = 0; i < samples && samples_ + i < std::ssize(*options_.labels); ++i) {
    const int64_t label = (*options_.labels)[samples_ + i];
    const int64_t exact = best_class(fp32.at(hits_.output), i), own = best_class(engine.at(hits_.output), i);
    hits_.fp32 += exact == label ? 1 : 0;
    hits_.engine += own == label ? 1 : 0;
    hits_.agreement += own == exact ? 1 : 0;
    if (hits_.reference && best_class(saved.at(hits_.output), i) == label) ++*hits_.reference;
  }
}

void Scores::add(const PairedRun& run) {
  last_ = without_filling(run.fp32, run);
  const Batch engine = without_filling(run.engine, run), saved = saved_ ? saved_->take(last_) : Batch{};
  add_sqnrs(engine_, last_, engine);
  add_sqnrs(against_saved_, saved, engine);
  if (saved_) add_sqnrs(of_saved_, last_, saved);
  if (options_.labels) count_hits(last_, engine, saved, run.samples);
  samples_ += run.samples;
}

void Scores::finish(Comparison& comparison) {
  if (samples_ == 0) refuse("the data has no samples", "give --data some typical inputs of the model");
  if (saved_) saved_->finish(last_);
  comparison.samples = samples_;
  for (const std::string& name : names_) {
    OutputComparison& output = comparison.outputs.emplace_back(name, engine_[name].db());
    output.resized_runs = engine_[name].resized;
    if (!saved_) continue;
    output.against_reference_db = against_saved_[name].db();
    output.reference_db = of_saved_[name].db();
  }
  if (!options_.labels) return;
  check_label_count(samples_);
  TopOne& shares = comparison.top1.emplace(hits_);
  for (double* count : {&shares.fp32, &shares.engine, &shares.agreement})
    *count /= static_cast<double>(samples_);
  if (shares.reference) *shares.reference /= static_cast<double>(samples_);
}

}  // namespace octavo
