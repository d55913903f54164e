#include "backends/cuda/qkv/problem.h"

#include "backends/cuda/hopper/lowering.h"

namespace octavo::cuda::qkv {
namespace {

constexpr int kLargestHead = 128;

bool is_plain_projection(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && product->matrix && product->groups == 1 && !product->packed &&
         product->weight_zero.empty() && layer.outputs.size() == 1 &&
         layer.outputs[0].dtype == DType::kFloat16 && hopper::is_covered(layer) &&
         hopper::lower(layer).image_loads == 0;
}

// An axis of one position may have any stride.
bool steps_by(const Operand& operand, int axis, const Dim& stride) {
  return operand.shape[axis] == Dim(1) || operand.strides[axis] == stride;
}

int64_t head_stride(const Operand& part) { return part.shape[1] == Dim(1) ? 0 : part.strides[1].value(); }

// Whether each head of Q, K or V is a run of the product's filters, and each token one of its rows.
bool is_cut_from_rows(const Problem& problem, int index) {
  const Operand &part = problem.attending.layer.inputs[index], &result = problem.projection.outputs[0];
  const Chain::Feed& feed = problem.chain.feeds[1][index];
  if (feed.link != 0 || part.shape[0] != problem.sequences || part.shape[2] != problem.tokens ||
      part.shape[3] != Dim(problem.depth()) || !(part.shape[1] == Dim(1) || part.strides[1].is_constant()))
    return false;
  const Dim& pitch = result.strides[result.strides.size() - 2];
  const int64_t end = feed.offset + (part.shape[1].value() - 1) * head_stride(part) + problem.depth();
  return head_stride(part) >= 0 && end <= problem.projection.as<Product>()->filters() &&
         steps_by(part, 0, problem.tokens_outermost ? pitch : problem.tokens * pitch) &&
         steps_by(part, 2, problem.tokens_outermost ? problem.sequences * pitch : pitch);
}

}  // namespace

int Problem::input_bytes() const {
  return projection.as<Product>()->channels() * static_cast<int>(size_of(projection.inputs[0].dtype));
}

std::vector<int> Problem::filters() const {
  std::vector<int> filters;
  for (int head = 0; head < heads; ++head) {
    for (int index = 0; index < kParts; ++index) {
      const Operand& part = attending.layer.inputs[index];
      const int64_t first =
          chain.feeds[1][index].offset + head / (heads / part.shape[1].value()) * head_stride(part);
      for (int i = 0; i < depth(); ++i) filters.push_back(static_cast<int>(first + i));
    }
  }
  return filters;
}

std::optional<Problem> problem_of(const Layer& layer) {
  const auto* chain = layer.as<Chain>();
  if (chain == nullptr || chain->links.size() != 2) return {};
  const Layer &projection = chain->links[0], &attending = chain->links[1];
  const auto* attention = attending.as<Attention>();
  if (attention == nullptr || attending.precision != Precision::kFp16 || !(attention->scale > 0) ||
      projection.starts != kNone || attending.starts != kNone || chain->stores[0][0] != kNone ||
      (attention->mask != kNone && chain->feeds[1][attention->mask].link != kNone) ||
      !is_plain_projection(projection))
    return {};

  const Shape &queries = attending.inputs[0].shape, &result = projection.outputs[0].shape;
  Problem problem{*chain,
                  projection,
                  attention::problem_of(attending),
                  static_cast<int>(queries[1].value()),
                  queries[0],
                  queries[2],
                  false};
  if (problem.depth() % 16 != 0 || problem.depth() == 0 || problem.depth() > kLargestHead ||
      product({result.begin(), result.end() - 1}) != problem.sequences * problem.tokens)
    return {};
  for (const bool tokens_outermost : {false, true}) {
    problem.tokens_outermost = tokens_outermost;
    if (is_cut_from_rows(problem, kQueries) && is_cut_from_rows(problem, kKeys) &&
        is_cut_from_rows(problem, kValues))
      return problem;
  }
  return {};
}

}  // namespace octavo::cuda::qkv
