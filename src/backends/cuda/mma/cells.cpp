#include "backends/cuda/mma/cells.h"

#include <cstring>

#include "backends/cuda/hopper/unfold.h"
#include "backends/cuda/mma/kernels/params.h"
#include "base/text.h"

namespace octavo::cuda::warp_mma {
namespace {

// The cells under a window, along one axis.
int taps_of(const Window2D& window, int axis) {
  return (window.size[axis] - 1) * window.dilation[axis] / window.stride[axis] + 1;
}

// The elements from one cell to the next.
int64_t pitch_of(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const auto in_piece = static_cast<int64_t>(16 / size_of(multiplied_input(layer).dtype));
  return round_up(int64_t{product.window.stride[0]} * product.window.stride[1] * product.channels(),
                  in_piece);
}

Tensor weights_over_cells(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const Window2D& window = product.window;
  const int64_t pitch = pitch_of(layer);
  Tensor weights(product.weights.dtype(),
                 {product.filters(), taps_of(window, 0), 1, taps_of(window, 1) * pitch});
  const size_t size = size_of(weights.dtype()), tap_bytes = product.channels() * size;
  const size_t filter_bytes = weights.bytes() / product.filters();
  const char* from = static_cast<const char*>(product.weights.data());
  for (int filter = 0; filter < product.filters(); ++filter) {
    char* to = static_cast<char*>(weights.data()) + filter * filter_bytes;
    if (!product.weight_zero.empty()) std::memset(to, product.weight_zero[filter], filter_bytes);
    for (int tap = 0; tap < window.size[0] * window.size[1]; ++tap, from += tap_bytes) {
      const int down = tap / window.size[1] * window.dilation[0],
                across = tap % window.size[1] * window.dilation[1];
      const int cell = down / window.stride[0] * taps_of(window, 1) + across / window.stride[1];
      const int pixel = down % window.stride[0] * window.stride[1] + across % window.stride[1];
      std::memcpy(to + cell * pitch * size + pixel * tap_bytes, from, tap_bytes);
    }
  }
  return weights;
}

class CellsKernel : public CudaKernel {
 public:
  CellsKernel(const Layer& layer, Function convert,
              const std::function<std::unique_ptr<CudaKernel>(const hopper::Lowered&)>& make_product)
      : layer_(layer),
        window_(layer.as<Product>()->window),
        over_cells_(layer_over_cells(layer)),
        convert_(std::move(convert)),
        product_(make_product(lower_over_cells(over_cells_))) {}

  size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> outputs) const override {
    const Image cells = cells_under(outputs[0]);
    return cells.pixels() * cells.pitch * size_of(over_cells_.inputs[0].dtype);
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Image cells = cells_under(call.outputs[0]);
    stream.launch(convert_,
                  {.grid = {divide_up(cells.pixels(), kCellThreads), 1, 1}, .threads = kCellThreads},
                  hopper::unfold_params(layer_, window_, call, cells));
    product_->enqueue(hopper::reading_workspace(layer_, call, cells), stream);
  }

 private:
  Image cells_under(const View& output) const {
    const Image image = image_of(layer_, output);
    return {image.batch, image.height + taps_of(window_, 0) - 1, image.width + taps_of(window_, 1) - 1,
            over_cells_.as<Product>()->channels(), pitch_of(layer_)};
  }

  const Layer& layer_;
  const Window2D window_;
  const Layer over_cells_;
  const Function convert_;
  const std::unique_ptr<CudaKernel> product_;
};

}  // namespace

Layer layer_over_cells(const Layer& layer) {
  Layer over_cells = layer;
  auto& product = std::get<Product>(over_cells.main);
  // Only this operand's type and zero point are read. Its sizes come with each call.
  over_cells.inputs[0] = multiplied_input(layer);
  product.weights = weights_over_cells(layer);
  product.window = {.size = {taps_of(product.window, 0), 1}};
  product.packed.reset();
  return over_cells;
}

hopper::Lowered lower_over_cells(const Layer& over_cells) {
  hopper::Lowered problem = hopper::lower(over_cells);
  problem.pointwise = false;  // Even under a window of one row, there are more cells in a row than outputs.
  return problem;
}

Source cells_source(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  return {"make_cells",
          fmt::format(R"(#include "backends/cuda/mma/kernels/cells.cuh"
namespace octavo::cuda {{
extern "C" __global__ void __launch_bounds__({}) make_cells(const __grid_constant__ hopper::UnfoldParams p) {{
  warp_mma::make_cells<{}, {}, {}, {}, {}>(p);
}}
}}
)",
                      kCellThreads, device_type(layer.inputs[0].dtype),
                      device_type(multiplied_input(layer).dtype), product.window.stride[0],
                      product.window.stride[1], product.channels()),
          /*prefers_cache=*/true};
}

std::unique_ptr<CudaKernel> make_cells_kernel(
    const Layer& layer, Function convert,
    const std::function<std::unique_ptr<CudaKernel>(const hopper::Lowered&)>& make_product) {
  return std::make_unique<CellsKernel>(layer, std::move(convert), make_product);
}

}  // namespace octavo::cuda::warp_mma
