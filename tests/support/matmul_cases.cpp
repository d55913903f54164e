#include "support/formats.h"
#include "support/transformer_layers.h"

namespace octavo::testing {
namespace {

struct Factor {
  Format format;
  std::vector<int> order;  // As for make_operand().
};

KernelCase matmul(std::string name, const Shape& outer, const Dim& rows, const Dim& depth, const Dim& columns,
                  const Factor& left, const Factor& right, const std::vector<Format>& outputs) {
  const auto shape = [&](const Dim& height, const Dim& width) {
    Shape whole = outer;
    whole.insert(whole.end(), {height, width});
    return whole;
  };
  const DType a = left.format.dtype, b = right.format.dtype;
  Layer layer{.name = name,
              .precision = is_8bit(a) && is_8bit(b) ? Precision::kInt8
                           : a == DType::kFloat16   ? Precision::kFp16
                                                    : Precision::kFp32,
              .main = MatMul{},
              .inputs = {make_operand(shape(rows, depth), left.format, left.order),
                         make_operand(shape(depth, columns), right.format, right.order)}};
  for (const Format& format : outputs) layer.outputs.push_back(make_operand(shape(rows, columns), format));
  return {std::move(name), std::move(layer), {.batches = {1, 3}}};
}

int scale_result(Layer& layer, float factor) {
  return add_apply(layer, Fn::kMul, {0, add_constant(layer, factor)});
}

}  // namespace

std::vector<KernelCase> matmul_cases(const Backend& backend) {
  const Format half{backend.traits().fp16 ? DType::kFloat16 : DType::kFloat32};
  const Dim batch = Dim::symbol("batch");
  // Heads lie within tokens, as in the output of a projection.
  const std::vector<int> heads{0, 2, 1, 3}, transposed_heads{0, 3, 1, 2};
  std::vector<KernelCase> cases;
  const auto add = [&](KernelCase one) -> KernelCase& { return cases.emplace_back(std::move(one)); };

  KernelCase& scores =
      add(matmul("masked scores", {2, 2}, batch, 32, batch, {half, heads}, {half, transposed_heads}, {half}));
  const int scaled = scale_result(scores.layer, 0.125f);
  const Operand mask{.shape = scores.layer.outputs[0].shape, .strides = {batch, 0, 0, 1}};
  add_apply(scores.layer, Fn::kAdd, {scaled, add_load(scores.layer, mask)});
  scores.trial = {.batches = {1, 16, 77}, .typical = {{"batch", 64}}};

  KernelCase& mixed =
      add(matmul("values, of free depth", {1, 2}, 19, batch, 40, {half}, {half, heads}, {half, kSigned}));
  mixed.layer.outputs[0] = make_operand(mixed.layer.outputs[0].shape, half, heads);
  scale_result(mixed.layer, 0.1f);
  mixed.trial = {.batches = {0, 1, 64, 131}, .typical = {{"batch", 64}}};

  scale_result(add(matmul("codes", {batch, 2}, 70, 64, 66, {kSigned, heads}, {kSigned, transposed_heads},
                          {kSigned, kFloat}))
                   .layer,
               0.05f);
  add(matmul("codes with zero points", {2}, 9, batch, 21, {{DType::kUInt8, 131}}, {{DType::kInt8, -7}},
             {kFloat}))
      .trial = {.batches = {0, 3, 150}, .typical = {{"batch", 64}}};
  add(matmul("extreme codes", {batch}, 5, 1100, 16, {kUnsigned, {0, 2, 1}}, {{DType::kUInt8, 3}}, {kFloat}))
      .trial.fill = Fill::kExtremes;
  add(matmul("signed by unsigned codes", {}, batch, 48, 32, {{DType::kInt8, 5}}, {kUnsigned}, {half}));

  Layer& plain =
      add(matmul("floats with a residual", {batch}, 67, 45, 70, {kFloat}, {kFloat}, {kFloat})).layer;
  plain.inputs[0].external = plain.inputs[1].external = true;
  plain.inputs.push_back(plain.outputs[0]);
  plain.inputs.back().last_use = true;
  plain.steps.push_back({.kind = Step::Kind::kAddInput, .alpha = 1, .input = 2});

  Layer& shared =
      add(matmul("broadcast factors", {batch, 3, 2}, 6, 24, 10, {kFloat}, {kFloat}, {kFloat})).layer;
  shared.inputs[0].strides[1] = shared.inputs[1].strides[0] = shared.inputs[1].strides[2] = 0;

  add(matmul("both transposed", {batch}, 40, 33, 24, {half, {0, 2, 1}}, {half, {0, 2, 1}}, {kFloat}));
  add(matmul("batch innermost", {batch}, 5, 7, 6, {kFloat, {1, 2, 0}}, {kFloat, {2, 1, 0}}, {kFloat}));
  add(matmul("a row by a matrix", {batch, 2}, 1, 64, 50, {half}, {half, {0, 1, 3, 2}}, {half}));
  add(matmul("a matrix by a column", {batch}, 50, 30, 1, {kFloat}, {kFloat}, {kFloat}));
  add(matmul("floats by codes", {batch}, 12, 20, 17, {half}, {{DType::kUInt8, 100}}, {kFloat}));
  Layer& signs = add(matmul("a comparison", {batch}, 8, 16, 9, {kSigned}, {kSigned}, {{DType::kBool}})).layer;
  add_apply(signs, Fn::kLess, {0, add_constant(signs, 0)});
  return cases;
}

}  // namespace octavo::testing
