// Scatter, ScatterElements, ScatterND and TensorScatter. Where updates meet and nothing reduces them, the
// last one stays.
#include <algorithm>
#include <utility>

#include "ops/expression.h"
#include "ops/import.h"
#include "ops/indexing.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// Empty if an update replaces what was there.
std::optional<Fn> scatter_reduction(const Attributes& attributes) {
  const std::string name = attributes.text("reduction", "none");
  if (name == "add") return Fn::kAdd;
  if (name == "mul") return Fn::kMul;
  if (name == "min") return Fn::kMin;
  if (name == "max") return Fn::kMax;
  if (name != "none") unsupported("the reduction " + quote(name));
  return {};
}

// Sums and products are taken in `Wrapping`.
template <class T, class Wrapping>
void reduce_updates(Fn fn, const Selection& selection, DType wide, Inputs inputs, const Tensor& output) {
  const Tensor result = cast(inputs[0], wide).clone(), updates = cast(inputs[2], wide);
  const T* update = updates.values<T>().data();
  for (const int64_t start : selection.starts) {
    for (T& y : result.values<T>().subspan(start, selection.length)) {
      const T x = *update++;
      y = fn == Fn::kAdd   ? static_cast<T>(static_cast<Wrapping>(y) + static_cast<Wrapping>(x))
          : fn == Fn::kMul ? static_cast<T>(static_cast<Wrapping>(y) * static_cast<Wrapping>(x))
          : (fn == Fn::kMin ? x < y : x > y) || x != x ? x
                                                       : y;
    }
  }
  store(result, output);
}

template <Selection (*kSelect)(const Attributes&, Inputs)>
void reference_scatter(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Selection selection = kSelect(attributes, inputs);
  const std::optional<Fn> fn = scatter_reduction(attributes);
  if (!fn) {
    store(inputs[0], outputs[0]);
    scatter_runs(selection, inputs[2], outputs[0]);
  } else if (is_float(inputs[0].dtype())) {
    reduce_updates<double, double>(*fn, selection, DType::kFloat64, inputs, outputs[0]);
  } else if (inputs[0].dtype() == DType::kUInt64) {
    reduce_updates<uint64_t, uint64_t>(*fn, selection, DType::kUInt64, inputs, outputs[0]);
  } else {
    reduce_updates<int64_t, uint64_t>(*fn, selection, DType::kInt64, inputs, outputs[0]);
  }
}

void infer_updates(Inference& node, const Shape& selected) {
  const Value& data = *node.inputs[0];
  const Value& updates = *node.inputs[2];
  scatter_reduction(node.attributes);
  require_type(updates, data.dtype);
  require_rank(updates, static_cast<int>(selected.size()), static_cast<int>(selected.size()));
  for (size_t axis = 0; axis < selected.size(); ++axis)
    agree(updates.shape[axis], selected[axis], node.assumptions,
          "an update for each element that it selects");
  set_output(node, data.dtype, data.shape);
}

void infer_scattered_elements(Inference& node) {
  check_element_indices(node);
  infer_updates(node, node.inputs[1]->shape);
}

void infer_scattered_blocks(Inference& node) { infer_updates(node, selected_shape(node)); }

// A mean is newer than kOpset. It counts the data's own element, and is rounded down for integers.
void import_scatter_as(Import& node, std::string_view op) {
  if (node.attributes.text("reduction", "none") != "mean")
    return node.finish(op, node.inputs, node.attributes);
  const Expr data = Expr::input(node, 0), indices = Expr::input(node, 1), updates = Expr::input(node, 2);
  require_number(data.value());
  require_type(updates.value(), data.dtype());
  Attributes adding = std::exchange(node.attributes, {});
  adding.values["reduction"] = std::string("add");
  const bool real = is_float(data.dtype());
  const auto wide = [&](const Expr& x) { return real ? x.widened() : x.to(DType::kInt64); };
  const Expr sum = wide(data).op(op, {indices, wide(updates)}, adding);
  const auto ones = [&](const Expr& like) { return sum.matched(1).op("Expand", {like.op("Shape")}); };
  const Expr count = ones(data).op(op, {indices, ones(updates)}, adding);
  ((real ? sum : sum - sum.op("Mod", {count})) / count).to(data.dtype()).finish();
}

void import_scattered_elements(Import& node) { import_scatter_as(node, "ScatterElements"); }

void import_scattered_blocks(Import& node) {
  widen_tuples(node);
  import_scatter_as(node, "ScatterND");
}

// Each sample's update goes to successive positions of its cache, from its write index on.
void import_tensor_scatter(Import& node) {
  const Expr cache = Expr::input(node, 0), update = Expr::input(node, 1);
  const int rank = cache.rank(), axis = resolve_axis(node.take_integer("axis", -2), rank);
  const std::string mode = node.take_text("mode", "linear");
  if (mode != "linear" && mode != "circular") unsupported("the mode " + quote(mode));
  require_rank(update.value(), rank, rank);
  if (axis == 0) invalid("its axis cannot be that of the batch");
  Expr positions = update.positions(axis).along(axis, rank);
  if (node.has_input(2)) positions = positions + Expr::input(node, 2).along(0, rank);
  if (mode == "circular") positions = positions.op("Mod", {cache.size(axis)});
  node.attributes.values["axis"] = int64_t{axis};
  node.finish("ScatterElements", {cache.id(), positions.op("Expand", {update.op("Shape")}).id(), update.id()},
              node.attributes);
}

}  // namespace

void define_scatter(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(catalog.end(), {
                                    {{"ScatterElements", 3, 3, kFloat, infer_scattered_elements,
                                      reference_scatter<select_elements>, import_scattered_elements},
                                     "axis reduction"},
                                    {{"ScatterND", 3, 3, kFloat, infer_scattered_blocks,
                                      reference_scatter<select_blocks>, import_scattered_blocks},
                                     "reduction"},
                                    spelled_out("Scatter", 3, import_scattered_elements),
                                    spelled_out("TensorScatter", 3, import_tensor_scatter),
                                });
}

}  // namespace octavo
