// Layers for kernel tests, as the planner would make them. The batch is the free dimension "batch".
#pragma once

#include "plan/backend.h"

namespace octavo::testing {

enum class Fill {
  kRandom,
  kExtremes,
  kSmall
};  // kSmall: codes mostly near the zero point, as real ones are.

// How a tensor is stored. An 8-bit one gets a scale that spreads values of about 1 over its codes.
struct Format {
  DType dtype = DType::kUInt8;
  int zero_point = 0;
  int extra_pitch = 0;  // Channels between pixels that belong to other tensors, before alignment.
};

// `order` lists the axes from the outermost in memory; empty for row-major.
Operand make_operand(const Shape& shape, const Format& format, std::vector<int> order = {},
                     int alignment = 1);
// Channels last: axis 1 of a rank-4 shape unless `matrix` is set, else the last.
Operand make_image(const Shape& shape, const Format& format, const Backend& backend, bool matrix = false);

struct ProductSpec {
  int height = 1, width = 1, channels = 16, filters = 16;  // A matrix has `batch` times `height` rows.
  Window2D window;
  int groups = 1;
  bool matrix = false, transposed = false, weight_zero = false, runtime_zero_point = false;
  bool packed = false;  // The input is dense FP32 in the caller's memory, and `input` is what it becomes.
  Format input;         // Its type sets the precision.
  std::vector<Format> outputs = {{}};
  std::optional<Format> residual;
  float low = -INFINITY, high = INFINITY;  // A clip after the residual.
  bool folded = true;  // A single 8-bit output has inverse_scale 1. Clear it before adding steps.
  Fill weights = Fill::kRandom;
  uint32_t seed = 1;
};

// Square, padded by size / 2.
Window2D square_window(int size, int stride = 1);
Layer make_product(const ProductSpec& spec, const Backend& backend);
Layer make_pool(const Pool& pool, int height, int width, int channels, const Format& input,
                const std::vector<Format>& outputs, const Backend& backend);

// These append a step, and return the number of its value.
int add_apply(Layer& layer, Fn fn, std::array<int, 3> arguments, float alpha = 0, float beta = 0);
int add_constant(Layer& layer, float value);
int add_load(Layer& layer, Operand input);
// An input for add_load() that varies over the channels only.
Operand make_channel_vector(const Layer& layer);

}  // namespace octavo::testing
