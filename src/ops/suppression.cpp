// NonMaxSuppression. base/boxes.h has its arithmetic.
#include <algorithm>

#include "base/boxes.h"
#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/padded.h"
#include "ops/ranking.h"
#include "ops/rules.h"

namespace octavo {
namespace {

bool has_centred_boxes(const Attributes& attributes) {
  const int64_t form = attributes.integer("center_point_box", 0);
  if (form != 0 && form != 1) invalid(fmt::format("its center_point_box is {}", form));
  return form == 1;
}

void check_suppression(Inference& node) {
  const Value &boxes = *node.inputs[0], &scores = *node.inputs[1];
  has_centred_boxes(node.attributes);
  for (const Value* input : {&boxes, &scores}) {
    require_float(*input);
    require_rank(*input, 3, 3);
  }
  agree(boxes.shape[0], scores.shape[0], node.assumptions, "its boxes and its scores to have one batch size");
  agree(boxes.shape[1], scores.shape[2], node.assumptions, "a score for each box");
  agree(boxes.shape[2], 4, node.assumptions, "4 numbers for each box");
  for (size_t index = 2; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == nullptr) continue;
    require_scalar(*node.inputs[index]);
    index == 2 ? require_type(*node.inputs[index], DType::kInt64) : require_float(*node.inputs[index]);
  }
}

void infer_suppression(Inference& node) {
  check_suppression(node);
  set_output(node, DType::kInt64, {node.found_size(), 3});
}

void infer_padded_suppression(Inference& node) {
  check_suppression(node);
  const Shape& scores = node.inputs[1]->shape;
  const Value* limit = optional_input(node, 2);
  Dim most = limit != nullptr ? scores[2] : 0;
  if (limit != nullptr && limit->constant && to_integers(limit->constant)[0] < kMaxExtent)
    most = min_of(most, std::max<int64_t>(to_integers(limit->constant)[0], 0));
  set_output(node, DType::kInt64, {scores[0] * scores[1] * most, 3});
  node.outputs[1].dtype = DType::kInt64;
}

// Sample, class and box of each that is kept.
Extents surviving_boxes(const Attributes& attributes, Inputs inputs) {
  const int64_t limit = optional_input(inputs, 2) ? to_integers(inputs[2])[0] : 0;
  if (limit <= 0 || inputs[1].size() == 0) return {};
  const float most_overlap = optional_input(inputs, 3) ? to_floats(inputs[3])[0] : 0;
  const bool filters = static_cast<bool>(optional_input(inputs, 4)), centred = has_centred_boxes(attributes);
  const float least_score = filters ? to_floats(inputs[4])[0] : 0;
  const Tensor boxes = cast(inputs[0], DType::kFloat32), all_scores = cast(inputs[1], DType::kFloat32);
  const int64_t classes = all_scores.shape()[1], count = all_scores.shape()[2];
  Extents rows;
  std::vector<float> passing;
  std::vector<Ranked> candidates;
  std::vector<Box> kept;
  for (int64_t group = 0; group < all_scores.size() / count; ++group) {
    const float* scores = all_scores.values<float>().data() + group * count;
    passing.clear(), candidates.clear(), kept.clear();
    for (int64_t i = 0; i < count; ++i) {
      if (filters && !(scores[i] > least_score)) continue;
      passing.push_back(scores[i]);
      candidates.emplace_back(0, i);
    }
    const std::vector<uint64_t> keys = ascending_keys(float_tensor({std::ssize(passing)}, passing));
    for (size_t i = 0; i < keys.size(); ++i) candidates[i].first = ~keys[i];
    sort_least(candidates, candidates.size());
    for (size_t i = 0; i < candidates.size() && std::ssize(kept) < limit; ++i) {
      const float* numbers =
          boxes.values<float>().data() + (group / classes * count + candidates[i].second) * 4;
      const Box box = box_from(numbers[0], numbers[1], numbers[2], numbers[3], centred);
      if (std::ranges::any_of(kept,
                              [&](const Box& better) { return overlap_exceeds(better, box, most_overlap); }))
        continue;
      kept.push_back(box);
      rows.insert(rows.end(), {group / classes, group % classes, candidates[i].second});
    }
  }
  return rows;
}

void reference_suppression(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents rows = surviving_boxes(attributes, inputs);
  outputs[0] = integer_tensor({std::ssize(rows) / 3, 3}, rows);
}

void reference_padded_suppression(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents rows = surviving_boxes(attributes, inputs);
  std::ranges::copy(rows, outputs[0].values<int64_t>().begin());
  outputs[1].values<int64_t>()[0] = std::ssize(rows) / 3;
}

}  // namespace

const Operator& padded_suppression() {
  static constexpr Operator kPadded{
      kPaddedSuppression, 2, 5, QuantRole::kFloat, infer_padded_suppression, reference_padded_suppression};
  return kPadded;
}

void define_suppression(Catalog& catalog) {
  catalog.push_back({{"NonMaxSuppression", 2, 5, QuantRole::kFloat, infer_suppression, reference_suppression},
                     "center_point_box"});
}

}  // namespace octavo
