#include "backends/cpu/dense/epilogue.h"

#include <numeric>

#include "backends/cpu/dense/source.h"
#include "backends/cpu/dense/subpixels.h"

namespace octavo::cpu::dense {
namespace {

constexpr int32_t kNoOffsets[kMaxColumns] = {};

constexpr auto kConsecutive = [] {
  std::array<int32_t, kMaxRows> pixels{};
  std::iota(pixels.begin(), pixels.end(), 0);
  return pixels;
}();

std::vector<float> padded(std::vector<float> values, int filters) {
  values.resize(filters + kMaxColumns);
  return values;
}

uint8_t flipped_code(const Operand& output, float y) {
  return quantize(y, output.inverse_scale, flipped_zero(output), 0, 255);
}

// None of these makes a value larger, so what converts safely before them does so after.
Activation activation_of(const Step& step) {
  if (step.fn == Fn::kLeakyRelu && fabsf(step.alpha) <= 1) return Activation::kLeakyRelu;
  return step.fn == Fn::kHardSwish  ? Activation::kHardSwish
         : step.fn == Fn::kGelu     ? Activation::kGelu
         : step.fn == Fn::kGeluTanh ? Activation::kGeluTanh
                                    : Activation::kNone;
}

}  // namespace

Epilogue::Epilogue(const Layer& layer, const Product& product, const Tactic& tactic, bool shifted)
    : layer_(layer),
      product_(product),
      scale_(padded(product_.scale, product_.filters())),
      bias_(padded(product_.bias, product_.filters())),
      constants_{.scale = scale_.data(), .bias = bias_.data(), .low = -INFINITY, .high = INFINITY},
      subpixels_(product.filters() / layer.as<Product>()->filters()),
      function_(product_.weights.dtype() == DType::kInt8 ? tactic.finishers->ints_to_floats
                                                         : tactic.finishers->floats_to_floats),
      to_floats_(function_) {
  if (layer.outputs[0].dtype == DType::kInt32) {
    function_ = tactic.finishers->ints_to_ints;
    return;
  }
  const std::optional<LinearSteps> linear = linear_steps(layer);
  const bool fused = subpixels_ == 1 && (linear ? fuse(*linear, *tactic.finishers, shifted)
                                                : fuse_activation(*tactic.finishers));
  constants_.by_steps = !fused;
  if (!fused || gains_ != kNone) steps_.emplace(layer, tactic.isa);
}

bool Epilogue::fuse_activation(const Finishers& finishers) {
  const std::optional<GainedStep> found = densely_gained_step(layer_);
  const Activation activation = found ? activation_of(*found->step) : Activation::kNone;
  if (activation == Activation::kNone || !is_8bit(layer_.outputs[0].dtype)) return false;
  // The quick GELU serves where its error is a small part of one code.
  constexpr double kLargestError = 1.0 / 32;
  double largest_gain = headroom({});
  if (activation >= Activation::kGelu)
    largest_gain = std::min(largest_gain, kLargestError / (kGeluError * layer_.outputs[0].inverse_scale));
  if ((found->gains == kNone && largest_gain < 1) || !fuse({}, finishers, true)) return false;
  constants_.activation = activation;
  constants_.slope = found->step->alpha;
  gains_ = found->gains;
  largest_gain_ = static_cast<float>(std::min(largest_gain, 1e9));
  return true;
}

bool Epilogue::fuse(const LinearSteps& steps, const Finishers& finishers, bool shifted) {
  const Operand& output = layer_.outputs[0];
  const bool ordered = steps.low <= steps.high;
  if (layer_.outputs.size() > 1 || !ordered) return false;
  Finish fused = constants_;
  if (steps.residual != kNone) {
    const Operand& residual = layer_.inputs[steps.residual];
    // The finishers read whole vectors.
    if (residual.external && product_.filters() / product_.groups % kPanel != 0) return false;
    if (!is_8bit(residual.dtype) && residual.dtype != DType::kFloat32) return false;
    fused.residual_kind = is_8bit(residual.dtype) ? Residual::kBytes : Residual::kFloats;
    fused.residual_scale = steps.residual_scale;
    fused.residual_flip = flip_of(residual);
    fused.residual_zero = flipped_zero(residual);
  }
  if (output.dtype == DType::kFloat32) {
    fused.low = steps.low;
    fused.high = steps.high;
  } else if (is_8bit(output.dtype) && fused.residual_kind != Residual::kFloats && headroom(steps) > 1) {
    fused.inverse_scale = output.inverse_scale;
    fused.flip = flip_of(output);
    fused.zero = flipped_zero(output);
    fused.lowest = flipped_code(output, steps.low);
    fused.highest = flipped_code(output, steps.high);
    fused.plain = !shifted && fused.inverse_scale == 1 &&
                  (fused.flip | fused.zero | fused.lowest | fused.residual_flip | fused.residual_zero) == 0;
    function_ = finishers.ints_to_bytes;
  } else {
    return false;
  }
  constants_ = fused;
  residual_ = steps.residual;
  return true;
}

// By what factor the results could grow, and still be neither NaN nor beyond int32. Above 1, that spares the
// finisher a clamp for each value.
double Epilogue::headroom(const LinearSteps& steps) const {
  const double inverse_scale = layer_.outputs[0].inverse_scale;
  if (product_.weights.dtype() != DType::kInt8 || !(inverse_scale > 1e-20)) return 0;
  const int64_t depth = product_.weights.size() / product_.filters();
  const double largest_sum = 255.0 * 255 * static_cast<double>(depth),
               largest_residual = 255.0 * fabsf(steps.residual_scale);
  double least = INFINITY;
  for (int filter = 0; filter < product_.filters(); ++filter) {
    const double largest = largest_sum * fabsf(scale_[filter]) + fabsf(bias_[filter]) + largest_residual;
    if (!(largest * inverse_scale < 0x1p30)) return 0;
    least = std::min(least, 0x1p30 / (largest * inverse_scale));
  }
  return least;
}

Finish Epilogue::bind(const Call& call) const {
  Finish bound = constants_;
  bound.output = call.outputs[0].data;
  bound.output_pitch = image_of(layer_, call.outputs[0]).pitch;
  if (residual_ != kNone) {
    bound.residual = call.inputs[residual_].data;
    bound.residual_pitch = image_of(layer_, call.inputs[residual_]).pitch;
  }
  if (gains_ != kNone) {
    bound.gains = static_cast<const float*>(call.inputs[gains_].data);
    bound.by_steps = !gains_within(call.inputs[gains_], product_.filters(), largest_gain_);
  }
  return bound;
}

void Epilogue::finish(const Call& call, const Finish& bound, Sums sums) const {
  if (!sums.offsets) sums.offsets = kNoOffsets;
  if (bound.by_steps) return finish_by_steps(call, bound, sums);
  if (!sums.pixels) sums.pixels = kConsecutive.data();
  function_(bound, sums);
  if (call.outputs.size() == 1) return;
  Finish second = bound;  // Only INT32 sums come here with two stores.
  second.output = call.outputs[1].data;
  second.output_pitch = image_of(layer_, call.outputs[1]).pitch;
  sums.meanwhile = nullptr;
  function_(second, sums);
}

void Epilogue::finish_by_steps(const Call& call, const Finish& bound, const Sums& sums) const {
  alignas(64) float values[kMaxRows * kMaxColumns + kPanel];
  // The tile has columns of its own, counted from 0.
  Finish to_tile = bound;
  to_tile.scale += sums.first_column;
  to_tile.bias += sums.first_column;
  to_tile.output = values;
  to_tile.output_pitch = sums.columns;
  to_floats_(to_tile,
             {sums.values, sums.rows, sums.columns, 0, 0, kConsecutive.data(), sums.offsets, sums.meanwhile});
  if (subpixels_ == 1)
    return steps_->finish(call, {values, sums.columns, sums.rows, sums.first_column, sums.columns,
                                 sums.first_pixel, sums.pixels});
  // The same floats, as one shorter row for each subpixel.
  int32_t pixels[kMaxRows * kMaxColumns];
  const int64_t first = list_subpixels(layer_.as<Product>()->window, call.inputs[0].shape[3],
                                       sums.first_pixel, sums.rows, pixels);
  const int filters = sums.columns / subpixels_;
  steps_->finish(call, {values, filters, int64_t{sums.rows} * subpixels_, 0, filters, first, pixels});
}

}  // namespace octavo::cpu::dense
