#include "support/attention_cases.h"

#include <cmath>
#include <random>

namespace octavo::testing {
namespace {

using Layout = AttentionSpec::Layout;
using Mask = AttentionSpec::Mask;
using Causal = Attention::Causal;

constexpr Format kFp32{DType::kFloat32}, kFp16{DType::kFloat16}, kInt8{DType::kInt8},
    kUInt8{DType::kUInt8, 121};

Operand make_rows(const Shape& shape, Format format, Layout layout, int alignment) {
  if (layout == Layout::kGaps) format.extra_pitch = 16;
  Operand rows = make_operand(
      shape, format, layout == Layout::kMerged ? std::vector{0, 2, 1, 3} : std::vector<int>{}, alignment);
  rows.external = layout == Layout::kHeadsOuter;
  return rows;
}

float mask_value(const AttentionSpec& spec, const Extents& at, std::mt19937& random) {
  const int64_t sequence = at[0], head = at[1], query = at[2], key = at[3];
  if (spec.mask == Mask::kRamp) return static_cast<float>(head % 2 == 0 ? key - spec.keys : -key) / 4;
  if (spec.mask == Mask::kPadding) {
    const bool seen =
        sequence % 3 == 0 ? key <= spec.keys / 3 : sequence % 3 == 1 && key >= spec.keys * 2 / 3;
    return seen ? 0 : spec.hidden;
  }
  return (query + head) % 5 == 3 || random() % 4 == 0 ? spec.hidden
                                                      : std::normal_distribution<float>()(random);
}

void add_mask(const AttentionSpec& spec, KernelCase& made) {
  const std::array<bool, 4> varies = {spec.mask != Mask::kShared && spec.mask != Mask::kRamp,
                                      spec.mask == Mask::kPerHead || spec.mask == Mask::kRamp,
                                      spec.mask != Mask::kPadding && spec.mask != Mask::kRamp,
                                      spec.mask != Mask::kPerQuery};
  const Shape whole{Dim::symbol("batch"), spec.heads, Dim::symbol("queries"), Dim::symbol("keys")};
  Shape stored = whole;
  for (int axis = 0; axis < 4; ++axis)
    if (!varies[axis]) stored[axis] = 1;
  Operand mask = make_operand(stored, kFp32,
                              spec.mask == Mask::kTransposed ? std::vector{0, 1, 3, 2} : std::vector<int>{});
  mask.shape = whole;
  mask.external = true;
  for (int axis = 0; axis < 4; ++axis)
    if (!varies[axis]) mask.strides[axis] = 0;

  // The tester takes the whole shape. Where elements share an address, the last one written stays.
  Tensor values(DType::kFloat32, evaluate(whole, made.trial.typical));
  std::mt19937 random(made.trial.seed);
  Extents at(4);
  for (float& value : values.values<float>()) {
    value = mask_value(spec, at, random);
    next_index(at, values.shape());
  }
  const int input = static_cast<int>(made.layer.inputs.size());
  made.layer.inputs.push_back(std::move(mask));
  made.trial.given[input] = std::move(values);
  std::get<Attention>(made.layer.main).mask = input;
}

}  // namespace

KernelCase make_attention_case(std::string name, AttentionSpec spec, const Backend& backend) {
  if (!backend.traits().fp16) {
    spec.input = DType::kFloat32;
    for (Format& format : spec.outputs)
      if (format.dtype == DType::kFloat16) format = kFp32;
  }
  Attention attention{.scale = spec.spread / std::sqrt(static_cast<float>(spec.depth)),
                      .causal = spec.causal,
                      .zero_empty_rows = spec.zero_empty_rows};
  if (spec.probabilities) {
    const int highest = spec.probabilities->dtype == DType::kInt8 ? 127 : 255;
    // The range ends below 1, so the largest probabilities saturate.
    Operand& codes = attention.probabilities.emplace(make_operand({}, *spec.probabilities));
    codes.scale = 0.6f / static_cast<float>(highest - codes.zero_point);
    codes.inverse_scale = 1 / codes.scale;
  }
  KernelCase made{std::move(name),
                  {.name = "attention",
                   .precision = spec.input == DType::kFloat16 ? Precision::kFp16 : Precision::kFp32,
                   .main = attention},
                  {.batches = {spec.batch},
                   .typical = {{"batch", spec.batch}, {"queries", spec.queries}, {"keys", spec.keys}}}};

  const Dim batch = Dim::symbol("batch"), queries = Dim::symbol("queries"), keys = Dim::symbol("keys");
  const int alignment = backend.traits().alignment;
  std::vector<Operand>& inputs = made.layer.inputs;
  for (const Shape& shape :
       {Shape{batch, spec.heads, queries, spec.depth}, Shape{batch, spec.groups, keys, spec.depth},
        Shape{batch, spec.groups, keys, spec.width}})
    inputs.push_back(make_rows(shape, {spec.input}, spec.layout, alignment));
  if (spec.layout == Layout::kMerged) {
    const Dim pitch = inputs[0].strides[2] + inputs[1].strides[2] + inputs[2].strides[2];
    for (Operand& input : inputs) input.strides = {input.shape[2] * pitch, input.strides[1], pitch, 1};
  }
  if (spec.layout == Layout::kGaps) inputs[1].strides[0] = inputs[2].strides[0] = 0;
  for (const Format& format : spec.outputs)
    made.layer.outputs.push_back(
        make_rows({batch, spec.heads, queries, spec.width}, format, spec.layout, alignment));
  if (spec.mask != Mask::kNone) {
    add_mask(spec, made);
  } else if (spec.batch > 1) {
    made.trial.batches.push_back(1);
  }
  return made;
}

std::vector<KernelCase> attention_cases(const Backend& backend) {
  std::vector<KernelCase> cases;
  const auto add = [&](const char* name, const AttentionSpec& spec) {
    cases.push_back(make_attention_case(name, spec, backend));
  };
  add("Plain", {.queries = 128, .outputs = {kInt8}});
  add("OddLength", {.batch = 1, .queries = 197, .outputs = {kUInt8}});
  add("OneToken", {.queries = 1});
  add("OneQuery", {.heads = 3, .queries = 1, .keys = 333});
  add("NoKeys", {.queries = 5, .keys = 0, .outputs = {kFp16, kUInt8}});
  add("Cross", {.queries = 100, .keys = 45, .depth = 32, .layout = Layout::kHeadsOuter});
  add("LongKeys", {.batch = 1, .queries = 66, .keys = 650, .depth = 32});
  add("ManyHeads", {.batch = 7, .heads = 90, .queries = 3, .keys = 70, .depth = 8, .mask = Mask::kPadding});
  add("Grouped", {.heads = 6, .groups = 2, .queries = 33, .depth = 48, .outputs = {kInt8}});
  add("OneGroup", {.heads = 3, .groups = 1, .queries = 9, .keys = 80, .layout = Layout::kGaps});
  add("NarrowValues", {.queries = 37, .depth = 96, .width = 24, .layout = Layout::kGaps});
  add("WideValues", {.queries = 21, .keys = 67, .depth = 16, .width = 128, .outputs = {kFp32}});
  add("Head13",
      {.queries = 35, .depth = 13, .width = 7, .outputs = {kFp16, kInt8}, .layout = Layout::kHeadsOuter});
  add("Head26", {.queries = 17, .depth = 26, .outputs = {kFp32, kUInt8}});
  add("Head40", {.queries = 70, .depth = 40, .outputs = {kUInt8}, .mask = Mask::kPadding});
  add("Head80", {.batch = 1, .queries = 81, .depth = 80, .outputs = {kInt8, kFp16}});
  add("Head96", {.batch = 1, .queries = 65, .depth = 96, .causal = Causal::kFromStart});
  add("Head128", {.batch = 1, .queries = 131, .depth = 128, .outputs = {kInt8}, .mask = Mask::kPadding});
  add("Head160", {.batch = 1, .queries = 20, .keys = 77, .depth = 160});
  add("Head300", {.batch = 1, .heads = 1, .queries = 18, .keys = 40, .depth = 300, .width = 520});

  add("Padding", {.batch = 3, .heads = 1, .queries = 128, .outputs = {kInt8}, .mask = Mask::kPadding});
  add("PaddingOf1e4", {.queries = 23, .keys = 150, .mask = Mask::kPadding, .hidden = -1e4f});
  add("PaddingOf1e9", {.batch = 3, .depth = 32, .mask = Mask::kPadding, .hidden = -1e9f});
  // Beside -1e4 a score keeps three decimals, so this stays small: one that rounds the other way would show.
  add("AllPaddingOf1e4",
      {.batch = 3, .heads = 1, .queries = 2, .keys = 9, .mask = Mask::kPadding, .hidden = -1e4f});
  add("PaddingOfInfinity",
      {.batch = 3, .keys = 210, .outputs = {kFp16, kUInt8}, .mask = Mask::kPadding, .hidden = -INFINITY});
  add("PaddingToZero",
      {.batch = 3, .keys = 140, .mask = Mask::kPadding, .hidden = -INFINITY, .zero_empty_rows = true});
  add("SharedMask", {.queries = 77, .depth = 32, .mask = Mask::kShared});
  add("MaskPerHead", {.queries = 70,
                      .keys = 130,
                      .depth = 32,
                      .outputs = {kInt8},
                      .mask = Mask::kPerHead,
                      .hidden = -INFINITY});
  add("TransposedMask",
      {.keys = 71, .mask = Mask::kTransposed, .hidden = -INFINITY, .zero_empty_rows = true});
  add("MaskPerQuery", {.keys = 30, .mask = Mask::kPerQuery});
  add("Ramp", {.batch = 1, .keys = 300, .mask = Mask::kRamp});

  add("Causal", {.batch = 1, .queries = 270, .depth = 32, .causal = Causal::kFromStart});
  add("CausalFewKeys", {.queries = 90, .keys = 20, .depth = 32, .causal = Causal::kFromStart});
  add("CausalManyKeys", {.keys = 200, .causal = Causal::kFromStart});
  add("CausalPast",
      {.queries = 70, .keys = 171, .depth = 32, .outputs = {kInt8}, .causal = Causal::kFromEnd});
  add("CausalStep", {.queries = 1, .keys = 129, .mask = Mask::kPadding, .causal = Causal::kFromEnd});
  add("CausalBlindRows", {.queries = 150, .keys = 10, .depth = 32, .causal = Causal::kFromEnd});
  add("CausalBlindToZero",
      {.queries = 150, .keys = 10, .depth = 32, .causal = Causal::kFromEnd, .zero_empty_rows = true});
  add("CausalPadding", {.batch = 3,
                        .heads = 1,
                        .queries = 140,
                        .depth = 32,
                        .mask = Mask::kPadding,
                        .causal = Causal::kFromStart});
  add("CausalMask", {.queries = 75, .depth = 32, .mask = Mask::kShared, .causal = Causal::kFromEnd});

  add("Rounded", {.queries = 70, .outputs = {kFp32}, .probabilities = Format{DType::kUInt8}, .spread = 2});
  add("RoundedPadding", {.batch = 3,
                         .keys = 150,
                         .depth = 32,
                         .outputs = {kFp16, kInt8},
                         .mask = Mask::kPadding,
                         .probabilities = Format{DType::kInt8, -128}});
  add("RoundedCausal", {.queries = 80,
                        .depth = 32,
                        .mask = Mask::kShared,
                        .hidden = -INFINITY,
                        .causal = Causal::kFromStart,
                        .probabilities = kInt8});
  add("LargeScores", {.keys = 200, .depth = 16, .spread = 30});
  add("NegativeScale", {.keys = 100, .depth = 16, .spread = -20});
  add("ZeroScale", {.keys = 70, .spread = 0});

  add("Fp32", {.queries = 75, .input = DType::kFloat32, .outputs = {kFp32}});
  add("Fp32Padding", {.batch = 3,
                      .heads = 4,
                      .groups = 2,
                      .keys = 90,
                      .depth = 13,
                      .width = 70,
                      .input = DType::kFloat32,
                      .outputs = {kFp32, kUInt8},
                      .layout = Layout::kHeadsOuter,
                      .mask = Mask::kPadding});
  add("Fp32Causal", {.queries = 70,
                     .keys = 66,
                     .depth = 128,
                     .input = DType::kFloat32,
                     .outputs = {kFp32},
                     .mask = Mask::kPerHead,
                     .hidden = -INFINITY,
                     .causal = Causal::kFromEnd,
                     .zero_empty_rows = true});
  add("Fp32Rounded", {.keys = 100,
                      .depth = 32,
                      .input = DType::kFloat32,
                      .outputs = {kFp32},
                      .probabilities = Format{DType::kUInt8},
                      .spread = 2});
  return cases;
}

}  // namespace octavo::testing
