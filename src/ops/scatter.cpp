// Scatter, ScatterElements, ScatterND and TensorScatter. Where updates meet and nothing reduces them, the
// last one stays.
#include <algorithm>
#include <numeric>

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

void import_old_scatter(Import& node) { node.finish("ScatterElements", node.inputs, node.attributes); }

// Each sample's update goes to successive positions of its cache, from its write index on.
void import_tensor_scatter(Import& node) {
  const ValueId cache = node.input(0), update = node.input(1);
  const int rank = node.value(cache).rank(), axis = resolve_axis(node.take_integer("axis", -2), rank);
  const std::string mode = node.take_text("mode", "linear");
  if (mode != "linear" && mode != "circular") unsupported("the mode " + quote(mode));
  if (axis == 0) invalid("its axis cannot be that of the batch");
  const auto number = [&](int64_t value) { return node.constant("number", integer_tensor({}, {value})); };
  const auto length = [&](ValueId id) {
    return node.step("Gather", {node.step("Shape", {id}), number(axis)});
  };
  const auto along = [&](ValueId vector, int kept) {
    Extents others(rank);
    std::iota(others.begin(), others.end(), 0);
    others.erase(others.begin() + kept);
    return node.step("Unsqueeze", {vector, node.integers("axes", others)});
  };
  ValueId positions = along(node.step("Range", {number(0), length(update), number(1)}), axis);
  if (node.has_input(2)) positions = node.step("Add", {positions, along(node.input(2), 0)});
  if (mode == "circular") positions = node.step("Mod", {positions, length(cache)});
  node.attributes.values["axis"] = int64_t{axis};
  node.finish("ScatterElements",
              {cache, node.step("Expand", {positions, node.step("Shape", {update})}), update},
              node.attributes);
}

}  // namespace

void define_scatter(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(
      catalog.end(),
      {
          {{"ScatterElements", 3, 3, kFloat, infer_scattered_elements, reference_scatter<select_elements>},
           "axis reduction"},
          {{"ScatterND", 3, 3, kFloat, infer_scattered_blocks, reference_scatter<select_blocks>,
            import_tuples},
           "reduction"},
          spelled_out("Scatter", 3, import_old_scatter),
          spelled_out("TensorScatter", 3, import_tensor_scatter),
      });
}

}  // namespace octavo
