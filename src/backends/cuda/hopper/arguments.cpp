#include "backends/cuda/hopper/arguments.h"

#include <algorithm>
#include <array>
#include <bit>

namespace octavo::cuda::hopper {
namespace {

struct ImageBytes {
  std::array<uint64_t, 4> extents;
  std::array<uint64_t, 3> pitches;
};

ImageBytes bytes_of(const Lowered& problem, const Image& image) {
  const uint64_t bytes = image.channels * problem.element_bytes, pitch = image.pitch * problem.element_bytes;
  const uint64_t width = image.width, height = image.height, batch = image.batch;
  return {{bytes, width, height, batch}, {pitch, width * pitch, height * width * pitch}};
}

}  // namespace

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

// A residual is as a rule the larger of the two tensors that may still be in L2.
int followed_input(const Lowered& problem) {
  return problem.image_loads == 0 ? 0 : problem.steps.loads[std::countr_zero(problem.image_loads)];
}

MapSwizzle swizzle_of(int row_bytes) {
  return row_bytes == 128 ? MapSwizzle::k128 : row_bytes == 64 ? MapSwizzle::k64 : MapSwizzle::k32;
}

void map_rows(const Lowered& problem, void* data, const Image& image, uint32_t k, uint32_t rows,
              ProductParams& params) {
  const auto [extents, pitches] = bytes_of(problem, image);
  const uint32_t steps[] = {1, static_cast<uint32_t>(problem.x.stride),
                            static_cast<uint32_t>(problem.y.stride), 1};
  if (problem.pointwise) {
    const uint64_t whole[] = {extents[0], static_cast<uint64_t>(image.pixels())};
    const uint32_t box[] = {k, rows};
    return driver().encode_tiled(&params.input, MapType::kUInt8, 2, data, whole, pitches.data(), box, steps,
                                 MapInterleave::kNone, swizzle_of(static_cast<int>(k)), MapPromotion::k128,
                                 MapFill::kZero);
  }
  // The corners bound where a window may begin, as offsets from the first and the last pixel. They are
  // ordered {width, height}, although cuda.h says otherwise.
  const auto upper_corner = [](const GridAxis& axis) {
    return (static_cast<int>(axis.positions.value) - 1) * axis.stride + axis.start - (axis.input - 1);
  };
  const int lower[] = {params.x.start, params.y.start},
            upper[] = {upper_corner(params.x), upper_corner(params.y)};
  driver().encode_im2col(&params.input, MapType::kUInt8, 4, data, extents.data(), pitches.data(), lower,
                         upper, k, rows, steps, MapInterleave::kNone, swizzle_of(static_cast<int>(k)),
                         MapPromotion::k128, MapFill::kZero);
}

void map_patches(const Lowered& problem, void* data, const Image& image, uint32_t k, uint32_t width,
                 uint32_t height, ProductParams& params) {
  const auto [extents, pitches] = bytes_of(problem, image);
  const uint32_t stride = problem.x.stride;
  const uint32_t box[] = {k, width * stride, height, 1}, steps[] = {1, stride, 1, 1};
  driver().encode_tiled(&params.input, MapType::kUInt8, 4, data, extents.data(), pitches.data(), box, steps,
                        MapInterleave::kNone, swizzle_of(static_cast<int>(k)), MapPromotion::k128,
                        MapFill::kZero);
}

void describe_epilogue(const Lowered& problem, const Call& call, ProductParams& params) {
  const Layer& layer = problem.layer;
  const auto port = [&](const View& view, bool image) {
    const int64_t pitch = image ? image_of(layer, view).pitch : view.strides[channel_axis(layer)];
    return Port{static_cast<char*>(view.data), static_cast<int>(pitch * size_of(view.dtype))};
  };
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    params.stores[i] = port(call.outputs[i], true);
    params.quantizers[i] = quantizer_of(layer.outputs[i]);
  }
  for (size_t i = 0; i < problem.steps.loads.size(); ++i) {
    const int input = problem.steps.loads[i];
    params.loads[i] = port(call.inputs[input], (problem.image_loads >> i & 1) != 0);
    // Lines that an output overwrites are the ones to keep.
    params.loads[i].last_use = layer.inputs[input].last_use &&
                               std::ranges::count(call.outputs, call.inputs[input].data, &View::data) == 0;
  }
  params.constants = problem.steps.constants;
  params.filters = problem.product.filters();
  params.phase_filters = Divisor::of(problem.phase_filters);
  params.zero_point = multiplied_input(layer).zero_point;
  if (const int input = problem.product.zero_point_input; input != kNone)
    params.zero_point_at = call.inputs[input].data;
}

}  // namespace octavo::cuda::hopper
