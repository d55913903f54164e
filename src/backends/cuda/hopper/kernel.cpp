#include "backends/cuda/hopper/kernel.h"

#include "backends/cuda/hopper/arguments.h"
#include "backends/cuda/hopper/weights.h"
#include "backends/cuda/packing/family.h"
#include "base/text.h"

namespace octavo::cuda::hopper {
namespace {

class ProductKernel : public CudaKernel {
 public:
  ProductKernel(const Lowered& problem, const Tactic& tactic, Function function, const Device& device)
      : problem_(problem),
        layer_(problem.layer),
        tactic_(tactic),
        tiling_(tiling_of(problem, tactic)),
        function_(std::move(function)),
        arguments_(problem, tactic, device) {}

  void enqueue(const Call& call, Stream& stream) const override {
    ProductParams params = arguments_.bind(call, stream);
    const Grid grid = grid_of(problem_, call.outputs[0]);
    const Schedule schedule = schedule_of(tactic_, tiling_, grid, stream.chip());
    const int streamed_weights =
        tactic_.resident ? 0 : schedule.stages * tactic_.burst * tactic_.n * tactic_.k;
    params.tiles = static_cast<int>(schedule.tiles), params.stages = schedule.stages;
    params.slots_at = tiling_.slots_at, params.inboxes_at = tiling_.inboxes_at;
    params.weights_at = tiling_.weights_at;
    params.inputs_at = static_cast<int>(tiling_.weights_at + tiling_.resident_bytes + streamed_weights);
    params.copied_rows =
        tactic_.pairing == Pairing::kInputs ? tactic_.m() : std::min(tactic_.m(), params.rows);
    params.tiles_y = Divisor::of(divide_up(grid.height, 8));
    params.tiles_x = Divisor::of(divide_up(grid.width, 8 * tactic_.mmas));
    problem_.packed() ? describe_source(call.inputs[0], params)
                      : map_input(call.inputs[0].data, image_of(layer_, call.inputs[0]), params);
    stream.launch(function_,
                  {.grid = {tiling_.columns, schedule.walkers, tactic_.split},
                   .threads = tactic_.threads(),
                   .shared_bytes = shared_bytes(schedule.stages, stream.chip()),
                   .cluster = {tactic_.pairing == Pairing::kInputs ? 2 : 1,
                               tactic_.pairing == Pairing::kWeights ? 2 : 1, tactic_.split}},
                  params);
  }

 private:
  // The rows of a packed operand overlap, and end within their plane. But compute-sanitizer checks 64 rows
  // of 32 bytes end to end from the operand's start, so the last plane gets room for those.
  int shared_bytes(int stages, const Chip& chip) const {
    constexpr int64_t kOperandBytes = int64_t{64} * 32;
    const int64_t last_cell = int64_t{tiling_.taps_y - 1} * tiling_.patch_width + tiling_.taps_x - 1 +
                              int64_t{8} * (tactic_.mmas - 1);
    const int64_t tail =
        problem_.packed() ? std::max<int64_t>(16 * last_cell + kOperandBytes - tiling_.plane_bytes, 0) : 0;
    return static_cast<int>(
        std::min<int64_t>(tiling_.shared_bytes(stages) + tail, chip.shared_bytes_per_block));
  }

  void describe_source(const View& source, ProductParams& params) const {
    params.source = static_cast<const char*>(source.data);
    for (int axis = 0; axis < 4; ++axis)
      params.source_strides[axis] = source.strides[axis] * static_cast<int64_t>(size_of(source.dtype));
    params.source_scale = layer_.inputs[0].scale;
    params.source_zero = static_cast<float>(layer_.inputs[0].zero_point);
    params.packing = quantizer_of(multiplied_input(layer_));
  }

  void map_input(void* data, const Image& image, ProductParams& params) const {
    if (tactic_.patch)
      return map_patches(problem_, data, image, tactic_.k, tiling_.patch_width, tiling_.patch_height, params);
    map_rows(problem_, data, image, tactic_.k,
             params.copied_rows / (tactic_.pairing == Pairing::kInputs ? 2 : 1), params);
  }

  const Lowered problem_;
  const Layer& layer_;
  const Tactic tactic_;
  const Tiling tiling_;
  const Function function_;
  const ProductArguments arguments_;
};

}  // namespace

void check_pixels(const Layer& layer, const View& input, int64_t pixels) {
  // The kernels count pixels in 32 bits, and run some tiles past the end.
  constexpr int64_t kMostPixels = int64_t{2047} << 20;
  if (pixels == 0 || pixels > kMostPixels)
    refuse(fmt::format("layer {} has an input of {}, which is empty or too large for the GPU's kernels",
                       quote(layer.name), shape_text(input.shape)),
           "give it between 1 and two thousand million pixels or rows at a time");
}

ProductArguments::ProductArguments(const Lowered& problem, const Tactic& tactic, const Device& device)
    : ProductArguments(problem, tiling_of(problem, tactic), pack_constants(problem, tactic), device) {}

ProductArguments::ProductArguments(const Lowered& problem, const Tiling& tiling, PackedConstants constants,
                                   const Device& device)
    : problem_(problem), tiling_(tiling) {
  // One allocation and one copy, since the tuner prepares every candidate.
  std::vector<uint8_t>& bytes = constants.weights;
  const auto append = [&](const auto& values) {
    const auto* first = reinterpret_cast<const uint8_t*>(values.data());
    const size_t offset = bytes.size();
    bytes.insert(bytes.end(), first, first + std::span(values).size_bytes());
    return offset;
  };
  columns_at_ = append(constants.columns);
  borders_at_ = append(constants.borders);
  constants_ = device.upload(bytes);
}

ProductParams ProductArguments::bind(const Call& call, Stream& stream) const {
  const Layer& layer = problem_.layer;
  const Product& product = problem_.product;
  const Image input = image_of(layer, call.inputs[0]), output = image_of(layer, call.outputs[0]);
  const Grid grid = grid_of(problem_, call.outputs[0]);
  check_pixels(layer, call.inputs[0],
               input.pixels() == 0 ? 0 : std::max({input.pixels(), output.pixels(), grid.positions()}));
  const char* constants = static_cast<const char*>(constants_.get());
  ProductParams params{
      .y = grid_axis(problem_.y, grid.height, input.height, output.height),
      .x = grid_axis(problem_.x, grid.width, input.width, output.width),
      .rows = static_cast<int>(grid.positions()),
      .reverse = stream.take_reverse_turn(call, call.inputs[followed_input(problem_)]),
      .evict_input = layer.inputs[0].last_use,
      .evict_weights = product.matrix,
      .weights = constants,
      .columns = reinterpret_cast<const ColumnGroup*>(constants + columns_at_),
      .depth = tiling_.depth,
      .group_filters = Divisor::of(product.filters() / product.groups),
      .group_bytes = problem_.splits_groups() ? product.group_channels() * problem_.element_bytes : 0,
      .bursts = tiling_.bursts,
      .chunks = Divisor::of(tiling_.chunks),
      .taps_x = Divisor::of(tiling_.taps_x),
      .taps_y = Divisor::of(tiling_.taps_y),
      .borders = reinterpret_cast<const int*>(constants + borders_at_)};
  params.token_count = token_count(layer, call);
  describe_epilogue(problem_, call, params);
  return params;
}

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device) {
  return std::make_unique<ProductKernel>(problem, tactic, std::move(function), device);
}

}  // namespace octavo::cuda::hopper
