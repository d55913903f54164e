#include "engine/run_pieces.h"

#include "base/text.h"
#include "engine/fit.h"
#include "engine/pieces.h"

namespace octavo {
namespace {

// Where the batch has no bound, a piece is as large as keeps the plan's largest tensor within this.
constexpr double kLargestTensorBytes = 64 << 20;

// An output whose rows do not belong to the samples, so that pieces of it cannot be joined; or null.
const Port* unjoinable_output(const Plan& plan, const std::vector<ExpectedInput>& inputs) {
  for (const Port& output : plan.outputs) {
    bool follows = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].has_samples) continue;
      const Dim& batch = plan.inputs[i].shape[0];
      follows |= batch == Dim(1) || (!output.shape.empty() && exact_div(output.shape[0], batch));
    }
    if (!follows) return &output;
  }
  return nullptr;
}

PieceSize piece_size(const Plan& plan, const TensorInfo& lead) {
  if (!lead.shape[0].is_free()) return {.least = lead.shape[0].size, .most = lead.shape[0].size};
  if (lead.range && !lead.range->max.empty())
    return {.least = lead.range->min[0], .most = lead.range->max[0]};
  int64_t input_bytes = 1, largest = 1;
  for (const Storage& storage : plan.storages) {
    if (storage.kind == Storage::Kind::kConstant) continue;
    const int64_t bytes = storage.bytes.evaluate(plan.typical);
    if (storage.kind == Storage::Kind::kInput) input_bytes += bytes;
    largest = std::max(largest, bytes);
  }
  const double share = static_cast<double>(input_bytes) / static_cast<double>(largest);
  return {.bytes = static_cast<size_t>(kLargestTensorBytes * share)};
}

}  // namespace

void run_pieces(Runner& runner, const Plan& plan, const std::vector<TensorInfo>& inputs, DataSource& data,
                const std::function<void(const Batch&)>& receive, const Observer& observer) {
  std::vector<ExpectedInput> expected = expected_inputs(inputs);
  const TensorInfo* lead = leading_input(expected);
  const PieceSize size = lead ? piece_size(plan, *lead) : PieceSize{};
  const Port* unjoinable = lead ? unjoinable_output(plan, expected) : nullptr;
  Pieces pieces(data, expected);
  // Such an output may mix the samples, so the engine sees them all at once or not at all.
  pieces.set_size(unjoinable ? PieceSize{} : size);

  int64_t done = 0;
  while (const std::optional<Batch> piece = pieces.next()) {
    const int64_t real = pieces.real_samples(), filled = pieces.filled_samples();
    if (unjoinable && real > 1 && (real < size.least || real > size.most))
      refuse(fmt::format("the engine does not take {} samples at once, and output {} cannot be joined from "
                         "pieces: its axis 0 is not the batch",
                         real, quote(unjoinable->name)),
             "give it one batch at a time, or build it with a --shape that fits the data");
    Batch outputs;
    try {
      outputs = runner.run(*piece);
    } catch (const InputError& error) {
      refuse(fmt::format("{}: {}", pieces.origin(), error.cause()), error.remedy());
    }
    if (real < filled)
      for (auto& [name, output] : outputs) output = output.rows(0, output.shape()[0] / filled * real);
    receive(outputs);
    done += real;
    if (done != pieces.samples()) progress(observer, "running", done, pieces.samples());
  }
  if (done == 0) refuse("the data has no samples", "give --inputs at least one");
  progress(observer, "running", done, done);
}

}  // namespace octavo
