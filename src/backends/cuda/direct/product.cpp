#include <bit>
#include <utility>

#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/image.h"
#include "backends/cuda/direct/map.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

constexpr int kThreads = 256, kStepWords = 16;

// The outputs of one block.
struct Tile {
  int rows, filters;

  std::string name() const { return fmt::format("{}x{}", rows, filters); }
};

std::vector<Tile> tiles_for(const Layer& layer) {
  if (layer.as<Product>() == nullptr || !why_no_epilogue(layer).empty()) return {};
  return {{128, 128}, {128, 64}, {64, 64}, {16, 64}, {128, 32}, {128, 16}};
}

// How product.cuh cuts a layer's depth and filters.
struct Cut {
  int word_channels, chunks_per_tap, taps, depth_steps, group_filters, tiles_per_group;

  Cut(const Product& product, const Tile& tile)
      : word_channels(product.weights.dtype() == DType::kInt8 ? 4 : 1),
        chunks_per_tap(divide_up(product.group_channels(), 4 * word_channels)),
        taps(product.window.size[0] * product.window.size[1]),
        depth_steps(divide_up(int64_t{4} * taps * chunks_per_tap, kStepWords)),
        group_filters(product.filters() / product.groups),
        tiles_per_group(divide_up(group_filters, tile.filters)) {}
};

bool has_whole_chunks(const Product& product, const Cut& cut) {
  return product.group_channels() % (4 * cut.word_channels) == 0;
}

// [group][tile of filters][word of depth][filter in the tile]
std::vector<uint32_t> pack_weights(const Layer& layer, const Tile& tile) {
  const Product& product = *layer.as<Product>();
  const Cut cut(product, tile);
  const int64_t tile_words = int64_t{kStepWords} * cut.depth_steps * tile.filters;
  const std::vector<float> weights = float_weights(layer);
  std::vector<uint32_t> packed(tile_words * cut.tiles_per_group * product.groups);
  auto weight = weights.begin();
  for (int filter = 0; filter < product.filters(); ++filter) {
    const int group = filter / cut.group_filters, in_group = filter % cut.group_filters;
    uint32_t* column = &packed[(group * cut.tiles_per_group + in_group / tile.filters) * tile_words +
                               in_group % tile.filters];
    for (int64_t tap = 0; tap < cut.taps; ++tap) {
      uint32_t* first = column + tap * cut.chunks_per_tap * 4 * tile.filters;
      for (int64_t channel = 0; channel < product.group_channels(); ++channel, ++weight) {
        if (cut.word_channels == 1) {
          first[channel * tile.filters] = std::bit_cast<uint32_t>(*weight);
        } else {
          first[channel / 4 * tile.filters] |= (static_cast<int>(*weight) & 0xffU) << 8 * (channel % 4);
        }
      }
    }
  }
  return packed;
}

// The Map that converts the input of a Product with `packed` into an image in the workspace.
Layer packing_layer(const Layer& layer) {
  Operand image = *layer.as<Product>()->packed;
  image.shape = image.strides = layer.inputs[0].shape;
  const int channels = channel_axis(layer);
  image.strides[channels] = 1;
  Dim stride = round_up(layer.as<Product>()->channels(), 16 / size_of(image.dtype));
  for (int axis = static_cast<int>(image.shape.size()) - 1; axis >= 0; --axis) {
    if (axis == channels) continue;
    image.strides[axis] = stride;
    stride = stride * image.shape[axis];
  }
  // An input of the same type is multiplied as it is.
  Operand input = layer.inputs[0];
  if (input.dtype == image.dtype) {
    input.scale = image.inverse_scale = 1;
    input.zero_point = image.zero_point;
  }
  return {.name = layer.name, .inputs = {input}, .outputs = {image}};
}

View packed_view(const Layer& layer, const View& input, void* workspace) {
  const int channels = channel_axis(layer);
  View view{workspace, multiplied_input(layer).dtype, input.shape, Extents(input.shape.size(), 1)};
  int64_t stride = round_up(input.shape[channels], 16 / size_of(view.dtype));
  for (int axis = static_cast<int>(input.shape.size()) - 1; axis >= 0; --axis)
    if (axis != channels) view.strides[axis] = std::exchange(stride, stride * input.shape[axis]);
  return view;
}

class ProductKernel : public CudaKernel {
 public:
  ProductKernel(const Layer& layer, Tile tile, std::vector<Function> functions, const Device& device)
      : layer_(layer),
        tile_(tile),
        function_(functions[0]),
        steps_(generate_steps(layer)),
        filters_(layer, pack_weights(layer, tile), device) {
    if (!layer.as<Product>()->packed) return;
    packing_ = packing_layer(layer);
    pack_ = make_default_map(packing_, std::move(functions[1]));
  }

  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> /*outputs*/) const override {
    if (!pack_) return 0;
    const View view = packed_view(layer_, inputs[0], nullptr);
    const Image image = image_of(layer_, view);
    return image.pixels() * image.pitch * size_of(view.dtype);
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Product& product = *layer_.as<Product>();
    const View input = pack_ ? packed_view(layer_, call.inputs[0], call.workspace) : call.inputs[0];
    if (pack_) pack_->enqueue({pack_.get(), {call.inputs[0]}, {input}}, stream);
    const Cut cut(product, tile_);
    const Image output = image_of(layer_, call.outputs[0]);
    const int64_t filter_tiles = int64_t{cut.tiles_per_group} * product.groups;
    const ProductParams params{.window = make_windowing(layer_, product.window, input, call.outputs[0]),
                               .filters = filters_.bind(call),
                               .epilogue = make_epilogue(layer_, steps_, call),
                               .columns = Divisor::of(output.width),
                               .rows = Divisor::of(output.height),
                               .chunks_per_tap = Divisor::of(std::max(cut.chunks_per_tap, 1)),
                               .window_columns = Divisor::of(product.window.size[1]),
                               .tiles_per_group = Divisor::of(cut.tiles_per_group),
                               .filter_tiles = Divisor::of(filter_tiles),
                               .group_channels = product.group_channels(),
                               .group_filters = cut.group_filters,
                               .taps = cut.taps,
                               .depth_steps = cut.depth_steps,
                               .pixels = checked_count(layer_, output.pixels()),
                               .aligned = product.groups == 1};
    const int64_t blocks = checked_count(layer_, divide_up(output.pixels(), tile_.rows) * filter_tiles);
    stream.launch(function_, {.grid = {blocks, 1, 1}, .threads = kThreads}, params);
  }

 private:
  const Layer& layer_;
  Tile tile_;
  Function function_;
  StepCode steps_;
  DeviceFilters filters_;
  Layer packing_;
  std::unique_ptr<CudaKernel> pack_;
};

class ProductFamily : public Family {
  std::string_view name() const override { return "simt"; }
  bool last_resort() const override { return true; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    const Product* product = layer.as<Product>();
    if (product == nullptr) return {};
    std::vector<Tile> tiles = tiles_for(layer);
    if (tiles.empty()) return {.why_none = why_no_epilogue(layer)};
    const int64_t pixels = image_of(layer, view_of(layer.outputs[0], typical)).pixels();
    // A block pays for its multiply-adds, for its loads, and for the latency of a step.
    const auto cost = [&](const Tile& tile) {
      const int64_t blocks =
          divide_up(pixels, tile.rows) * Cut(*product, tile).tiles_per_group * product->groups;
      return divide_up(blocks, chip.multiprocessors) *
             (tile.rows * tile.filters + 24 * (tile.rows + tile.filters));
    };
    std::ranges::stable_sort(tiles, {}, cost);
    tiles.resize(2);
    return names_of(tiles);
  }

  std::vector<Source> sources(const Layer& layer, const std::string& tactic,
                              const Chip& /*chip*/) const override {
    const Tile tile = find_tactic(layer, tactic, tiles_for(layer));
    const Product& product = *layer.as<Product>();
    const Cut cut(product, tile);
    const StepCode steps = generate_steps(layer);
    const std::string config =
        epilogue_config(layer, steps) + filters_config(layer) + constant("kTileRows", tile.rows) +
        constant("kTileFilters", tile.filters) + constant("kTransposed", product.transposed) +
        constant("kWholeChunks", has_whole_chunks(product, cut)) +
        constant("kStoreWidth", product.groups == 1 || cut.group_filters % 4 == 0 ? 4 : 1);
    std::vector<Source> all = {
        instantiate({"product", "product", "ProductParams", kThreads, config, steps.text})};
    if (product.packed) all.push_back(default_map_source(packing_layer(layer)));
    return all;
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& tactic,
                                      std::vector<Function> functions, const Device& device) const override {
    return std::make_unique<ProductKernel>(layer, find_tactic(layer, tactic, tiles_for(layer)),
                                           std::move(functions), device);
  }
};

}  // namespace

const Family& product_family() {
  static const ProductFamily family;
  return family;
}

}  // namespace octavo::cuda
