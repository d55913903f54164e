#include "backends/cuda/stem/cells.h"

#include "backends/cuda/config.h"
#include "backends/cuda/family.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda::stem {
namespace {

// In bytes, or 0 if it is not known or too large for a Config.
int64_t fixed_stride(const Operand& source, int axis) {
  const Dim bytes = source.strides[axis] * static_cast<int64_t>(size_of(source.dtype));
  return bytes.is_constant() && std::abs(bytes.value()) <= INT32_MAX ? bytes.value() : 0;
}

// Whether the two floats in each row of a cell can be one load.
bool loads_pairs(const Layer& layer, const Cells& cells) {
  const Operand& source = layer.inputs[0];
  const auto is_even = [](const Dim& size) { return size.is_constant() && size.value() % 2 == 0; };
  return source.dtype == DType::kFloat32 && layer.as<Product>()->window.stride[1] == 2 &&
         cells.origin[1] % 2 == 0 && fixed_stride(source, 3) == 4 && is_even(source.offset) &&
         is_even(source.shape[3]) && std::all_of(source.strides.begin(), source.strides.begin() + 3, is_even);
}

}  // namespace

bool is_plain_convolution(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && layer.precision == Precision::kInt8 && !product->matrix &&
         !product->transposed && product->weight_zero.empty() && product->zero_point_input == kNone &&
         product->weights.size() > 0;
}

bool follows_directly(const Chain& chain, size_t link) {
  const Chain::Feed& feed = chain.feeds[link][0];
  if (feed.link != link - 1 || feed.offset != 0 || chain.stores[link - 1] != std::vector{kNone}) return false;
  const Operand &written = chain.links[link - 1].outputs[0], &read = chain.links[link].inputs[0];
  return is_8bit(written.dtype) && read.shape == written.shape && read.strides == written.strides;
}

std::optional<Cells> cells_of(const Layer& layer) {
  if (!is_plain_convolution(layer) || size_of(layer.inputs[0].dtype) > 4) return {};
  const Product& product = *layer.as<Product>();
  const Window2D& window = product.window;
  if (product.groups > 1 || product.channels() > 4 ||
      int64_t{window.stride[0]} * window.stride[1] * product.channels() > 16)
    return {};
  const auto taps = [&](int axis, int shift) {
    const int64_t reach = int64_t{window.size[axis] - 1} * window.dilation[axis] + shift;
    return round_up(reach / window.stride[axis] + 1, axis + 1);
  };
  // Each MMA's weights take four registers.
  constexpr int kMostTaps = 32;
  if (taps(0, 0) > kMostTaps || taps(0, 0) * taps(1, 0) > kMostTaps) return {};
  // Cells start at even columns where that takes no more taps.
  const int shift = taps(1, 1) == taps(1, 0) ? window.pad_before[1] & 1 : 0;
  return Cells{{static_cast<int>(taps(0, 0)), static_cast<int>(taps(1, 0))},
               {-window.pad_before[0], -window.pad_before[1] - shift}};
}

std::string cell_config(const Layer& layer, const Cells& cells) {
  const Product& product = *layer.as<Product>();
  const Operand& source = layer.inputs[0];
  return type_alias("Source", device_type(source.dtype)) + constant("kChannels", product.channels()) +
         constant("kStrideY", product.window.stride[0]) + constant("kStrideX", product.window.stride[1]) +
         constant("kTapsY", cells.taps[0]) + constant("kTapsX", cells.taps[1]) +
         constant("kChannelStride", fixed_stride(source, 1)) +
         constant("kRowStride", fixed_stride(source, 2)) +
         constant("kColumnStride", fixed_stride(source, 3)) + constant("kPairs", loads_pairs(layer, cells));
}

CellSource cell_source(const Layer& layer, const Cells& cells, const View& input) {
  CellSource source{.data = static_cast<const char*>(input.data),
                    .size = {static_cast<int>(checked_count(layer, input.shape[2])),
                             static_cast<int>(checked_count(layer, input.shape[3]))},
                    .origin = {cells.origin[0], cells.origin[1]},
                    .source_scale = layer.inputs[0].scale,
                    .source_zero = static_cast<float>(layer.inputs[0].zero_point),
                    .packing = quantizer_of(multiplied_input(layer))};
  for (int axis = 0; axis < 4; ++axis)
    source.strides[axis] = input.strides[axis] * static_cast<int64_t>(size_of(input.dtype));
  return source;
}

std::vector<int8_t> cell_weights(const Product& product, const Cells& cells) {
  const Window2D& window = product.window;
  const auto [height, width] = window.size;
  const auto [stride_y, stride_x] = window.stride;
  const int channels = product.channels();
  const std::span<int8_t> weights = product.weights.values<int8_t>();
  std::vector<int8_t> rows(int64_t{product.filters()} * cells.depth());
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t tap = i / channels, filter = tap / width / height;
    const int64_t y = tap / width % height * window.dilation[0] - window.pad_before[0] - cells.origin[0];
    const int64_t x = tap % width * window.dilation[1] - window.pad_before[1] - cells.origin[1];
    const int64_t cell = y / stride_y * cells.taps[1] + x / stride_x;
    const int64_t pixel = y % stride_y * stride_x + x % stride_x;
    rows[filter * cells.depth() + 16 * cell + pixel * channels + i % channels] = weights[i];
  }
  return rows;
}

std::vector<uint32_t> pack_left_operand(std::span<const int8_t> weights, int depth, int filters) {
  const int64_t slices = divide_up(depth, 32);
  std::vector<uint32_t> words(divide_up(filters, 16) * slices * 128);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t filter = i / depth, byte = i % depth;
    const int64_t lane = filter % 16 / 2 * 4 + byte % 16 / 4, word = byte % 32 / 16 * 2 + filter % 2;
    words[((filter / 16 * slices + byte / 32) * 32 + lane) * 4 + word] |=
        uint32_t{static_cast<uint8_t>(weights[i])} << 8 * (byte % 4);
  }
  return words;
}

}  // namespace octavo::cuda::stem
