#include <cmath>
#include <random>

#include "ops/recurrent.h"
#include "support/formats.h"
#include "support/node_layers.h"
#include "support/transformer_layers.h"

namespace octavo::testing {
namespace {

struct RecurrenceSpec {
  std::string kind;
  int64_t units;
  Attributes attributes;
  bool everything = false;  // It has every optional input, and then a fixed batch.
  bool constant = true;     // Its weights are.
  Format projected = kFloat;
};

// Small enough that errors fade from step to step.
Tensor recurrent_weights(const Extents& shape) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 1 / std::sqrt(2 * static_cast<float>(shape[2])));
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = normal(random);
  return float_tensor(shape, values);
}

KernelCase recurrence_case(std::string name, RecurrenceSpec spec, std::vector<int64_t> batches = {1, 3}) {
  constexpr int64_t kSteps = 4;
  const Extents lengths{kSteps, 0, 1, 3, kSteps};
  const std::vector<Cell> cells = cells_of(spec.kind, spec.attributes, false);
  const int64_t directions = std::ssize(cells), rows = cells[0].gates() * spec.units;
  const Dim batch = spec.everything ? Dim(std::ssize(lengths)) : Dim::symbol("batch");
  const Tensor weights = recurrent_weights({directions, rows, spec.units});
  std::vector<std::optional<Operand>> inputs{make_operand({kSteps, batch, directions * rows}, spec.projected),
                                             make_operand(to_shape(weights.shape()), kFloat)};
  Trial trial{.batches = std::move(batches), .given = {{Recurrence::kWeights, weights}}};
  if (spec.everything) {
    const Operand state = make_operand({directions, batch, spec.units}, kFloat, {1, 2, 0});
    inputs.insert(inputs.end(),
                  {make_operand({directions, rows}, kFloat), make_operand({batch}, {DType::kInt32}), state});
    if (spec.kind == "LSTM")
      inputs.insert(inputs.end(), {state, make_operand({directions, 3 * spec.units}, kFloat)});
    trial.given[Recurrence::kLengths] = integer_tensor({std::ssize(lengths)}, lengths, DType::kInt32);
    trial.batches = {1};
  }
  inputs[Recurrence::kWeights]->constant = spec.constant;
  if (spec.constant) spec.attributes.values[Recurrence::kConstantWeights] = weights;
  spec.attributes.values[Recurrence::kKind] = spec.kind;
  Layer layer = make_node_layer({.op = &Recurrence::op(), .attributes = spec.attributes}, inputs, {},
                                spec.kind == "LSTM" ? 3 : 2);
  layer.outputs[0] = make_operand(layer.outputs[0].shape, spec.projected, {2, 0, 1, 3});
  layer.name = name;
  return {std::move(name), std::move(layer), std::move(trial)};
}

}  // namespace

std::vector<KernelCase> recurrence_cases(const Backend& backend) {
  const Format half{backend.traits().fp16 ? DType::kFloat16 : DType::kFloat32};
  const Attributes both{{{"direction", std::string("bidirectional")}}};
  const Attributes linear{{{"direction", std::string("reverse")}, {"linear_before_reset", int64_t{1}}}};
  std::vector<KernelCase> cases{
      recurrence_case("LSTM with everything", {"LSTM", 130, both, true}),
      recurrence_case("GRU of two rounds", {"GRU", 67, both, true, false}),
      recurrence_case("GRU that threads share", {"GRU", 260}, {1, 2}),
      recurrence_case("GRU in halves", {"GRU", 32, linear, false, true, half}, {1, 13, 300}),
      recurrence_case("LSTM of one unit", {"LSTM", 1}, {1, 29}),
      recurrence_case("RNN with a length beyond its steps", {"RNN", 20, {}, true}),
  };
  cases.back().trial.given[Recurrence::kLengths].values<int32_t>()[2] = 5;
  cases.back().trial.bad_index = 5;
  // Its weights do not fit a GPU's registers.
  if (backend.traits().fp16) cases.push_back(recurrence_case("wide LSTM", {"LSTM", 1030}, {2}));
  return cases;
}

}  // namespace octavo::testing
