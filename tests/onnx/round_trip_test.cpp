#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "base/arrays.h"
#include "onnx/model_file.h"
#include "onnx/writer.h"
#include "ops/evaluate.h"

namespace octavo::wire {
namespace {

// Many kinds of shape rule and import hook in few bytes.
std::string varied_model() {
  const std::string window = list_attribute("pads", {1, 1, 1, 1}) + list_attribute("strides", {2, 2});
  return model(
      input("x", {-1, 1, 6, 6}) + floats("w", {4, 1, 1, 2}, {1, 2, 3, 4, 5, 6, 7, 8}) +
          floats("scale", {}, {0.5}) + floats("scales", {4}, {1, 1, 2, 1.5}) + floats("none", {0}, {}) +
          integers("first", {0}) + integers("rest", {-1}) + integers("pads", {0, 0, 1, 0, 0, 0, 0, -1}) +
          node("Conv", "conv", {"x", "w"}, {"a"}, window) +
          node("QuantizeLinear", "q", {"a", "scale"}, {"b"}) +
          node("DequantizeLinear", "dq", {"b", "scale"}, {"c"}) +
          node("DepthToSpace", "shuffle", {"c"}, {"d"}, attribute("blocksize", 2)) +
          node("Resize", "resize", {"d", "none", "scales"}, {"e"}) +
          node("Pad", "pad", {"e", "pads"}, {"f"}) +
          node("MaxPool", "pool", {"f"}, {"g"}, window + list_attribute("kernel_shape", {3, 3})) +
          node("Split", "split", {"g"}, {"h", "i"}, attribute("axis", 2) + list_attribute("split", {4, 5})) +
          node("Shape", "shape", {"h"}, {"j"}) + node("Gather", "batch", {"j", "first"}, {"k"}) +
          node("Concat", "sizes", {"k", "rest"}, {"l"}, attribute("axis", 0)) +
          node("Reshape", "flat", {"i", "l"}, {"m"}) +
          node("ReduceSum", "sum", {"m"}, {"y"}, attribute("keepdims", 0)) + output("y") + output("m"),
      11);
}

std::vector<std::string> outline(const Graph& graph) {
  const auto describe = [&](const std::vector<ValueId>& values) {
    std::string text;
    for (const ValueId id : values)
      text += id == kNone ? "-" : graph.value(id).name + shape_text(graph.value(id).shape);
    return text;
  };
  std::vector<std::string> lines{describe(graph.inputs()), describe(graph.outputs())};
  for (const NodeId id : graph.order()) {
    lines.push_back(graph.node(id).label() + describe(graph.node(id).inputs) +
                    describe(graph.node(id).outputs));
  }
  return lines;
}

Batch sample() {
  const Tensor x(DType::kFloat32, {2, 1, 6, 6});
  for (int i = 0; i < x.size(); ++i) x.values<float>()[i] = static_cast<float>(i % 7);
  return {{"x", x}};
}

TEST(RoundTrip, KeepsNamesOrderShapesAndResults) {
  const Graph before = read_onnx(make_blob(varied_model()), "before").graph;
  const Graph after = read_onnx(make_blob(write_onnx(before).model), "after", {.canonical = true}).graph;
  EXPECT_EQ(outline(after), outline(before));
  EXPECT_TRUE(identical(evaluate_graph(after, sample()).at("m"), evaluate_graph(before, sample()).at("m")));
}

TEST(RoundTrip, LargeConstantsGoOutsideAndAreUsedInPlace) {
  const std::string file = initializer("odd", DType::kInt8, {1025}, bytes(9, std::string(1025, 'a'))) +
                           floats("w", {300}, std::vector<float>(300, 2)) + output("odd") + output("w");
  const OnnxBytes written = write_onnx(read(file).graph, "weights");
  EXPECT_LT(written.model.size(), 1000);
  const Blob external = make_blob(written.external);
  const Graph graph =
      read_onnx(make_blob(written.model), "written",
                {.external =
                     [&](const std::string& location) { return location == "weights" ? external : Blob(); }})
          .graph;
  const Tensor weights = graph.constant(graph.find_value("w"));
  EXPECT_EQ(weights.data(), external.bytes.data() + round_up(1025, 64));
  EXPECT_THAT(to_floats(weights), testing::Each(2));
  EXPECT_THROW(read_onnx(make_blob(written.model), "written"), InputError);
}

TEST(DamagedFiles, EveryCutIsRefused) {
  const std::string file = varied_model();
  for (size_t length = 0; length < file.size(); ++length) {
    EXPECT_THROW(read_onnx(make_blob(file.substr(0, length)), "cut"), InputError) << length;
  }
}

bool is_quick_to_run(const Graph& graph) {
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Dim count = product(graph.value(id).shape);
    std::set<std::string> free;
    count.collect_symbols(free);
    free.erase("x_dim0");
    if (!free.empty() || count.evaluate({{"x_dim0", 2}}) > 100000) return false;
  }
  return true;
}

// Any other exception, or a crash, fails the test.
TEST(DamagedFiles, AnAlteredFileRunsOrIsRefused) {
  const std::string file = varied_model();
  std::mt19937 random(1);
  size_t ran = 0, refused = 0;
  const char* rounds = std::getenv("OCTAVO_TEST_ROUNDS");
  const auto passes = static_cast<size_t>(std::ceil(6 * (rounds != nullptr ? std::stod(rounds) : 1)));
  for (size_t trial = 0; trial < passes * file.size(); ++trial) {
    std::string altered = file;
    char& byte = altered[trial % file.size()];
    byte = static_cast<char>(trial % 2 == 0 ? random() : byte + random() % 5 - 2);
    SCOPED_TRACE(trial);
    try {
      const Graph graph = read_onnx(make_blob(altered), "altered").graph;
      if (is_quick_to_run(graph)) ran += evaluate_graph(graph, sample()).empty() ? 0 : 1;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GE(ran, 17 * passes);
  EXPECT_GE(refused, 17 * passes);
}

}  // namespace
}  // namespace octavo::wire
