// TopK. Its results are always sorted, which `sorted` = 0 allows too.
#include "ops/import.h"
#include "ops/indexing.h"
#include "ops/late.h"
#include "ops/ranking.h"
#include "ops/rules.h"

namespace octavo {
namespace {

int ranked_axis(const Attributes& attributes, int rank) {
  return resolve_axis(attributes.integer("axis", -1), rank);
}

bool takes_largest(const Attributes& attributes) { return attributes.integer("largest", 1) != 0; }

void set_top_outputs(Inference& node, const Dim& count) {
  const Value& input = *node.inputs[0];
  require_number(input);
  takes_largest(node.attributes);
  Shape shape = input.shape;
  shape[ranked_axis(node.attributes, input.rank())] = count;
  set_output(node, input.dtype, shape);
  node.outputs[1].dtype = DType::kInt64;
  node.outputs[1].shape = shape;
}

void infer_top_k(Inference& node) {
  const Value& input = *node.inputs[0];
  require_scalar(*node.inputs[1]);
  const Dim count = required_sizes(*node.inputs[1])[0];
  assume_not_negative(input.shape[ranked_axis(node.attributes, input.rank())] - count, node.assumptions,
                      fmt::format("at least k = {} elements along its axis", printable(count.text())));
  set_top_outputs(node, count);
}

void infer_late_top_k(Inference& node) {
  require_scalar(*node.inputs[1]);
  partly_known_integers(node, 1);
  set_top_outputs(node, node.found_size());
}

void reference_top_k(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  if (outputs[0].size() == 0) return;
  const int axis = ranked_axis(attributes, inputs[0].rank());
  const Lanes from = lanes_of(inputs[0].shape(), axis, axis + 1),
              to = lanes_of(outputs[0].shape(), axis, axis + 1);
  const std::vector<uint64_t> keys = ascending_keys(inputs[0]);
  const uint64_t flip = takes_largest(attributes) ? UINT64_MAX : 0;
  const std::span<int64_t> positions = outputs[1].values<int64_t>();
  Selection selection{Extents(positions.size()), 1};
  std::vector<Ranked> row(from.length);
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    for (int64_t inner = 0; inner < from.inner; ++inner) {
      for (int64_t i = 0; i < from.length; ++i) row[i] = {keys[from.at(outer, i, inner)] ^ flip, i};
      sort_least(row, to.length);
      for (int64_t i = 0; i < to.length; ++i) {
        positions[to.at(outer, i, inner)] = row[i].second;
        selection.starts[to.at(outer, i, inner)] = from.at(outer, row[i].second, inner);
      }
    }
  }
  gather_runs(selection, inputs[0], outputs[0]);
}

void import_top_k(Import& node) {
  if (node.attributes.has("k") && !node.has_input(1))
    node.set_input(1, node.integers("k", {node.take_integer("k", 0)}));
  node.keep();
}

}  // namespace

void define_top_k(Catalog& catalog) {
  catalog.push_back(
      with_late_form({{"TopK", 2, 2, QuantRole::kFloat, infer_top_k, reference_top_k, import_top_k},
                      "axis largest sorted",
                      2},
                     {1}, infer_late_top_k));
}

}  // namespace octavo
