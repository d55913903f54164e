// A user's program for what release 0.1 has beyond api_0_1.cpp: bodies, and sizes that the data decides.
// Never edit it.
//
// It runs in a folder that has chooser.onnx, of tests/e2e/small_models.py.
#include <octavo/octavo.h>

#include <algorithm>
#include <array>
#include <cstdio>

#define EXPECT(condition) \
  if (!(condition)) return std::fprintf(stderr, "line %d does not hold\n", __LINE__), 1

int main() {
  octavo::BuildOptions options;
  options.device = "cpu";
  const octavo::Engine engine = octavo::build("chooser.onnx", options);
  EXPECT(engine.outputs()[0].shape[1].from_data);
  const octavo::Shapes shapes{{"x", {4}}};
  EXPECT(engine.output_shapes(shapes).at("places") == (octavo::Extents{1, -1}));
  EXPECT(std::ranges::any_of(engine.describe().layers,
                             [](const octavo::LayerInfo& layer) { return layer.bodies.size() == 2; }));

  alignas(16) std::array<float, 4> x{3, -1, 0, 2};
  alignas(16) std::array<int64_t, 2> places{}, again{};
  octavo::Context context(engine);
  context.bind(shapes, {{"x", x.data()}}, {});
  context.launch();
  const octavo::DeviceArray found = context.output("places");
  EXPECT(found.address != nullptr && found.shape == (octavo::Extents{1, 2}));
  context.copy_output("places", places.data());
  context.copy_output("places", again.data(), octavo::CudaStream{});
  context.wait();
  EXPECT(places[0] == 0 && places[1] == 3 && again == places);

  const auto data = octavo::make_data({{{"x", octavo::Tensor(octavo::DType::kFloat32, {4}, x.data())}}});
  EXPECT(octavo::compare("chooser.onnx", engine, *data).outputs[0].resized_runs == 0);
  std::puts("passed");
}
