// TfIdfVectorizer, on integers: how often each of a pool of n-grams occurs in each row.
#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/rules.h"

namespace octavo {
namespace {

struct GramPool {
  explicit GramPool(const Attributes& attributes)
      : mode(attributes.text("mode", "")),
        shortest(attributes.integer("min_gram_length")),
        longest(attributes.integer("max_gram_length")),
        most_skipped(attributes.integer("max_skip_count")) {
    if (mode != "TF" && mode != "IDF" && mode != "TFIDF") invalid("there is no mode " + quote(mode));
    if (shortest < 1 || longest < shortest || most_skipped < 0)
      invalid("its n-grams' lengths or skips are impossible");
    const Extents items = attributes.integers("pool_int64s"), indices = attributes.integers("ngram_indexes");
    Extents starts = attributes.integers("ngram_counts");
    starts.push_back(std::ssize(items));
    if (starts[0] < 0 || !std::ranges::is_sorted(starts)) invalid("its ngram_counts do not fit its pool");
    longest = std::min(longest, std::ssize(starts) - 1);
    size_t gram = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      for (int64_t at = starts[length - 1]; at + length <= starts[length]; at += length, ++gram) {
        if (gram >= indices.size()) invalid("it needs an index for each n-gram");
        columns[{items.begin() + at, items.begin() + at + length}] = indices[gram];
      }
    }
    for (const int64_t index : indices) {
      if (index < 0 || index >= kMaxExtent) invalid(fmt::format("it has the index {}", index));
      width = std::max(width, index + 1);
    }
    if (attributes.has("weights")) weights = attributes.reals("weights");
    if (!weights.empty() && std::ssize(weights) < width) invalid("it needs a weight for each index");
  }

  void count(std::span<const int64_t> row, float* counts) const {
    for (int64_t length = shortest; length <= longest; ++length) {
      Extents gram(length);
      const int64_t widest = length == 1 ? 1 : std::min(most_skipped, std::ssize(row)) + 1;
      for (int64_t stride = 1; stride <= widest; ++stride) {
        for (int64_t first = 0; first + (length - 1) * stride < std::ssize(row); ++first) {
          for (int64_t i = 0; i < length; ++i) gram[i] = row[first + i * stride];
          if (const auto found = columns.find(gram); found != columns.end()) ++counts[found->second];
        }
      }
    }
    for (int64_t i = 0; mode != "TF" && i < width; ++i)
      counts[i] =
          (mode == "IDF" ? std::min(counts[i], 1.0F) : counts[i]) * (weights.empty() ? 1 : weights[i]);
  }

  std::string mode;
  int64_t shortest, longest, most_skipped, width = 0;
  std::map<Extents, int64_t> columns;
  std::vector<float> weights;  // By column, as ONNX's reference and ONNX Runtime take them.
};

void infer_grams(Inference& node) {
  const Value& input = *node.inputs[0];
  if (input.dtype != DType::kInt32) require_type(input, DType::kInt64);
  require_rank(input, 1, 2);
  Shape shape = input.shape;
  shape.back() = GramPool(node.attributes).width;
  set_output(node, DType::kFloat32, shape);
}

void reference_grams(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const GramPool pool(attributes);
  const Extents items = to_integers(inputs[0]);
  const int64_t length = inputs[0].shape().back();
  for (int64_t row = 0; row * pool.width < outputs[0].size(); ++row)
    pool.count(std::span(items).subspan(row * length, length), &outputs[0].values<float>()[row * pool.width]);
}

}  // namespace

void define_ngrams(Catalog& catalog) {
  catalog.push_back(
      {{"TfIdfVectorizer", 1, 1, QuantRole::kFloat, infer_grams, reference_grams},
       "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s weights"});
}

}  // namespace octavo
