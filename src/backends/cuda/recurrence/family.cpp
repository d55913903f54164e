#include "backends/cuda/recurrence/family.h"

#include <bit>

#include "backends/cuda/config.h"
#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/recurrence/params.h"
#include "base/text.h"
#include "ops/recurrent.h"

namespace octavo::cuda {
namespace {

// Every chip gives a block this much.
constexpr int kRecurrentSharedBytes = 48 << 10;

// See kernel.cuh.
struct RecurrenceTactic {
  bool persistent;
  int units, gates, slices, lanes;

  int depth() const { return static_cast<int>(round_up(units, int64_t{4} * lanes)); }
  int threads() const { return static_cast<int>(round_up(divide_up(units, slices) * lanes, 32)); }
  bool resident() const { return gates * depth() / lanes <= 128; }
  int bytes_per_sample() const { return depth() * (persistent ? 8 : 4); }
  std::string name() const { return persistent ? fmt::format("persistent {}", slices) : "stepwise"; }
};

bool is_recurrence_layer(const Layer& layer) {
  return layer.as<NodeCall>() != nullptr && layer.as<NodeCall>()->node.is(Recurrence::kName);
}

// The likely fastest first: a smaller cluster meets sooner, and leaves room for more samples.
std::vector<RecurrenceTactic> recurrence_tactics(const Layer& layer, const Chip& chip) {
  constexpr int kThreads = 256, kLargestCluster = 8;
  if (!is_recurrence_layer(layer)) return {};
  const NodeCall& call = *layer.as<NodeCall>();
  const Extents weights = evaluate(layer.inputs[call.inputs[Recurrence::kWeights]].shape);
  if (weights[2] * 4 > kRecurrentSharedBytes) return {};
  const auto units = static_cast<int>(weights[2]), gates = static_cast<int>(weights[1] / units);
  const unsigned most_lanes = std::min(std::bit_ceil(static_cast<unsigned>(divide_up(units, 4))), 32U);
  std::vector<RecurrenceTactic> tactics;
  for (int slices = 1; slices <= (chip.architecture >= 90 ? kLargestCluster : 1); slices *= 2) {
    const unsigned lanes =
        std::min(std::bit_floor(static_cast<unsigned>(kThreads / divide_up(units, slices))), most_lanes);
    const RecurrenceTactic tactic{true, units, gates, slices, static_cast<int>(lanes)};
    if (lanes > 0 && tactic.resident()) tactics.push_back(tactic);
    if (lanes == most_lanes) break;
  }
  const auto slices = static_cast<int>(divide_up(units, kThreads / most_lanes));
  tactics.push_back({false, units, gates, slices, static_cast<int>(most_lanes)});
  return tactics;
}

std::string cell_function(const std::vector<Cell>& cells) {
  const auto number = [](float x) {
    return fmt::format("__uint_as_float({:#x})", std::bit_cast<uint32_t>(x));
  };
  const auto value = [](int index) {
    return index < Cell::kFirstStep ? fmt::format("given[{}]", index) : fmt::format("v{}", index);
  };
  std::string text =
      "  static OCTAVO_INLINE void cell(int direction, int round, const float* given, float& passed, float& "
      "kept) {\n";
  for (size_t direction = 0; direction < cells.size(); ++direction) {
    for (size_t index = 0; index < cells[direction].rounds.size(); ++index) {
      const Cell::Round& round = cells[direction].rounds[index];
      text += fmt::format("    if (direction == {} && round == {}) {{\n", direction, index);
      int result = Cell::kFirstStep;
      for (const auto& [fn, from, alpha, beta] : round.steps) {
        text += fmt::format(
            "      const float v{} = {};\n", result++,
            !fn ? number(alpha)
                : fmt::format("octavo::apply(Fn({}), {}, {}, {}, {}, {})", static_cast<int>(*fn),
                              value(from[0]), value(from[1]), value(from[2]), number(alpha), number(beta)));
      }
      text += fmt::format("      passed = {};\n      kept = {};\n    }}\n", value(round.passed),
                          value(round.kept));
    }
  }
  return text + "  }\n";
}

Source recurrence_source(const Layer& layer, const RecurrenceTactic& tactic) {
  const NodeCall& call = *layer.as<NodeCall>();
  const std::vector<Cell> cells = Recurrence::cells(call.node);
  std::vector<int> first_gates, round_gates;
  for (const Cell::Round& round : cells[0].rounds) {
    first_gates.push_back(round.first_gate);
    round_gates.push_back(round.gates);
  }
  const std::string config =
      constant("kUnits", tactic.units) + constant("kGates", tactic.gates) +
      constant("kSlices", tactic.slices) + constant("kLanes", tactic.lanes) +
      constant("kDepth", tactic.depth()) + constant("kPersistent", tactic.persistent) +
      constant("kResident", tactic.resident()) +
      constant("kConstantWeights", layer.inputs[call.inputs[Recurrence::kWeights]].constant) +
      constant("kPeepholes", call.node.input(Recurrence::kPeepholes) != kNone) +
      constant("kStoresKept", layer.outputs.size() > 2) +
      constant("kReversed", cells.back().reverse ? std::ssize(cells) : 0) +  // A bit for the last direction.
      constant("kRounds", std::ssize(first_gates)) + constants("kFirstGates", first_gates) +
      constants("kRoundGates", round_gates) + constant("kProjected", Cell::kProjected) +
      constant("kRecurrent", Cell::kRecurrent) + constant("kPeeping", Cell::kPeepholes) +
      constant("kHidden", Cell::kHidden) + constant("kKept", Cell::kKept) +
      constant("kFirstStep", Cell::kFirstStep) + cell_function(cells);
  return node_source(layer, "recurrence/kernel.cuh", "recurrence", "RecurrenceParams", tactic.threads(),
                     config);
}

class RecurrenceLauncher : public CudaKernel {
 public:
  RecurrenceLauncher(const Layer& layer, const RecurrenceTactic& tactic, Function function)
      : layer_(layer),
        tactic_(tactic),
        function_(std::move(function)),
        rounds_(std::ssize(Recurrence::cells(layer.as<NodeCall>()->node)[0].rounds)) {}

  size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> outputs) const override {
    return tactic_.persistent ? 0 : 4 * element_count(outputs[1].shape) * sizeof(float);
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const NodeLaunch node{layer_, *layer_.as<NodeCall>(), call};
    const Extents& shape = call.outputs[0].shape;
    const int64_t directions = shape[1], batch = shape[2];
    // As few samples in a block as give one wave. Clusters leave some multiprocessors out.
    const int64_t room =
        std::max<int64_t>(stream.chip().multiprocessors * 10 / 11 / (tactic_.slices * directions), 1);
    const int64_t samples = std::min<int64_t>(
        {divide_up(batch, room), tactic_.lanes, kRecurrentSharedBytes / tactic_.bytes_per_sample()});
    const Geometry geometry{
        .grid = {checked_count(layer_, divide_up(batch, samples) * tactic_.slices), directions, 1},
        .threads = tactic_.threads(),
        .shared_bytes = static_cast<int>(samples * tactic_.bytes_per_sample()),
        .cluster = {tactic_.persistent ? tactic_.slices : 1, 1, 1}};
    RecurrenceParams params{.projected = node.input(Recurrence::kProjected),
                            .weights = node.input(Recurrence::kWeights),
                            .bias = node.input(Recurrence::kBias),
                            .lengths = node.input(Recurrence::kLengths),
                            .initial_hidden = node.input(Recurrence::kInitialHidden),
                            .initial_kept = node.input(Recurrence::kInitialKept),
                            .peepholes = node.input(Recurrence::kPeepholes),
                            .sequence = strided(call.outputs[0]),
                            .last_hidden = strided(call.outputs[1]),
                            .last_kept = strided(call.outputs.back()),
                            .states = static_cast<float*>(call.workspace),
                            .fault = node.fault(),
                            .steps = static_cast<int>(shape[0]),
                            .batch = static_cast<int>(checked_count(layer_, batch)),
                            .samples = static_cast<int>(samples)};
    const auto all = static_cast<int>(checked_count(layer_, shape[0] * rounds_));
    do {
      params.end_round = tactic_.persistent ? all : std::min(params.first_round + 1, all);
      stream.launch(function_, geometry, params);
      params.first_round = params.end_round;
    } while (params.first_round < all);
  }

 private:
  const Layer& layer_;
  const RecurrenceTactic tactic_;
  const Function function_;
  const int64_t rounds_;  // In a step.
};

class RecurrenceFamily : public Family {
  std::string_view name() const override { return "recurrence"; }

  Candidates candidates(const Layer& layer, const Bindings& /*typical*/, const Chip& chip) const override {
    Candidates listed = names_of(recurrence_tactics(layer, chip));
    if (listed.tactics.empty() && is_recurrence_layer(layer))
      listed.why_none = "its state does not fit shared memory";
    return listed;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    return {recurrence_source(layer, find_tactic(layer, name, recurrence_tactics(layer, chip)))};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const RecurrenceTactic tactic = find_tactic(layer, name, recurrence_tactics(layer, device.chip()));
    return std::make_unique<RecurrenceLauncher>(layer, tactic, std::move(functions[0]));
  }
};

}  // namespace

const Family& recurrence_family() {
  static const RecurrenceFamily family;
  return family;
}

}  // namespace octavo::cuda
