#include "plan/siblings.h"

#include "base/files.h"
#include "base/text.h"
#include "plan/bodies.h"
#include "plan/memory.h"
#include "plan/sibling_merge.h"
#include "plan/strides.h"

namespace octavo {
namespace {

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
         x.zero_point == y.zero_point && a.outputs[0].dtype == b.outputs[0].dtype && a.stage == b.stage;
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
      if (steers(*user.first)) return false;  // A body's inputs are dense.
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

}  // namespace

void merge_projections(Plan& plan, const Backend& backend) {
  merge_sets(plan, SiblingFinder(plan, backend, true).run(), "as attention's projections are");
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
  const std::vector<size_t> places = merge_sets(plan, chosen, "which timed faster");
  if (!chosen.empty()) take_first_tactics(plan, backend);
  return places;
}

}  // namespace octavo
