// LinearAttention, as a repetition over the tokens. Each head's state is a matrix from keys to values.
#include <cmath>

#include "onnx/repetition.h"
#include "onnx/resolved_operators.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// From [batch, tokens, heads * rows * depth] to [batch, tokens, heads, rows, depth], in FP32.
Expr with_heads_apart(const Expr& x, int64_t heads, int64_t rows = 1) {
  require_float(x.value());
  require_rank(x.value(), 3, 3);
  const Expr depth = x.size(2) / x.integers({heads * rows});
  return x.to(DType::kFloat32).reshaped_from(2, {x.integers({heads, rows}), depth});
}

}  // namespace

void add_linear_attention(NodeReader& reader, const FileNode& node, const Body& /*body*/) {
  const Attributes attributes = reader.attributes_of(node);
  const int64_t query_heads = attributes.integer("q_num_heads"),
                key_heads = attributes.integer("kv_num_heads"),
                value_heads = attributes.integer("v_num_heads", 0),
                heads = value_heads == 0 ? key_heads : value_heads;
  const auto is_multiple = [&](int64_t count) {
    return count > 0 && count <= 1 << 16 && count % key_heads == 0;
  };
  if (key_heads < 1 || !is_multiple(query_heads) || !is_multiple(heads) ||
      (value_heads != 0 && query_heads != key_heads))
    invalid("its numbers of heads do not fit each other");
  const std::string rule = attributes.text("update_rule", "gated_delta");
  const bool gated = node.has_input(4), corrects = node.has_input(5);
  if (rule != (gated ? corrects ? "gated_delta" : "gated" : corrects ? "delta" : "linear"))
    invalid("its inputs are not those of the update_rule " + quote(rule));

  Import builder = reader.builder(node);
  const auto input = [&](size_t index) { return Expr(builder, reader.resolve(node.inputs[index])); };
  Expr queries = with_heads_apart(input(0), key_heads, query_heads / key_heads),
       keys = with_heads_apart(input(1), key_heads);
  const Expr values = with_heads_apart(input(2), heads);
  if (heads != key_heads) {
    const Expr shared = values.positions(2) / values.integers({heads / key_heads});
    queries = queries.gathered(shared, 2);
    keys = keys.gathered(shared, 2);
  }
  const Expr decays = gated ? with_heads_apart(input(4), heads).op("Exp").moved(3, 4) : 0;
  if (corrects) require_rank(input(5).value(), 3, 3);
  const Expr rates = corrects ? input(5).to(DType::kFloat32).unsqueezed({3, 4}) : 0;
  const Expr state_shape =
      values.size(0).op("Concat", {values.size(2), keys.size(4), values.size(4)}, {{{"axis", int64_t{0}}}});
  const Expr initial = node.has_input(3) ? input(3).to(DType::kFloat32).reshaped_from(0, {state_shape})
                                         : state_shape.op("ConstantOfShape");
  const std::vector<bool> wanted = reader.wanted_outputs(node);
  const bool traces = wanted.size() > 2 && wanted[2];

  const auto read_turn = [&](NodeReader& inside, const std::string& /*prefix*/, ValueId number,
                             const std::vector<Item>& carried) {
    Import turn = inside.builder(node);
    const auto now = [&](const Expr& all) {
      return Expr(turn, inside.reach(reader, all.id())).gathered({turn, number}, 1);
    };
    Expr state(turn, tensor_in(carried[0])), update = now(values);
    const Expr key = now(keys);
    if (gated) state = state * now(decays);
    if (corrects) update = now(rates) * (update - key.op("MatMul", {state}));
    state = state + key.moved(2, 3) * update;
    Turn result{.carried = {state.id()}, .scanned = {now(queries).op("MatMul", {state}).id()}};
    if (traces) result.scanned.push_back(state.id());
    return result;
  };
  const std::vector<Item> results =
      repeat(reader, {node, queries.size(1).as_count().id(), kNone, {initial.id()}, read_turn});

  const auto result = [&](size_t index) { return Expr(builder, tensor_in(results[index])); };
  const float given_scale = attributes.real("scale", 0);
  const Expr scale = given_scale != 0 ? given_scale : 1 / keys.size(4).to(DType::kFloat32).op("Sqrt");
  const Expr width = queries.size(2) * queries.size(3) * values.size(4);
  const DType state_type = input(node.has_input(3) ? 3 : 0).dtype();
  reader.give(node, 0, (result(1) * scale).moved(0, 1).reshaped_from(2, {width}).to(input(0).dtype()).id());
  reader.give(node, 1, result(0).to(state_type).id());
  if (traces) reader.give(node, 2, result(2).moved(0, 1).to(state_type).id());
}

}  // namespace octavo
