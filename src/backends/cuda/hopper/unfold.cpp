#include "backends/cuda/hopper/unfold.h"

#include "backends/cuda/hopper/kernel.h"
#include "base/text.h"

namespace octavo::cuda::hopper {
namespace {

// The depth runs in the order of the input's memory, so that a thread's elements adjoin.
bool has_channels_inner(const Layer& layer) { return layer.inputs[0].strides[1] == 1; }

int64_t depth_of(const Product& product) { return product.weights.size() / product.filters(); }

// In elements. The copy engine is quickest with rows that begin at a line of the cache.
int64_t pitch_of(const Layer& layer) {
  const auto size = static_cast<int64_t>(size_of(multiplied_input(layer).dtype));
  const int64_t bytes = depth_of(*layer.as<Product>()) * size;
  return round_up(bytes, bytes > 128 ? 128 : 16) / size;
}

Layer with_weights_in_order(const Layer& layer) {
  Layer unfolded = unfolded_layer(layer);
  Tensor& weights = std::get<Product>(unfolded.main).weights;
  if (!has_channels_inner(layer))
    weights = transposed(layer.as<Product>()->weights, {0, 3, 1, 2}).reshaped(weights.shape());
  return unfolded;
}

class UnfoldingKernel : public CudaKernel {
 public:
  UnfoldingKernel(const Layer& layer, Function unfold,
                  const std::function<std::unique_ptr<CudaKernel>(const Layer&)>& make_product)
      : layer_(layer),
        unfolded_(with_weights_in_order(layer)),
        unfold_(std::move(unfold)),
        product_(make_product(unfolded_)) {}

  size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> outputs) const override {
    return image_of(layer_, outputs[0]).pixels() * pitch_of(layer_) * size_of(unfolded_.inputs[0].dtype);
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Product& product = *layer_.as<Product>();
    const Image output = image_of(layer_, call.outputs[0]);
    const int64_t depth = depth_of(product), pitch = pitch_of(layer_);
    const Image matrix{output.batch, output.height, output.width, depth, pitch};
    stream.launch(unfold_,
                  {.grid = {divide_up(output.pixels(), int64_t{kUnfoldWarps} * kUnfoldRows),
                            divide_up(depth, int64_t{32} * kUnfoldRun), 1},
                   .threads = 32 * kUnfoldWarps},
                  unfold_params(layer_, product.window, call, matrix));

    product_->enqueue(reading_workspace(layer_, call, matrix), stream);
  }

 private:
  const Layer& layer_;
  const Layer unfolded_;
  const Function unfold_;
  const std::unique_ptr<CudaKernel> product_;
};

}  // namespace

bool should_unfold(const Layer& layer) {
  // The matrix is larger than the input by the number of windows that cover a pixel.
  constexpr int64_t kMostOverlap = 16, kMostOverlapByChoice = 4, kMostDepth = 1 << 20;
  constexpr size_t kWidestElement = 4;
  const auto* product = layer.as<Product>();
  if (product == nullptr || !is_tensor_core_precision(layer) || product->matrix || product->transposed ||
      product->groups > 1 || product->zero_point_input != kNone || product->weights.size() == 0 ||
      depth_of(*product) > kMostDepth || size_of(layer.inputs[0].dtype) > kWidestElement)
    return false;
  const Window2D& window = product->window;
  const int64_t overlap =
      divide_up(window.size[0], window.stride[0]) * divide_up(window.size[1], window.stride[1]);
  if (has_few_channels(*product) && !should_pack(layer) && overlap <= kMostOverlapByChoice) return true;
  return !fits_im2col(*product) && overlap <= kMostOverlap && !(product->packed && should_pack(layer));
}

Layer unfolded_layer(const Layer& layer) {
  Layer unfolded = layer;
  auto& product = std::get<Product>(unfolded.main);
  const int64_t depth = depth_of(product), pitch = pitch_of(layer);
  const Shape& output = layer.outputs[0].shape;
  Operand& matrix = unfolded.inputs[0] = multiplied_input(layer);
  matrix.shape = {output[0], depth, output[2], output[3]};
  matrix.strides = {output[2] * output[3] * pitch, 1, output[3] * pitch, pitch};
  matrix.external = false, matrix.last_use = true;
  product.weights = product.weights.reshaped({product.filters(), 1, 1, depth});
  product.window = {};
  product.packed.reset();
  return unfolded;
}

UnfoldParams unfold_params(const Layer& layer, const Window2D& window, const Call& call,
                           const Image& matrix) {
  const View& source = call.inputs[0];
  check_pixels(layer, source, std::max({matrix.pixels(), source.shape[2], source.shape[3]}));
  const auto axis = [&](int index, int64_t positions) {
    return UnfoldAxis{.positions = Divisor::of(positions),
                      .taps = Divisor::of(window.size[index]),
                      .input = static_cast<int>(source.shape[2 + index]),
                      .stride = window.stride[index],
                      .start = -window.pad_before[index],
                      .dilation = window.dilation[index]};
  };
  UnfoldParams params{.source = static_cast<const char*>(source.data),
                      .source_scale = layer.inputs[0].scale,
                      .source_zero = static_cast<float>(layer.inputs[0].zero_point),
                      .packing = quantizer_of(multiplied_input(layer)),
                      .y = axis(0, matrix.height),
                      .x = axis(1, matrix.width),
                      .channels = Divisor::of(layer.as<Product>()->channels()),
                      .rows = static_cast<int>(matrix.pixels()),
                      .depth = static_cast<int>(matrix.channels),
                      .matrix = static_cast<char*>(call.workspace),
                      .pitch = static_cast<int>(matrix.pitch * size_of(multiplied_input(layer).dtype))};
  for (int i = 0; i < 4; ++i)
    params.strides[i] = source.strides[i] * static_cast<int64_t>(size_of(source.dtype));
  return params;
}

Call reading_workspace(const Layer& layer, Call call, const Image& matrix) {
  call.inputs[0] = {
      call.workspace,
      multiplied_input(layer).dtype,
      {matrix.batch, matrix.channels, matrix.height, matrix.width},
      {matrix.height * matrix.width * matrix.pitch, 1, matrix.width * matrix.pitch, matrix.pitch}};
  return call;
}

Source unfolding_source(const Layer& layer) {
  return {"unfold_windows",
          fmt::format(R"(#include "backends/cuda/hopper/kernels/unfold.cuh"
namespace octavo::cuda::hopper {{
extern "C" __global__ void __launch_bounds__({}) unfold_windows(const __grid_constant__ UnfoldParams p) {{
  unfold<{}, {}, {}>(p);
}}
}}
)",
                      32 * kUnfoldWarps, device_type(layer.inputs[0].dtype),
                      device_type(multiplied_input(layer).dtype), has_channels_inner(layer))};
}

std::unique_ptr<CudaKernel> make_unfolding_kernel(
    const Layer& layer, Function unfold,
    const std::function<std::unique_ptr<CudaKernel>(const Layer&)>& make_product) {
  return std::make_unique<UnfoldingKernel>(layer, std::move(unfold), make_product);
}

}  // namespace octavo::cuda::hopper
