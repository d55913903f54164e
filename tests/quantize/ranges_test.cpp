#include <cmath>

#include "quantize/net.h"
#include "quantize/ranges_file.h"

namespace octavo {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAre;

// Written by ONNX Runtime 1.26: "input:0" is 2.5 and "b c" is 1.25.
const std::string kFlatBuffer =
    "\x0c\0\0\0\0\0\x06\0\x08\0\x04\0\x06\0\0\0\x04\0\0\0\x02\0\0\0\x08\0\0\0\x2c\0\0\0\xe0\xff\xff\xff\x08\0"
    "\0\0"
    "\x0c\0\0\0\x03\0\0\0"
    "2.5\0\x07\0\0\0input:0\0\x08\0\x0c\0\x08\0\x04\0\x08\0\0\0\x08\0\0\0\x10\0\0\0\x04\0\0\0"
    "1.25\0\0\0\0\x03\0\0\0"
    "b c\0"s;

void expect_the_two_ranges(const std::string& bytes) {
  const RangesFile file = parse_ranges(bytes, "f");
  ASSERT_EQ(file.entries.size(), 2) << bytes;
  EXPECT_NEAR(file.entries.at("input:0").range.amax(), 2.5, 1e-6) << bytes;
  EXPECT_NEAR(file.entries.at("b c").range.amax(), 1.25, 1e-6) << bytes;
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string wide;
  for (const char letter : ascii) wide += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return wide;
}

TEST(RangesFile, ReadsEveryFormatInEveryEncoding) {
  expect_the_two_ranges(kFlatBuffer);
  for (
      const std::string text : {
          R"({"input:0": 2.5, "b c": [0, 1.25], "unknown": null})",
          R"( {"input:0": "2.5", "b c": {"amax": [[1.25], [1]]}})",
          R"({"CLS": "TensorsData", "data": {"input:0": {"lowest": {"data": [-2.5]}, "highest": {"data": [1]}},
               "b c": {"lowest": 0, "highest": 1.25}}, "calibration_method": {}})",
          "TRT-8601-EntropyCalibration2\r\ninput:0: 3ca14285\r\n\r\nb c: 3C214285\r\n",
          "Another header\ninput:0: 3ca14285\nb c: 3c214285",
          "input:0: 3ca14285\nb c: 3c214285",
          "b c 1.25\ninput:0 2.5\n",
          "\ninput:0:2.5\nb c: +125e-2\n",
      }) {
    for (const std::string& bytes : {text, "\xef\xbb\xbf" + text, "\xff\xfe" + utf16(text, false),
                                     "\xfe\xff" + utf16(text, true), utf16(text, false), text + '\0'})
      expect_the_two_ranges(bytes);
  }
  EXPECT_TRUE(parse_ranges("\xff\xfe\xe9\0\x42\x5c\x3d\xd8\x00\xde"s + utf16(":1", false), "f")
                  .entries.contains("é层😀"));
}

TEST(RangesFile, TakesQuotesAndTabsInLines) {
  expect_the_two_ranges("input:0: \"2.5\"\n\"b c\":\"1.25\"");
  expect_the_two_ranges("input:0\t2.5\nb c\t1.25");
}

TEST(RangesFile, TakesInfinityAsPythonWritesIt) {
  const RangesFile file = parse_ranges(R"({"a": Infinity, "b": [-1e999, 0], "c": NaN, "d": 0})", "f");
  std::vector<std::string> faults;
  for (const auto& [name, entry] : file.entries) faults.push_back(range_fault(entry.range));
  EXPECT_THAT(faults, ElementsAre("is infinite", "is infinite", "is not a number", "is zero"));
}

TEST(RangesFile, RefusesWhatItWouldHaveToGuess) {
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "no ranges"},
           {"\xff\xfe\x01\xdc", "broken character"},
           {"{\n\"a\": 1,\n\"b\"", "line 3"},
           {R"({"a": -1})", "negative"},
           {R"({"a": [2, 1]})", "above its maximum"},
           {R"({"a": [1, 2, 3]})", "'a' is not a range"},
           {R"({"a": true})", "'a' is not a range"},
           {R"({"a": 1, "a": 2})", "twice"},
           {"{\"a\":" + std::string(100000, '['), "nested"},
           {"a:1\na:2", "two different"},
           {"TRT-1-x\na: 3c010204\nb: 0.5", "line 3"},
           {"a:1\n\nnonsense", "line 3"},
           {"a: -1 3", "line 1"},
           {"a:10000000", "may be an amax"},
       }) {
    const std::string& input = bytes;
    EXPECT_THAT(refusal([&] { parse_ranges(input, "my file"); }),
                AllOf(HasSubstr("'my file'"), HasSubstr(cause)));
  }
  for (size_t size = 2; size + 1 < kFlatBuffer.size(); ++size)
    EXPECT_THROW(parse_ranges(kFlatBuffer.substr(0, size), "f"), InputError) << size;
}

TEST(Ranges, PermitButDoNotOrder) {
  const Graph graph =
      residual_net().with_ranges(R"({"x": 127, "stem_relu": [0, 255], "conv2": 9, "relu": 9, "head": 9})");
  EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x", "stem_relu", "relu"));
  EXPECT_EQ(input_grid(graph, "stem"), (Rounding{DType::kInt8, 1, 0}));
  EXPECT_EQ(input_grid(graph, "conv1"), (Rounding{DType::kUInt8, 1, 0}));
  EXPECT_THAT(node_named(graph, "conv2").notes.why, AllOf(HasSubstr("'conv1_relu'"), HasSubstr("missing")));
}

TEST(Ranges, WinOverCalibrationAndCarryAcrossCopies) {
  Net net;
  const ValueId stem = net.conv_relu("stem", net.input("x", {1, 4, 6, 6}), 8);
  net.graph.add_output(
      net.conv("head", net.op("MaxPool", "pool", {stem}, {{{"kernel_shape", Extents{2, 2}}}}), 4));
  const Graph graph = net.calibrated_under("stem_relu:127", net.samples(4));
  EXPECT_TRUE(input_grid(graph, "stem"));
  EXPECT_EQ(input_grid(graph, "head"), (Rounding{DType::kInt8, 1, 0}));
}

TEST(Ranges, NamesThatMatchNothingAreListedWithTheNearest) {
  std::string warnings;
  residual_net().with_ranges("x:1\nconv1_rleu:1", {},
                             {.warning = [&](const std::string& text) { warnings += text; }});
  EXPECT_THAT(warnings, AllOf(HasSubstr("'conv1_rleu' (nearest: 'conv1_relu'"), Not(HasSubstr("'x'"))));
}

TEST(Ranges, OfWeightsFollowWhatIsFoldedIntoThem) {
  Net net;
  const ValueId sums = net.conv("conv", net.input("x", {1, 4, 2, 2}), 2);
  net.graph.add_output(
      net.op("Mul", "gain", {sums, net.graph.add_constant("g", float_tensor({2, 1, 1}, {-2, 4}))}));
  std::string warnings;
  const Graph graph = net.with_ranges(R"({"x": 3, "conv": 1, "conv_w": {"amax": [127, 63.5]}})", {},
                                      {.warning = [&](const std::string& text) { warnings += text; }});
  const Node* weights = graph.producer(node_named(graph, "conv").input(1), "DequantizeLinear");
  EXPECT_THAT(to_floats(graph.constant(weights->input(1))), ElementsAre(2, 2));
  EXPECT_EQ(warnings, "");
  EXPECT_THAT(refusal([&] { net.with_ranges(R"({"conv_w": {"amax": [1, 2, 3]}})"); }),
              HasSubstr("2 output channels"));
}

TEST(Export, GivesTheSameModelAgain) {
  Net net = residual_net();
  const Graph graph = net.calibrated(net.samples(8), {.calibrator = "mse"});
  EXPECT_THAT(exported_ranges(graph), Not(HasSubstr(kReadersKey)));
  EXPECT_EQ(sqnr_db(graph, net.with_ranges(exported_ranges(graph)), net.samples(2)), INFINITY);
  const Graph symmetric = net.calibrated(net.samples(8), {.calibrator = "mse", .symmetric = true});
  EXPECT_EQ(sqnr_db(symmetric, net.with_ranges(exported_ranges(symmetric, ".cache")), net.samples(2)),
            INFINITY);
}

TEST(Export, TellsTrainedWeightsFromFoldedOnes) {
  const auto make = [](bool trained) {
    Net net;
    const auto round = [&](ValueId x, float scale) {
      return trained ? net.rounded(x, {DType::kInt8, scale, 0}) : x;
    };
    const ValueId x = round(net.input("x", {1, 4, 2, 2}), 0.03F);
    const ValueId sums =
        net.op("Conv", "conv", {x, round(net.graph.add_constant("w", net.normal({2, 4, 1, 1})), 0.05F)});
    net.graph.add_output(
        net.op("Mul", "gain", {sums, net.graph.add_constant("g", float_tensor({2, 1, 1}, {-2, 9}))}));
    return net;
  };
  Net plain = make(false);
  for (const Graph& graph :
       {make(true).with_ranges("x:1"), plain.calibrated(plain.samples(4), {.calibrator = "minmax"})})
    EXPECT_GT(sqnr_db(graph, plain.with_ranges(exported_ranges(graph)), plain.samples(2)), 110);
}

TEST(Export, NamesTheUsersTensorWhereAPairHasMovedAboveAView) {
  for (const bool tapped : {false, true}) {
    const auto make = [&](bool trained) {
      Net net;
      const auto round = [&](ValueId x) { return trained ? net.rounded(x, {DType::kInt8, 0.03F, 0}) : x; };
      const ValueId sums = net.linear("first", round(net.input("x", {1, 8, 8})), 8);
      const ValueId relu =
          net.op("Relu", "relu", {net.op("Transpose", "turn", {sums}, {{{"perm", Extents{0, 2, 1}}}})});
      net.graph.add_output(net.linear("second", round(relu), 8));
      if (tapped) net.graph.add_output(net.op("Softmax", "tap", {relu}));
      return net;
    };
    Net trained = make(true);
    const Graph graph = trained.with_ranges("x:1");
    const std::string ranges = exported_ranges(graph);
    EXPECT_THAT(ranges, HasSubstr(R"("relu":)"));
    std::string warnings;
    const Graph again =
        make(false).with_ranges(ranges, {}, {.warning = [&](const std::string& text) { warnings += text; }});
    EXPECT_EQ(warnings, "");
    EXPECT_GT(sqnr_db(graph, again, trained.samples(2)), 110) << ranges;
  }
}

TEST(Export, KeepsRoundingsThatCalibrationWouldPlaceElsewhere) {
  // Trained with a float skip, and with roundings before the Add and on the output.
  const auto make = [](bool trained) {
    Net net;
    const auto round = [&](ValueId x, int zero) {
      return trained ? net.rounded(x, {DType::kUInt8, 0.07F, zero}) : x;
    };
    const ValueId x = net.input("x", {1, 4, 6, 6});
    const ValueId sum = net.op("Add", "sum", {round(net.conv("conv", round(x, 100), 4), 90), x});
    net.graph.add_output(net.op("Identity", "y", {round(sum, 110)}));
    return net;
  };
  Net trained = make(true);
  const Graph graph = trained.with_ranges("conv_w:2");
  EXPECT_EQ(sqnr_db(graph, make(false).with_ranges(exported_ranges(graph)), trained.samples(2)), INFINITY);
}

}  // namespace
}  // namespace octavo
