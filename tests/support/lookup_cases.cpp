#include <random>

#include "support/formats.h"
#include "support/transformer_layers.h"

namespace octavo::testing {
namespace {

// Indices that vary along `axes` of the output, and are dense there.
int add_indices(Layer& layer, DType dtype, const std::vector<int>& axes) {
  const Shape& shape = layer.outputs[0].shape;
  Operand indices{.dtype = dtype, .shape = shape, .strides = Shape(shape.size()), .external = true};
  Dim stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    indices.strides[*axis] = stride;
    stride = stride * shape[*axis];
  }
  layer.inputs.push_back(indices);
  return static_cast<int>(layer.inputs.size()) - 1;
}

KernelCase lookup(std::string name, Operand table, const Shape& shape, const std::vector<Format>& outputs) {
  Layer layer{.name = name, .inputs = {std::move(table)}};
  if (layer.inputs[0].dtype == DType::kFloat16) layer.precision = Precision::kFp16;
  for (const Format& format : outputs) layer.outputs.push_back(make_operand(shape, format));
  return {std::move(name), std::move(layer), {.batches = {1, 3}}};
}

// The tester's random integers are below 100.
KernelCase embedding(std::string name, const Dim& batch, int width, const Format& table,
                     const std::vector<Format>& outputs, DType index_type = DType::kInt64) {
  KernelCase one = lookup(std::move(name), make_operand({100, width}, table), {batch, 9, width}, outputs);
  one.layer.inputs[0].constant = true;
  one.layer.main = Lookup{{{.indices = add_indices(one.layer, index_type, {0, 1})}, {.axis = 2}}};
  return one;
}

// Gives that input, whose shape must be constant, indices in [-size, size). One of them may be `stray`.
void give_indices(KernelCase& one, int input, int64_t size, std::optional<int64_t> stray = {}) {
  const Operand& operand = one.layer.inputs[input];
  const View view = view_of(operand, {});
  std::mt19937 random(input);
  std::vector<int64_t> distinct(element_count(view.shape)), values;
  for (int64_t& index : distinct) index = static_cast<int64_t>(random() % (2 * size)) - size;
  distinct[0] = -size, distinct[1] = size - 1, distinct[2] = stray.value_or(-1);
  Extents at(view.shape.size());
  do {
    values.push_back(distinct[offset_of(at, view.strides)]);
  } while (next_index(at, view.shape));
  one.trial.given[input] = integer_tensor(view.shape, values, operand.dtype);
  one.trial.batches = {1};
}

}  // namespace

std::vector<KernelCase> lookup_cases(const Backend& backend) {
  const Format half{backend.traits().fp16 ? DType::kFloat16 : DType::kFloat32};
  const Dim batch = Dim::symbol("batch");
  std::vector<KernelCase> cases;
  const auto add = [&](KernelCase one) -> KernelCase& { return cases.emplace_back(std::move(one)); };

  Layer& summed = add(embedding("embedding with positions", batch, 384, half, {half, {DType::kInt8}})).layer;
  const Operand positions{.shape = summed.outputs[0].shape, .strides = {0, 384, 1}, .constant = true};
  const int placed = add_apply(summed, Fn::kAdd, {0, add_load(summed, positions)});
  summed.inputs.push_back(summed.outputs[0]);
  summed.inputs.back().last_use = true;
  summed.steps.push_back({.kind = Step::Kind::kAddInput, .arguments = {placed}, .alpha = 1, .input = 3});

  add(embedding("embedding", batch, 768, kFloat, {half}));
  add(embedding("embedding of codes", batch, 100, {DType::kUInt8, 131}, {kFloat}, DType::kInt32));
  for (const DType dtype : {DType::kInt8, DType::kBool, DType::kInt16, DType::kInt64, DType::kFloat64})
    add(embedding("copy of odd rows", batch, 13, {dtype}, {{dtype}})).layer.inputs[0].external = true;

  Layer& whole =
      add(embedding("integers with a step", batch, 1, {DType::kInt64}, {{DType::kInt32}, {DType::kInt64}}))
          .layer;
  add_apply(whole, Fn::kSub, {0, add_constant(whole, 50)});

  give_indices(add(embedding("negative indices", 2, 64, half, {half})), 1, 100);
  give_indices(add(embedding("an index at the end", 2, 64, half, {half}, DType::kInt32)), 1, 100, 100);
  give_indices(add(embedding("an index before the start", 2, 64, kFloat, {half})), 1, 100, -101);
  give_indices(add(embedding("an index beyond 32 bits", 2, 5, kFloat, {kFloat})), 1, 100, (1LL << 40) + 3);

  Layer& middle = add(lookup("a middle axis of a transposed table",
                             make_operand({batch, 100, 24}, half, {0, 2, 1}), {batch, 2, 3, 24}, {half}))
                      .layer;
  middle.main = Lookup{{{.axis = 0}, {.indices = add_indices(middle, DType::kInt32, {1, 2})}, {.axis = 3}}};

  Layer& last =
      add(lookup("the last axis", make_operand({batch, 4, 100}, kFloat), {batch, 4, 37}, {kFloat})).layer;
  last.main = Lookup{{{.axis = 0}, {.axis = 1}, {.indices = add_indices(last, DType::kInt64, {2})}}};

  // GatherElements: the table is larger than the output along the axes that it follows.
  Layer& each =
      add(lookup("an index for each element", make_operand({5, 100, 11}, half), {batch, 6, 8}, {half})).layer;
  each.main = Lookup{{{.axis = 0}, {.indices = add_indices(each, DType::kInt64, {0, 1, 2})}, {.axis = 2}}};

  KernelCase& pairs = add(lookup("two indexed axes", make_operand({7, 5, 16}, kFloat), {4, 6, 16}, {kFloat}));
  const int first = add_indices(pairs.layer, DType::kInt64, {0}),
            second = add_indices(pairs.layer, DType::kInt32, {0, 1});
  pairs.layer.main = Lookup{{{.indices = first}, {.indices = second}, {.axis = 2}}};
  give_indices(pairs, first, 7);
  give_indices(pairs, second, 5);

  Layer& scalar = add(lookup("a scalar", make_operand({100}, kFloat), {}, {kFloat})).layer;
  scalar.main = Lookup{{{.indices = add_indices(scalar, DType::kInt64, {})}}};

  KernelCase& none = add(lookup("an empty table", make_operand({batch, 8}, kFloat), {8}, {kFloat}));
  none.layer.main = Lookup{{{.indices = add_indices(none.layer, DType::kInt64, {})}, {.axis = 0}}};
  none.trial.batches = {0, 100};
  return cases;
}

}  // namespace octavo::testing
