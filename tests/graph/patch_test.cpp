#include "graph/patch.h"

#include <gmock/gmock.h>

#include "ops/registry.h"
#include "support/graphs.h"

namespace octavo::testing {
namespace {

using ::testing::ElementsAre;

TEST(Patch, ANewNodeTakesOverTheNamesOfWhatItReplaces) {
  GraphBuilder g;
  const ValueId x = g.input("x", {2});
  Graph graph = g.finish({g.op("Relu", "last", {g.op("Neg", "first", {x})})});
  Patch patch(graph);
  patch.replace(graph.outputs()[0], patch.add_node(make_node("Abs", "first", {x})));
  patch.apply(graph);
  EXPECT_THAT(operators_of(graph), ElementsAre("Abs"));
  EXPECT_EQ(graph.value(graph.outputs()[0]).name, "last_out");
  EXPECT_EQ(graph.node(graph.order()[0]).name, "first");
  EXPECT_EQ(graph.find_value("first_out"), kNone);
}

TEST(Patch, ABypassedTensorStaysKnownByItsName) {
  GraphBuilder g;
  const ValueId x = g.input("x", {2}), copy = g.op("Identity", "copy", {x});
  Graph graph = g.finish({g.op("Add", "sum", {copy, copy})});
  Patch patch(graph);
  patch.replace(copy, x);
  patch.apply(graph);
  EXPECT_THAT(operators_of(graph), ElementsAre("Add"));
  EXPECT_EQ(graph.find_value("copy_out"), x);
  EXPECT_EQ(graph.value(x).readers.size(), 2U);
}

}  // namespace
}  // namespace octavo::testing
