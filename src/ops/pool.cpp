// MaxPool and AveragePool, and their global forms.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/window.h"

namespace octavo {
namespace {

bool counts_by_columns(const Attributes& attributes) { return attributes.integer("storage_order", 0) != 0; }

template <bool kAverage>
void infer_pool(Inference& node) {
  const Value& input = *node.inputs[0];
  (kAverage ? require_float : require_number)(input);
  require_rank(input, 3, kAnyNumber);
  node.attributes.integer("count_include_pad", 0);  // Refuses another type now, and not when it runs.
  counts_by_columns(node.attributes);
  const Sliding sliding = slide_pool(node.attributes, input.shape);
  set_output(node, input.dtype, slid_shape(sliding, input.shape, input.shape[1], node.assumptions));
  if (node.outputs.size() > 1) node.outputs[1] = {.dtype = DType::kInt64, .shape = node.outputs[0].shape};
}

template <bool kAverage>
void infer_global(Inference& node) {
  const Value& input = *node.inputs[0];
  (kAverage ? require_float : require_number)(input);
  require_rank(input, 3, kAnyNumber);
  Shape shape = input.shape;
  std::fill(shape.begin() + 2, shape.end(), Dim(1));
  set_output(node, input.dtype, shape);
}

double larger(double a, double b) { return b > a || b != b ? b : a; }

// From a pixel's offset in one channel of `image` to the same with the first spatial axis innermost.
int64_t offset_by_columns(int64_t offset, const Extents& image) {
  int64_t reversed = 0;
  for (size_t axis = image.size(); axis-- > 2; offset /= image[axis])
    reversed = reversed * image[axis] + offset % image[axis];
  return reversed;
}

template <bool kAverage>
void reference_pool(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Sliding sliding = slide_pool(attributes, to_shape(inputs[0].shape()));
  const bool count_padding = attributes.integer("count_include_pad", 0) != 0;
  const Lanes from = lanes_of(inputs[0].shape(), 0, 2);
  const Lanes to = lanes_of(outputs[0].shape(), 0, 2);
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(outputs[0].size(), kAverage ? 0 : -INFINITY);
  std::vector<double> counts(to.inner);
  Extents winners(outputs.size() > 1 ? y.size() : 0, -1);  // The first of equal maxima.
  Extents tap(sliding.size.size(), 0);
  do {
    const Extents offsets = tap_offsets(sliding, tap, outputs[0].shape(), inputs[0].shape());
    for (int64_t p = 0; p < to.inner; ++p) {
      if (offsets[p] >= 0 || (offsets[p] == kPadding && count_padding)) ++counts[p];
    }
    for (int64_t channel = 0; channel < to.length; ++channel) {
      for (int64_t p = 0; p < to.inner; ++p) {
        if (offsets[p] < 0) continue;
        double& result = y[to.at(0, channel, p)];
        const double element = x[from.at(0, channel, offsets[p])];
        if (!winners.empty() && (element > result || winners[to.at(0, channel, p)] < 0))
          winners[to.at(0, channel, p)] = offsets[p];
        result = kAverage ? result + element : larger(result, element);
      }
    }
  } while (next_index(tap, sliding.size));
  if (kAverage) {
    for (size_t i = 0; i < y.size(); ++i) y[i] /= std::max(counts[i % to.inner], 1.0);
  }
  const bool by_columns = counts_by_columns(attributes);
  for (int64_t i = 0; i < std::ssize(winners); ++i) {
    const int64_t offset =
        by_columns && winners[i] >= 0 ? offset_by_columns(winners[i], inputs[0].shape()) : winners[i];
    outputs[1].values<int64_t>()[i] = from.at(0, i / to.inner, offset);
  }
  store(std::move(y), outputs[0]);
}

template <bool kAverage>
void reference_global(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const Lanes from = lanes_of(inputs[0].shape(), 0, 2);
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(from.length, kAverage ? 0 : -INFINITY);
  for (int64_t channel = 0; channel < from.length; ++channel) {
    for (int64_t p = 0; p < from.inner; ++p) {
      const double element = x[from.at(0, channel, p)];
      y[channel] = kAverage ? y[channel] + element : larger(y[channel], element);
    }
    if (kAverage) y[channel] /= static_cast<double>(from.inner);
  }
  store(std::move(y), outputs[0]);
}

// Before opset 22, ONNX's own shape rule let ceil_mode add a window that starts beyond the data, though no
// runtime computes it. Leaving out a ceil_mode that changes nothing keeps the two in agreement.
void import_pool(Import& node) {
  const Value input = node.value(node.input(0));
  require_rank(input, 3, kAnyNumber);
  Attributes rounding_down = node.attributes;
  rounding_down.values.erase("ceil_mode");
  if (slide_pool(rounding_down, input.shape).output == slide_pool(node.attributes, input.shape).output) {
    node.attributes = rounding_down;
  }
  node.keep();
}

void import_max_pool(Import& node) {
  if (!node.wants(1)) node.take_integer("storage_order", 0);  // It concerns only the indices.
  import_pool(node);
}

// Rounding makes ties, which would change the indices.
bool max_pool_moves(const Graph& /*graph*/, const Node& node) { return node.outputs.size() == 1; }

}  // namespace

void define_pools(Catalog& catalog) {
  catalog.push_back({{"MaxPool", 1, 1, QuantRole::kMoves, infer_pool<false>, reference_pool<false>,
                      import_max_pool, nullptr, max_pool_moves},
                     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"});
  catalog.push_back(
      {{"AveragePool", 1, 1, QuantRole::kRequantizes, infer_pool<true>, reference_pool<true>, import_pool},
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"});
  catalog.push_back(
      {{"GlobalMaxPool", 1, 1, QuantRole::kMoves, infer_global<false>, reference_global<false>}});
  catalog.push_back(
      {{"GlobalAveragePool", 1, 1, QuantRole::kRequantizes, infer_global<true>, reference_global<true>}});
}

}  // namespace octavo
