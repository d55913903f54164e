#include "plan/reference_rows.h"

#include <numeric>

#include "plan/reference.h"

namespace octavo {
namespace {

using Values = std::vector<double>;

double sum_of(const Values& row) { return std::accumulate(row.begin(), row.end(), 0.0); }

// NaN wins, as in apply().
double extreme_of(const Values& row, Fn fn) {
  float extreme = fn == Fn::kMax ? -INFINITY : INFINITY;
  for (const double x : row) extreme = apply(fn, extreme, static_cast<float>(x), 0, 0, 0);
  return extreme;
}

void normalize(Values& row, bool centred, double epsilon) {
  const auto count = static_cast<double>(row.size());
  const double mean = centred ? sum_of(row) / count : 0;
  double squares = 0;
  for (const double x : row) squares += (x - mean) * (x - mean);
  for (double& x : row) x = (x - mean) / sqrt(squares / count + epsilon);
}

void softmax(Values& row, bool logarithm) {
  const double most = extreme_of(row, Fn::kMax);
  double sum = 0;
  for (const double x : row) sum += exp(x - most);
  for (double& x : row) x = logarithm ? x - most - log(sum) : exp(x - most) / sum;
}

void transform(const Row& op, Values& row) {
  using Kind = Row::Kind;
  if (op.kind <= Kind::kRmsNorm) return normalize(row, op.kind == Kind::kLayerNorm, op.epsilon);
  if (op.kind <= Kind::kLogSoftmax) return softmax(row, op.kind == Kind::kLogSoftmax);
  if (op.kind == Kind::kRunningSum) {
    std::partial_sum(row.begin(), row.end(), row.begin());
  } else if (op.kind <= Kind::kMean) {
    row = {sum_of(row) / (op.kind == Kind::kMean ? static_cast<double>(row.size()) : 1.0)};
  } else {
    row = {extreme_of(row, op.kind == Kind::kMax ? Fn::kMax : Fn::kMin)};
  }
}

// Calls `visit` with each position within `shape`.
template <class Visit>
void for_each_index(const Extents& shape, Visit visit) {
  if (element_count(shape) == 0) return;
  Extents index(shape.size());
  do {
    visit(index);
  } while (next_index(index, shape));
}

Values probabilities_of(const Attention& attention, Values scores) {
  if (attention.zero_empty_rows && extreme_of(scores, Fn::kMax) == -INFINITY) return Values(scores.size());
  softmax(scores, false);
  if (!attention.probabilities) return scores;
  for (double& p : scores) {
    uint8_t code = 0;
    store_element(*attention.probabilities, &code, 0, static_cast<float>(p));
    p = load_element(*attention.probabilities, &code, 0);
  }
  return scores;
}

}  // namespace

std::vector<float> row_results(const Layer& layer, const View& input) {
  const Row& op = *layer.as<Row>();
  Extents across = input.shape, along(input.shape.size(), 1);
  for (const int axis : op.axes) std::swap(across[axis], along[axis]);
  const Extents& shape = op.reduces() ? across : input.shape;
  const Extents strides = dense_strides(shape);
  std::vector<float> results(element_count(shape));
  for_each_index(across, [&](const Extents& start) {
    Values row;
    for_each_index(along, [&](const Extents& at) {
      row.push_back(load_element(layer.inputs[0], input.data,
                                 offset_of(start, input.strides) + offset_of(at, input.strides)));
    });
    transform(op, row);
    size_t next = 0;
    for_each_index(op.reduces() ? Extents(shape.size(), 1) : along, [&](const Extents& at) {
      results[offset_of(start, strides) + offset_of(at, strides)] = static_cast<float>(row[next++]);
    });
  });
  return results;
}

std::vector<float> attention_results(const Layer& layer, std::span<const View> inputs) {
  const Attention& attention = *layer.as<Attention>();
  const Extents& shape = inputs[0].shape;
  const int64_t heads = shape[1], queries = shape[2], depth = shape[3];
  const int64_t groups = inputs[1].shape[1], keys = inputs[1].shape[2], width = inputs[2].shape[3];
  const std::vector<float> q = to_floats(to_tensor(inputs[0])), k = to_floats(to_tensor(inputs[1])),
                           v = to_floats(to_tensor(inputs[2]));
  std::vector<float> results;
  for_each_index({shape[0], heads, queries}, [&](const Extents& at) {
    const float* query = q.data() + ((at[0] * heads + at[1]) * queries + at[2]) * depth;
    const int64_t first_key = (at[0] * groups + at[1] / (heads / groups)) * keys;
    const int64_t last_seen = attention.causal == Attention::Causal::kNo          ? keys
                              : attention.causal == Attention::Causal::kFromStart ? at[2]
                                                                                  : at[2] + keys - queries;
    Values scores(keys, -INFINITY);
    for (int64_t j = 0; j < keys && j <= last_seen; ++j) {
      const double dot = std::inner_product(query, query + depth, k.data() + (first_key + j) * depth, 0.0);
      auto score = static_cast<float>(dot * attention.scale);
      if (attention.mask != kNone) {
        const View& mask = inputs[attention.mask];
        score += static_cast<const float*>(mask.data)[offset_of({at[0], at[1], at[2], j}, mask.strides)];
      }
      scores[j] = score;
    }
    const Values weights = probabilities_of(attention, std::move(scores));
    Values sums(width);
    for (int64_t j = 0; j < keys; ++j)
      for (int64_t c = 0; c < width; ++c) sums[c] += weights[j] * v[(first_key + j) * width + c];
    for (const double sum : sums) results.push_back(static_cast<float>(sum));
  });
  return results;
}

}  // namespace octavo
