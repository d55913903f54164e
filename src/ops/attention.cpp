// Attention, in its standard form and in ONNX Runtime's two, spelled out as PyTorch's exporters spell it. The
// planner finds it again there, as it finds any other.
#include <cmath>

#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

// Repeats each head of keys or values for all the heads of `queries` that share it.
ValueId repeat_heads(Import& node, ValueId x, ValueId queries) {
  if (node.value(x).shape[1] == node.value(queries).shape[1]) return x;
  const ValueId heads = size_along(node, queries, 1);
  const ValueId repeats = node.step("Div", {heads, size_along(node, x, 1)});
  const ValueId stretch =
      node.step("Concat", {repeats, node.integers("ones", {1, 1})}, {{{"axis", int64_t{0}}}});
  return reshape_to(node, node.step("Expand", {unsqueeze(node, x, {2}), stretch}),
                    {size_along(node, x, 0), heads, size_along(node, x, 2), size_along(node, x, 3)});
}

// The keys or values so far, which are also the file's `output`.
ValueId after_past(Import& node, ValueId past, ValueId x, size_t output) {
  require_rank(node.value(x), 4, 4);
  if (past != kNone) x = node.step("Concat", {past, x}, {{{"axis", int64_t{2}}}});
  if (node.wants(output)) node.finish("Identity", {x}, {}, output);
  return x;
}

// Scores [batch, heads, queries, keys] on their way to the Softmax.
class Scores {
 public:
  // A scale of 0 stands for the usual one.
  Scores(Import& node, ValueId queries, ValueId keys, float scale)
      : node_(node), queries_(queries), keys_(keys) {
    const Value q = node.value(queries);
    require_float(q);
    require_rank(q, 4, 4);
    if (scale == 0) {
      const Dim depth = q.shape[3].is_constant() ? q.shape[3] : node.value(keys).shape[3];
      scale = static_cast<float>(1 / std::sqrt(static_cast<double>(depth.value())));
    }
    const ValueId columns = permute(node, repeat_heads(node, keys, queries), {0, 1, 3, 2});
    // Scaling first keeps FP16 scores from overflowing.
    const float root = std::sqrt(std::abs(scale));
    value = node.main_step("MatMul", {node.step("Mul", {queries, number(std::copysign(root, scale))}),
                                      node.step("Mul", {columns, number(root)})});
  }

  ValueId number(float x) const { return node_.scalar(x, queries_); }
  void add(ValueId bias) { value = node_.step("Add", {value, bias}); }
  void keep_where(ValueId seen, float otherwise = -INFINITY) {
    add(node_.step("Where", {seen, number(0), number(otherwise)}));
  }

  // `lengths` has a count of keys for each sample.
  void keep_first(ValueId lengths, float otherwise = -INFINITY) {
    const ValueId ends = unsqueeze(node_, node_.cast_to(lengths, DType::kInt64), {1, 2, 3});
    keep_where(node_.step("Less", {positions_along(node_, keys_, 2), ends}), otherwise);
  }

  // Query i stands at key i + offset, and sees `before` keys before that and `after` after it; -1 is all.
  void keep_window(ValueId offset, int64_t before, int64_t after) {
    if (before < 0 && after < 0) return;
    const ValueId keys = positions_along(node_, keys_, 2);
    ValueId own = unsqueeze(node_, positions_along(node_, queries_, 2), {1});
    if (offset != kNone) own = node_.step("Add", {own, offset});
    const auto moved = [&](int64_t by) {
      return by == 0 ? own : node_.step("Add", {own, node_.integers("window", {by})});
    };
    if (before >= 0) keep_where(node_.step("LessOrEqual", {moved(-before), keys}));
    if (after >= 0) keep_where(node_.step("LessOrEqual", {keys, moved(after)}));
  }

  ValueId weigh(ValueId probabilities, ValueId values) const {
    return node_.step("MatMul", {probabilities, repeat_heads(node_, values, queries_)});
  }

  ValueId value = kNone;

 private:
  Import& node_;
  ValueId queries_, keys_;
};

// Keys beyond the end of a mask are hidden.
void apply_mask(Import& node, Scores& scores, ValueId mask, const Dim& keys) {
  const Value given = node.value(mask);
  require_rank(given, 1, 4);
  if (given.dtype == DType::kBool)
    mask = node.step("Where", {mask, scores.number(0), scores.number(-INFINITY)});
  const Dim missing = keys - given.shape.back();
  if (given.shape.back() != Dim(1) && missing.is_constant() && missing.value() > 0) {
    mask = node.step("Pad", {mask, node.integers("pads", {0, missing.value()}), scores.number(-INFINITY),
                             node.integers("axes", {given.rank() - 1})});
  }
  scores.add(node.cast_to(mask, node.value(scores.value).dtype));
}

int64_t take_window(Import& node, const std::string& name) {
  const int64_t size = node.take_integer(name, -1);
  if (size < -1) invalid(fmt::format("its {} is {}", name, size));
  return std::min(size, kMaxExtent);
}

void import_standard(Import& node) {
  const int64_t heads = node.take_integer("q_num_heads", 0), groups = node.take_integer("kv_num_heads", 0);
  const bool joined = node.value(node.input(0)).rank() == 3;
  const auto operand = [&](size_t index, int64_t count) {
    return joined ? split_heads(node, node.input(index), count) : node.input(index);
  };
  const ValueId mask = node.optional_input(3), past = node.optional_input(4),
                lengths = node.optional_input(6);
  if (node.has_input(4) != node.has_input(5) || (past != kNone && lengths != kNone))
    invalid("it needs past keys and values together, and no lengths beside them");
  const ValueId queries = operand(0, heads);
  const ValueId keys = after_past(node, past, operand(1, groups), 1);
  const ValueId values = after_past(node, node.optional_input(5), operand(2, groups), 2);

  Scores scores(node, queries, keys, node.take_real("scale", 0));
  std::vector<ValueId> stages{scores.value};
  if (const float cap = node.take_real("softcap", 0); cap > 0) {
    const ValueId squashed = node.step("Tanh", {node.step("Div", {scores.value, scores.number(cap)})});
    scores.value = node.step("Mul", {squashed, scores.number(cap)});
  }
  stages.push_back(scores.value);

  if (mask != kNone) apply_mask(node, scores, mask, node.value(keys).shape[2]);
  ValueId offset = past == kNone ? kNone : size_along(node, past, 2);
  if (lengths != kNone) {
    scores.keep_first(lengths);
    offset = node.step("Sub", {unsqueeze(node, lengths, {1, 2, 3}), size_along(node, queries, 2)});
  }
  const int64_t before = take_window(node, "left_window_size"),
                after = take_window(node, "right_window_size");
  scores.keep_window(offset, before, node.take_integer("is_causal", 0) != 0 ? 0 : after);
  stages.push_back(scores.value);

  // Softmax computes in FP32 or better whatever its tensors are.
  node.take_integer("softmax_precision", 0);
  ValueId weights = node.step("Softmax", {scores.value}, {{{"axis", int64_t{-1}}}});
  if (mask != kNone || lengths != kNone || before >= 0) {
    // A query that sees no key gives zeros.
    const ValueId lost = node.step("Not", {node.step("Equal", {weights, weights})});
    weights = node.step("Where", {lost, scores.number(0), weights});
  }
  stages.push_back(weights);

  const int64_t shown = node.take_integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    invalid(fmt::format("its qk_matmul_output_mode is {}", shown));
  if (node.wants(3)) node.finish("Identity", {stages[shown]}, {}, 3);
  const ValueId result = scores.weigh(weights, node.cast_to(values, node.value(queries).dtype));
  node.finish("Identity", {joined ? join_heads(node, result) : result}, node.attributes);
}

// What ONNX Runtime's two forms share, once their heads are apart.
struct VendorInputs {
  ValueId queries, keys, values, mask, bias;
  ValueId offset = kNone;
};

void finish_vendor(Import& node, const VendorInputs& inputs) {
  const float hidden = node.take_real("mask_filter_value", -10000);
  Scores scores(node, inputs.queries, inputs.keys, node.take_real("scale", 0));
  if (inputs.mask != kNone) {
    const Value mask = node.value(inputs.mask);
    require_type(mask, DType::kInt32);
    require_rank(mask, 1, 3);
    if (mask.rank() == 1) {
      scores.keep_first(inputs.mask, hidden);
    } else {
      const ValueId flags = node.before_narrowing(inputs.mask);
      const ValueId seen = node.step("Greater", {flags, node.scalar(0, flags)});
      scores.keep_where(unsqueeze(node, seen, mask.rank() == 2 ? Extents{1, 2} : Extents{1}), hidden);
    }
  }
  if (inputs.bias != kNone) scores.add(inputs.bias);
  if (node.take_integer("unidirectional", 0) != 0) scores.keep_window(inputs.offset, -1, 0);
  const ValueId weights = node.step("Softmax", {scores.value}, {{{"axis", int64_t{-1}}}});
  node.finish("Identity", {join_heads(node, scores.weigh(weights, inputs.values))}, node.attributes);
}

// It projects its input by one matrix, whose columns are those of Q, K and V in turn.
void import_projecting(Import& node) {
  if (node.has_input(4) || node.has_input(6) || node.take_integer("do_rotary", 0) != 0)
    unsupported("com.microsoft.Attention with a past or rotary positions");
  node.take_integer("past_present_share_buffer", 0);
  const Value weights = node.value(node.input(1));
  require_rank(weights, 2, 2);
  const int64_t columns = weights.shape[1].value();
  const Extents widths = node.attributes.integers("qkv_hidden_sizes", Extents(3, columns / 3));
  node.attributes.values.erase("qkv_hidden_sizes");
  const auto fits = [&](int64_t width) { return width > 0 && width <= columns; };
  if (widths.size() != 3 || !std::ranges::all_of(widths, fits) ||
      widths[0] + widths[1] + widths[2] != columns)
    invalid(describe(weights) + " does not divide into Q, K and V");

  const int64_t heads = node.take_integer("num_heads", 0);
  std::vector<ValueId> parts;
  int64_t first = 0;
  for (const int64_t width : widths) {
    ValueId part = node.step("MatMul", {node.input(0), columns_of(node, node.input(1), first, width)});
    if (node.has_input(2)) part = node.step("Add", {part, columns_of(node, node.input(2), first, width)});
    parts.push_back(split_heads(node, part, heads));
    first += width;
  }
  finish_vendor(node, {parts[0], parts[1], parts[2], node.optional_input(3), node.optional_input(5)});
}

void import_multi_head(Import& node) {
  if (!node.has_input(1) || !node.has_input(2) || node.inputs.size() > 8)
    unsupported("MultiHeadAttention with packed inputs or a shared cache");
  const int64_t heads = node.take_integer("num_heads", 0);
  std::vector<ValueId> parts;
  int64_t first = 0;
  for (size_t index = 0; index < 3; ++index) {
    ValueId part = node.input(index);
    // Keys and values that come with their heads apart have had their bias.
    if (index == 0 || node.value(part).rank() != 4) {
      require_rank(node.value(part), 3, 3);
      if (node.has_input(3)) {
        const int64_t width = node.value(part).shape[2].value();
        part = node.step("Add", {part, columns_of(node, node.input(3), first, width)});
        first += width;
      }
      part = split_heads(node, part, heads);
    }
    parts.push_back(index == 0 ? part : after_past(node, node.optional_input(5 + index), part, index));
  }
  finish_vendor(node, {parts[0], parts[1], parts[2], node.optional_input(4), node.optional_input(5),
                       node.has_input(6) ? size_along(node, node.input(6), 2) : kNone});
}

}  // namespace

void define_attention(Catalog& catalog) {
  catalog.push_back(spelled_out("Attention", 7, import_standard));
  catalog.push_back(spelled_out("com.microsoft.Attention", 7, import_projecting));
  catalog.push_back(spelled_out("com.microsoft.MultiHeadAttention", 10, import_multi_head));
}

}  // namespace octavo
