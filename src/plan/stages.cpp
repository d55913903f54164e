#include "plan/stages.h"

#include "base/text.h"
#include "graph/found.h"
#include "ops/evaluate.h"
#include "ops/found_views.h"
#include "ops/fused.h"
#include "plan/bound_tensors.h"
#include "plan/whole_numbers.h"

namespace octavo {
namespace {

using SizeNames = std::set<std::string>;

// By found name, the first stage that knows it.
class KnownFrom {
 public:
  void add(const Layer& layer) {
    if (!finds_sizes(layer)) return;
    for (const std::string& name : names_bound_by(layer.as<NodeCall>()->node))
      stages_.emplace(name, layer.stage + 1);
  }

  // The body of a loop may take sizes that were found outside it, which are known from the start.
  int of(const std::string& name) const {
    const auto found = stages_.find(name);
    return found == stages_.end() ? 0 : found->second;
  }

  int of(const SizeNames& names) const {
    int stage = 0;
    for (const std::string& name : names) stage = std::max(stage, of(name));
    return stage;
  }

  int of(const Shape& shape) const {
    SizeNames names;
    collect_found_names(shape, names);
    return of(names);
  }

 private:
  std::map<std::string, int> stages_;
};

KnownFrom known_from(const Plan& plan) {
  KnownFrom known;
  for (const Layer& layer : plan.layers) known.add(layer);
  return known;
}

void collect_needs(const Plan& plan, const Operand& operand, SizeNames& names) {
  const Storage& storage = plan.storages[operand.storage];
  for (const Shape& sizes : {operand.shape, operand.strides, Shape{operand.offset, storage.bytes}})
    collect_found_names(sizes, names);
  if (storage.kind == Storage::Kind::kBound) collect_found_names(sizes_behind(storage.compute), names);
}

// The found sizes that must be known before the layer can run.
SizeNames sizes_needed_by(const Plan& plan, const Layer& layer) {
  SizeNames names;
  for (const Operand& output : layer.outputs) collect_needs(plan, output, names);
  if (finds_sizes(layer))
    for (const std::string& own : names_bound_by(layer.as<NodeCall>()->node)) names.erase(own);
  for (const Operand& input : layer.inputs) collect_needs(plan, input, names);
  if (const auto* chain = layer.as<Chain>())
    for (const Layer& link : chain->links) names.merge(sizes_needed_by(plan, link));
  return names;
}

// Such a storage has memory of its own, since no arena can be laid out around it in time.
std::vector<bool> find_late_storages(const Plan& plan) {
  std::vector<bool> late(plan.storages.size());
  for (const Layer& layer : plan.layers)
    for (const Operand& output : layer.outputs)
      if (has_found_size(layer, output) && !finds_only_sizes(layer)) late[output.storage] = true;
  return late;
}

std::vector<bool> find_messages(const Plan& plan, const std::vector<bool>& late) {
  std::vector<bool> messages(plan.storages.size());
  for (const Layer& layer : plan.layers) {
    for (const Operand& input : layer.inputs) {
      const Storage& storage = plan.storages[input.storage];
      if (runs_on_host(layer) && storage.kind == Storage::Kind::kArena && !late[input.storage] &&
          (input.dtype == DType::kBool || is_index_type(input.dtype)) && storage.bytes.is_constant() &&
          storage.bytes.value() <= kMostMessageBytes)
        messages[input.storage] = true;
    }
  }
  for (const Layer& layer : plan.layers)
    if (needs_kernel(layer))
      for (const Operand& input : layer.inputs) messages[input.storage] = false;
  return messages;
}

void sort_uniquely(std::vector<int>& storages) {
  std::ranges::sort(storages);
  storages.erase(std::unique(storages.begin(), storages.end()), storages.end());
}

void place_storages(const Plan& plan, std::vector<Stage>& stages) {
  const std::vector<bool> late = find_late_storages(plan), messages = find_messages(plan, late);
  std::vector<int> homes(plan.storages.size(), kNone);
  std::vector<size_t> ends(stages.size());  // For each stage, the layer from which on its arena is free.
  for (const Lifetime& lifetime : lifetimes_of(plan)) {
    const int id = lifetime.storage;
    if (lifetime.first == kNone || plan.storages[id].kind != Storage::Kind::kArena || late[id] ||
        messages[id])
      continue;
    const int home = homes[id] = plan.layers[lifetime.first].stage;
    stages[home].tenants.push_back(lifetime);
    ends[home] = std::max<size_t>(ends[home], lifetime.last + 1);
  }
  for (const Layer& layer : plan.layers) {
    if (layer.as<Alias>() != nullptr) continue;
    const auto use = [&](const Operand& operand) {
      const Storage::Kind kind = plan.storages[operand.storage].kind;
      const int home = homes[operand.storage];
      if (kind == Storage::Kind::kConstant || kind == Storage::Kind::kBound || home == layer.stage) return;
      stages[layer.stage].borrowed.push_back(operand.storage);
      if (home != kNone) stages[home].lent.push_back(operand.storage);
    };
    std::ranges::for_each(layer.inputs, use);
    for (const Operand& output : layer.outputs)
      if (!has_found_size(layer, output)) use(output);
  }
  // The first stage shares its arena with none: if that grew, the largest stage would be recorded again.
  std::vector<size_t> free_from{SIZE_MAX};
  for (size_t i = 0; i < stages.size(); ++i) {
    Stage& stage = stages[i];
    sort_uniquely(stage.borrowed);
    sort_uniquely(stage.lent);
    std::ranges::copy_if(stage.borrowed, std::back_inserter(stage.messages),
                         [&](int id) { return messages[id]; });
    if (i == 0) continue;
    stage.arena =
        std::ranges::find_if(free_from, [&](size_t end) { return end <= stage.first; }) - free_from.begin();
    free_from.resize(std::max(free_from.size(), stage.arena + 1));
    free_from[stage.arena] = ends[i];
  }
  const KnownFrom known = known_from(plan);
  for (int id = 0; id < std::ssize(plan.storages); ++id) {
    const Storage& storage = plan.storages[id];
    if (storage.kind != Storage::Kind::kOutput || late[id]) continue;
    if (known.of(plan.outputs[storage.port].shape) > 0)
      stages[known.of(Shape{storage.bytes})].sized.push_back(id);
  }
}

}  // namespace

bool finds_sizes(const Layer& layer) {
  const auto* call = layer.as<NodeCall>();
  return call != nullptr && !call->node.found.empty();
}

bool finds_only_sizes(const Layer& layer) {
  return finds_sizes(layer) && !layer.inputs.empty() && layer.inputs[0].storage == layer.outputs[0].storage;
}

bool trims(const Layer& layer) { return finds_only_sizes(layer) && layer.as<NodeCall>()->node.is(kTrim); }

bool has_found_size(const Layer& layer, const Operand& output) {
  return finds_sizes(layer) && has_found_size(layer.as<NodeCall>()->node, output.shape);
}

bool has_stages(const Plan& plan) { return std::ranges::any_of(plan.layers, finds_sizes); }

void assign_stages(Plan& plan) {
  if (!has_stages(plan)) return;
  KnownFrom known;
  std::vector<int> written_by(plan.storages.size());  // The first stage that may read each.
  for (Layer& layer : plan.layers) {
    layer.stage = known.of(sizes_needed_by(plan, layer));
    for (const Operand& input : layer.inputs) layer.stage = std::max(layer.stage, written_by[input.storage]);
    known.add(layer);
    if (layer.as<Alias>() != nullptr || finds_only_sizes(layer)) continue;
    for (const Operand& output : layer.outputs)
      written_by[output.storage] = std::max(written_by[output.storage], layer.stage + finds_sizes(layer));
  }
  // With the finders last, a stage's kernels are one sequence, and the host waits for them once.
  std::ranges::stable_sort(plan.layers, {},
                           [](const Layer& layer) { return std::pair(layer.stage, finds_sizes(layer)); });
  mark_last_uses(plan);
}

std::vector<Stage> stages_of(const Plan& plan) {
  std::vector<Stage> stages(1);
  for (const Layer& layer : plan.layers)
    stages.resize(std::max<size_t>(stages.size(), layer.stage + (finds_sizes(layer) ? 2 : 1)));
  const KnownFrom known = known_from(plan);
  size_t next = 0;
  for (int i = 0; i < std::ssize(stages); ++i) {
    Stage& stage = stages[i];
    SizeNames names;
    for (stage.first = next; next < plan.layers.size() && plan.layers[next].stage == i; ++next)
      if (i > 0) names.merge(sizes_needed_by(plan, plan.layers[next]));
    stage.end = next;
    for (size_t at = 0; i > 0 && at < plan.assumptions.size(); ++at) {
      const Shape size{plan.assumptions[at].second.size};
      if (known.of(size) != i) continue;
      stage.assumptions.push_back(at);
      collect_found_names(size, names);
    }
    stage.sizes.assign(names.begin(), names.end());
  }
  check(next == plan.layers.size(), "a plan's stages are out of order");
  place_storages(plan, stages);
  return stages;
}

size_t first_closing_layer(const Plan& plan, std::span<const Stage> stages) {
  size_t first = plan.layers.size();
  const Stage& last = stages.back();
  if (stages.size() == 1 || last.first < last.end || !last.assumptions.empty() || !last.sized.empty())
    return first;
  // A count that lies elsewhere may be in the caller's memory, which is the caller's again once its stream
  // ends.
  const Stage& stage = stages[stages.size() - 2];
  const auto closes = [&](const Layer& layer) {
    return trims(layer) && std::ranges::binary_search(stage.messages, layer.inputs[1].storage);
  };
  while (first > stage.first && closes(plan.layers[first - 1])) --first;
  return first;
}

std::vector<bool> found_outputs(const Plan& plan) {
  const KnownFrom known = known_from(plan);
  std::vector<bool> found;
  found.reserve(plan.outputs.size());
  for (const Port& port : plan.outputs) found.push_back(known.of(port.shape) > 0);
  return found;
}

void check_found_sizes(const Plan& plan, const Stage& stage, const Bindings& bindings) {
  const auto unfit = [&](const std::string& what, const Dim& size) {
    SizeNames names;
    size.collect_symbols(names);
    std::vector<std::string> sizes;
    for (const std::string& name : names)
      sizes.push_back(fmt::format("{} = {}", printable(name), bindings.at(name)));
    refuse(fmt::format("{}, which fails with {}", what, join(sizes, ", ")),
           "check the inputs' values, which decide those sizes");
  };
  for (const size_t at : stage.assumptions) {
    const auto& [label, assumption] = plan.assumptions[at];
    if (assumption.size.evaluate(bindings) != 0) unfit(label + " needs " + assumption.what, assumption.size);
  }
  for (size_t i = stage.first; i < stage.end && !finds_sizes(plan.layers[i]); ++i) {
    const Layer& layer = plan.layers[i];
    for (const Dim& size : layer.outputs[0].shape)
      if (size.evaluate(bindings) < 0)
        unfit(fmt::format("the layer {} needs an input as large as its window", quote(layer.name)), size);
  }
}

}  // namespace octavo
