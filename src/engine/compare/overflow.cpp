#include "engine/compare/overflow.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "graph/operator.h"
#include "plan/chain.h"
#include "plan/draft.h"
#include "quantize/grid.h"
#include "runtime/devices.h"

namespace octavo {
namespace {

// A tensor that a layer reads or writes as FP16.
struct HalfUse {
  const Layer* layer;
  ValueId value;
  bool writes;
};

std::vector<HalfUse> half_uses(const Graph& graph, const Plan& plan) {
  std::vector<HalfUse> uses;
  for (const Layer* single : without_chains(plan.layers)) {
    const Layer& layer = *single;
    if (layer.as<Alias>() != nullptr) continue;
    for (const bool writes : {false, true}) {
      for (const Operand& operand : writes ? layer.outputs : layer.inputs) {
        if (operand.dtype != DType::kFloat16) continue;
        const ValueId named = graph.find_value(operand.name);
        if (named == kNone && writes)  // The planner made it.
          for (const ValueId id : results_of(graph, layer)) uses.push_back({&layer, id, true});
        if (named != kNone && !is_weight(graph, named)) uses.push_back({&layer, named, writes});
      }
    }
  }
  return uses;
}

std::vector<HalfUse> overflowing(const Graph& graph, const Plan& plan, const TensorPeaks& peaks) {
  std::vector<HalfUse> uses = half_uses(graph, plan);
  std::erase_if(uses, [&](const HalfUse& use) {
    return !peaks.contains(use.value) || peaks.at(use.value) <= kLargestHalf;
  });
  return uses;
}

// The nodes that decide the layer's precision: its products, or else the first that computes.
std::vector<NodeId> deciding_nodes(const Graph& graph, const Layer& layer) {
  std::vector<NodeId> nodes = nodes_of(graph, layer), products = nodes;
  std::erase_if(products, [&](NodeId id) { return graph.node(id).op->role != QuantRole::kProduct; });
  if (!products.empty() || nodes.empty()) return products;
  const auto computing =
      std::ranges::find_if(nodes, [&](NodeId id) { return !only_moves(graph, graph.node(id)); });
  return {computing == nodes.end() ? nodes[0] : *computing};
}

}  // namespace

OverflowCheck::OverflowCheck(const Engine::State& engine, const Graph& graph)
    : graph_(graph),
      options_(engine.file.manifest.options),
      gpu_(engine.backend),
      plan_(engine.plan),
      here_(engine.backend->traits().fp16) {
  const Manifest& manifest = engine.file.manifest;
  const bool for_gpu = manifest.built_for.starts_with("cuda:sm_");
  if (here_ || options_.float_type != Precision::kFp16 ||
      !(for_gpu || manifest.precision == Precision::kFp16))
    return;
  gpu_ = open_backend(for_gpu ? manifest.built_for : "cuda:sm_90", 1);
  plan_ = std::make_shared<Plan>(make_plan(graph, *gpu_, options_));
}

std::set<ValueId> OverflowCheck::watched() const {
  std::set<ValueId> values;
  for (const HalfUse& use : half_uses(graph_, *plan_)) values.insert(use.value);
  return values;
}

std::vector<Overflow> OverflowCheck::find(const TensorPeaks& peaks) const {
  std::vector<Overflow> overflows;
  std::set<ValueId> listed;
  for (const auto& [layer, value, writes] : overflowing(graph_, *plan_, peaks))
    if (!layer->nodes.empty() && listed.insert(value).second)
      overflows.push_back({layer->name, graph_.value(value).name, peaks.at(value)});
  return overflows;
}

Advice OverflowCheck::advise(const TensorPeaks& peaks) const {
  Advice advice;
  Graph graph = graph_;
  Plan plan = *plan_;
  // A constraint may move the conversion to a neighbour, so the planner is asked until it has none left.
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto& [layer, value, writes] : overflowing(graph_, plan, peaks)) {
      const bool int8 = layer->precision == Precision::kInt8;
      if (int8 && !writes) continue;
      for (const NodeId id : deciding_nodes(graph_, *layer)) {
        std::optional<Precision>& note = int8 ? graph.notes(id).output_precision : graph.notes(id).precision;
        changed |= std::exchange(note, Precision::kFp32) != Precision::kFp32;
        add_rule(int8 ? advice.output_precision : advice.layer_precision, graph_.node(id), Precision::kFp32);
      }
    }
    if (changed) plan = make_plan(graph, *gpu_, options_);
  }
  advice.text = fmt::format("FP16 ends at {:.0f}, so {}.", kLargestHalf,
                            here_ ? "these values become infinite"
                                  : "these values will become infinite on a GPU; a CPU runs FP16 as FP32");
  if (const std::vector<HalfUse> left = overflowing(graph_, plan, peaks); !left.empty())
    advice.text += fmt::format(" No constraint can widen {}: drop its --io-format, or build in fp32.",
                               quote(graph_.value(left[0].value).name));
  if (!advice.layer_precision.empty() || !advice.output_precision.empty())
    advice.text += " These flags keep them in FP32.";
  return advice;
}

}  // namespace octavo
