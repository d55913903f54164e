// The kernels that run one node whole, against the operators' reference arithmetic.
#include <random>

#include "cases.h"
#include "ops/padded.h"
#include "ops/registry.h"
#include "support/node_layers.h"

namespace octavo::testing {
namespace {

using Settings = std::map<std::string, Attribute>;
using NodeInputs = std::vector<std::optional<Operand>>;

constexpr Format kWhole{DType::kInt64}, kNarrowWhole{DType::kInt32}, kTruths{DType::kBool},
    kDoubles{DType::kFloat64};

// Inputs in `given` are also constants to the shape rule.
Case node_case(Node node, const NodeInputs& inputs, const std::map<int, Tensor>& given = {},
               int outputs = 1) {
  return {make_node_layer(std::move(node), inputs, given, outputs), {}, {.batches = {1}, .given = given}};
}

Node node_of(std::string_view op, Settings settings = {}) {
  return make_node(op, "node", {}, {std::move(settings)});
}

Tensor drawn_integers(const Extents& shape, int64_t low, int64_t high, DType dtype = DType::kInt64) {
  std::mt19937_64 random(element_count(shape) + high);
  Extents values(element_count(shape));
  for (int64_t& value : values) value = std::uniform_int_distribution<int64_t>(low, high)(random);
  return integer_tensor(shape, values, dtype);
}

Case top_k_case(const Operand& input, int64_t k, int64_t axis = -1, int64_t largest = 1) {
  return node_case(node_of("TopK", {{"axis", axis}, {"largest", largest}}),
                   {input, make_operand({1}, kWhole)}, {{1, integer_tensor({1}, {k})}}, 2);
}

// Codes and small integers give many ties.
TEST(NodeKernels, TopK) {
  std::vector<Case> cases = {
      top_k_case(make_operand({2, 8400}, kF32), 300),
      top_k_case(make_operand({1, 672000}, kF32), 1000),
      top_k_case(make_operand({2, 300001}, kU8), 5000),
      top_k_case(make_operand({1, 9001}, kF16), 9001, -1, 0),
      top_k_case(make_operand({3, 2049}, kNarrowWhole), 2048, 1, 0),
      top_k_case(make_operand({700, 80}, kF32), 5),
      top_k_case(make_operand({3, 70, 5}, kU8, {1, 2, 0}), 7, 1),
      top_k_case(make_operand({3, 129, 5}, kF32), 129, -2),
      top_k_case(make_operand({1}, kF32), 1),
      top_k_case(make_operand({6}, kF32), 6),
      top_k_case(make_operand({1, 50000}, kF32), 40),
  };
  cases[9].trial.given[0] = float_tensor({6}, {-0.0f, NAN, 0, -INFINITY, INFINITY, -0.0f});
  cases[10].trial.given[0] = Tensor(DType::kFloat32, {1, 50000});
  expect_all_match(cases, 1);
}

TEST(NodeKernels, ArgMaxAndArgMin) {
  const auto search = [](std::string_view op, const Operand& input, int64_t axis, int64_t last) {
    return node_case(node_of(op, {{"axis", axis}, {"select_last_index", last}, {"keepdims", last}}), {input});
  };
  expect_all_match({search("ArgMax", make_operand({2, 50257}, kF32), -1, 0),
                    search("ArgMax", make_operand({1, 21, 130, 131}, kF32), 1, 0),
                    search("ArgMax", make_operand({2, 80, 841}, kU8, {0, 2, 1}), 1, 1),
                    search("ArgMin", make_operand({5, 3000}, kWhole), 1, 0),
                    search("ArgMin", make_operand({3, 7}, kF16), 0, 1)},
                   1);
}

struct Crowd {
  int64_t batch = 1, classes = 1, count = 100, limit = 300;
  float side = 640, most_overlap = 0.45f;  // Boxes of up to 100 pixels lie on a square of this side.
  std::optional<float> least_score;
  int64_t centred = 0;
  Format scores = kF32;
  int64_t clears = 0;
};

Case suppression_case(const Crowd& crowd) {
  std::mt19937 random(crowd.count);
  std::uniform_real_distribution<float> place(0, crowd.side), size(-20, 100);
  std::vector<float> boxes;
  for (int64_t i = 0; i < crowd.batch * crowd.count; ++i) {
    const float x = place(random), y = place(random), origin = crowd.centred != 0 ? 0 : 1;
    boxes.insert(boxes.end(), {x, y, origin * x + size(random), origin * y + size(random)});
  }
  NodeInputs inputs{make_operand({crowd.batch, crowd.count, 4}, kF32),
                    make_operand({crowd.batch, crowd.classes, crowd.count}, crowd.scores, {0, 2, 1}),
                    make_operand({1}, kWhole), make_operand({}, kF32)};
  std::map<int, Tensor> given{{0, float_tensor({crowd.batch, crowd.count, 4}, boxes)},
                              {2, integer_tensor({1}, {crowd.limit})},
                              {3, float_tensor({}, {crowd.most_overlap})}};
  if (crowd.least_score) {
    inputs.emplace_back(make_operand({}, kF32));
    given[4] = float_tensor({}, {*crowd.least_score});
  }
  Case result =
      node_case({.op = &padded_suppression(),
                 .attributes = {{{"center_point_box", crowd.centred}, {kClearsPadding, crowd.clears}}}},
                inputs, given, 2);
  if (crowd.clears == 0) result.trial.counted_axis = 0;
  return result;
}

TEST(NodeKernels, NonMaxSuppression) {
  expect_all_match(
      {suppression_case({.batch = 2, .classes = 80, .count = 8400, .least_score = 2}),
       suppression_case({.count = 5000, .limit = INT64_MAX, .most_overlap = 0.7f}),
       suppression_case({.classes = 3, .count = 3000, .side = 100, .centred = 1}),
       suppression_case({.classes = 2, .count = 2500, .limit = 45, .least_score = 0, .scores = kS8}),
       suppression_case({.batch = 3, .count = 33, .side = 30, .most_overlap = 0}),
       suppression_case({.classes = 2, .least_score = 100}), suppression_case({.limit = 0}),
       suppression_case({.batch = 2, .classes = 5, .limit = 9, .least_score = 1.5f, .clears = 1}),
       suppression_case({.classes = 2, .least_score = 100, .clears = 1})},
      1);
}

TEST(NodeKernels, NonZero) {
  std::vector<Case> cases;
  for (const Operand& input : {make_operand({3, 700, 1001}, kTruths), make_operand({2048}, kTruths),
                               make_operand({2, 5, 9, 31}, kS8, {0, 2, 3, 1}), make_operand({7}, kF16),
                               make_operand({0, 3}, kWhole)}) {
    cases.push_back(node_case({.op = &padded_non_zero()}, {input}, {}, 2));
    cases.back().trial.counted_axis = 1;
  }
  expect_all_match(cases, 1);
}

TEST(NodeKernels, Scatters) {
  const auto elements = [](const std::string& reduction, const Format& format) {
    return node_case(node_of("ScatterElements", {{"axis", int64_t{1}}, {"reduction", reduction}}),
                     {make_operand({5, 9, 40}, format, {0, 2, 1}), make_operand({4, 12, 33}, kNarrowWhole),
                      make_operand({4, 12, 33}, format)},
                     {{1, drawn_integers({4, 12, 33}, -9, 8, DType::kInt32)}});
  };
  const auto blocks = [](const std::string& reduction, const Format& format) {
    return node_case(node_of("ScatterND", {{"reduction", reduction}}),
                     {make_operand({6, 7, 3, 50}, format), make_operand({2, 20, 2}, kWhole, {2, 0, 1}),
                      make_operand({2, 20, 3, 50}, format)},
                     {{1, drawn_integers({2, 20, 2}, -6, 5)}});
  };
  std::vector<Case> cases = {blocks("none", kF32),  elements("mul", kF32),       elements("none", kWhole),
                             elements("add", kF16), elements("min", kWhole),     blocks("add", kWhole),
                             blocks("max", kF32),   blocks("mul", kNarrowWhole), blocks("none", kTruths),
                             blocks("none", kF32)};
  cases.back().trial.given[1] = drawn_integers({2, 20, 2}, 7, 7);
  cases.back().trial.bad_index = 7;
  expect_all_match(cases, 2);
}

TEST(NodeKernels, RoiAlign) {
  const auto regions = [](const Operand& picture, Settings settings) {
    settings.insert({{"output_height", int64_t{7}}, {"output_width", int64_t{5}}, {"spatial_scale", 0.25f}});
    return node_case(
        node_of("RoiAlign", settings), {picture, make_operand({30, 4}, kF32), make_operand({30}, kWhole)},
        {{1, drawn_integers({30, 4}, -20, 130, DType::kFloat32)}, {2, drawn_integers({30}, 0, 1)}});
  };
  std::vector<Case> cases = {
      regions(make_operand({2, 18, 25, 28}, kU8, {0, 2, 3, 1}), {{"sampling_ratio", int64_t{2}}}),
      regions(make_operand({2, 3, 25, 28}, kF32), {{"coordinate_transformation_mode", "output_half_pixel"}}),
      regions(make_operand({2, 9, 25, 28}, kF16, {0, 2, 3, 1}), {{"mode", "max"}}),
      regions(make_operand({2, 3, 5, 4}, kF32), {{"spatial_scale", 3.0f}}),
      regions(make_operand({2, 3, 25, 28}, kF32), {})};
  cases.back().trial.given[2] = drawn_integers({30}, 2, 2);
  cases.back().trial.bad_index = 2;
  expect_all_match(cases, 1);
}

TEST(NodeKernels, GridSample) {
  std::vector<Case> cases;
  int64_t aligned = 0;
  for (const char* mode : {"linear", "nearest", "cubic"}) {
    for (const char* padding : {"zeros", "border", "reflection"}) {
      const Node node =
          node_of("GridSample", {{"mode", mode}, {"padding_mode", padding}, {"align_corners", aligned ^= 1}});
      cases.push_back(node_case(
          node, {make_operand({2, 10, 9, 13}, kF16, {0, 2, 3, 1}), make_operand({2, 11, 17, 2}, kF32)}));
      cases.push_back(node_case(
          node, {make_operand({2, 3, 4, 1, 6}, kF32), make_operand({2, 3, 5, 7, 3}, kF32, {0, 4, 1, 2, 3})}));
    }
  }
  expect_all_match(cases, 1);
}

TEST(NodeKernels, ExactArithmetic) {
  constexpr int64_t kHuge = int64_t{1} << 60;
  const Operand large = make_operand({3, 50, 7}, kWhole, {2, 0, 1}), column = make_operand({50, 1}, kWhole);
  const std::map<int, Tensor> numbers{{0, drawn_integers({3, 50, 7}, -kHuge, kHuge)},
                                      {1, drawn_integers({50, 1}, -kHuge / 99, kHuge / 99)}};
  const auto cast_to = [](DType dtype) { return node_of("Cast", {{"to", static_cast<int64_t>(dtype)}}); };
  std::vector<Case> cases;
  for (const char* op : {"Mod", "Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "GreaterOrEqual"})
    cases.push_back(node_case(node_of(op), {large, column}, numbers));
  cases.push_back(node_case(node_of("Mod", {{"fmod", int64_t{1}}}), {large, column}, numbers));
  cases.push_back(
      node_case(node_of("Mod", {{"fmod", int64_t{1}}}), {make_operand({99}, kF32), make_operand({}, kF32)}));
  cases.push_back(node_case(node_of("Abs"), {large}, {*numbers.begin()}));
  cases.push_back(node_case(node_of("Where"), {make_operand({7}, kTruths), large, column}));
  cases.push_back(node_case(node_of("Clip"), {large, std::nullopt, make_operand({}, kWhole)}));
  cases.push_back(node_case(node_of("Div"), {make_operand({99}, kDoubles), make_operand({99}, kDoubles)}));
  cases.push_back(node_case(cast_to(DType::kInt32), {large}, {*numbers.begin()}));
  for (const DType dtype : {DType::kInt64, DType::kInt32, DType::kUInt8})
    cases.push_back(node_case(cast_to(dtype), {make_operand({6}, kF32)},
                              {{0, float_tensor({6}, {-2.7f, 3e9f, -1e30f, NAN, 255.5f, INFINITY})}}));
  cases.push_back(
      node_case(node_of("Div"), {large, column}, {*numbers.begin(), {1, drawn_integers({50, 1}, -1, 1)}}));
  cases.back().trial.bad_index = 0;
  expect_all_match(cases, 1);
}

}  // namespace
}  // namespace octavo::testing
