// Conv, ConvInteger and ConvTranspose.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/window.h"

namespace octavo {
namespace {

int64_t groups_of(const Attributes& attributes) {
  const int64_t groups = attributes.integer("group", 1);
  if (groups < 1 || groups > kMaxExtent) invalid(fmt::format("it has {} groups", groups));
  return groups;
}

Shape convolved_shape(Inference& node, bool transposed) {
  const Value& input = *node.inputs[0];
  const Value& weights = *node.inputs[1];
  require_rank(input, 3, kAnyNumber);
  require_rank(weights, input.rank(), input.rank());
  const Sliding sliding =
      (transposed ? slide_transposed : slide_convolution)(node.attributes, input.shape, weights.shape);
  const int64_t groups = groups_of(node.attributes);
  const Dim& whole = weights.shape[0];
  const Dim grouped = weights.shape[1] * groups;
  if (product(weights.shape) == Dim(0)) invalid(fmt::format("the weights {} are empty", describe(weights)));
  if (whole.value() % groups != 0) {
    invalid(fmt::format("the weights {} do not divide into {} groups", describe(weights), groups));
  }
  agree(input.shape[1], transposed ? whole : grouped, node.assumptions,
        fmt::format("its input's channels to fit the weights {} with group={}", describe(weights), groups));
  return slid_shape(sliding, input.shape, transposed ? grouped : whole, node.assumptions);
}

template <bool kTransposed>
void infer_float(Inference& node) {
  const Value& input = *node.inputs[0];
  require_float(input);
  require_type(*node.inputs[1], input.dtype);
  set_output(node, input.dtype, convolved_shape(node, kTransposed));
  if (const Value* bias = optional_input(node, 2)) {
    require_type(*bias, input.dtype);
    require_vector(*bias, node.outputs[0].shape[1], node.assumptions);
  }
}

void infer_integer(Inference& node) {
  set_output(node, DType::kInt32, convolved_shape(node, false));
  for (size_t index = 0; index < 2; ++index) {
    const Value& codes = *node.inputs[index];
    if (!is_8bit(codes.dtype)) invalid(describe(codes) + " must be int8 or uint8");
    const Value* zero_point = optional_input(node, index + 2);
    if (!zero_point) continue;
    require_type(*zero_point, codes.dtype);
    if (index == 0) require_scalar(*zero_point);
    if (product(zero_point->shape) != Dim(1)) require_vector(*zero_point, codes.shape[0], node.assumptions);
  }
}

// Each element starts as its channel's bias.
std::vector<double> initial_sums(const Tensor& bias, const Tensor& output) {
  if (!bias) return std::vector<double>(output.size());
  Extents shape(output.rank() - 1, 1);
  shape[0] = bias.size();
  return to_doubles(broadcast_to(bias.reshaped(shape), output.shape()));
}

void convolve(const Attributes& attributes, Inputs inputs, const std::vector<double>& x,
              const std::vector<double>& w, const Tensor& bias, const Tensor& output) {
  const Extents& weights = inputs[1].shape();
  const Sliding sliding = slide_convolution(attributes, to_shape(inputs[0].shape()), to_shape(weights));
  const Lanes from = lanes_of(inputs[0].shape(), 1, 2);
  const Lanes to = lanes_of(output.shape(), 1, 2);
  const Lanes kernel = lanes_of(weights, 1, 2);
  const int64_t group_filters = to.length / groups_of(attributes);
  std::vector<double> sums = initial_sums(bias, output);
  std::vector<double> column(to.inner);
  Extents tap(sliding.size.size(), 0);
  for (int64_t t = 0; t < kernel.inner; ++t, next_index(tap, sliding.size)) {
    const Extents offsets = tap_offsets(sliding, tap, output.shape(), inputs[0].shape());
    for (int64_t n = 0; n < from.outer; ++n) {
      for (int64_t c = 0; c < from.length; ++c) {
        for (int64_t p = 0; p < to.inner; ++p) column[p] = offsets[p] < 0 ? 0 : x[from.at(n, c, offsets[p])];
        const int64_t first = c / kernel.length * group_filters;
        for (int64_t k = first; k < first + group_filters; ++k) {
          const double weight = w[kernel.at(k, c % kernel.length, t)];
          double* row = &sums[to.at(n, k, 0)];
          for (int64_t p = 0; p < to.inner; ++p) row[p] += weight * column[p];
        }
      }
    }
  }
  store(std::move(sums), output);
}

void reference_float(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  convolve(attributes, inputs, to_doubles(inputs[0]), to_doubles(inputs[1]), optional_input(inputs, 2),
           outputs[0]);
}

void reference_integer(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const auto less_zero_point = [&](size_t index) {
    const Tensor zero_point = optional_input(inputs, index + 2);
    if (!zero_point) return to_doubles(inputs[index]);
    Extents shape(inputs[index].rank(), 1);
    shape[0] = zero_point.size();
    return centered(inputs[index], zero_point.reshaped(shape));
  };
  convolve(attributes, inputs, less_zero_point(0), less_zero_point(1), {}, outputs[0]);
}

void reference_transposed(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents& weights = inputs[1].shape();
  const Sliding sliding = slide_transposed(attributes, to_shape(inputs[0].shape()), to_shape(weights));
  const Lanes from = lanes_of(inputs[0].shape(), 1, 2);
  const Lanes to = lanes_of(outputs[0].shape(), 1, 2);
  const Lanes kernel = lanes_of(weights, 1, 2);
  const int64_t group_channels = from.length / groups_of(attributes);
  const std::vector<double> x = to_doubles(inputs[0]);
  const std::vector<double> w = to_doubles(inputs[1]);
  std::vector<double> sums = initial_sums(optional_input(inputs, 2), outputs[0]);
  Extents tap(sliding.size.size(), 0);
  for (int64_t t = 0; t < kernel.inner; ++t, next_index(tap, sliding.size)) {
    const Extents offsets = tap_offsets(sliding, tap, inputs[0].shape(), outputs[0].shape());
    for (int64_t n = 0; n < from.outer; ++n) {
      for (int64_t c = 0; c < from.length; ++c) {
        for (int64_t k = 0; k < kernel.length; ++k) {
          const double weight = w[kernel.at(c, k, t)];
          double* image = &sums[to.at(n, c / group_channels * kernel.length + k, 0)];
          for (int64_t p = 0; p < from.inner; ++p) {
            if (offsets[p] >= 0) image[offsets[p]] += weight * x[from.at(n, c, p)];
          }
        }
      }
    }
  }
  store(std::move(sums), outputs[0]);
}

// Some exporters put the batch and the channels into output_shape too.
void import_transposed(Import& node) {
  const Extents shape = node.attributes.integers("output_shape", {});
  if (shape.size() > 2 && shape.size() == node.value(node.input(0)).shape.size()) {
    node.attributes.values["output_shape"] = Extents(shape.begin() + 2, shape.end());
  }
  node.keep();
}

}  // namespace

void define_convolutions(Catalog& catalog) {
  constexpr std::string_view kAttributes = "auto_pad dilations group kernel_shape pads strides";
  catalog.push_back({{"Conv", 2, 3, QuantRole::kProduct, infer_float<false>, reference_float}, kAttributes});
  catalog.push_back(
      {{"ConvInteger", 2, 4, QuantRole::kProduct, infer_integer, reference_integer}, kAttributes});
  catalog.push_back({{"ConvTranspose", 2, 3, QuantRole::kProduct, infer_float<true>, reference_transposed,
                      import_transposed},
                     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"});
}

}  // namespace octavo
