// LSTM, GRU and RNN. In a graph they always have time on axis 0.
#include "ops/recurrent.h"

#include <numeric>

#include "ops/arithmetic.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

// The standard operators have W before the inputs that they share with a Recurrence.
constexpr size_t kAfterInputWeights = 1;

void require_sizes(Inference& node, size_t index, DType dtype, const Shape& shape) {
  const Value* input = optional_input(node, index);
  if (input == nullptr) return;
  require_type(*input, dtype);
  require_rank(*input, static_cast<int>(shape.size()), static_cast<int>(shape.size()));
  const std::string what = fmt::format("{} to have the shape {}", describe(*input), shape_text(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    agree(input->shape[axis], shape[axis], node.assumptions, what);
}

void infer_recurrent(Inference& node, std::string_view kind, bool projects) {
  const size_t skipped = projects ? kAfterInputWeights : 0;
  const Value &input = *node.inputs[0], &weights = *node.inputs[Recurrence::kWeights + skipped];
  require_float(input);
  require_rank(input, 3, 3);
  require_rank(weights, 3, 3);
  const std::vector<Cell> cells = cells_of(kind, node.attributes, false);
  const Dim directions = std::ssize(cells), batch = input.shape[1];
  const Dim units =
      node.attributes.has("hidden_size") ? Dim(node.attributes.integer("hidden_size")) : weights.shape[2];
  if (units.is_constant() && (units.value() < 1 || units.value() > kMaxExtent))
    invalid(fmt::format("it has {} hidden units", units.value()));
  const Dim rows = units * cells[0].gates();
  if (projects) {
    require_sizes(node, 1, input.dtype, {directions, rows, input.shape[2]});
  } else {
    require_sizes(node, 0, input.dtype, {input.shape[0], batch, directions * rows});
  }
  require_sizes(node, Recurrence::kWeights + skipped, input.dtype, {directions, rows, units});
  require_sizes(node, Recurrence::kBias + skipped, input.dtype, {directions, projects ? rows * 2 : rows});
  require_sizes(node, Recurrence::kLengths + skipped, DType::kInt32, {batch});
  for (const size_t state : {Recurrence::kInitialHidden, Recurrence::kInitialKept})
    require_sizes(node, state + skipped, input.dtype, {directions, batch, units});
  require_sizes(node, Recurrence::kPeepholes + skipped, input.dtype, {directions, units * 3});
  for (Value& output : node.outputs) output = {.dtype = input.dtype, .shape = {directions, batch, units}};
  node.outputs[0].shape.insert(node.outputs[0].shape.begin(), input.shape[0]);
}

// The reference arithmetic of a Recurrence: one sample and one direction at a time.
class SampleWalker {
 public:
  SampleWalker(std::vector<Cell> cells, Inputs inputs)
      : cells_(std::move(cells)),
        steps_(inputs[0].shape()[0]),
        batch_(inputs[0].shape()[1]),
        directions_(std::ssize(cells_)),
        units_(inputs[Recurrence::kWeights].shape()[2]),
        rows_(units_ * cells_[0].gates()),
        projected_(to_doubles(inputs[Recurrence::kProjected])),
        weights_(to_doubles(inputs[Recurrence::kWeights])),
        bias_(or_zeros(inputs, Recurrence::kBias, directions_ * rows_)),
        peepholes_(or_zeros(inputs, Recurrence::kPeepholes, directions_ * 3 * units_)),
        hidden_(or_zeros(inputs, Recurrence::kInitialHidden, directions_ * batch_ * units_)),
        kept_(or_zeros(inputs, Recurrence::kInitialKept, directions_ * batch_ * units_)),
        sequence_(steps_ * hidden_.size()) {
    const Tensor lengths = optional_input(inputs, Recurrence::kLengths);
    lengths_ = lengths ? to_integers(lengths) : Extents(batch_, steps_);
  }

  void run(Outputs outputs) {
    for (int64_t direction = 0; direction < directions_; ++direction)
      for (int64_t sample = 0; sample < batch_; ++sample) walk(direction, sample);
    store(std::move(sequence_), outputs[0]);
    store(std::move(hidden_), outputs[1]);
    if (outputs.size() > 2) store(std::move(kept_), outputs[2]);
  }

 private:
  static std::vector<double> or_zeros(Inputs inputs, size_t index, int64_t count) {
    return optional_input(inputs, index) ? to_doubles(inputs[index]) : std::vector<double>(count);
  }

  void walk(int64_t direction, int64_t sample) {
    const int64_t length = lengths_[sample], state = (direction * batch_ + sample) * units_;
    if (length < 0 || length > steps_) {
      refuse(fmt::format("sample {} has the length {}, but there are {} steps", sample, length, steps_),
             "check the inputs' values");
    }
    if (length == 0) {
      std::fill_n(&hidden_[state], units_, 0);
      std::fill_n(&kept_[state], units_, 0);
    }
    const Cell& cell = cells_[direction];
    for (int64_t turn = 0; turn < length; ++turn) {
      const int64_t step = cell.reverse ? length - 1 - turn : turn;
      const double* projected = &projected_[((step * batch_ + sample) * directions_ + direction) * rows_];
      std::vector<double> passed(&hidden_[state], &hidden_[state] + units_);
      for (const Cell::Round& round : cell.rounds)
        passed = run_round(round, direction, state, projected, passed);
      std::ranges::copy(passed, &hidden_[state]);
      std::ranges::copy(passed, &sequence_[step * hidden_.size() + state]);
    }
  }

  std::vector<double> run_round(const Cell::Round& round, int64_t direction, int64_t state,
                                const double* projected, const std::vector<double>& multiplied) {
    std::vector<double> passed(units_);
    std::vector<float> values(Cell::kFirstStep + round.steps.size());
    for (int64_t unit = 0; unit < units_; ++unit) {
      for (int gate = 0; gate < round.gates; ++gate) {
        const int64_t row = (round.first_gate + gate) * units_ + unit, own = direction * rows_ + row;
        values[Cell::kProjected + gate] = static_cast<float>(projected[row]);
        values[Cell::kRecurrent + gate] = static_cast<float>(
            std::inner_product(multiplied.begin(), multiplied.end(), &weights_[own * units_], bias_[own]));
      }
      for (int gate = 0; gate < 3; ++gate)
        values[Cell::kPeepholes + gate] =
            static_cast<float>(peepholes_[(direction * 3 + gate) * units_ + unit]);
      values[Cell::kHidden] = static_cast<float>(hidden_[state + unit]);
      values[Cell::kKept] = static_cast<float>(kept_[state + unit]);
      float* result = &values[Cell::kFirstStep];
      for (const auto& [fn, from, alpha, beta] : round.steps)
        *result++ = fn ? apply(*fn, values[from[0]], values[from[1]], values[from[2]], alpha, beta) : alpha;
      passed[unit] = values[round.passed];
      kept_[state + unit] = values[round.kept];
    }
    return passed;
  }

  std::vector<Cell> cells_;
  int64_t steps_, batch_, directions_, units_, rows_;
  std::vector<double> projected_, weights_, bias_, peepholes_, hidden_, kept_, sequence_;
  Extents lengths_;
};

void recur(std::string_view kind, const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const bool peepholes = static_cast<bool>(optional_input(inputs, Recurrence::kPeepholes));
  SampleWalker(cells_of(kind, attributes, peepholes), inputs).run(outputs);
}

void project_and_recur(std::string_view kind, const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents& shape = inputs[0].shape();
  const int64_t directions = inputs[1].shape()[0], rows = inputs[1].shape()[1], depth = shape[2];
  const std::vector<double> x = to_doubles(inputs[0]), w = to_doubles(inputs[1]);
  const std::vector<double> biases =
      optional_input(inputs, 3) ? to_doubles(inputs[3]) : std::vector<double>(directions * 2 * rows);
  const Tensor projected(DType::kFloat64, {shape[0], shape[1], directions * rows});
  const Tensor second_bias(DType::kFloat64, {directions, rows});
  for (int64_t row = 0; row < directions * rows; ++row) {
    const int64_t first_bias = row + row / rows * rows;
    second_bias.values<double>()[row] = biases[first_bias + rows];
    for (int64_t token = 0; token < shape[0] * shape[1]; ++token) {
      const double* from = x.data() + token * depth;
      projected.values<double>()[token * directions * rows + row] =
          std::inner_product(from, from + depth, w.data() + row * depth, biases[first_bias]);
    }
  }
  std::vector<Tensor> rest(inputs.begin() + kAfterInputWeights, inputs.end());
  rest.resize(Recurrence::kPeepholes + 1);
  rest[Recurrence::kProjected] = projected;
  rest[Recurrence::kBias] = second_bias;
  recur(kind, attributes, rest, outputs);
}

void import_recurrent(Import& node, std::string_view kind) {
  const int64_t layout = node.take_integer("layout", 0);
  if (layout == 0) return node.finish(kind, node.inputs, node.attributes);
  if (layout != 1) invalid(fmt::format("there is no layout {}", layout));
  for (const size_t index : {0, 5, 6})
    if (node.has_input(index)) node.inputs[index] = permute(node, node.input(index), {1, 0, 2});
  const std::vector<ValueId> results = node.step_with_outputs(kind, node.inputs, node.attributes);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.wants(i))
      node.finish("Transpose", {results[i]}, {{{"perm", i == 0 ? Extents{2, 0, 1, 3} : Extents{1, 0, 2}}}},
                  i);
  }
}

// W and R are transposed codes, with a scale and a zero point for each direction or each filter. Only they
// are rounded here, where ONNX Runtime also rounds the input and the hidden state.
void import_quantized_lstm(Import& node) {
  for (const size_t index : {1, 2}) {
    const auto parameter = [&](size_t at) {
      const ValueId real = node.cast_to(node.input(at), DType::kFloat32);
      return unsqueeze(node, real, node.value(real).rank() == 1 ? Extents{1, 2} : Extents{1});
    };
    const ValueId codes = node.cast_to(node.input(index), DType::kFloat32);
    const ValueId centred = node.step("Sub", {codes, parameter(7 + 2 * index)});
    node.inputs[index] = permute(node, node.step("Mul", {centred, parameter(6 + 2 * index)}), {0, 2, 1});
  }
  node.inputs.resize(8);
  import_recurrent(node, "LSTM");
}

constexpr std::string_view kRecurrentKinds[] = {"LSTM", "GRU", "RNN"};

template <int kIndex>
Definition recurrent_definition(int inputs, std::string_view attributes, int outputs) {
  return {{kRecurrentKinds[kIndex], 3, inputs, QuantRole::kFloat,
           [](Inference& node) { infer_recurrent(node, kRecurrentKinds[kIndex], true); },
           [](const Attributes& given, Inputs from, Outputs to) {
             project_and_recur(kRecurrentKinds[kIndex], given, from, to);
           },
           [](Import& node) { import_recurrent(node, kRecurrentKinds[kIndex]); }},
          attributes,
          outputs};
}

}  // namespace

const Operator& Recurrence::op() {
  static constexpr Operator kOperator{
      kName,
      2,
      kPeepholes + 1,
      QuantRole::kFloat,
      [](Inference& node) { infer_recurrent(node, node.attributes.text(kKind, ""), false); },
      [](const Attributes& attributes, Inputs inputs, Outputs outputs) {
        recur(attributes.text(kKind, ""), attributes, inputs, outputs);
      }};
  return kOperator;
}

std::vector<Cell> Recurrence::cells(const Node& node) {
  return cells_of(node.attributes.text(kKind, ""), node.attributes, node.input(kPeepholes) != kNone);
}

bool is_recurrent(const Node& node) {
  return node.is(Recurrence::kName) || std::ranges::count(kRecurrentKinds, node.op->name) > 0;
}

void define_recurrent(Catalog& catalog) {
  catalog.insert(
      catalog.end(),
      {
          recurrent_definition<0>(
              8, "activation_alpha activation_beta activations clip direction hidden_size input_forget", 3),
          recurrent_definition<1>(
              6,
              "activation_alpha activation_beta activations clip direction hidden_size linear_before_reset",
              2),
          recurrent_definition<2>(
              6, "activation_alpha activation_beta activations clip direction hidden_size", 2),
          spelled_out("com.microsoft.DynamicQuantizeLSTM", 12, import_quantized_lstm),
      });
}

}  // namespace octavo
