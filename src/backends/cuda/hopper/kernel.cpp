#include "backends/cuda/hopper/kernel.h"

#include <bit>

#include "backends/cuda/hopper/weights.h"
#include "base/text.h"

namespace octavo::cuda::hopper {
namespace {

GridAxis grid_axis(const LoweredAxis& axis, int64_t positions, int64_t input, int64_t output) {
  return {.positions = Divisor::of(positions),
          .dilation = Divisor::of(axis.dilation),
          .phases = Divisor::of(axis.phases),
          .input = static_cast<int>(input),
          .output = static_cast<int>(output),
          .stride = axis.stride,
          .start = axis.start,
          .taps = axis.taps,
          .origin = axis.origin,
          .most_before = axis.most_before,
          .most_after = axis.most_after};
}

class ProductKernel : public CudaKernel {
 public:
  ProductKernel(const Lowered& problem, const Tactic& tactic, Function function, const Device& device)
      : problem_(problem),
        layer_(problem.layer),
        tactic_(tactic),
        tiling_(tiling_of(problem, tactic)),
        function_(std::move(function)) {
    // One allocation and one copy, since the tuner prepares every candidate.
    PackedConstants constants = pack_constants(problem, tactic);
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

  void enqueue(const Call& call, Stream& stream) const override {
    const Image input = image_of(layer_, call.inputs[0]), output = image_of(layer_, call.outputs[0]);
    const Grid grid = grid_of(problem_, call.outputs[0]);
    check_pixels(layer_, call.inputs[0],
                 input.pixels() == 0 ? 0 : std::max({input.pixels(), output.pixels(), grid.positions()}));
    const Schedule schedule = schedule_of(tactic_, tiling_, grid, stream.chip());
    const char* constants = static_cast<const char*>(constants_.get());
    const Product& product = problem_.product;
    const int streamed_weights =
        tactic_.resident ? 0 : schedule.stages * tactic_.burst * tactic_.n * tactic_.k;
    // A residual is as a rule the larger of the two tensors that may still be in L2.
    const int followed =
        problem_.image_loads == 0 ? 0 : problem_.steps.loads[std::countr_zero(problem_.image_loads)];
    ProductParams params{
        .y = grid_axis(problem_.y, grid.height, input.height, output.height),
        .x = grid_axis(problem_.x, grid.width, input.width, output.width),
        .rows = static_cast<int>(grid.positions()),
        .tiles = static_cast<int>(schedule.tiles),
        .stages = schedule.stages,
        .reverse = stream.take_reverse_turn(call, call.inputs[followed]),
        .evict_input = layer_.inputs[0].last_use,
        .evict_weights = product.matrix,
        .slots_at = tiling_.slots_at,
        .inboxes_at = tiling_.inboxes_at,
        .weights_at = tiling_.weights_at,
        .inputs_at = static_cast<int>(tiling_.weights_at + tiling_.resident_bytes + streamed_weights),
        .weights = constants,
        .columns = reinterpret_cast<const ColumnGroup*>(constants + columns_at_),

        .depth = tiling_.depth,
        .group_filters = Divisor::of(product.filters() / product.groups),
        .group_bytes = problem_.splits_groups() ? product.group_channels() * problem_.element_bytes : 0,
        .bursts = tiling_.bursts,
        .chunks = Divisor::of(tiling_.chunks),
        .taps_x = Divisor::of(tiling_.taps_x),
        .taps_y = Divisor::of(tiling_.taps_y),
        .copied_rows = static_cast<int>(tactic_.pairing == Pairing::kInputs
                                            ? tactic_.m()
                                            : std::min<int64_t>(tactic_.m(), grid.positions())),
        .tiles_y = Divisor::of(divide_up(grid.height, 8)),
        .tiles_x = Divisor::of(divide_up(grid.width, 8 * tactic_.mmas)),
        .borders = reinterpret_cast<const int*>(constants + borders_at_)};
    problem_.packed() ? describe_source(call.inputs[0], params)
                      : map_input(call.inputs[0].data, input, params);
    describe_epilogue(call, params);
    stream.launch(function_,
                  {.grid = {tiling_.columns, schedule.walkers, tactic_.split},
                   .threads = tactic_.threads(),
                   .shared_bytes = static_cast<int>(tiling_.shared_bytes(schedule.stages)),
                   .cluster = {tactic_.pairing == Pairing::kInputs ? 2 : 1,
                               tactic_.pairing == Pairing::kWeights ? 2 : 1, tactic_.split}},
                  params);
  }

 private:
  void describe_source(const View& source, ProductParams& params) const {
    params.source = static_cast<const char*>(source.data);
    for (int axis = 0; axis < 4; ++axis)
      params.source_strides[axis] = source.strides[axis] * static_cast<int64_t>(size_of(source.dtype));
    params.source_scale = layer_.inputs[0].scale;
    params.source_zero = static_cast<float>(layer_.inputs[0].zero_point);
    params.packing = quantizer_of(multiplied_input(layer_));
  }

  // The map counts in bytes whatever the type. It ends at the last channel, so the rest of a pixel reads as
  // 0.
  void map_input(void* data, const Image& image, ProductParams& params) const {
    const uint64_t bytes = image.channels * problem_.element_bytes,
                   pitch = image.pitch * problem_.element_bytes;
    const uint64_t width = image.width, height = image.height, batch = image.batch;
    const uint64_t extents[] = {bytes, width, height, batch};
    const uint64_t pitches[] = {pitch, width * pitch, height * width * pitch};
    const uint32_t k = tactic_.k, stride_x = problem_.x.stride, stride_y = problem_.y.stride;
    const uint32_t rows = params.copied_rows / (tactic_.pairing == Pairing::kInputs ? 2 : 1);
    const MapSwizzle swizzle = k == 128 ? MapSwizzle::k128 : k == 64 ? MapSwizzle::k64 : MapSwizzle::k32;
    const auto map_tiles = [&](std::span<const uint64_t> whole, std::array<uint32_t, 4> box) {
      const uint32_t steps[] = {1, stride_x, 1, 1};
      driver().encode_tiled(&params.input, MapType::kUInt8, whole.size(), data, whole.data(), pitches,
                            box.data(), steps, MapInterleave::kNone, swizzle, MapPromotion::k128,
                            MapFill::kZero);
    };
    if (tactic_.patch)
      return map_tiles(extents,
                       {k, tiling_.patch_width * stride_x, static_cast<uint32_t>(tiling_.patch_height), 1});
    if (problem_.pointwise) return map_tiles(std::array{bytes, batch * height * width}, {k, rows});

    // The corners bound where a window may begin, as offsets from the first and the last pixel. They are
    // ordered {width, height}, although cuda.h says otherwise.
    const auto upper_corner = [](const GridAxis& axis) {
      return (static_cast<int>(axis.positions.value) - 1) * axis.stride + axis.start - (axis.input - 1);
    };
    const int lower[] = {params.x.start, params.y.start},
              upper[] = {upper_corner(params.x), upper_corner(params.y)};
    const uint32_t steps[] = {1, stride_x, stride_y, 1};

    driver().encode_im2col(&params.input, MapType::kUInt8, 4, data, extents, pitches, lower, upper, k, rows,
                           steps, MapInterleave::kNone, swizzle, MapPromotion::k128, MapFill::kZero);
  }

  void describe_epilogue(const Call& call, ProductParams& params) const {
    const auto port = [&](const View& view, bool image) {
      const int64_t pitch = image ? image_of(layer_, view).pitch : view.strides[channel_axis(layer_)];
      return Port{static_cast<char*>(view.data), static_cast<int>(pitch * size_of(view.dtype))};
    };
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      params.stores[i] = port(call.outputs[i], true);
      params.quantizers[i] = quantizer_of(layer_.outputs[i]);
    }
    for (size_t i = 0; i < problem_.steps.loads.size(); ++i) {
      const int input = problem_.steps.loads[i];
      params.loads[i] = port(call.inputs[input], (problem_.image_loads >> i & 1) != 0);
      // Lines that an output overwrites are the ones to keep.
      params.loads[i].last_use = layer_.inputs[input].last_use &&
                                 std::ranges::count(call.outputs, call.inputs[input].data, &View::data) == 0;
    }
    params.constants = problem_.steps.constants;
    params.filters = problem_.product.filters();
    params.phase_filters = Divisor::of(problem_.phase_filters);
    params.zero_point = multiplied_input(layer_).zero_point;
    if (const int input = problem_.product.zero_point_input; input != kNone)
      params.zero_point_at = call.inputs[input].data;
  }

  const Lowered problem_;
  const Layer& layer_;
  const Tactic tactic_;
  const Tiling tiling_;
  const Function function_;
  std::shared_ptr<void> constants_;
  size_t columns_at_, borders_at_;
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

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device) {
  return std::make_unique<ProductKernel>(problem, tactic, std::move(function), device);
}

}  // namespace octavo::cuda::hopper
