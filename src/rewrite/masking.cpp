#include "rewrite/masking.h"

#include <cfloat>
#include <cmath>

#include "rewrite/triangle.h"

namespace octavo {
namespace {

using enum ScoreStep::Kind;

// Beside any real score, one at or below kHides gets no weight. In FP32, kSwallows plus a score is kSwallows.
constexpr float kHides = -1e4f, kSwallows = -1e20f;
// Swallows scores, and stays finite under a later scale.
constexpr float kStandIn = -1e30f;

bool replaces(const ScoreStep& step) { return step.kind == kKeepIf || step.kind == kFillIf; }

bool masks(const ScoreStep& step) { return step.kind != kScale && step.kind != kFloor; }

// A tensor that is `number` throughout, at whatever shape.
std::optional<float> fill_of(const Graph& graph, ValueId id) {
  if (const Node* expand = graph.producer(id, "Expand")) id = expand->input(0);
  const Tensor constant = graph.constant(id);
  if (constant.size() == 0) return {};
  const float first = to_floats(constant)[0];
  return all_equal(constant, first) ? std::optional(first) : std::nullopt;
}

// The step on the input of the view that writes its tensor, if that only regroups all of the matrices.
std::optional<ScoreStep> before_regrouping(const Graph& graph, ScoreStep step) {
  const Value& regrouped = graph.value(step.tensor);
  if (regrouped.producer == kNone || !only_reshapes(graph.node(regrouped.producer))) return {};
  step.tensor = graph.node(regrouped.producer).input(0);
  const Shape& before = graph.value(step.tensor).shape;
  if (!keeps_matrices(before, regrouped.shape) || stretches(regrouped.shape, step.shape, 2)) return {};
  step.shape.erase(step.shape.begin(), step.shape.end() - 2);
  step.shape.insert(step.shape.begin(), before.begin(), before.end() - 2);
  return step;
}

// Steps that together do the work of `step`, from the node that writes its tensor. Where a step replaces, its
// number is -infinity.
std::vector<ScoreStep> parts_of(const Graph& graph, const ScoreStep& step) {
  if (const std::optional<ScoreStep> before = before_regrouping(graph, step)) return {*before};
  if (graph.value(step.tensor).producer == kNone) return {};
  const Node& node = graph.node(graph.value(step.tensor).producer);
  const auto on = [&](size_t index, ScoreStep::Kind kind) {
    return ScoreStep{kind, node.input(index), -INFINITY, step.shape};
  };
  if (node.is("Expand")) return {on(0, step.kind)};
  if (node.is("Not")) return {on(0, step.kind == kKeepIf ? kFillIf : kKeepIf)};
  if (node.is(step.kind == kKeepIf ? "And" : step.kind == kFillIf ? "Or" : "Add"))
    return {on(0, step.kind), on(1, step.kind)};
  if (step.kind != kAdd || !node.is("Where")) return {};
  for (const size_t kept : {1, 2})
    if (fill_of(graph, node.input(kept)) == 0.0f && fill_of(graph, node.input(3 - kept)) == -INFINITY)
      return {on(0, kept == 1 ? kKeepIf : kFillIf)};
  return {};
}

}  // namespace

std::optional<ScoreStep> score_step(const Graph& graph, const Node& node, size_t index) {
  if (!is_any(node, {"Where", "Clip", "Add", "Sub", "Mul", "Div", "Max"})) return {};
  const Shape& shape = graph.value(node.output()).shape;
  if (shape.size() < 2 || stretches(graph.value(node.input(index)).shape, shape)) return {};
  const auto with_number = [&](ScoreStep::Kind kind, ValueId tensor, std::optional<float> number) {
    return number ? std::optional(ScoreStep{kind, tensor, *number, shape}) : std::nullopt;
  };
  if (node.is("Where") && index > 0)
    return with_number(index == 1 ? kKeepIf : kFillIf, node.input(0), fill_of(graph, node.input(3 - index)));
  if (node.is("Clip") && index == 0) {
    const bool open = node.input(2) == kNone || scalar_of(graph, node.input(2)) >= FLT_MAX;
    return open ? with_number(kFloor, kNone, scalar_of(graph, node.input(1))) : std::nullopt;
  }
  if (is_any(node, {"Where", "Clip"})) return {};
  const ValueId other = node.input(1 - index);
  if (node.is("Add") || (node.is("Sub") && index == 0))
    return with_number(node.is("Add") ? kAdd : kSubtract, other, 0);
  const std::optional<float> number = scalar_of(graph, other);
  if (node.is("Div") && index == 0 && number) return with_number(kScale, kNone, 1 / *number);
  return is_any(node, {"Mul", "Max"}) ? with_number(node.is("Mul") ? kScale : kFloor, kNone, number)
                                      : std::nullopt;
}

// The flag stands for -infinity. With a finite fill, a row whose other keys are hidden too (by padding on the
// left) spreads its weight over the later keys as well, so such a triangle stays in the mask.
Masking::Masking(const Graph& graph, std::vector<ScoreStep> steps, Shape scores)
    : graph_(graph), steps_(std::move(steps)), scores_(std::move(scores)) {
  const bool alone = std::ranges::count_if(steps_, masks) == 1;
  for (size_t i = 0; i < steps_.size() && causal_ == 0 && why_not().empty(); ++i) {
    if (!masks(steps_[i])) continue;
    std::optional<std::vector<ScoreStep>> rest;
    if (alone && scale_from(i) >= 1 && take_triangle(steps_[i], true)) {
      rest.emplace();
    } else if (only_scales_and_adds_after(i) && (!replaces(steps_[i]) || steps_[i].number == -INFINITY)) {
      rest = without_triangle(steps_[i], 0);
    }
    if (rest)
      steps_.insert(steps_.erase(steps_.begin() + static_cast<ptrdiff_t>(i)), rest->begin(), rest->end());
  }
}

float Masking::scale_from(size_t first) const {
  float scale = 1;
  for (const ScoreStep& step : std::span(steps_).subspan(first))
    scale *= step.kind == kScale ? step.number : 1;
  return scale;
}

// So a score of -infinity stays one.
bool Masking::only_scales_and_adds_after(size_t index) const {
  return std::ranges::all_of(std::span(steps_).subspan(index + 1), [](const ScoreStep& step) {
    return (!replaces(step) && step.kind != kFloor) || step.number == -INFINITY;
  });
}

// Sets the flag if that does all of the step's work. `alone` says that nothing else hides keys.
bool Masking::take_triangle(const ScoreStep& step, bool alone) {
  const std::optional<Triangle> triangle = triangle_of(graph_, step.tensor, step.shape);
  if (!triangle) return false;
  const auto added = [&](float value) {
    if (!replaces(step)) return step.kind == kAdd ? value : -value;
    return (value != 0) == (step.kind == kKeepIf) ? 0 : step.number;
  };
  if (added(triangle->seen) != 0 || !(added(triangle->hidden) <= (alone ? kHides : -INFINITY))) return false;
  if (alone && !triangle->ahead.never_negative()) return false;  // Some row may see no key.
  causal_ = triangle->ahead == 0 ? 1 : triangle->ahead == scores_[3] - scores_[2] ? 2 : 0;
  return causal_ != 0;
}

// What is left of the step once a triangle of -infinity within it has become the flag.
std::optional<std::vector<ScoreStep>> Masking::without_triangle(const ScoreStep& step, int depth) {
  constexpr int kDeepest = 6;
  if (take_triangle(step, false)) return std::vector<ScoreStep>();
  std::vector<ScoreStep> parts = depth < kDeepest ? parts_of(graph_, step) : std::vector<ScoreStep>();
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const std::optional<std::vector<ScoreStep>> rest = without_triangle(*part, depth + 1);
    if (!rest) continue;
    parts.insert(parts.erase(part), rest->begin(), rest->end());
    return parts;
  }
  return {};
}

// A fill that does not swallow scores is added as kStandIn, which does. That is the same only if
// every hidden key gets this one fill.
std::string Masking::why_not() const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    const ScoreStep& step = steps_[i];
    if (step.kind == kScale && !(step.number > 0 && std::isfinite(step.number)))
      return "its scale is not positive";
    if (step.kind == kFloor && !(step.number <= kSwallows)) return "it clips the scores";
    if (!replaces(step) || step.number <= kSwallows) continue;
    if (!(step.number * scale_from(i) <= kHides)) return "its fill value is too small to hide a key";
    for (size_t j = 0; j < steps_.size(); ++j) {
      const bool alike =
          replaces(steps_[j]) && steps_[j].number == step.number && scale_from(j) == scale_from(i);
      if (masks(steps_[j]) && !alike) return "its fill value could outweigh its other mask";
    }
  }
  return "";
}

// The step's tensor at rank 4, with size 1 wherever it does not vary.
ValueId Masking::add_operand(ShapedPatch& patch, const ScoreStep& step) const {
  // Where batch and heads are one axis, the mask was stretched over the heads before they were joined.
  std::optional<ScoreStep> apart = before_regrouping(graph_, step);
  if (!apart || apart->shape.size() <= step.shape.size()) apart = step;
  Shaped x = shaped(graph_, apart->tensor);
  const Shape lead(apart->shape.begin(), apart->shape.end() - 2);
  if (const Node* expand = graph_.producer(x.id, "Expand")) x = shaped(graph_, expand->input(0));

  Shape shape = at_rank(x.shape, lead.size() + 2);
  auto split = std::ssize(lead);
  while (split >= 0 && product(Shape(lead.begin() + split, lead.end())) != scores_[1]) --split;
  const auto joined = [&](ptrdiff_t first, ptrdiff_t end) {
    if (product(Shape(shape.begin() + first, shape.begin() + end)) == 1) return Dim(1);
    for (ptrdiff_t axis = first; axis < end; ++axis)
      if (shape[axis] == 1) shape[axis] = lead[axis];
    return product(Shape(shape.begin() + first, shape.begin() + end));
  };
  Shape result{1, 1, shape[lead.size()], shape.back()};
  if (split >= 0) {
    result[0] = joined(0, split);
    result[1] = joined(split, std::ssize(lead));
  } else if (joined(0, std::ssize(lead)) != 1) {
    std::copy_n(scores_.begin(), 2, result.begin());
  }
  if (stretches(x.shape, shape)) x = patch.expand(x, shape);
  const ValueId id = patch.reshape(x, result).id;
  const bool converts = !replaces(step) && graph_.value(step.tensor).dtype != DType::kFloat32;
  return converts ? patch.add("Cast", {id}, {{{"to", static_cast<int64_t>(DType::kFloat32)}}}) : id;
}

ValueId Masking::add_mask(ShapedPatch& patch) const {
  const auto number = [&](float value) {
    return patch.add_constant("mask_value", float_tensor({}, {value}));
  };
  ValueId mask = kNone;
  for (const ScoreStep& step : steps_) {
    if (!masks(step)) {
      if (mask != kNone) mask = patch.add(step.kind == kScale ? "Mul" : "Max", {mask, number(step.number)});
      continue;
    }
    ValueId operand = add_operand(patch, step);
    if (replaces(step)) {
      const ValueId kept = mask != kNone ? mask : number(0);
      const ValueId fill = number(step.number <= kSwallows ? step.number : kStandIn);
      mask = patch.add("Where", step.kind == kKeepIf ? std::vector{operand, kept, fill}
                                                     : std::vector{operand, fill, kept});
    } else {
      if (step.kind == kSubtract) operand = patch.add("Neg", {operand});
      mask = mask == kNone ? operand : patch.add("Add", {mask, operand});
    }
  }
  return mask;
}

}  // namespace octavo
