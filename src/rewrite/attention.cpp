// Finds MatMul, Softmax and MatMul with what stands between them, starting from the Softmax. Q, K and V are
// taken as they come and only viewed at rank 4; attention_operands.cpp then tidies what leads to them.
#include "ops/fused.h"
#include "rewrite/masking.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"
#include "rewrite/view_chain.h"

namespace octavo {
namespace {

// From Q·Kᵀ to the product with V.
struct Match {
  std::vector<const Node*> nodes;
  std::vector<ScoreStep> steps;
  std::optional<Rounding> rounding;
  bool zero_empty_rows = false;
};

// A Cast between floats, or a view of the axes before the last two.
bool passes_matrices(const Graph& graph, const Node& node) {
  const Value &from = graph.value(node.input(0)), &to = graph.value(node.output());
  if (node.is("Cast")) return is_float(from.dtype) && is_float(to.dtype);
  return only_reshapes(node) && keeps_matrices(from.shape, to.shape);
}

// Adds the nodes from a product of two computed tensors down to `value`.
bool read_scores(const Graph& graph, ValueId value, Match& match, int& visits_left) {
  if (graph.value(value).producer == kNone || --visits_left < 0) return false;
  const Node& node = graph.node(graph.value(value).producer);
  bool found = node.is("MatMul") && !is_weight(graph, node.input(1)) &&
               graph.value(node.input(0)).rank() > 1 && graph.value(node.input(1)).rank() > 1;
  if (rounding_of(graph, &node) || passes_matrices(graph, node))
    found = read_scores(graph, node.input(0), match, visits_left);
  for (size_t index = 0; !found && index < node.inputs.size(); ++index) {
    const std::optional<ScoreStep> step =
        node.input(index) == kNone ? std::nullopt : score_step(graph, node, index);
    found = step && read_scores(graph, node.input(index), match, visits_left);
    if (found) match.steps.push_back(*step);
  }
  if (found) match.nodes.push_back(&node);
  return found;
}

// Where(p is NaN, 0, p), or its mirror image, with the nodes of its test first.
std::vector<const Node*> guard_of(const Graph& graph, const Node& where, ValueId p) {
  if (!where.is("Where")) return {};
  const Node* negation = graph.producer(where.input(0), "Not");
  const Node* test = graph.producer(negation != nullptr ? negation->input(0) : where.input(0), "Equal");
  const size_t kept = negation != nullptr ? 2 : 1;
  if (test == nullptr || test->inputs != std::vector{p, p} || where.input(kept) != p ||
      scalar_of(graph, where.input(3 - kept)) != 0.0f ||
      graph.value(where.output()).shape != graph.value(p).shape)
    return {};
  return negation != nullptr ? std::vector{test, negation, &where} : std::vector{test, &where};
}

// Adds the nodes that follow the probabilities `p`, up to a MatMul.
bool read_probabilities(const Graph& graph, ValueId p, Match& match) {
  for (const NodeId id : graph.value(p).readers) {
    const Node& node = graph.node(id);
    Match longer = match;
    std::vector<const Node*> added = guard_of(graph, node, p);
    if (!added.empty()) {
      longer.zero_empty_rows = true;
    } else if (node.is("QuantizeLinear") && !match.rounding) {
      added = {&node, graph.only_reader(node.output())};
      longer.rounding = rounding_of(graph, &node);
      if (!longer.rounding || !(longer.rounding->scale > 0) ||
          rounding_of(graph, added[1]) != longer.rounding)
        continue;
    } else if (node.input(0) == p && (node.is("MatMul") || passes_matrices(graph, node))) {
      added = {&node};
    } else {
      continue;
    }
    longer.nodes.insert(longer.nodes.end(), added.begin(), added.end());
    if (!node.is("MatMul") && !read_probabilities(graph, added.back()->output(), longer)) continue;
    match = std::move(longer);
    return true;
  }
  return false;
}

// How many of the matrices are heads. Any constant that divides them is right, and the model's own lets
// strides reach Q, K and V where they lie.
Dim heads_of(const Graph& graph, const Match& match) {
  for (const Node* node : match.nodes) {
    const Shape& shape = graph.value(node->output()).shape;
    if (shape.size() < 4) continue;
    const Dim all = product(Shape(shape.begin() + 1, shape.end() - 2)), &last = shape[shape.size() - 3];
    return all.is_constant() ? all : last.is_constant() ? last : 1;
  }
  for (ValueId operand : {match.nodes[0]->input(0), match.nodes[0]->input(1), match.nodes.back()->input(1)}) {
    for (const std::string_view op_name : {"DequantizeLinear", "QuantizeLinear"})
      if (const Node* rounds = graph.producer(operand, op_name)) operand = rounds->input(0);
    const std::vector<const Node*> views = views_before(graph, operand);
    const auto chain = views.empty() ? std::nullopt : ViewChain::of(graph, views[0]->input(0), views);
    if (!chain || chain->axes().size() != 3 || chain->axes()[0].empty()) continue;
    const ViewChain::Axis& matrices = chain->axes()[0];
    if (matrices.back().size.is_constant() && (matrices.size() > 1 || matrices.back().source_axis > 0))
      return matrices.back().size;
  }
  return 1;
}

std::string why_no_attention(const Graph& graph, const Match& match) {
  const Node &first = *match.nodes[0], &last = *match.nodes.back();
  const Value &q = graph.value(first.input(0)), &v = graph.value(last.input(1));
  if (is_weight(graph, last.input(1)) || v.rank() < 2) return "its values are weights";
  if (stretches(graph.value(last.input(0)).shape, graph.value(last.output()).shape, 2))
    return "its values broadcast the probabilities";
  if (!q.shape.back().is_constant() || !v.shape.back().is_constant()) return "the size of a head is free";
  if (q.shape.back() == 0 || v.shape.back() == 0) return "its heads are empty";
  if (q.dtype == DType::kFloat64 || v.dtype == DType::kFloat64 || !is_float(q.dtype))
    return "it is not in FP32 or FP16";
  const auto rounds = [](const Node* node) { return node->op->role == QuantRole::kQuantizer; };
  if (std::ranges::count_if(match.nodes, rounds) > (match.rounding ? 2 : 0)) return "its scores are rounded";
  if (first.notes.precision == Precision::kInt8) return "it is constrained to INT8";
  return why_not_fused(graph, match.nodes);
}

// An operand of `product` as [batch, heads, rows, columns].
Shaped at_rank_four(ShapedPatch& patch, const Graph& graph, const Node& product, size_t index,
                    const Shape& scores) {
  const Shape& result = graph.value(product.output()).shape;
  Shaped x = shaped(graph, product.input(index));
  Shape full = at_rank(x.shape, result.size());
  for (size_t axis = 0; axis + 2 < full.size(); ++axis)
    if (full[axis] == 1) full[axis] = result[axis];
  if (stretches(x.shape, full)) x = patch.expand(x, full);
  if (x.shape.size() == 4 && x.shape[1] == scores[1]) return x;
  return patch.reshape(x, {scores[0], scores[1], full[full.size() - 2], full.back()});
}

}  // namespace

std::optional<Patch> recognize_attention(const Site& site) {
  const Graph& graph = site.graph;
  Match match;
  int visits_left = 32;
  if (!site.node.is("Softmax") || !read_scores(graph, site.node.input(0), match, visits_left)) return {};
  const int64_t axis = site.node.attributes.integer("axis", -1);
  if (axis != -1 && axis != site.output().rank() - 1) return site.decline("it does not run along the keys");
  match.nodes.push_back(&site.node);
  if (!read_probabilities(graph, site.node.output(), match))
    return site.decline("no MatMul weighs values by it");
  if (std::string why = why_no_attention(graph, match); !why.empty()) return site.decline(std::move(why));

  const Node &first = *match.nodes[0], &last = *match.nodes.back();
  const Shape& products = graph.value(first.output()).shape;
  const Dim matrices = product(Shape(products.begin(), products.end() - 2)), heads = heads_of(graph, match);
  const std::optional<Dim> batch = exact_div(matrices, heads);
  if (!batch) return site.decline("its heads do not divide its matrices");
  const Shape scores{*batch, heads, products[products.size() - 2], products.back()};
  const Masking masking(graph, match.steps, scores);
  if (std::string why = masking.why_not(); !why.empty()) return site.decline(std::move(why));

  ShapedPatch patch(graph, site.node.name);
  for (const Node* node : match.nodes) patch.offer_inputs_of(*node);
  const Shaped q = at_rank_four(patch, graph, first, 0, scores);
  const Shaped k = patch.transpose(at_rank_four(patch, graph, first, 1, scores), {0, 1, 3, 2});
  const Shaped v = at_rank_four(patch, graph, last, 1, scores);
  const DType dtype = graph.value(first.input(0)).dtype, result_type = graph.value(last.output()).dtype;
  const auto converted = [&](ValueId id, DType to) {
    return dtype == result_type ? id : patch.add("Cast", {id}, {{{"to", static_cast<int64_t>(to)}}});
  };
  Node attention =
      fused_from(match.nodes, kAttention, {q.id, k.id, converted(v.id, dtype), masking.add_mask(patch)},
                 {{{"scale", masking.scale()},
                   {"causal", masking.causal()},
                   {"zero_empty_rows", int64_t{match.zero_empty_rows ? 1 : 0}}}});
  attention.name = site.node.name;
  if (const std::optional<Rounding>& rounding = match.rounding) {
    attention.inputs.push_back(
        patch.add_constant(attention.name + "_scale", float_tensor({}, {rounding->scale})));
    attention.inputs.push_back(patch.add_constant(
        attention.name + "_zero", integer_tensor({}, {rounding->zero_point}, rounding->dtype)));
  }
  const Shaped y{converted(patch.add_node(attention), result_type),
                 {q.shape[0], heads, q.shape[2], v.shape[3]}};
  std::optional<Patch> whole =
      patch.replacing(last.output(), patch.reshape(y, graph.value(last.output()).shape).id);
  return whole ? whole : site.decline("its batch cannot be told from its heads");
}

}  // namespace octavo
