#include "quantize/bodies.h"

#include "base/text.h"
#include "ops/control_flow.h"

namespace octavo {
namespace {

// For all bodies of a graph together, unless that leaves one of them fewer runs than kFewestKeptRuns.
constexpr size_t kMostSampleBytes = size_t{256} << 20, kFewestKeptRuns = 8;

size_t bytes_in_runs(const std::vector<Batch>& runs) {
  size_t bytes = 0;
  for (const Batch& run : runs)
    for (const auto& [name, tensor] : run) bytes += tensor.bytes();
  return bytes;
}

bool has_only_empty_inputs(const Batch& run) {
  return !run.empty() && std::ranges::all_of(run, [](const auto& input) { return input.second.size() == 0; });
}

class KeptRuns : public DataSource {
 public:
  explicit KeptRuns(std::vector<Batch> runs) : runs_(std::move(runs)) {}
  std::optional<Batch> next() override {
    return read_ < runs_.size() ? std::optional(runs_[read_++]) : std::nullopt;
  }

 private:
  std::vector<Batch> runs_;
  size_t read_ = 0;
};

void leave_uncalibrated(Graph& body, const std::string& why) {
  edit_graphs(body, [&](Graph& graph) {
    for (const NodeId id : graph.order())
      if (const Node& node = graph.node(id);
          node.op->role == QuantRole::kProduct && graph.constant(node.input(1)))
        graph.notes(id).why = why;
  });
  remove_quantization(body, /*everything=*/false);
}

}  // namespace

BodySamples::BodySamples(const Graph& graph) {
  for (const NodeId id : graph.order())
    for (size_t body = 0; body < bodies_of(graph.node(id)).size(); ++body)
      kept_[{graph.node(id).name, body}] = {};
}

void BodySamples::offer(const Node& holder, size_t body, const std::function<Batch()>& inputs) {
  const auto found = kept_.find({holder.name, body});
  if (found == kept_.end()) return;  // A body within a body has its turn later.
  Kept& kept = found->second;
  const size_t place = random_() % ++kept.offered;
  if (place >= kept.room) return;
  // The runs stay in a random order, so the last one may go.
  if (kept.runs.size() < kept.room)
    kept.runs.push_back(place < kept.runs.size() ? kept.runs[place] : Batch());
  kept.runs[place] = inputs();
  while (kept.runs.size() > kFewestKeptRuns && bytes_in_runs(kept.runs) > kMostSampleBytes / kept_.size()) {
    kept.runs.pop_back();
    kept.room = kept.runs.size();
  }
}

void BodySamples::quantize_bodies(Graph& graph, const QuantizeOptions& options,
                                  const std::shared_ptr<Backend>& backend, const Observer& observer) {
  edit_bodies(graph, [&](Graph& body, const Node& holder, size_t index) {
    std::vector<Batch>& runs = kept_[{holder.name, index}].runs;
    std::erase_if(runs, has_only_empty_inputs);
    const char* obstacle = options.invent_ranges          ? nullptr
                           : options.data == nullptr      ? "where a ranges file does not reach"
                           : options.unrounded != nullptr ? "where the search for precisions does not reach"
                           : runs.empty()                 ? "and no calibration sample ran it"
                                                          : nullptr;
    if (obstacle != nullptr)
      return leave_uncalibrated(body, fmt::format("it is inside {}, {}", holder.label(), obstacle));
    KeptRuns data(std::move(runs));
    const QuantizeOptions own{.data = options.invent_ranges ? nullptr : &data,
                              .calibrator = options.calibrator,
                              .symmetric = options.symmetric,
                              .threads = options.threads,
                              .invent_ranges = options.invent_ranges};
    // Warnings would speak of inputs that the user has not given.
    quantize_graph(body, own, backend, {.detail = observer.detail});
  });
}

}  // namespace octavo
