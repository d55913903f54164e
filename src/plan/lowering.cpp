#include "plan/lowering.h"

#include <numeric>

#include "plan/node_kinds.h"
#include "plan/window_lowering.h"
#include "rewrite/found_sizes.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

// Replaces one node with pieces that carry its notes.
class Pieces {
 public:
  explicit Pieces(const Site& site) : site_(site), patch_(site.graph) {}

  ValueId op(std::string_view name, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return patch_.add_node(part_of(site_.node, name, std::move(inputs), std::move(attributes)));
  }
  // The piece that takes over the node's name.
  ValueId main(std::string_view name, std::vector<ValueId> inputs, Attributes attributes = {}) {
    Node node = part_of(site_.node, name, std::move(inputs), std::move(attributes));
    node.name = site_.node.name;
    return patch_.add_node(node);
  }
  ValueId constant(Tensor tensor) {
    return patch_.add_constant(site_.node.name + "_constant", std::move(tensor));
  }
  ValueId number(float value) { return constant(cast(float_tensor({}, {value}), site_.input(0).dtype)); }
  ValueId integers(const Extents& values) {
    return add_integers(patch_, site_.node.name + "_integers", values);
  }

  Patch finish(std::initializer_list<ValueId> results) {
    for (size_t i = 0; i < results.size(); ++i) patch_.replace(site_.node.outputs[i], results.begin()[i]);
    return patch_;
  }

 private:
  const Site& site_;
  Patch patch_;
};

Extents counting(int64_t count, int64_t first = 0) {
  Extents numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::optional<Patch> split_normalization(const Site& site) {
  const Node& node = site.node;
  const bool instance = node.is("InstanceNormalization");
  if ((!instance && !node.is("LayerNormalization")) || !row_of(site.graph, node)) return {};
  const Tensor gain = site.input(1).constant;
  const bool bare = node.input(2) == kNone && gain.size() == 1 && to_floats(gain)[0] == 1;
  if (bare || !is_narrow_float(site.input(0).dtype) ||
      (instance && site.input(1).dtype != site.input(0).dtype))
    return {};
  Pieces pieces(site);
  const auto parameter = [&](ValueId id) {
    return instance ? pieces.op("Unsqueeze", {id, pieces.integers(counting(site.input(0).rank() - 2, 1))})
                    : id;
  };
  Attributes attributes = node.attributes;
  if (instance) attributes.values["axis"] = int64_t{2};
  ValueId y = pieces.main("LayerNormalization", {node.input(0), pieces.number(1)}, attributes);
  if (!all_equal(gain, 1)) y = pieces.op("Mul", {y, parameter(node.input(1))});
  const bool shifts = node.input(2) != kNone && !all_equal(site.input(2).constant, 0);
  return pieces.finish({shifts ? pieces.op("Add", {y, parameter(node.input(2))}) : y});
}

std::optional<Patch> split_reduction(const Site& site) {
  const Node& node = site.node;
  const bool squares = node.is("ReduceL2") || node.is("ReduceSumSquare");
  if ((!squares && !node.is("ReduceL1") && !node.is("ReduceLogSum")) || !is_narrow_float(site.input(0).dtype))
    return {};
  Pieces pieces(site);
  ValueId x = node.input(0);
  if (squares) x = pieces.op("Mul", {x, x});
  if (node.is("ReduceL1")) x = pieces.op("Abs", {x});
  x = pieces.main("ReduceSum", {x, node.input(1)}, node.attributes);
  if (node.is("ReduceL2")) x = pieces.op("Sqrt", {x});
  return pieces.finish({node.is("ReduceLogSum") ? pieces.op("Log", {x}) : x});
}

std::optional<Patch> split_computed_gemm(const Site& site) {
  const Node& node = site.node;
  if (!node.is("Gemm") || is_weight(site.graph, node.input(1)) || !is_narrow_float(site.input(0).dtype))
    return {};
  Pieces pieces(site);
  const auto factor = [&](int index, const char* flag) {
    return node.attributes.integer(flag, 0) != 0 ? pieces.op("Transpose", {node.input(index)})
                                                 : node.input(index);
  };
  const auto scaled = [&](ValueId x, const char* name) {
    const float by = node.attributes.real(name, 1);
    return by == 1 ? x : pieces.op("Mul", {x, pieces.number(by)});
  };
  const ValueId y = scaled(pieces.main("MatMul", {factor(0, "transA"), factor(1, "transB")}), "alpha");
  return pieces.finish({node.input(2) == kNone ? y : pieces.op("Add", {y, scaled(node.input(2), "beta")})});
}

// A class token in front of the patches. A product cannot leave a gap in each image for it, so a Concat would
// copy twice. As a Lookup, it is one pass, together with the element-wise nodes that follow.
std::optional<Patch> look_up_behind_token(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  if (!node.is("Concat") || node.inputs.size() != 2 || !is_narrow_float(site.output().dtype)) return {};
  const Node *spread = graph.producer(node.input(0), "Expand"), *reader = graph.only_reader(node.output());
  const ValueId token = spread != nullptr ? spread->input(0) : node.input(0);
  const int64_t rank = site.output().rank(), axis = (node.attributes.integer("axis") + rank) % rank;
  const Dim length = site.input(1).shape[axis];
  if (!graph.constant(token) || reader == nullptr || !function_of(graph, *reader) || rank != 3 || axis != 1 ||
      site.input(0).shape[axis] != 1 || !length.is_constant() || length == 0 || !node.assumptions.empty())
    return {};
  Extents positions = counting(length.value() + 1, -1), is_token(positions.size());
  positions[0] = 0;
  is_token[0] = 1;
  Pieces pieces(site);
  const ValueId patches =
      pieces.main("Gather", {node.input(1), pieces.integers(positions)}, {{{"axis", axis}}});
  const ValueId first = pieces.constant(integer_tensor({length.value() + 1, 1}, is_token, DType::kBool));
  return pieces.finish({pieces.op("Where", {first, token, patches})});
}

// The same operations in the same order as its reference arithmetic.
std::optional<Patch> split_dynamic_quantizer(const Site& site) {
  if (!site.node.is("DynamicQuantizeLinear") || site.input(0).rank() == 0) return {};
  Pieces pieces(site);
  const ValueId x = site.node.input(0), zero = pieces.number(0), one = pieces.number(1);
  // Rows first, so that many threads share the work.
  const auto extreme = [&](std::string_view reduction, std::string_view bound) {
    const ValueId rows = site.input(0).rank() > 1 ? pieces.op(reduction, {x, pieces.integers({-1})}) : x;
    return pieces.op(bound, {pieces.op(reduction, {rows}, {{{"keepdims", int64_t{0}}}}), zero});
  };
  const ValueId low = extreme("ReduceMin", "Min"), high = extreme("ReduceMax", "Max");
  const ValueId step = pieces.op("Div", {pieces.op("Sub", {high, low}), pieces.number(255)});
  const ValueId scale = pieces.op("Where", {pieces.op("Equal", {high, low}), one, step});
  const ValueId shift = pieces.op(
      "Round",
      {pieces.op("Clip", {pieces.op("Div", {pieces.op("Neg", {low}), scale}), zero, pieces.number(255)})});
  const ValueId steps = pieces.op("Add", {pieces.op("Round", {pieces.main("Div", {x, scale})}), shift});
  return pieces.finish(
      {pieces.op("QuantizeLinear", {steps, one}), scale, pieces.op("QuantizeLinear", {shift, one})});
}

}  // namespace

void lower_to_layers(Graph& graph, const Observer& observer) {
  constexpr Rule kRules[] = {
      {"fold constants", fold_constants},
      {"split a normalization from its gain", split_normalization},
      {"find a Resize's sizes first", measure_before_resizing},
      {"spell out a reduction", split_reduction},
      {"spell out LRN", split_local_response},
      {"split a convolution from its bias", split_computed_bias},
      {"spell out a convolution of two computed tensors", multiply_gathered_windows},
      {"spell out a Gemm of two computed tensors", split_computed_gemm},
      {"look up the tokens behind a constant one", look_up_behind_token},
      {"spell out DynamicQuantizeLinear", split_dynamic_quantizer},
  };
  apply_rules(graph, kRules, observer);
}

}  // namespace octavo
