#include <sys/stat.h>

#include <filesystem>

#include "onnx/model_file.h"
#include "ops/builder.h"

namespace octavo::wire {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> labels_of(const Graph& graph) {
  std::vector<std::string> labels;
  for (const NodeId id : graph.order()) labels.push_back(graph.node(id).label());
  return labels;
}

std::string refusal(const std::string& graph) {
  return refusal_of([&] { read(graph); });
}

Tensor decoded(DType dtype, const std::string& data) {
  const Graph graph = read(initializer("w", dtype, {2}, data) + output("w")).graph;
  return graph.constant(graph.outputs()[0]);
}

TEST(Reader, DecodesEveryEncodingOfATensor) {
  EXPECT_THAT(to_floats(decoded(DType::kFloat32, bytes(4, raw<float>({1.5, -2})))), ElementsAre(1.5, -2));
  EXPECT_THAT(to_floats(decoded(DType::kFloat64, bytes(10, raw<double>({1.5, -2})))), ElementsAre(1.5, -2));
  EXPECT_THAT(to_floats(decoded(DType::kFloat16, integer(5, 0x3e00) + integer(5, 0xc000))),
              ElementsAre(1.5, -2));
  EXPECT_THAT(to_integers(decoded(DType::kInt8, integer(5, -128) + integer(5, 7))), ElementsAre(-128, 7));
  EXPECT_THAT(to_integers(decoded(DType::kInt64, bytes(7, "\x01\xac\x02"))), ElementsAre(1, 300));
  EXPECT_THAT(to_integers(decoded(DType::kUInt32, integer(11, 4000000000) + integer(11, 1))),
              ElementsAre(4000000000, 1));
  EXPECT_THAT(to_integers(decoded(DType::kBool, bytes(9, raw<uint8_t>({0, 9})))), ElementsAre(0, 1));
}

TEST(Reader, SortsNodesAndGivesEachAUniqueName) {
  const Model model =
      read(input("x", {-1, 2}) + node("Relu", "", {"b"}, {"y"}) + node("Abs", "same", {"a"}, {"b"}) +
           node("Neg", "same", {"x"}, {"a"}) + node("Exp", "Relu_0", {"x"}, {"unread"}) + output("y"));
  EXPECT_THAT(model.node_names, ElementsAre("Relu_0_", "same", "Neg_2", "Relu_0"));
  EXPECT_THAT(labels_of(model.graph), ElementsAre("Neg 'Neg_2'", "Abs 'same'", "Relu 'Relu_0_'"));
  EXPECT_EQ(shape_text(model.graph.value(model.graph.outputs()[0]).shape), "[x_dim0, 2]");
}

TEST(Reader, FoldsWhatAShapeNeedsButNeverAQuantizer) {
  const Graph graph =
      read(input("x", {6}) + input("a", {1}, DType::kInt64) + integers("a", {3}) + integers("b", {-1}) +
           floats("w", {2}, {1, 2}) + floats("scale", {}, {1}) +
           node("Concat", "sizes", {"a", "b"}, {"s"}, attribute("axis", 0)) +
           node("Reshape", "reshape", {"x", "s"}, {"y"}) +
           node("QuantizeLinear", "q", {"w", "scale"}, {"codes"}) + output("y") + output("codes"))
          .graph;
  EXPECT_EQ(graph.inputs().size(), 1);
  EXPECT_THAT(labels_of(graph), ElementsAre("Reshape 'reshape'", "QuantizeLinear 'q'"));
}

TEST(Reader, TheCallerMayFixAnInputsShape) {
  ReadOptions options;
  options.input_shape = [](const std::string& /*name*/, const Shape& declared) {
    return Shape{4, declared[1]};
  };
  const std::string file = model(input("x", {-1, 2}) + node("Relu", "r", {"x"}, {"y"}) + output("y"));
  const Graph graph = read_onnx(make_blob(file), "test.onnx", options).graph;
  EXPECT_EQ(graph.value(graph.outputs()[0]).shape, (Shape{4, 2}));
}

TEST(Reader, AnExpansionKeepsTheUsersNamesAndLeavesLaterOnesFree) {
  const Graph graph =
      read(input("x", {1, 4, 2, 2}) + node("DepthToSpace", "d", {"x"}, {"a"}, attribute("blocksize", 2)) +
           node("Relu", "d/Reshape", {"a"}, {"d/output"}) + output("d/output"))
          .graph;
  EXPECT_THAT(labels_of(graph), ElementsAre("Reshape 'd/Reshape_2'", "Transpose 'd'", "Reshape 'd/Reshape_3'",
                                            "Relu 'd/Reshape'"));
  for (const NodeId id : graph.order()) {
    EXPECT_THAT(graph.node(id).notes.origins, ElementsAre(graph.node(id).is("Relu") ? "d/Reshape" : "d"));
  }
  EXPECT_EQ(graph.value(graph.outputs()[0]).name, "d/output");
}

TEST(Reader, ListsAllUnsupportedOperatorsAtOnce) {
  EXPECT_THAT(refusal(input("x", {2}) + node("Fold", "a", {"x"}, {"a"}) + node("Fold", "b", {"a"}, {"b"}) +
                      node("Relu", "c\x1b[2J", {"b"}, {"y"}, bytes(7, "acme")) + output("y")),
              AllOf(HasSubstr("test.onnx"), HasSubstr("Fold (node 'a' and 1 more)"), HasSubstr("acme.Relu"),
                    Not(HasSubstr("\x1b"))));
}

TEST(Reader, NamesTheNodeThatIsWrong) {
  const std::string ends = input("x", {1, 1, 4}) + output("y");
  EXPECT_THAT(refusal(ends + node("Add", "n", {"x", "ghost"}, {"y"})),
              HasSubstr("Add 'n': nothing in the model gives 'ghost'"));
  EXPECT_THAT(refusal(ends + node("Add", "n", {"", "x"}, {"y"})), HasSubstr("Add 'n': input 0 is missing"));
  EXPECT_THAT(refusal(ends + node("Relu", "n", {"x", "x"}, {"y"})), HasSubstr("Relu 'n': it has 2 inputs"));
  EXPECT_THAT(refusal(ends + node("Relu", "n", {"y"}, {"y"})), HasSubstr("Relu 'n' depends on a cycle"));
  EXPECT_THAT(refusal(ends + node("Relu", "n", {"x"}, {"y"}) + node("Abs", "m", {"x"}, {"y"})),
              HasSubstr("Abs 'm' writes 'y'"));
  EXPECT_THAT(refusal(ends + node("Relu", "n", {"x"}, {"y"}, attribute("leak", 1))),
              AllOf(HasSubstr("Relu 'n'"), HasSubstr("'leak'")));
  EXPECT_THAT(refusal(ends + node("Softmax", "n", {"x"}, {"y"}, list_attribute("axis", {1}))),
              AllOf(HasSubstr("Softmax 'n'"), HasSubstr("axis")));
  EXPECT_THAT(refusal(ends + node("Relu", "n", {"x"}, {"unread", "y"})),
              HasSubstr("Relu 'n': Octavo does not support output 1"));
}

TEST(Reader, AllocatesNothingOnAFilesWord) {
  EXPECT_THAT(refusal(floats("w", {1 << 18, 1 << 18}, {1}) + output("w")),
              HasSubstr("initializer 'w': it holds 4 bytes"));
  EXPECT_THAT(refusal(floats("w", {-1}, {1}) + output("w")), HasSubstr("initializer 'w'"));
  EXPECT_THAT(
      refusal(integers("s", {1 << 20, 1 << 20}) + node("ConstantOfShape", "n", {"s"}, {"y"}) + output("y")),
      HasSubstr("ConstantOfShape 'n': a tensor would have the shape"));
}

class ExternalData : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "octavo-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    root = pattern;
    std::filesystem::create_directory(root / "model");
    for (const char* name : {"model/weights", "outside"})
      write_file(root / name, "?" + raw<float>({3, 4}), "data");
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  std::vector<float> weights(const std::string& location, const std::string& offset = "1") const {
    const std::string fields = bytes(13, bytes(1, "location") + bytes(2, location)) +
                               bytes(13, bytes(1, "offset") + bytes(2, offset)) + integer(14, 1);
    write_file(root / "model/model.onnx", model(initializer("w", DType::kFloat32, {2}, fields) + output("w")),
               "model");
    const Graph graph = read_onnx_file(root / "model/model.onnx").graph;
    return to_floats(graph.constant(graph.outputs()[0]));
  }

  std::filesystem::path root;
};

TEST_F(ExternalData, IsReadAtAnyOffsetWithinItsFile) {
  EXPECT_THAT(weights("weights"), ElementsAre(3, 4));
  EXPECT_THAT(refusal_of([&] { weights("weights", "2"); }), HasSubstr("has only 9"));
  EXPECT_THAT(refusal_of([&] { weights("weights", "-1"); }), HasSubstr("offset '-1'"));
  EXPECT_THAT(refusal_of([&] { weights("absent"); }), HasSubstr("absent"));
}

TEST_F(ExternalData, MayNotLeaveTheModelsFolder) {
  std::filesystem::create_symlink(root / "outside", root / "model/link");
  std::filesystem::create_directory_symlink(root, root / "model/above");
  for (const std::string& location :
       std::vector<std::string>{"../outside", root / "outside", "link", "above/outside",
                                "absent/../../outside", "absent/../link"}) {
    EXPECT_THAT(refusal_of([&] { weights(location); }), HasSubstr("outside the model's folder"));
  }
}

TEST_F(ExternalData, MayLinkToWhereTheModelLinks) {
  std::filesystem::create_directory(root / "blobs");
  std::filesystem::rename(root / "model/weights", root / "blobs/1");
  write_file(root / "blobs/2", "", "model");
  std::filesystem::create_symlink("../blobs/1", root / "model/weights");
  std::filesystem::create_symlink("../blobs/2", root / "model/model.onnx");
  std::filesystem::create_symlink("../outside", root / "model/link");
  EXPECT_THAT(weights("weights"), ElementsAre(3, 4));
  EXPECT_TRUE(std::filesystem::is_symlink(root / "model/model.onnx"));
  for (const char* location : {"link", "../blobs/1"})
    EXPECT_THAT(refusal_of([&] { weights(location); }), HasSubstr("outside the model's folder"));
}

TEST_F(ExternalData, MayNotBeAPipe) {
  ASSERT_EQ(mkfifo((root / "model/pipe").c_str(), 0600), 0);
  EXPECT_THAT(refusal_of([&] { weights("pipe"); }), HasSubstr("is not a file"));
}

}  // namespace
}  // namespace octavo::wire
