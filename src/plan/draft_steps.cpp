// Element-wise nodes as a layer's steps.
#include "plan/draft.h"
#include "plan/node_kinds.h"

namespace octavo {
namespace {

class StepWriter {
 public:
  StepWriter(const Graph& graph, ValueId first, Draft& draft)
      : graph_(graph), draft_(draft), values_{{first, static_cast<int>(draft.layer.steps.size())}} {}

  void add(const Node& node) {
    const std::optional<Elementwise> function = function_of(graph_, node);
    int result = 0;
    if (const auto rounding = rounding_of(graph_, &node)) {
      result = round(node, *rounding);
    } else if (node.is("Cast") && graph_.value(node.output()).dtype == DType::kBool) {
      const int x = value_of(node.input(0)), zero = append({.kind = Step::Kind::kConstant});
      result =
          append({.fn = Fn::kEqual, .arguments = {append({.fn = Fn::kEqual, .arguments = {x, zero}}), zero}});
    } else if (!function) {
      result = value_of(node.input(0));
    } else if (const auto residual = add_residual(*function)) {
      result = *residual;
    } else if (Step* earlier = function->fn == Fn::kClip ? last_clip(function->arguments[0]) : nullptr) {
      earlier->alpha = clip(earlier->alpha, function->alpha, function->beta);
      earlier->beta = clip(earlier->beta, function->alpha, function->beta);
      result = value_of(function->arguments[0]);
    } else {
      Step step{.fn = function->fn, .alpha = function->alpha, .beta = function->beta};
      for (size_t i = 0; i < function->arguments.size(); ++i)
        step.arguments[i] = value_of(function->arguments[i]);
      result = append(step);
    }
    values_[node.output()] = result;
  }

  const std::map<ValueId, int>& values() const { return values_; }

 private:
  int append(const Step& step) {
    draft_.layer.steps.push_back(step);
    return static_cast<int>(draft_.layer.steps.size());
  }

  // The last step, if it is the clip that gives `id`, and nothing else needs that. A second clip can join it.
  Step* last_clip(ValueId id) {
    std::vector<Step>& steps = draft_.layer.steps;
    const auto found = values_.find(id);
    if (steps.empty() || found == values_.end() || found->second != static_cast<int>(steps.size()))
      return nullptr;
    const bool clips = graph_.producer(id, "Relu") != nullptr || graph_.producer(id, "Clip") != nullptr;
    return clips && graph_.only_reader(id) != nullptr ? &steps.back() : nullptr;
  }

  int times(int value, float factor) {
    return append(
        {.fn = Fn::kMul, .arguments = {value, append({.kind = Step::Kind::kConstant, .alpha = factor})}});
  }

  int value_of(ValueId id) {
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    const Tensor constant = graph_.constant(id);
    return values_[id] = constant.size() == 1
                             ? append({.kind = Step::Kind::kConstant, .alpha = to_floats(constant)[0]})
                             : append({.kind = Step::Kind::kLoad, .input = draft_.read(graph_, id)});
  }

  // Inside a layer a code is held as a float, less its zero point.
  int round(const Node& node, const Rounding& rounding) {
    const int x = value_of(node.input(0));
    if (node.is("DequantizeLinear")) {
      const int stored_zero =
          rounding_of(graph_, graph_.producer(node.input(0), "QuantizeLinear"))->zero_point;
      if (stored_zero == rounding.zero_point) return times(x, rounding.scale);
      const int shift = append(
          {.kind = Step::Kind::kConstant, .alpha = static_cast<float>(stored_zero - rounding.zero_point)});
      return times(append({.fn = Fn::kAdd, .arguments = {x, shift}}), rounding.scale);
    }
    Operand store;
    set_rounding(store, rounding);
    const int clipped = append({.fn = Fn::kClip,
                                .arguments = {times(x, store.inverse_scale)},
                                .alpha = static_cast<float>(rounding.lowest() - rounding.zero_point),
                                .beta = static_cast<float>(rounding.highest() - rounding.zero_point)});
    return append({.fn = Fn::kRound, .arguments = {clipped}});
  }

  std::optional<int> add_residual(const Elementwise& function) {
    if (function.fn != Fn::kAdd || draft_.layer.as<Product>() == nullptr) return {};
    for (int side = 0; side < 2; ++side) {
      const ValueId other = function.arguments[side], own = function.arguments[1 - side];
      if (values_.contains(other) || graph_.constant(other) || !values_.contains(own)) continue;
      const int input = draft_.read(graph_, other);
      return append({.kind = Step::Kind::kAddInput,
                     .arguments = {values_[own]},
                     .alpha = draft_.layer.inputs[input].scale,
                     .input = input});
    }
    return {};
  }

  const Graph& graph_;
  Draft& draft_;
  std::map<ValueId, int> values_;
};

}  // namespace

std::map<ValueId, int> draft_steps(const Graph& graph, std::span<const NodeId> nodes, ValueId first,
                                   Draft& draft) {
  StepWriter writer(graph, first, draft);
  for (const NodeId id : nodes) writer.add(graph.node(id));
  return writer.values();
}

}  // namespace octavo
