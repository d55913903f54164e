// A program against the public interface. It must keep compiling and passing as it stands.
#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "data/scratch_folder.h"
#include "engine/tiny_model.h"
#include "octavo/octavo.h"

namespace {

using octavo::Batch;
using octavo::DType;
using octavo::Tensor;
using testing::ElementsAre;
using testing::FloatNear;

Tensor rows_of(std::vector<float> values) {
  return Tensor(DType::kFloat32, {std::ssize(values) / 2, 2}, values.data()).clone();
}

std::vector<float> result(const Batch& outputs) {
  const std::span<float> values = outputs.at("y").values<float>();
  return {values.begin(), values.end()};
}

octavo::BuildOptions on_cpu() {
  octavo::BuildOptions options;
  options.device = "cpu";
  return options;
}

TEST(Api, AContextOutlivesItsEngineAndItsFile) {
  const octavo::ScratchFolder folder;
  octavo::build_from_bytes(tiny_model(), on_cpu()).save(folder / "e");
  octavo::Context context(octavo::load(folder / "e", {.device = "cpu"}));
  std::filesystem::remove(folder / "e");
  EXPECT_THAT(result(context.run({{"x", rows_of({3, 1, 1, 2})}})), ElementsAre(4, 2, 3, 0));
}

TEST(Api, DescribesInputsAndOutputs) {
  const octavo::Engine engine = octavo::build_from_bytes(tiny_model(), on_cpu());
  EXPECT_EQ(shape_text(engine.inputs().at(0)), "[batch, 2]");
  EXPECT_EQ(engine.outputs().at(0).name, "y");
  EXPECT_THAT(engine.output_shapes({{"x", {7, 2}}}).at("y"), ElementsAre(7, 2));
  EXPECT_THROW(engine.output_shapes({{"x", {7, 3}}}), octavo::InputError);
}

TEST(Api, CalibratesFromMemory) {
  octavo::BuildOptions options = on_cpu();
  options.calibration = octavo::make_data({{{"", rows_of({3, 1, 1, 2})}}, {{"", rows_of({0, 4})}}});
  options.calibrator = "minmax";
  const octavo::Engine engine = octavo::build_from_bytes(tiny_model(), options);
  EXPECT_EQ(engine.describe().int8_mac_share, 1);
  // Each of the two inputs is off by at most half of a step of 4 / 255.
  EXPECT_THAT(result(octavo::Context(engine).run({{"x", rows_of({3, 1})}})),
              ElementsAre(FloatNear(4, 0.016f), FloatNear(2, 0.016f)));
}

TEST(Api, RunsOnTheCallersMemory) {
  octavo::Context context(octavo::build_from_bytes(tiny_model(), on_cpu()));
  alignas(16) std::array<float, 4> x{3, 1, 1, 2}, y{};
  EXPECT_THROW(context.launch(), octavo::InputError);
  EXPECT_THROW(context.bind({{"x", {2, 2}}}, {{"x", x.data()}}, {}), octavo::InputError);
  context.bind({{"x", {2, 2}}}, {{"x", x.data()}}, {{"y", y.data()}});
  for (const float first : {3.0f, 5.0f}) {
    x[0] = first;
    context.launch();
    context.wait();
    EXPECT_THAT(y, ElementsAre(first + 1, first - 1, 3, 0));
  }
}

TEST(Api, EachThreadRunsAContextOfItsOwn) {
  const octavo::Engine engine = octavo::build_from_bytes(tiny_model(), on_cpu());
  std::vector<std::jthread> threads;
  for (const float own : {1.0f, 2.0f, 3.0f})
    threads.emplace_back([&engine, own] {
      octavo::Context context(engine);
      for (int i = 0; i < 50; ++i)
        EXPECT_THAT(result(context.run({{"x", rows_of({own, 1})}})), ElementsAre(own + 1, own - 1));
    });
}

TEST(Api, TimesWhatIsStaged) {
  const octavo::Engine engine = octavo::build_from_bytes(tiny_model(), on_cpu());
  octavo::Context context(engine);
  EXPECT_THAT(context.stage({{"x", {5, 2}}}).at("x"), ElementsAre(5, 2));
  EXPECT_EQ(context.time(3).size(), 3);
  EXPECT_EQ(context.profile().size(), engine.describe().layers.size());
}

}  // namespace
