#include "ops/cell.h"

#include <cctype>
#include <cmath>

#include "ops/rules.h"

namespace octavo {
namespace {

struct GateFunction {
  std::string name;  // In lower case.
  std::optional<float> alpha, beta;
};

// With the defaults of the parameters that it takes.
GateFunction gate_function(const std::string& given) {
  static const std::vector<GateFunction> kAll = {{"affine", 1, 0},
                                                 {"elu", 1},
                                                 {"hardsigmoid", 0.2F, 0.5F},
                                                 {"leakyrelu", 0.01F},
                                                 {"relu"},
                                                 {"scaledtanh", 1, 1},
                                                 {"sigmoid"},
                                                 {"softplus"},
                                                 {"softsign"},
                                                 {"tanh"},
                                                 {"thresholdedrelu", 1}};
  std::string name = given;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto found = std::ranges::find(kAll, name, &GateFunction::name);
  if (found == kAll.end()) unsupported("the activation " + quote(given));
  return *found;
}

// Each function that takes the parameter consumes the next of the list.
void hand_out(const Attributes& attributes, const std::string& list,
              std::optional<float> GateFunction::*parameter, std::vector<GateFunction>& functions) {
  const std::vector<float> given = attributes.has(list) ? attributes.reals(list) : std::vector<float>();
  auto next = given.begin();
  for (GateFunction& function : functions)
    if (next != given.end() && function.*parameter) function.*parameter = *next++;
}

std::vector<GateFunction> gate_functions(std::string_view kind, const Attributes& attributes,
                                         size_t directions) {
  std::vector<std::string> names{"Tanh"};
  if (kind != "RNN") names.insert(names.begin(), "Sigmoid");
  if (kind == "LSTM") names.emplace_back("Tanh");
  const size_t count = names.size() * directions;
  if (attributes.has("activations")) {
    names = attributes.texts("activations");
    // ONNX's own default for an RNN lists two, whatever its direction.
    if (names.size() != count && (kind != "RNN" || names.size() != 2))
      invalid(fmt::format("it needs {} activations, not {}", count, names.size()));
  }
  std::vector<GateFunction> functions(count);
  for (size_t i = 0; i < count; ++i) functions[i] = gate_function(names[i % names.size()]);
  hand_out(attributes, "activation_alpha", &GateFunction::alpha, functions);
  hand_out(attributes, "activation_beta", &GateFunction::beta, functions);
  return functions;
}

class RoundWriter {
 public:
  RoundWriter(int first_gate, int gates, float clip) : round_{first_gate, gates}, clip_(clip) {}

  int apply(Fn fn, std::array<int, 3> arguments, float alpha = 0, float beta = 0) {
    return append({fn, arguments, alpha, beta});
  }
  int add(int a, int b) { return apply(Fn::kAdd, {a, b}); }
  int times(int a, int b) { return apply(Fn::kMul, {a, b}); }
  int complement(int x) { return apply(Fn::kSub, {number(1), x}); }
  int sum_of(int gate) { return add(Cell::kProjected + gate, Cell::kRecurrent + gate); }

  int gate(const GateFunction& function, int sum) {
    return activate(function, std::isinf(clip_) ? sum : apply(Fn::kClip, {sum}, -clip_, clip_));
  }

  int activate(const GateFunction& function, int x) {
    const std::string& name = function.name;
    const float alpha = function.alpha.value_or(0), beta = function.beta.value_or(0);
    if (name == "sigmoid") return apply(Fn::kSigmoid, {x});
    if (name == "tanh") return apply(Fn::kTanh, {x});
    if (name == "relu") return apply(Fn::kClip, {x}, 0, INFINITY);
    if (name == "leakyrelu") return apply(Fn::kLeakyRelu, {x}, alpha);
    if (name == "hardsigmoid") return apply(Fn::kHardSigmoid, {x}, alpha, beta);
    if (name == "affine") return shifted(scaled(x, alpha), beta);
    if (name == "scaledtanh") return scaled(apply(Fn::kTanh, {scaled(x, beta)}), alpha);
    if (name == "softsign") return apply(Fn::kDiv, {x, shifted(apply(Fn::kAbs, {x}), 1)});
    if (name == "thresholdedrelu")
      return apply(Fn::kWhere, {apply(Fn::kLess, {number(alpha), x}), x, number(0)});
    // Elu and Softplus add a curve to Relu, in forms that cannot overflow.
    const int positive = apply(Fn::kClip, {x}, 0, INFINITY);
    if (name == "elu")
      return add(positive,
                 scaled(shifted(apply(Fn::kExp, {apply(Fn::kClip, {x}, -INFINITY, 0)}), -1), alpha));
    return add(positive, apply(Fn::kLog, {shifted(apply(Fn::kExp, {scaled(apply(Fn::kAbs, {x}), -1)}), 1)}));
  }

  Cell::Round finish(int passed, int kept = Cell::kKept) {
    round_.passed = passed;
    round_.kept = kept;
    return std::move(round_);
  }

 private:
  int append(const Cell::Step& step) {
    round_.steps.push_back(step);
    return Cell::kFirstStep + static_cast<int>(round_.steps.size()) - 1;
  }
  int number(float value) { return append({.alpha = value}); }
  int scaled(int x, float factor) { return times(x, number(factor)); }
  int shifted(int x, float amount) { return add(x, number(amount)); }

  Cell::Round round_;
  float clip_;
};

// Its gates are input, output, forget and cell, and the first three have peepholes.
Cell::Round lstm_round(const GateFunction* functions, float clip, bool peepholes, bool coupled) {
  RoundWriter round(0, 4, clip);
  const auto peeping = [&](int gate, int state) {
    const int sum = round.sum_of(gate);
    return round.gate(functions[0],
                      peepholes ? round.add(sum, round.times(Cell::kPeepholes + gate, state)) : sum);
  };
  const int input = peeping(0, Cell::kKept);
  const int remembered =
      round.times(coupled ? round.complement(input) : peeping(2, Cell::kKept), Cell::kKept);
  const int state = round.add(remembered, round.times(input, round.gate(functions[1], round.sum_of(3))));
  const int output = peeping(1, state);
  return round.finish(round.times(output, round.activate(functions[2], state)), state);
}

// Its gates are update, reset and hidden.
std::vector<Cell::Round> gru_rounds(const GateFunction* functions, float clip, bool linear_before_reset) {
  const auto blend = [&](RoundWriter& round, int update, int sum) {
    const int candidate = round.gate(functions[1], sum);
    const int fresh = round.times(round.complement(update), candidate);
    return round.finish(round.add(fresh, round.times(update, Cell::kHidden)));
  };
  RoundWriter first(0, linear_before_reset ? 3 : 2, clip), second(2, 1, clip);
  const int update = first.gate(functions[0], first.sum_of(0));
  const int reset = first.gate(functions[0], first.sum_of(1));
  if (linear_before_reset)
    return {blend(first, update, first.add(Cell::kProjected + 2, first.times(reset, Cell::kRecurrent + 2)))};
  return {first.finish(first.times(reset, Cell::kHidden), update),
          blend(second, Cell::kKept, second.sum_of(0))};
}

}  // namespace

std::vector<Cell> cells_of(std::string_view kind, const Attributes& attributes, bool peepholes) {
  const std::string direction = attributes.text("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional")
    invalid("there is no direction " + quote(direction));
  const float clip = attributes.real("clip", INFINITY);
  if (!(clip > 0)) invalid(fmt::format("its clip is {}", clip));
  std::vector<Cell> cells(direction == "bidirectional" ? 2 : 1);
  cells.back().reverse = direction != "forward";
  const std::vector<GateFunction> all = gate_functions(kind, attributes, cells.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    const GateFunction* functions = &all[i * all.size() / cells.size()];
    if (kind == "LSTM") {
      cells[i].rounds = {lstm_round(functions, clip, peepholes, attributes.integer("input_forget", 0) != 0)};
    } else if (kind == "GRU") {
      cells[i].rounds = gru_rounds(functions, clip, attributes.integer("linear_before_reset", 0) != 0);
    } else {
      RoundWriter round(0, 1, clip);
      cells[i].rounds = {round.finish(round.gate(functions[0], round.sum_of(0)))};
    }
  }
  return cells;
}

}  // namespace octavo
