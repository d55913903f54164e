#include "ops/fused.h"

#include <cmath>
#include <numeric>

#include "ops/arithmetic.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void reference_rms_norm(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int rank = inputs[0].rank();
  const Lanes lanes = lanes_of(inputs[0].shape(), resolve_axis(attributes.integer("axis", -1), rank), rank);
  std::vector<double> y = to_doubles(inputs[0]);
  for (int64_t index = 0; index < lanes.outer; ++index) {
    const std::span<double> row = std::span(y).subspan(lanes.at(index, 0, 0), lanes.length);
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    const double root = std::sqrt(squares / static_cast<double>(row.size()) + attributes.real("epsilon", 0));
    for (double& x : row) x /= root;
  }
  store(std::move(y), outputs[0]);
}

void infer_attention(Inference& node) {
  for (const Value* input : std::span(node.inputs).first(3)) {
    require_float(*input);
    require_rank(*input, 4, 4);
  }
  Shape shape = node.inputs[0]->shape;
  const Shape &keys = node.inputs[1]->shape, &values = node.inputs[2]->shape;
  agree(shape[0], keys[0], node.assumptions, "its queries and keys to have one batch");
  agree(shape[0], values[0], node.assumptions, "its queries and values to have one batch");
  agree(keys[2], values[2], node.assumptions, "as many keys as values");
  if (const Value* mask = optional_input(node, 3)) {
    require_type(*mask, DType::kFloat32);
    require_rank(*mask, 4, 4);
    require_broadcasts_to(*mask, {shape[0], shape[1], shape[2], keys[2]}, node.assumptions);
  }
  shape[3] = values[3];
  set_output(node, node.inputs[0]->dtype, shape);
}

void normalize_scores(std::vector<double>& scores, bool zero_empty_rows) {
  const double largest = std::accumulate(scores.begin(), scores.end(), double{-INFINITY},
                                         [](double a, double b) { return b > a || b != b ? b : a; });
  if (zero_empty_rows && largest == -INFINITY) {
    std::ranges::fill(scores, 0);
    return;
  }
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - largest);
  for (double& score : scores) score /= total;
}

void round_probabilities(std::vector<double>& probabilities, const Tensor& scale, const Tensor& zero_point) {
  const float step = to_floats(scale)[0];
  const int zero = static_cast<int>(to_integers(zero_point)[0]);
  const int lowest = zero_point.dtype() == DType::kInt8 ? -128 : 0;
  for (double& p : probabilities)
    p = dequantize(quantize(static_cast<float>(p), 1 / step, zero, lowest, lowest + 255), step, zero);
}

void reference_attention(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents& shape = inputs[0].shape();
  const int64_t heads = shape[1], queries = shape[2], depth = shape[3];
  const int64_t groups = inputs[1].shape()[1], keys = inputs[1].shape()[2], width = inputs[2].shape()[3];
  const std::vector<double> q = to_doubles(inputs[0]), k = to_doubles(inputs[1]), v = to_doubles(inputs[2]);
  const Tensor mask = optional_input(inputs, 3) ? inputs[3] : Tensor(DType::kFloat32, {});
  const View masks = broadcast_view(mask, {shape[0], heads, queries, keys});
  const double scale = attributes.real("scale", 1);
  const int64_t causal = attributes.integer("causal", 0);
  const int64_t ahead = causal == 0 ? keys : causal == 1 ? 0 : keys - queries;

  std::vector<double> y(outputs[0].size()), weights(keys);
  for (int64_t row = 0; row < shape[0] * heads * queries; ++row) {
    const int64_t query = row % queries, head = row / queries % heads, sample = row / queries / heads;
    const int64_t first_key = (sample * groups + head / (heads / groups)) * keys;
    const double* x = q.data() + row * depth;
    const float* added =
        static_cast<const float*>(masks.data) + offset_of({sample, head, query, 0}, masks.strides);
    for (int64_t key = 0; key < keys; ++key) {
      const double dot = std::inner_product(x, x + depth, k.data() + (first_key + key) * depth, 0.0);
      // In FP32, where a mask of -3.4e38 swallows the score.
      weights[key] =
          key > query + ahead ? -INFINITY : static_cast<float>(dot * scale) + added[key * masks.strides[3]];
    }
    normalize_scores(weights, attributes.integer("zero_empty_rows", 0) != 0);
    if (optional_input(inputs, 4)) round_probabilities(weights, inputs[4], inputs[5]);
    for (int64_t key = 0; key < keys; ++key)
      for (int64_t c = 0; c < width; ++c)
        y[row * width + c] += weights[key] * v[(first_key + key) * width + c];
  }
  store(std::move(y), outputs[0]);
}

void infer_trim(Inference& node) {
  require_type(*node.inputs[1], DType::kInt64);
  require_scalar(*node.inputs[1]);
  Shape shape = node.inputs[0]->shape;
  shape[resolve_axis(node.attributes.integer("axis"), node.inputs[0]->rank())] = node.found_size();
  set_output(node, node.inputs[0]->dtype, shape);
}

void reference_trim(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  View kept = view_of(inputs[0]);
  int64_t& size = kept.shape[resolve_axis(attributes.integer("axis"), inputs[0].rank())];
  size = std::clamp<int64_t>(to_integers(inputs[1])[0], 0, size);
  outputs[0] = to_tensor(kept);
}

constexpr Operator kOperators[] = {
    {kRmsNorm, 1, 1, QuantRole::kFloat, infer_along_axis, reference_rms_norm},
    {kAttention, 3, 6, QuantRole::kFloat, infer_attention, reference_attention},
    {kTrim, 2, 2, QuantRole::kFloat, infer_trim, reference_trim},
};

}  // namespace

const Operator* find_fused_operator(std::string_view name) {
  const Operator* found = std::ranges::find(kOperators, name, &Operator::name);
  return found == std::end(kOperators) ? nullptr : found;
}

}  // namespace octavo
