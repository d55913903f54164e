#include "backends/cuda/hopper/lowering.h"

#include "plan/gained_step.h"

namespace octavo::cuda::hopper {
namespace {

constexpr int kMostBorderClasses = 4096;

int floor_divide(int a, int b) { return a / b - (a % b < 0 ? 1 : 0); }

LoweredAxis lower_axis(const Product& product, int axis) {
  const Window2D& window = product.window;
  const int size = window.size[axis], stride = window.stride[axis], dilation = window.dilation[axis];
  const int pad = window.pad_before[axis];
  if (!product.transposed) {
    const auto cut_by = [&](int padding) { return std::clamp<int>(divide_up(padding, dilation), 0, size); };
    return {.taps = size,
            .stride = stride,
            .dilation = dilation,
            .start = -pad,
            .most_before = cut_by(pad),
            .most_after = cut_by(window.pad_after[axis])};
  }
  // Output o, with o + pad = m * stride + phase, sums input m - t times the weight at phase + t * stride.
  const int taps = (size - 1) * dilation / stride + 1, first = floor_divide(pad, stride);
  return {.taps = taps,
          .stride = 1,
          .dilation = 1,
          .start = first - (taps - 1),
          .phases = stride,
          .origin = first * stride - pad,
          .most_before = std::clamp(taps - 1 - first, 0, taps),
          .most_after = taps};
}

int passes_for(const Product& product) {
  int64_t passes = 1;
  for (const int zero : product.weight_zero)
    passes = std::max({passes, divide_up(127 - zero, 127), divide_up(128 + zero, 128)});
  return static_cast<int>(passes);
}

bool is_pointwise(const Layer& layer, const LoweredAxis& lowered, int axis) {
  const Product& product = *layer.as<Product>();
  if (lowered.taps != 1 || lowered.stride != 1 || product.window.pad_before[axis] != 0) return false;
  return product.transposed
             ? layer.outputs[0].shape[2 + axis] == layer.inputs[0].shape[2 + axis] * lowered.phases
             : product.window.pad_after[axis] == 0;
}

GeluCodes gelu_codes_of(const Lowered& problem) {
  // At finer steps than this, the cubic's error would change more than a few codes in a hundred. A gain hides
  // the step, but smoothing is there for tensors of wide range.
  constexpr float kFinestForCubic = 0.01f;
  const Layer& layer = problem.layer;
  const std::optional<GainedStep> found = gained_step(layer);
  if (layer.precision != Precision::kInt8 || layer.outputs.size() != 1 || !is_8bit(layer.outputs[0].dtype) ||
      problem.borders || problem.product.zero_point_input != kNone || !found)
    return GeluCodes::kNo;
  const Fn fn = found->step->fn;
  if (fn != Fn::kGelu) return fn == Fn::kGeluTanh ? GeluCodes::kTanh : GeluCodes::kNo;
  const bool fine = found->gains == kNone && layer.outputs[0].inverse_scale * kFinestForCubic > 1;
  return fine ? GeluCodes::kQuintic : GeluCodes::kCubic;
}

}  // namespace

int Lowered::source_tap(int tap, int phase) const {
  if (!product.transposed) return tap;
  const Window2D& window = product.window;
  const auto along = [&](const LoweredAxis& axis, int index, int axis_tap, int axis_phase) {
    const int offset = axis_phase + (axis.taps - 1 - axis_tap) * axis.phases, step = window.dilation[index];
    return offset % step == 0 && offset / step < window.size[index] ? offset / step : kNone;
  };
  const int row = along(y, 0, tap / x.taps, phase / x.phases);
  const int column = along(x, 1, tap % x.taps, phase % x.phases);
  return row == kNone || column == kNone ? kNone : row * window.size[1] + column;
}

Lowered lower(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const Operand& input = multiplied_input(layer);
  Lowered problem{.layer = layer,
                  .product = product,
                  .y = lower_axis(product, 0),
                  .x = lower_axis(product, 1),
                  .element_bytes = static_cast<int>(size_of(input.dtype)),
                  .passes = passes_for(product)};
  problem.pointwise = is_pointwise(layer, problem.y, 0) && is_pointwise(layer, problem.x, 1);
  problem.zero_point = is_8bit(input.dtype) && (input.zero_point != 0 || product.zero_point_input != kNone);
  problem.borders = problem.zero_point && !problem.packed() && !problem.pointwise &&
                    problem.y.border_classes() * problem.x.border_classes() > 1;
  problem.gelu_codes = gelu_codes_of(problem);

  size_t widest = 1;
  for (const Operand& output : layer.outputs) widest = std::max(widest, size_of(output.dtype));
  problem.steps = generate_steps(layer, widest == 1   ? "apply_for_codes"
                                        : widest == 2 ? "apply_for_halves"
                                                      : "octavo::apply");
  for (size_t i = 0; i < problem.steps.loads.size() && i < kMaxLoads; ++i) {
    const Operand& load = layer.inputs[problem.steps.loads[i]];
    if (spread_of(layer, load) != Spread::kImage) continue;
    problem.image_loads |= 1U << i;
    problem.image_bytes += static_cast<int>(size_of(load.dtype));
    widest = std::max(widest, size_of(load.dtype));
  }
  problem.span = static_cast<int>(64 / widest);
  problem.phase_filters = static_cast<int>(round_up(product.filters(), problem.phased() ? 16 : 1));
  while (problem.phased() && problem.phase_filters % problem.span != 0) problem.span /= 2;
  return problem;
}

bool is_tensor_core_precision(const Layer& layer) {
  return layer.precision == Precision::kInt8 || layer.precision == Precision::kFp16;
}

bool fits_im2col(const Product& product) {
  constexpr int kLargestOffset = 255;
  return std::ranges::all_of(std::array{0, 1}, [&](int index) {
    LoweredAxis axis = lower_axis(product, index);
    if (axis.reach() > kLargestOffset) return false;
    // Taps that fit into the padding after the input do not move the upper corner.
    const int padded =
        product.transposed ? 0 : std::min(product.window.pad_after[index] / axis.dilation, axis.taps - 1);
    axis.taps -= padded;
    axis.most_after -= padded;
    return axis.fits_im2col();
  });
}

bool is_covered(const Layer& layer) {
  const auto* product = layer.as<Product>();
  if (product == nullptr || !is_tensor_core_precision(layer) || product->weights.size() == 0) return false;
  if (product->depthwise() && !product->transposed) return false;
  if (product->packed && (!should_pack(layer) || size_of(layer.inputs[0].dtype) > 4)) return false;
  if (std::ranges::count(layer.outputs, DType::kBool, &Operand::dtype) > 0) return false;
  const Lowered problem = lower(layer);
  if (problem.borders &&
      int64_t{problem.y.border_classes()} * problem.x.border_classes() > kMostBorderClasses)
    return false;
  return problem.steps.loads.size() <= kMaxLoads && problem.span >= 16;
}

bool should_pack(const Layer& layer) {
  constexpr int kMostCellBytes = 128, kMostDepth = 2048;
  const auto* product = layer.as<Product>();
  if (product == nullptr || !is_tensor_core_precision(layer) || product->matrix || product->transposed ||
      product->groups > 1 || !has_few_channels(*product) || product->zero_point_input != kNone)
    return false;
  const LoweredAxis y = lower_axis(*product, 0), x = lower_axis(*product, 1);
  const int64_t cell_bytes =
      int64_t{y.stride} * x.stride * product->channels() * (layer.precision == Precision::kFp16 ? 2 : 1);
  const int64_t cells = int64_t{y.reach() / y.stride + 1} * (x.reach() / x.stride + 1);
  return cell_bytes <= kMostCellBytes &&
         cells * round_up(cell_bytes, 16) * passes_for(*product) <= kMostDepth;
}

Grid grid_of(const Lowered& problem, const View& output) {
  const Image image = image_of(problem.layer, output);
  return {image.batch, divide_up(image.height - problem.y.origin, problem.y.phases),
          divide_up(image.width - problem.x.origin, problem.x.phases)};
}

}  // namespace octavo::cuda::hopper
