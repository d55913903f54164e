#include <bit>

#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/image.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

constexpr int kDepthwiseThreads = 128;

// The outputs of one thread.
struct DepthwiseTile {
  int rows, columns;

  std::string name() const { return fmt::format("{}x{}", rows, columns); }
};

bool is_integer(const Product& product) { return product.weights.dtype() == DType::kInt8; }

int row_words(const Product& product) {
  return static_cast<int>(divide_up(product.window.size[1], is_integer(product) ? 4 : 1));
}

// The rows of the window whose weights a thread holds at once.
int band_of(const Product& product) {
  const int height = product.window.size[0];
  return height * row_words(product) <= 14 ? height : 1;
}

std::array<int, 2> patch_of(const Product& product, const DepthwiseTile& tile) {
  const Window2D& window = product.window;
  return {(tile.rows - 1) * window.stride[0] + band_of(product),
          (tile.columns - 1) * window.stride[1] + window.size[1]};
}

std::vector<DepthwiseTile> depthwise_tiles(const Layer& layer) {
  constexpr int kWidestWindow = 64, kMostPatchRegisters = 80;
  const Product* product = layer.as<Product>();
  if (product == nullptr || !product->depthwise() || product->transposed || product->matrix ||
      product->packed || product->window.size[1] > kWidestWindow || !why_no_epilogue(layer).empty())
    return {};
  std::vector<DepthwiseTile> tiles = {{1, 1}};
  // Tall tiles beat wide ones: they need fewer addresses, and give a warp neighbouring pixels.
  for (const DepthwiseTile tile : {DepthwiseTile{1, 2}, {2, 2}, {4, 2}, {7, 2}, {1, 4}}) {
    const auto [rows, columns] = patch_of(*product, tile);
    if (rows * columns * size_of(layer.inputs[0].dtype) <= kMostPatchRegisters) tiles.push_back(tile);
  }
  return tiles;
}

// How many tiles cover an image: rows, then columns.
std::array<int64_t, 2> tile_counts(const Window2D& window, const DepthwiseTile& tile, const Image& output) {
  return {divide_up(output.height, tile.rows * window.dilation[0]) * window.dilation[0],
          divide_up(output.width, tile.columns * window.dilation[1]) * window.dilation[1]};
}

// Tiles share their borders through L1 only within a block, so a block should span several, and therefore
// not too many channels. Whole sectors of 32 bytes keep the accesses efficient.
int chunk_quads(int quads) {
  for (int chunk = 32; chunk >= 16 && quads > 48; chunk -= 8)
    if (quads % chunk == 0) return chunk;
  return quads;
}

// [window row][word of that row][channel]
std::vector<uint32_t> pack_weights(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const auto [height, width] = product.window.size;
  const int64_t channels = round_up(product.filters(), 4), words = row_words(product);
  const std::vector<float> weights = float_weights(layer);
  std::vector<uint32_t> packed(height * words * channels);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t channel = i / width / height, row = i / width % height, column = i % width;
    if (is_integer(product)) {
      const uint32_t byte = static_cast<int>(weights[i]) & 0xff;
      packed[(row * words + column / 4) * channels + channel] |= byte << 8 * (column % 4);
    } else {
      packed[(row * words + column) * channels + channel] = std::bit_cast<uint32_t>(weights[i]);
    }
  }
  return packed;
}

class DepthwiseKernel : public CudaKernel {
 public:
  DepthwiseKernel(const Layer& layer, DepthwiseTile tile, Function function, const Device& device)
      : layer_(layer),
        tile_(tile),
        function_(std::move(function)),
        steps_(generate_steps(layer)),
        filters_(layer, pack_weights(layer), device) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const Window2D& window = layer_.as<Product>()->window;
    const Image output = image_of(layer_, call.outputs[0]);
    const auto [rows, columns] = tile_counts(window, tile_, output);
    const int quads = static_cast<int>(divide_up(output.channels, 4));
    const DepthwiseParams params{.window = make_windowing(layer_, window, call.inputs[0], call.outputs[0]),
                                 .filters = filters_.bind(call),
                                 .epilogue = make_epilogue(layer_, steps_, call),
                                 .chunk_quads = Divisor::of(chunk_quads(quads)),
                                 .tile_columns = Divisor::of(columns),
                                 .tile_rows = Divisor::of(rows),
                                 .chunks = Divisor::of(quads / chunk_quads(quads)),
                                 .quads = quads,
                                 .threads = checked_count(layer_, output.batch * rows * columns * quads),
                                 .reverse = stream.take_reverse_turn()};
    stream.launch(
        function_,
        {.grid = {divide_up(params.threads, kDepthwiseThreads), 1, 1}, .threads = kDepthwiseThreads}, params);
  }

 private:
  const Layer& layer_;
  DepthwiseTile tile_;
  Function function_;
  StepCode steps_;
  DeviceFilters filters_;
};

class DepthwiseFamily : public StreamingFamily {
  std::string_view name() const override { return "depthwise"; }

  Candidates list(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    constexpr size_t kListed = 3;
    std::vector<DepthwiseTile> tiles = depthwise_tiles(layer);
    if (tiles.empty()) return {};
    const Product& product = *layer.as<Product>();
    const Image output = image_of(layer, view_of(layer.outputs[0], typical));
    // Roughly a thread's instructions, times the threads that a multiprocessor runs. Below a few hundred of
    // those, latency rules, and only the length of a thread counts.
    const auto cost = [&](const DepthwiseTile& tile) {
      const auto [rows, columns] = tile_counts(product.window, tile, output);
      const auto [patch_rows, patch_columns] = patch_of(product, tile);
      const int height = product.window.size[0];
      const int64_t length = 100 + 6 * patch_rows * patch_columns * height / band_of(product) +
                             tile.rows * tile.columns * (16 + 4 * height * row_words(product));
      const int64_t threads = output.batch * rows * columns * divide_up(output.channels, 4);
      return length * (threads / chip.multiprocessors + 400);
    };
    std::ranges::stable_sort(tiles, {}, cost);
    tiles.resize(std::min(tiles.size(), kListed));
    return names_of(tiles);
  }

  Source source(const Layer& layer, const std::string& tactic) const override {
    const DepthwiseTile tile = find_tactic(layer, tactic, depthwise_tiles(layer));
    const Product& product = *layer.as<Product>();
    const Window2D& window = product.window;
    const StepCode steps = generate_steps(layer);
    const std::string config =
        epilogue_config(layer, steps) + filters_config(layer) + constant("kRows", tile.rows) +
        constant("kColumns", tile.columns) + constant("kBand", band_of(product)) +
        constant("kHeight", window.size[0]) + constant("kWidth", window.size[1]) +
        constant("kStrideY", window.stride[0]) + constant("kStrideX", window.stride[1]) +
        constant("kDilationY", window.dilation[0]) + constant("kDilationX", window.dilation[1]);
    return instantiate({"depthwise", "depthwise", "DepthwiseParams", kDepthwiseThreads, config, steps.text});
  }

  std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& tactic, Function function,
                                   const Device& device) const override {
    return std::make_unique<DepthwiseKernel>(layer, find_tactic(layer, tactic, depthwise_tiles(layer)),
                                             std::move(function), device);
  }
};

}  // namespace

const Family& depthwise_family() {
  static const DepthwiseFamily family;
  return family;
}

}  // namespace octavo::cuda
