#include "rewrite/triangle.h"

#include "ops/evaluate.h"
#include "rewrite/positions.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

// A Triangle whose two values keep their type. With no `ahead` it is a single value, and fits any triangle.
struct Halves {
  std::optional<Dim> ahead;
  Tensor values;
};

Shape last_two(const Shape& shape) {
  const Shape padded = at_rank(shape, std::max<size_t>(shape.size(), 2));
  return {padded.end() - 2, padded.end()};
}

// A single row or column that is stretched makes stripes.
bool stays_triangle(const Shape& from, const Shape& to) { return !stretches(last_two(from), last_two(to)); }

std::optional<Halves> halves_in(const Tensor& constant) {
  if (constant.size() == 1) return Halves{{}, constant.reshaped({})};
  if (constant.rank() < 2 || constant.size() == 0) return {};
  const int64_t keys = constant.shape().back(), queries = constant.shape()[constant.rank() - 2];
  const std::vector<float> values = to_floats(constant);
  const float seen = values[0], hidden = values[keys - 1];
  int64_t ahead = 0;
  while (ahead + 1 < keys && values[ahead + 1] == seen) ++ahead;
  for (int64_t row = 0; row < constant.size() / keys; ++row)
    for (int64_t key = 0; key < keys; ++key)
      if (values[row * keys + key] != (key <= row % queries + ahead ? seen : hidden)) return {};
  return Halves{ahead, cast(float_tensor({2}, {seen, hidden}), constant.dtype())};
}

std::optional<Halves> halves_of_comparison(const Positions& margin) {
  const auto rank = static_cast<int>(margin.steps.size());
  if (margin.varying_axes() != std::vector{rank - 2, rank - 1}) return {};
  const Shape steps = last_two(margin.steps);
  if (steps == Shape{1, -1}) return Halves{margin.first, integer_tensor({2}, {1, 0}, DType::kBool)};
  if (steps == Shape{-1, 1}) return Halves{-1 - margin.first, integer_tensor({2}, {0, 1}, DType::kBool)};
  return {};
}

class TriangleReader {
 public:
  explicit TriangleReader(const Graph& graph) : graph_(graph) {}

  std::optional<Halves> read(ValueId id, const Shape& stretched_to) {
    const Value& value = graph_.value(id);
    if (--visits_left_ < 0 || (!value.constant && value.producer == kNone)) return {};
    std::optional<Halves> halves =
        value.constant ? halves_in(value.constant) : read(graph_.node(value.producer));
    return halves && halves->ahead && !stays_triangle(value.shape, stretched_to) ? std::nullopt : halves;
  }

 private:
  std::optional<Halves> read(const Node& node) {
    const Shape& shape = graph_.value(node.output()).shape;
    if (const std::optional<Positions> margin = margin_of(graph_, node)) return halves_of_comparison(*margin);
    if (node.op->elementwise != nullptr || node.is("Cast")) return compute(node);
    if (node.is("Expand")) return read(node.input(0), shape);
    if (only_reshapes(node))
      return last_two(graph_.value(node.input(0)).shape) == last_two(shape) ? read(node.input(0), shape)
                                                                            : std::nullopt;
    const std::optional<Slicing> slicing =
        node.is("Slice") ? unclamped_slicing_of(graph_, node) : std::nullopt;
    if (!slicing || shape.size() < 2 || slicing->steps != Extents(shape.size(), 1)) return {};
    std::optional<Halves> halves = read(node.input(0), graph_.value(node.input(0)).shape);
    const Shape starts = last_two(slicing->starts);
    if (halves && halves->ahead) halves->ahead = *halves->ahead + starts[0] - starts[1];
    return halves;
  }

  std::optional<Halves> compute(const Node& node) {
    const Value& output = graph_.value(node.output());
    Halves result;
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      const std::optional<Halves> part = input == kNone ? Halves{} : read(input, output.shape);
      if (!part || (part->ahead && result.ahead && part->ahead != result.ahead)) return {};
      if (part->ahead) result.ahead = part->ahead;
      inputs.push_back(part->values);
    }
    result.values = Tensor(output.dtype, result.ahead ? Extents{2} : Extents{});
    evaluate_node(node, inputs, {&result.values, 1});
    return result;
  }

  const Graph& graph_;
  int visits_left_ = 64;
};

}  // namespace

std::optional<Triangle> triangle_of(const Graph& graph, ValueId id, const Shape& scores) {
  const std::optional<Halves> halves = TriangleReader(graph).read(id, scores);
  if (!halves || !halves->ahead) return {};
  const std::vector<float> values = to_floats(halves->values);
  return Triangle{*halves->ahead, values[0], values[1]};
}

}  // namespace octavo
