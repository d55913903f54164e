// BatchNormalization, InstanceNormalization, LayerNormalization and LRN.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/spelled_norms.h"

namespace octavo {
namespace {

float epsilon_of(const Attributes& attributes) { return attributes.real("epsilon", 1e-5F); }

// For the two whose parameters all have an element for each channel.
void infer_per_channel(Inference& node) {
  const Value& input = *node.inputs[0];
  require_float(input);
  require_rank(input, 2, kAnyNumber);
  epsilon_of(node.attributes);
  for (const Value* parameter : std::span(node.inputs).subspan(1)) {
    require_float(*parameter);
    require_vector(*parameter, input.shape[1], node.assumptions);
  }
  set_output(node, input.dtype, input.shape);
}

void reference_batch(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Lanes lanes = lanes_of(inputs[0].shape(), 1, 2);
  const std::vector<double> scale = to_doubles(inputs[1]);
  const std::vector<double> bias = to_doubles(inputs[2]);
  const std::vector<double> mean = to_doubles(inputs[3]);
  const std::vector<double> variance = to_doubles(inputs[4]);
  std::vector<double> y = to_doubles(inputs[0]);
  for (int64_t c = 0; c < lanes.length; ++c) {
    const double factor = scale[c] / std::sqrt(variance[c] + epsilon_of(attributes));
    for (int64_t n = 0; n < lanes.outer; ++n) {
      for (double& x : std::span(&y[lanes.at(n, c, 0)], lanes.inner)) x = (x - mean[c]) * factor + bias[c];
    }
  }
  store(std::move(y), outputs[0]);
}

void import_batch(Import& node) {
  if (node.take_integer("spatial", 1) == 0 && node.value(node.input(1)).rank() != 1) {
    unsupported("BatchNormalization with spatial=0");
  }
  // Before opset 14, listing the statistics among the outputs is what asks for training.
  const bool tests = node.take_integer("is_test", 0) != 0;
  if (node.take_integer("training_mode", 0) != 0 || (node.opset() < 14 && !tests && node.has_output(1)))
    return import_training_batch_norm(node);
  node.take_real("momentum", 0);
  node.keep();
}

// Brings the axes from `first` on to mean 0 and variance 1, then applies a scale and an optional bias.
void standardize(const Tensor& input, int first, double epsilon, const Tensor& scale, const Tensor& bias,
                 const Tensor& output) {
  const Lanes lanes = lanes_of(input.shape(), first, input.rank());
  std::vector<double> y = to_doubles(input);
  for (int64_t index = 0; index < lanes.outer; ++index) {
    const std::span<double> row(&y[lanes.at(index, 0, 0)], lanes.length);
    double mean = 0;
    double variance = 0;
    for (const double x : row) mean += x / static_cast<double>(row.size());
    for (const double x : row) variance += (x - mean) * (x - mean) / static_cast<double>(row.size());
    for (double& x : row) x = (x - mean) / std::sqrt(variance + epsilon);
  }
  const std::vector<double> factors = to_doubles(broadcast_to(scale, input.shape()));
  for (size_t i = 0; i < y.size(); ++i) y[i] *= factors[i];
  if (bias) {
    const std::vector<double> addends = to_doubles(broadcast_to(bias, input.shape()));
    for (size_t i = 0; i < y.size(); ++i) y[i] += addends[i];
  }
  store(std::move(y), output);
}

void reference_instance(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  Extents channels(inputs[0].rank() - 1, 1);
  channels[0] = inputs[1].size();
  standardize(inputs[0], 2, epsilon_of(attributes), inputs[1].reshaped(channels),
              inputs[2].reshaped(channels), outputs[0]);
}

void infer_layer(Inference& node) {
  const Value& input = *node.inputs[0];
  require_float(input);
  resolve_axis(node.attributes.integer("axis", -1), input.rank());
  epsilon_of(node.attributes);
  for (const Value* parameter : std::span(node.inputs).subspan(1)) {
    if (!parameter) continue;
    require_type(*parameter, input.dtype);
    require_broadcasts_to(*parameter, input.shape, node.assumptions);
  }
  set_output(node, input.dtype, input.shape);
}

void reference_layer(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  standardize(inputs[0], resolve_axis(attributes.integer("axis", -1), inputs[0].rank()),
              epsilon_of(attributes), inputs[1], optional_input(inputs, 2), outputs[0]);
}

struct LocalResponse {
  int64_t size;
  double alpha, beta, bias;
};

LocalResponse local_response_of(const Attributes& attributes) {
  const int64_t size = attributes.integer("size");
  if (size < 1 || size > kMaxExtent) invalid(fmt::format("its size is {}", size));
  return {size, attributes.real("alpha", 1e-4F), attributes.real("beta", 0.75F), attributes.real("bias", 1)};
}

void infer_local(Inference& node) {
  local_response_of(node.attributes);
  infer_per_channel(node);
}

void reference_local(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const auto [size, alpha, beta, bias] = local_response_of(attributes);
  const Lanes lanes = lanes_of(inputs[0].shape(), 1, 2);
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(x.size());
  for (int64_t i = 0; i < inputs[0].size(); ++i) {
    const int64_t channel = i / lanes.inner % lanes.length;
    const int64_t last = std::min(size / 2, lanes.length - 1 - channel);
    double squares = 0;
    for (int64_t step = -std::min((size - 1) / 2, channel); step <= last; ++step) {
      squares += x[i + step * lanes.inner] * x[i + step * lanes.inner];
    }
    y[i] = x[i] / std::pow(bias + alpha / static_cast<double>(size) * squares, beta);
  }
  store(std::move(y), outputs[0]);
}

}  // namespace

void define_normalizations(Catalog& catalog) {
  catalog.push_back({{"BatchNormalization", 5, 5, QuantRole::kRequantizes, infer_per_channel, reference_batch,
                      import_batch},
                     "epsilon"});
  catalog.push_back(
      {{"InstanceNormalization", 3, 3, QuantRole::kFloat, infer_per_channel, reference_instance}, "epsilon"});
  catalog.push_back(
      {{"LayerNormalization", 2, 3, QuantRole::kFloat, infer_layer, reference_layer, import_layer_norm},
       "axis epsilon stash_type"});
  catalog.push_back({{"LRN", 1, 1, QuantRole::kFloat, infer_local, reference_local}, "alpha beta bias size"});
}

}  // namespace octavo
