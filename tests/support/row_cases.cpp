#include <random>

#include "base/text.h"
#include "support/formats.h"
#include "support/transformer_layers.h"

namespace octavo::testing {
namespace {

using Kind = Row::Kind;

constexpr Format kShifted{DType::kUInt8, 121};

Shape shape_after(const Row& row, Shape shape) {
  for (const int axis : row.axes) shape[axis] = row.reduces() ? 1 : shape[axis];
  return shape;
}

// `order` is that of make_operand(), for the input alone.
KernelCase row(std::string name, Kind kind, const Shape& shape, std::vector<int> axes, const Format& input,
               const std::vector<Format>& outputs, std::vector<int> order = {}) {
  const Row main{.kind = kind, .axes = std::move(axes), .epsilon = 1e-5f};
  Layer layer{.name = name,
              .precision = input.dtype == DType::kFloat16 ? Precision::kFp16 : Precision::kFp32,
              .main = main,
              .inputs = {make_operand(shape, input, std::move(order))}};
  layer.inputs[0].last_use = true;
  for (const Format& format : outputs)
    layer.outputs.push_back(make_operand(shape_after(main, shape), format));
  return {std::move(name), std::move(layer), {.batches = {1, 3}}};
}

// Applies `fn` to the last value and a constant vector along `axis`.
int apply_vector(Layer& layer, Fn fn, int axis) {
  const Shape& shape = layer.outputs[0].shape;
  Operand vector{.shape = shape, .strides = Shape(shape.size()), .constant = true};
  vector.strides[axis] = 1;
  const int value = static_cast<int>(layer.steps.size());
  return add_apply(layer, fn, {value, add_load(layer, vector)});
}

int add_gain_and_shift(Layer& layer, int axis) {
  apply_vector(layer, Fn::kMul, axis);
  return apply_vector(layer, Fn::kAdd, axis);
}

// The first output may then lie on that tensor.
int add_whole_tensor(Layer& layer) {
  layer.inputs.push_back(layer.outputs[0]);
  layer.inputs.back().last_use = true;
  layer.steps.push_back({.kind = Step::Kind::kAddInput,
                         .arguments = {static_cast<int>(layer.steps.size())},
                         .alpha = is_8bit(layer.outputs[0].dtype) ? 0.01f : 1,
                         .input = static_cast<int>(layer.inputs.size()) - 1});
  return static_cast<int>(layer.steps.size());
}

// The input, whose shape must be constant, gets value(row, position, a normal deviate).
template <class Value>
KernelCase with_input(KernelCase one, Value value) {
  const Extents shape = evaluate(one.layer.inputs[0].shape, {});
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = value(i / shape.back(), i % shape.back(), normal(random));
  one.trial = {.given = {{0, float_tensor(shape, values)}}};
  return one;
}

void add_norms(std::vector<KernelCase>& cases, const Format& half) {
  const Dim batch = Dim::symbol("batch");
  const auto add = [&](KernelCase one) -> Layer& { return cases.emplace_back(std::move(one)).layer; };
  Layer& post = add(row("post-norm", Kind::kLayerNorm, {batch, 7, 768}, {2}, half, {half, kSigned}));
  const int shifted = add_gain_and_shift(post, 2);
  std::get<Row>(post.main).stored = {shifted, apply_vector(post, Fn::kMul, 2)};

  add_gain_and_shift(add(row("pre-norm", Kind::kLayerNorm, {batch, 5, 384}, {2}, half, {kShifted})), 2);

  Layer& three = add(row("three stores", Kind::kLayerNorm, {batch, 3, 200}, {2}, kFloat,
                         {kFloat, {half.dtype, 0, 8}, {DType::kUInt8, 121, 8}}));
  const int gained = apply_vector(three, Fn::kMul, 2);
  std::get<Row>(three.main).stored = {gained, 0, add_gain_and_shift(three, 2)};

  Layer& rms = add(row("RMS norm with a residual", Kind::kRmsNorm, {batch, 2, 4096}, {2}, half, {half}));
  apply_vector(rms, Fn::kMul, 2);
  add_whole_tensor(rms);

  Layer& odd =
      add(row("norm of an odd row", Kind::kLayerNorm, {batch, 5, 77}, {2}, kFloat, {kFloat, kSigned}));
  add_gain_and_shift(odd, 2);
  odd.inputs[0].external = odd.outputs[0].external = odd.outputs[1].external = true;

  add_gain_and_shift(add(row("norm over planes", Kind::kLayerNorm, {batch, 40, 5, 7}, {1}, half, {half})), 1);
  Layer& instance = add(row("instance norm, channels last", Kind::kLayerNorm, {batch, 12, 9, 7}, {2, 3},
                            kShifted, {kShifted}, {0, 2, 3, 1}));
  add_apply(instance, Fn::kClip, {add_gain_and_shift(instance, 1)}, 0, INFINITY);
  add_gain_and_shift(add(row("group norm", Kind::kLayerNorm, {batch, 2, 4, 1500}, {2, 3}, kFloat, {kFloat})),
                     2);
  const std::vector<int> groups_last{0, 3, 1, 2};
  Layer& groups = add(row("long group norm, channels last", Kind::kLayerNorm, {batch, 4, 6, 1100}, {2, 3},
                          half, {half, kSigned}, groups_last));
  add_apply(groups, Fn::kGelu, {add_gain_and_shift(groups, 2)});
  add(row("instance norm of free length", Kind::kLayerNorm, {2, 300, batch}, {2}, kShifted, {kFloat},
          {0, 2, 1}));
  cases.back().trial = {.batches = {2, 16, 150}};
  add(with_input(row("long norm with a large mean", Kind::kLayerNorm, {2, 20000}, {1}, kFloat, {kFloat}),
                 [](int64_t, int64_t position, float deviate) { return position == 0 ? 0 : 20 + deviate; }));
  add(row("norm of one element", Kind::kLayerNorm, {batch, 3, 1}, {2}, kFloat, {kFloat}));
  add(row("norm of short rows", Kind::kRmsNorm, {batch, 70, 32}, {2}, kSigned, {half}));
  add(with_input(row("norm with a large mean", Kind::kLayerNorm, {4, 256}, {1}, kFloat, {kFloat}),
                 [](int64_t, int64_t, float deviate) { return 50 + deviate; }));
  add(with_input(row("norm of a constant", Kind::kLayerNorm, {3, 768}, {1}, kFloat, {kFloat}),
                 [](int64_t row, int64_t, float) { return static_cast<float>(row) * 2; }));
}

void add_softmaxes(std::vector<KernelCase>& cases, const Format& half) {
  const Dim batch = Dim::symbol("batch");
  // The tester's tolerance suits values of about 1.
  const auto magnify = [](KernelCase one, float factor) {
    add_apply(one.layer, Fn::kMul, {0, add_constant(one.layer, factor)});
    return one;
  };
  cases.push_back(
      magnify(row("softmax of free length", Kind::kSoftmax, {2, 5, batch}, {2}, half, {half}), 50));
  cases.back().trial = {.batches = {1, 7, 128, 197, 2500}, .typical = {{"batch", 128}}};
  cases.push_back(magnify(row("long softmax", Kind::kSoftmax, {batch, 9001}, {1}, kFloat, {kFloat}), 5000));
  cases.push_back(row("softmax of codes", Kind::kSoftmax, {batch, 9, 10}, {2}, kShifted, {{DType::kUInt8}}));
  cases.back().layer.outputs[0].inverse_scale = 255;
  cases.push_back(row("softmax over an outer axis", Kind::kSoftmax, {6, batch, 37}, {0}, kFloat, {kFloat}));
  cases.push_back(row("log softmax", Kind::kLogSoftmax, {batch, 3, 1000}, {2}, kFloat, {kFloat, half}));
  cases.back().trial.fill = Fill::kExtremes;
  cases.push_back(row("log softmax over two axes", Kind::kLogSoftmax, {4, batch, 9}, {0, 2}, half, {kFloat}));
  const auto masked = [](int64_t row, int64_t position, float deviate) {
    const float mask = row % 2 == 0 ? -INFINITY : -3.4e38f;
    const bool hidden = row < 2 || (row < 4 ? position % 3 == 0 : position < 290);
    return hidden ? mask : 200 + deviate;
  };
  cases.push_back(with_input(row("masked softmax", Kind::kSoftmax, {6, 300}, {1}, kFloat, {kFloat}), masked));
  cases.push_back(
      with_input(row("masked log softmax", Kind::kLogSoftmax, {6, 300}, {1}, kFloat, {kFloat}), masked));
}

void add_running_sums(std::vector<KernelCase>& cases, const Format& half) {
  const Dim batch = Dim::symbol("batch");
  // RoBERTa's positions.
  KernelCase positions = row("running sum of integers", Kind::kRunningSum, {3, batch}, {1}, {DType::kInt32},
                             {{DType::kInt64}, {DType::kInt32}});
  add_apply(positions.layer, Fn::kSub, {0, add_constant(positions.layer, 60)});
  positions.trial = {.batches = {1, 33, 3000}, .typical = {{"batch", 128}}};
  cases.push_back(std::move(positions));
  cases.push_back(
      row("running sum of truths", Kind::kRunningSum, {batch, 25, 34}, {1}, {DType::kBool}, {half}));
  cases.push_back(row("running sum", Kind::kRunningSum, {batch, 2, 300}, {2}, kFloat, {kFloat}));
  add_whole_tensor(cases.back().layer);
}

void add_reductions(std::vector<KernelCase>& cases, const Format& half) {
  const Dim batch = Dim::symbol("batch");
  for (const Kind kind : {Kind::kSum, Kind::kMean, Kind::kMax, Kind::kMin}) {
    const auto name = [&](std::string_view rest) {
      const std::array words{"sum", "mean", "max", "min"};
      return fmt::format("{} {}", words[static_cast<int>(kind) - static_cast<int>(Kind::kSum)], rest);
    };
    cases.push_back(row(name("of free length"), kind, {5, batch}, {1}, kFloat, {kFloat}));
    cases.back().trial = {.batches = {0, 1, 77, 300}, .typical = {{"batch", 64}}};
    cases.push_back(row(name("over a middle axis"), kind, {2, batch, 72}, {1}, half, {half, kShifted}));
    cases.back().trial = {.batches = {0, 1, 45}, .typical = {{"batch", 64}}};
  }
  cases.push_back(row("mean of everything", Kind::kMean, {batch, 3, 2001}, {0, 1, 2}, kShifted, {kFloat}));
  cases.push_back(
      row("mean over axes apart", Kind::kMean, {3, batch, 5, 7}, {0, 2}, kFloat, {kFloat}, {1, 3, 0, 2}));
  apply_vector(cases.back().layer, Fn::kMul, 3);
  add_whole_tensor(cases.back().layer);
  cases.push_back(row("sum of a mask", Kind::kSum, {batch, 128}, {1}, {DType::kInt64}, {{DType::kInt64}}));
  cases.push_back(row("any", Kind::kMax, {batch, 40, 2}, {2}, {DType::kBool}, {{DType::kBool}}));
  cases.push_back(row("sum of a broadcast", Kind::kSum, {batch, 6, 20}, {2}, kFloat, {kFloat}));
  cases.back().layer.inputs[0].strides = {6, 1, 0};
  cases.push_back(with_input(
      row("max with NaN", Kind::kMax, {3, 100}, {1}, kFloat, {kFloat}),
      [](int64_t row, int64_t position, float deviate) { return position == 70 * row ? NAN : deviate - 9; }));
}

}  // namespace

std::vector<KernelCase> row_cases(const Backend& backend) {
  const Format half{backend.traits().fp16 ? DType::kFloat16 : DType::kFloat32};
  std::vector<KernelCase> cases;
  add_norms(cases, half);
  add_softmaxes(cases, half);
  add_running_sums(cases, half);
  add_reductions(cases, half);
  return cases;
}

}  // namespace octavo::testing
