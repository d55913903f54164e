#include "engine/run_pieces.h"

#include "base/text.h"
#include "data/sources.h"
#include "engine/fit.h"
#include "engine/pieces.h"
#include "engine/samples.h"

namespace octavo {
namespace {

// Where the batch has no bound, a piece is as large as keeps the plan's largest tensor within this.
constexpr double kLargestTensorBytes = 64 << 20;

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

void run_pieces(Runner& runner, const EngineFile& file, const Plan& plan,
                const std::vector<TensorInfo>& inputs, DataSource& data,
                const std::function<void(const Batch&)>& receive, const Observer& observer) {
  const Graph graph = stored_graph(file);
  std::vector<ExpectedInput> expected = expected_inputs(inputs);
  // Only the graph shows that axis 0 counts steps. Joined along it, one sequence would continue another.
  if (leading_input(expected_inputs(graph, file.manifest.options.shapes)) == nullptr)
    for (ExpectedInput& input : expected) input.has_samples = false;
  const TensorInfo* lead = leading_input(expected);
  const PieceSize size = lead ? piece_size(plan, *lead) : PieceSize{};
  const std::string inseparable = lead ? why_inseparable(graph, names_with_samples(expected)) : "";
  warn_of_skipped_pictures(data, observer);
  Pieces pieces(data, expected);
  // Where samples may mix, the engine sees them all at once or not at all.
  pieces.set_size(inseparable.empty() ? size : PieceSize{});

  int64_t done = 0;
  while (const std::optional<Batch> piece = pieces.next()) {
    const int64_t real = pieces.real_samples(), filled = pieces.filled_samples();
    const int64_t rows = lead ? piece->at(lead->name).shape()[0] : 0;
    if (!inseparable.empty() && (rows < size.least || rows > size.most))
      refuse(fmt::format("the engine does not take {} along axis 0 of input {}, and {}", rows,
                         quote(lead->name), inseparable),
             "give it one batch at a time, or build it with a --shape that fits the data");
    Batch outputs;
    try {
      outputs = runner.run(*piece);
    } catch (const InputError& error) {
      refuse(fmt::format("{}: {}", pieces.origin(), error.cause()), error.remedy());
    }
    if (real < filled)
      for (auto& [name, output] : outputs) output = output.rows(0, real);
    receive(outputs);
    done += real;
    if (done != pieces.samples()) progress(observer, "running", done, pieces.samples());
  }
  if (done == 0) refuse("the data has no samples", "give --inputs at least one");
  progress(observer, "running", done, done);
}

}  // namespace octavo
