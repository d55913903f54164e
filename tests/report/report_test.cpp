#include <gmock/gmock.h>

#include <numeric>

#include "report/json.h"
#include "report/plan_text.h"
#include "report/table.h"
#include "report/timings_text.h"

namespace octavo {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Table, AlignsByCharactersAndNotByBytes) {
  EXPECT_EQ(format_table({{"1", "é", "x"}, {"10", "abc", ""}}, "rll"), " 1  é    x\n10  abc\n");
}

TEST(Timings, FiguresFollowFromTheRuns) {
  std::vector<double> runs(200);
  std::iota(runs.rbegin(), runs.rend(), 1);
  const Timings timings = summarize_runs(runs, 201);
  EXPECT_EQ(timings.min_ms, 1);
  EXPECT_EQ(timings.median_ms, 100.5);
  EXPECT_EQ(timings.p99_ms, 198);
  EXPECT_EQ(timings.samples_per_s, 2000);
  EXPECT_EQ(summarize_runs({4}, 1).p99_ms, 4);
}

TEST(Summary, PutsTheCostliestReasonFirstAndNeverRoundsUpToAll) {
  Description engine{
      .device = "cpu", .built_for = "cpu", .precision = Precision::kInt8, .int8_mac_share = 0.9999};
  engine.layers = {{.name = "softmax", .kind = "map", .why = "cheap"},
                   {.name = "head", .kind = "gemm", .why = "dear", .multiply_adds = 9},
                   {.name = "flatten", .kind = "view", .why = "moves nothing"},
                   {.name = "stem", .kind = "conv", .why = "dearer", .multiply_adds = 21},
                   {.name = "body", .kind = "conv", .precision = Precision::kInt8, .multiply_adds = 70}};
  for (const char* name : {"first", "second", "third"})
    engine.layers.push_back({.name = name, .kind = "norm", .why = std::string("reads ") + name});
  const std::string text = summary_text(engine);
  EXPECT_THAT(text, HasSubstr("99.9%"));
  EXPECT_THAT(text, HasSubstr("Float      stem (21.0%): dearer\n"
                              "           head (9.0%): dear\n"
                              "           softmax: cheap\n"
                              "           3 norm layers, such as first: reads first\nReformats"));
  EXPECT_THAT(text, Not(HasSubstr("flatten")));
}

TEST(Reports, ALayerIsRatedByWhatLimitsIt) {
  const Roofline roofline{.int8_tops = 100, .fp16_tops = 50, .fp32_tops = 10, .gb_per_s = 1000};
  LayerInfo layer{.precision = Precision::kInt8, .multiply_adds = 100'000'000'000, .bytes = 1'000'000'000};
  const LayerTime dense = rate_layer(layer, 4, roofline);
  EXPECT_DOUBLE_EQ(dense.tops, 50);
  EXPECT_DOUBLE_EQ(dense.gb_per_s, 250);
  EXPECT_DOUBLE_EQ(dense.roofline_ms, 2);
  EXPECT_TRUE(dense.compute_bound);

  LayerInfo chain = layer;
  chain.links = {layer, {.precision = Precision::kFp16, .multiply_adds = 25'000'000'000}};
  EXPECT_DOUBLE_EQ(rate_layer(chain, 4, roofline).roofline_ms, 3);

  layer.bytes *= 3;
  EXPECT_DOUBLE_EQ(rate_layer(layer, 4, roofline).roofline_ms, 3);
  EXPECT_FALSE(rate_layer(layer, 4, roofline).compute_bound);
}

TEST(Reports, NamesStayText) {
  const std::string name = "\x1b[2J\xff\xc2\x9b";
  const TensorInfo tensor{.name = name, .shape = {{-1, name}}};
  Description engine{.precision = Precision::kInt8, .inputs = {tensor}, .folded = {name}};
  engine.layers = {{.name = name, .kind = "map", .why = name, .nodes = {name}, .outputs = {tensor}}};
  engine.accuracy = {1, {{name, 20}}};
  engine.search = {.moved = {{name, {name}}}};
  const Timings timings{.shapes = {{name, {1}}}, .layers = {{{name, "map", 1}}}};
  for (const std::string& text :
       {plan_text(engine), plan_json(engine), timings_text(timings), timings_json(timings)})
    EXPECT_TRUE(std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }))
        << text;
}

}  // namespace
}  // namespace octavo
