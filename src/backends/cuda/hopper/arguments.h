// The parts of ProductParams that do not depend on how a kernel cuts the product into tiles.
#pragma once

#include "backends/cuda/hopper/lowering.h"
#include "backends/cuda/launch.h"

namespace octavo::cuda::hopper {

GridAxis grid_axis(const LoweredAxis& axis, int64_t positions, int64_t input, int64_t output);

// The input to name in Stream::take_reverse_turn().
int followed_input(const Lowered& problem);

// For rows of 32, 64 or 128 bytes.
MapSwizzle swizzle_of(int row_bytes);

// These set params.input, for copies of `k` bytes from each of `rows` positions or from each pixel of a
// patch. The map counts in bytes whatever the type. It ends at the last channel, so the rest of a pixel reads
// as 0. map_rows() reads params.y and params.x.
void map_rows(const Lowered& problem, void* data, const Image& image, uint32_t k, uint32_t rows,
              ProductParams& params);
void map_patches(const Lowered& problem, void* data, const Image& image, uint32_t k, uint32_t width,
                 uint32_t height, ProductParams& params);

// Sets all that is only for the epilogue, but for the borders.
void describe_epilogue(const Lowered& problem, const Call& call, ProductParams& params);

}  // namespace octavo::cuda::hopper
