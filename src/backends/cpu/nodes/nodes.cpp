#include "backends/cpu/nodes/nodes.h"

#include "backends/cpu/nodes/recurrence.h"
#include "backends/cpu/nodes/samplers.h"

namespace octavo::cpu {
namespace {

struct NodeEntry {
  const char* tactic;
  bool (*covers)(const Layer&);
  std::unique_ptr<CpuKernel> (*prepare)(const Layer&, Isa);
};

constexpr NodeEntry kNodeEntries[] = {
    {"recurrence", is_recurrence, prepare_recurrence},
    {"sampler", is_sampler, prepare_sampler},
};

const NodeEntry* node_entry(const Layer& layer) {
  for (const NodeEntry& entry : kNodeEntries)
    if (entry.covers(layer)) return &entry;
  return nullptr;
}

}  // namespace

Candidates node_candidates(const Layer& layer) {
  const NodeEntry* entry = node_entry(layer);
  return entry != nullptr ? Candidates{{entry->tactic}} : Candidates{};
}

std::unique_ptr<CpuKernel> prepare_node(const Layer& layer, Isa isa) {
  const NodeEntry* entry = node_entry(layer);
  check(entry != nullptr, "a node has no kernel");
  return entry->prepare(layer, isa);
}

}  // namespace octavo::cpu
