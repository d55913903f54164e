// RotaryEmbedding, spelled out.
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

// Turns pairs of a head's first columns, by angles whose cosines and sines are given for each token.
void import_rotary(Import& node) {
  const int64_t heads = node.take_integer("num_heads", 0);
  const bool joined = node.value(node.input(0)).rank() == 3;
  const ValueId x = joined ? split_heads(node, node.input(0), heads) : node.input(0);
  const auto table = [&](size_t index) {
    const ValueId rows =
        node.has_input(3) ? node.step("Gather", {node.input(index), node.input(3)}) : node.input(index);
    require_rank(node.value(rows), 3, 3);
    return unsqueeze(node, rows, {1});
  };
  require_rank(node.value(x), 4, 4);
  const ValueId cosines = table(1), sines = table(2);
  const int64_t pairs = node.value(cosines).shape[3].value();
  const int64_t turned = node.take_integer("rotary_embedding_dim", 0);
  const Dim depth = node.value(x).shape[3];
  if (const Dim stated = turned == 0 ? depth : Dim(turned); stated.is_constant() && stated != Dim(2 * pairs))
    invalid(fmt::format("it turns {} columns by {} angles", stated.value(), pairs));

  const bool interleaved = node.take_integer("interleaved", 0) != 0;
  const int64_t step = interleaved ? 2 : 1;
  const ValueId a = columns_of(node, x, 0, pairs, step),
                b = columns_of(node, x, interleaved ? 1 : pairs, pairs, step);
  const auto times = [&](ValueId p, ValueId q) { return node.step("Mul", {p, q}); };
  std::vector parts{node.step("Sub", {times(a, cosines), times(b, sines)}),
                    node.step("Add", {times(a, sines), times(b, cosines)})};
  const Attributes last_axis{{{"axis", int64_t{-1}}}};
  if (interleaved) {
    const ValueId paired =
        node.step("Concat", {unsqueeze(node, parts[0], {4}), unsqueeze(node, parts[1], {4})}, last_axis);
    parts = {node.step("Reshape", {paired, node.integers("shape", {0, 0, 0, 2 * pairs})})};
  }
  if (depth != Dim(2 * pairs)) parts.push_back(columns_of(node, x, 2 * pairs, kMaxExtent));
  const ValueId y = node.main_step("Concat", parts, last_axis);
  node.finish("Identity", {joined ? join_heads(node, y) : y}, node.attributes);
}

}  // namespace

void define_rotary(Catalog& catalog) { catalog.push_back(spelled_out("RotaryEmbedding", 4, import_rotary)); }

}  // namespace octavo
