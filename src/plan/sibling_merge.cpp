#include "plan/sibling_merge.h"

#include <cstring>

#include "base/text.h"
#include "plan/memory.h"
#include "plan/places.h"

namespace octavo {
namespace {

Shape strides_at_pitch(const Layer& layer, int64_t pitch) {
  Shape shape = layer.outputs[0].shape;
  shape[channel_axis(layer)] = pitch;
  return strides_for(shape, image_order(layer));
}

bool varies(const std::vector<float>& values) {
  return std::ranges::count(values, values[0]) != std::ssize(values);
}

// Gives the layer another input, with these values along its channels.
Step load_of_channels(Plan& plan, Layer& merged, const std::vector<float>& values) {
  const Tensor constant = float_tensor({std::ssize(values)}, values);
  const Shape& shape = merged.outputs[0].shape;
  Operand vector{.name = merged.name + "/channels",
                 .shape = shape,
                 .strides = Shape(shape.size()),
                 .storage = static_cast<int>(plan.storages.size())};
  vector.strides[channel_axis(merged)] = 1;
  plan.storages.push_back({.kind = Storage::Kind::kConstant,
                           .bytes = static_cast<int64_t>(constant.bytes()),
                           .constant = constant});
  merged.inputs.push_back(vector);
  return {.kind = Step::Kind::kLoad, .input = static_cast<int>(merged.inputs.size()) - 1};
}

void spread_constants(Plan& plan, Layer& merged, const Siblings& set) {
  for (size_t step = 0; step < merged.steps.size(); ++step) {
    std::vector<float> values;
    for (const size_t i : set.layers)
      values.insert(values.end(), plan.layers[i].as<Product>()->filters(), plan.layers[i].steps[step].alpha);
    if (merged.steps[step].kind == Step::Kind::kConstant && varies(values))
      merged.steps[step] = load_of_channels(plan, merged, values);
  }
}

// Each sibling's own scale and zero point become steps with a constant for each channel, in the order of
// quantize(), and the store only saturates.
void round_by_channel(Plan& plan, Layer& merged, const std::vector<float>& inverse_scales,
                      const std::vector<float>& zeros) {
  Operand& output = merged.outputs[0];
  const auto apply = [&](Fn fn, const std::vector<float>& values) {
    const int result = static_cast<int>(merged.steps.size());
    merged.steps.push_back(load_of_channels(plan, merged, values));
    merged.steps.push_back({.fn = fn, .arguments = {result, result + 1}});
  };
  if (!varies(inverse_scales) && !varies(zeros)) return;
  if (varies(inverse_scales) || output.inverse_scale != 1) apply(Fn::kMul, inverse_scales);
  output.inverse_scale = 1;
  if (!varies(zeros)) return;
  merged.steps.push_back({.fn = Fn::kRound, .arguments = {static_cast<int>(merged.steps.size())}});
  apply(Fn::kAdd, zeros);
  output.zero_point = 0;
}

Layer merged_layer(Plan& plan, const Siblings& set, std::string_view why) {
  Layer merged = plan.layers[set.layers[0]];
  auto& product = std::get<Product>(merged.main);
  product.scale.clear();
  product.bias.clear();
  merged.nodes.clear();
  std::vector<std::string> names, results;
  std::vector<float> inverse_scales, zeros;
  for (const size_t i : set.layers) {
    const Layer& layer = plan.layers[i];
    const Product& part = *layer.as<Product>();
    names.push_back(layer.name);
    results.push_back(layer.outputs[0].name);
    merged.nodes.insert(merged.nodes.end(), layer.nodes.begin(), layer.nodes.end());
    product.scale.insert(product.scale.end(), part.scale.begin(), part.scale.end());
    product.bias.insert(product.bias.end(), part.bias.begin(), part.bias.end());
    inverse_scales.resize(product.bias.size(), layer.outputs[0].inverse_scale);
    zeros.resize(product.bias.size(), static_cast<float>(layer.outputs[0].zero_point));
  }
  Extents shape = product.weights.shape();
  shape[0] = static_cast<int64_t>(product.bias.size());
  product.weights = Tensor(product.weights.dtype(), shape);
  auto* to = static_cast<char*>(product.weights.data());
  for (const size_t i : set.layers) {
    const Tensor& weights = plan.layers[i].as<Product>()->weights;
    std::memcpy(to, weights.data(), weights.bytes());
    to += weights.bytes();
  }
  merged.name = join(names, " || ");
  merged.why += fmt::format("; merged with its siblings, {}", why);
  merged.outputs[0].name = join(results, " || ");
  merged.outputs[0].shape[channel_axis(merged)] = shape[0];
  spread_constants(plan, merged, set);
  round_by_channel(plan, merged, inverse_scales, zeros);
  return merged;
}

// Where a sibling's storage lies in the one that its set shares.
struct WidenedPart {
  Layer sibling;
  int64_t shift;
  int storage;
  int64_t pitch;
  Shape strides;
};

// Puts the siblings' storages side by side in the first one's.
void list_widened_parts(Plan& plan, const Siblings& set, std::map<int, WidenedPart>& parts) {
  int64_t pitch = 0, shift = 0;
  Dim bytes;
  for (const size_t i : set.layers) {
    pitch += pitch_of(plan.layers[i]);
    bytes = bytes + plan.storages[plan.layers[i].outputs[0].storage].bytes;
  }
  const Layer& first = plan.layers[set.layers[0]];
  const int storage = first.outputs[0].storage;
  plan.storages[storage].bytes = bytes;
  for (const size_t i : set.layers) {
    const Layer& sibling = plan.layers[i];
    parts[sibling.outputs[0].storage] = {sibling, shift, storage, pitch, strides_at_pitch(first, pitch)};
    shift += pitch_of(sibling);
  }
}

void widen_storages(Plan& plan, std::span<const Siblings> sets) {
  std::map<int, WidenedPart> parts;
  for (const Siblings& set : sets) list_widened_parts(plan, set, parts);
  for (Layer& layer : plan.layers) {
    for (auto* operands : {&layer.inputs, &layer.outputs}) {
      for (Operand& operand : *operands) {
        const auto part = parts.find(operand.storage);
        if (part == parts.end()) continue;
        const auto& [sibling, shift, storage, pitch, strides] = part->second;
        const bool same_pixels = is_in_same_pixels(sibling, operand);
        for (size_t axis = 0; axis < operand.strides.size(); ++axis) {
          Dim& stride = operand.strides[axis];
          // A step's input keeps its zeros, which say how it is spread.
          if (same_pixels && stride != 0) {
            stride = strides[axis];
          } else if (const std::optional<Dim> pixels = exact_div(stride, pitch_of(sibling))) {
            stride = *pixels * pitch;
          }
        }
        operand.storage = storage;
        operand.offset = operand.offset + shift;
      }
    }
  }
}

}  // namespace

int64_t pitch_of(const Layer& layer) {
  const Order order = image_order(layer);
  return layer.outputs[0].strides[order[order.size() - 2]].value();
}

bool is_in_same_pixels(const Layer& sibling, const Operand& operand) {
  const Operand& result = sibling.outputs[0];
  if (operand.shape.size() != result.shape.size()) return false;
  for (int axis = 0; axis < static_cast<int>(result.shape.size()); ++axis) {
    if (axis != channel_axis(sibling) && operand.shape[axis] != result.shape[axis]) return false;
    if (operand.shape[axis] != 1 && operand.strides[axis] != result.strides[axis]) return false;
  }
  return operand.offset.is_constant() && operand.offset.value() < pitch_of(sibling);
}

std::vector<size_t> merge_sets(Plan& plan, std::span<const Siblings> sets, std::string_view why) {
  std::vector<size_t> leaders(plan.layers.size());
  for (size_t i = 0; i < leaders.size(); ++i) leaders[i] = i;
  widen_storages(plan, sets);
  for (const Siblings& set : sets) {
    const size_t leader = std::ranges::min(set.layers);
    plan.layers[leader] = merged_layer(plan, set, why);
    for (const size_t i : set.layers) {
      leaders[i] = leader;
      if (i != leader) plan.layers[i] = {};
    }
  }
  std::vector<Layer> kept;
  std::vector<size_t> places(leaders.size());
  for (size_t i = 0; i < leaders.size(); ++i) {
    places[i] = leaders[i] == i ? kept.size() : places[leaders[i]];
    if (leaders[i] == i) kept.push_back(std::move(plan.layers[i]));
  }
  plan.layers = std::move(kept);
  mark_last_uses(plan);
  return places;
}

}  // namespace octavo
