#include "plan/siblings.h"

#include <cstring>

#include "base/files.h"
#include "base/text.h"
#include "plan/memory.h"
#include "plan/places.h"

namespace octavo {
namespace {

int64_t pitch_of(const Layer& layer) {
  const Order order = image_order(layer);
  return layer.outputs[0].strides[order[order.size() - 2]].value();
}

Shape strides_at_pitch(const Layer& layer, int64_t pitch) {
  Shape shape = layer.outputs[0].shape;
  shape[channel_axis(layer)] = pitch;
  return strides_for(shape, image_order(layer));
}

// In a matrix product, constants that differ become a vector over the channels.
bool have_like_steps(const Layer& a, const Layer& b) {
  return std::ranges::equal(a.steps, b.steps, [&](const Step& s, const Step& t) {
    return s == t || (a.as<Product>()->matrix && s.kind == Step::Kind::kConstant && t.kind == s.kind);
  });
}

bool can_share_a_kernel(const Layer& a, const Layer& b) {
  const Product &p = *a.as<Product>(), &q = *b.as<Product>();
  const Operand &x = a.inputs[0], &y = b.inputs[0];
  return a.precision == b.precision && p.matrix == q.matrix && p.window == q.window && p.sparse == q.sparse &&
         have_like_steps(a, b) && x.name == y.name && x.shape == y.shape && same_place(x, y) &&
         x.zero_point == y.zero_point && a.outputs[0].dtype == b.outputs[0].dtype;
}

// A sibling's storage is going to be widened, so all that is in it must be channels of the sibling's pixels.
bool is_in_same_pixels(const Layer& sibling, const Operand& operand) {
  const Operand& result = sibling.outputs[0];
  if (operand.shape.size() != result.shape.size()) return false;
  for (int axis = 0; axis < static_cast<int>(result.shape.size()); ++axis) {
    if (axis != channel_axis(sibling) && operand.shape[axis] != result.shape[axis]) return false;
    if (operand.shape[axis] != 1 && operand.strides[axis] != result.strides[axis]) return false;
  }
  return operand.offset.is_constant() && operand.offset.value() < pitch_of(sibling);
}

// For a layer that takes any strides, it is enough that each axis either steps over whole pixels or stays
// within one, as the heads of attention do.
bool is_cut_along_pixels(const Layer& sibling, const Layer& user, const Operand& operand) {
  if (!sibling.as<Product>()->matrix || user.as<Product>() != nullptr || user.as<Pool>() != nullptr)
    return false;
  Dim reach = operand.offset;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const Dim& stride = operand.strides[axis];
    if (exact_div(stride, pitch_of(sibling))) continue;
    if (!stride.never_negative()) return false;
    reach = reach + (operand.shape[axis] - 1) * stride;
  }
  return operand.offset.is_constant() && reach.is_constant() && reach.value() < pitch_of(sibling);
}

// Such a storage holds several tensors in turn, so none of them can be written earlier than planned.
bool overwrites(const Layer& layer, int storage) {
  return works_in_place(layer) && layer.outputs[0].storage == storage;
}

// Bounds on the search, which would be quadratic where thousands of products share an input or a Concat.
constexpr size_t kMostUsersOfStorage = 1024, kMostSetsOnInput = 64;

class SiblingFinder {
 public:
  SiblingFinder(const Plan& plan, const Backend& backend, bool only_projections)
      : plan_(plan), backend_(backend), only_projections_(only_projections), users_(plan.storages.size()) {
    for (const Layer& layer : plan.layers)
      for (const auto* operands : {&layer.inputs, &layer.outputs})
        for (const Operand& operand : *operands) users_[operand.storage].emplace_back(&layer, &operand);
  }

  std::vector<Siblings> run() {
    std::map<int, std::vector<size_t>> by_input;
    for (size_t i = 0; i < plan_.layers.size(); ++i)
      if (is_eligible(plan_.layers[i])) by_input[plan_.layers[i].inputs[0].storage].push_back(i);
    std::vector<Siblings> sets;
    for (auto& [storage, layers] : by_input) {
      for (size_t tried = 0; layers.size() > 1 && tried < kMostSetsOnInput; ++tried) {
        const Layer& first = plan_.layers[layers[0]];
        const auto others = std::stable_partition(layers.begin(), layers.end(), [&](size_t i) {
          return can_share_a_kernel(first, plan_.layers[i]);
        });
        if (Siblings set = arrange({layers.begin(), others}); set.layers.size() > 1)
          sets.push_back(std::move(set));
        layers.erase(layers.begin(), others);
      }
    }
    return sets;
  }

 private:
  bool is_eligible(const Layer& layer) const {
    const auto* product = layer.as<Product>();
    if (product == nullptr || product->groups != 1 || product->transposed || product->packed ||
        layer.keep_apart)
      return false;
    if (!product->weight_zero.empty() || layer.inputs.size() != 1 || layer.outputs.size() != 1) return false;
    const Operand& output = layer.outputs[0];
    if (plan_.storages[output.storage].kind != Storage::Kind::kArena || output.dtype == DType::kInt32)
      return false;
    if (users_[output.storage].size() > kMostUsersOfStorage) return false;
    const auto attends = [](const auto& user) { return std::holds_alternative<Attention>(user.first->main); };
    if (only_projections_ && (!product->matrix || std::ranges::none_of(users_[output.storage], attends)))
      return false;
    return std::ranges::all_of(users_[output.storage], [&](const auto& user) {
      return (is_in_same_pixels(layer, *user.second) ||
              is_cut_along_pixels(layer, *user.first, *user.second)) &&
             !overwrites(*user.first, output.storage) && !std::holds_alternative<Chain>(user.first->main);
    });
  }

  // Storages are laid side by side, so the first result must end its own, and the last must begin its own.
  Siblings arrange(const std::vector<size_t>& layers) {
    std::vector<size_t> first, middle, last;
    std::set<int> storages;
    for (const size_t i : layers) {
      const Layer& layer = plan_.layers[i];
      const Operand& output = layer.outputs[0];
      if (claimed_.contains(output.storage) || output.storage == layer.inputs[0].storage ||
          !storages.insert(output.storage).second)
        continue;
      const bool begins = output.offset == 0,
                 ends = output.offset + layer.as<Product>()->filters() == pitch_of(layer);
      if (begins && ends) middle.push_back(i);
      if (ends && !begins && first.empty()) first.push_back(i);
      if (begins && !ends && last.empty()) last.push_back(i);
    }
    Siblings set{first};
    set.layers.insert(set.layers.end(), middle.begin(), middle.end());
    set.layers.insert(set.layers.end(), last.begin(), last.end());
    if (set.layers.size() < 2) return {};
    for (const size_t i : set.layers) {
      claimed_.insert(plan_.layers[i].outputs[0].storage);
      if (!only_projections_) set.key += timing_key(plan_.layers[i], plan_.typical, backend_);
    }
    set.key = content_hash("siblings " + set.key);
    return set;
  }

  const Plan& plan_;
  const Backend& backend_;
  bool only_projections_;
  std::vector<std::vector<std::pair<const Layer*, const Operand*>>> users_;  // By storage.
  std::set<int> claimed_;
};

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

// Returns where each old layer went.
std::vector<size_t> merge(Plan& plan, std::span<const Siblings> sets, std::string_view why) {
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

}  // namespace

void merge_projections(Plan& plan, const Backend& backend) {
  merge(plan, SiblingFinder(plan, backend, true).run(), "as attention's projections are");
}

std::vector<Siblings> find_siblings(const Plan& plan, const Backend& backend) {
  return SiblingFinder(plan, backend, false).run();
}

void decide_siblings(const Plan& plan, std::span<const Siblings> sets, const Backend& backend,
                     TimingCache& cache, const std::function<std::vector<double>(Plan&)>& time_layers,
                     const Observer& observer) {
  TimingCache trial;
  for (const Siblings& set : sets)
    if (!cache.contains(set.key)) trial[set.key] = Siblings::kMerged;
  if (trial.empty()) return;
  Plan apart = plan, merged = plan;
  const std::vector<size_t> places = merge_siblings(merged, sets, trial, backend);
  const std::vector<double> before = time_layers(apart), after = time_layers(merged);
  std::map<int, std::set<size_t>> readers;  // By the merged plan's storage, as layers of `plan`.
  for (size_t i = 0; i < places.size(); ++i)
    if (const Layer& layer = merged.layers[places[i]]; layer.name == plan.layers[i].name)
      for (const Operand& input : layer.inputs) readers[input.storage].insert(i);
  for (const Siblings& set : sets) {
    if (!trial.contains(set.key)) continue;
    // The readers count too, since they see another pitch.
    const size_t leader = places[set.layers[0]];
    const int storage = merged.layers[leader].outputs[0].storage;
    double apart_ms = 0, merged_ms = after[leader];
    for (const size_t i : set.layers) apart_ms += before[i];
    for (const size_t i : readers[storage]) {
      apart_ms += before[i];
      merged_ms += after[places[i]];
    }
    cache[set.key] = merged_ms < apart_ms ? Siblings::kMerged : Siblings::kApart;
    detail(observer,
           fmt::format("{} the siblings {}: with their readers, {:.4f} ms merged and {:.4f} ms apart",
                       merged_ms < apart_ms ? "fuse:" : "declined to fuse", quote(merged.layers[leader].name),
                       merged_ms, apart_ms));
  }
}

std::vector<size_t> merge_siblings(Plan& plan, std::span<const Siblings> sets, const TimingCache& cache,
                                   const Backend& backend) {
  std::vector<Siblings> chosen;
  for (const Siblings& set : sets) {
    const auto decision = cache.find(set.key);
    if (decision == cache.end()) continue;
    plan.decisions.insert(*decision);
    if (decision->second == Siblings::kMerged) chosen.push_back(set);
  }
  const std::vector<size_t> places = merge(plan, chosen, "which timed faster");
  if (!chosen.empty()) take_first_tactics(plan, backend);
  return places;
}

}  // namespace octavo
