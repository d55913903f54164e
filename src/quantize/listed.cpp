#include "quantize/listed.h"

#include <algorithm>

#include "base/text.h"
#include "quantize/given.h"
#include "rewrite/rewrite.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

bool stands_for(const Node& node, const std::string& name) {
  return node.name == name || std::ranges::count(node.notes.origins, name) > 0;
}

// The tensors that hold the same elements as `id` in another shape or order, and `id` itself.
std::vector<ValueId> rearrangements_of(const Graph& graph, ValueId id) {
  while (graph.value(id).producer != kNone && only_rearranges(graph.node(graph.value(id).producer)))
    id = graph.node(graph.value(id).producer).input(0);
  std::vector<ValueId> found{id};
  for (size_t i = 0; i < found.size(); ++i)
    for (const NodeId reader : graph.value(found[i]).readers)
      if (only_rearranges(graph.node(reader))) found.push_back(graph.node(reader).output());
  return found;
}

// Rewrites move views, so the node that is to read a tensor rounded may read a view of it, or what it is a
// view of. Rounding commutes with those. False if there is no such node.
bool round_rearranged(const Graph& graph, ValueId id, const std::string& wanted, std::vector<Read>& reads,
                      Grids& grids) {
  const size_t before = reads.size();
  const Rounding grid = grids.at(id);
  for (const ValueId other : rearrangements_of(graph, id)) {
    for (const NodeId reader : graph.value(other).readers)
      if (stands_for(graph.node(reader), wanted) && grids.emplace(other, grid).first->second == grid)
        reads.push_back({other, reader});
  }
  return reads.size() > before;
}

}  // namespace

std::set<ValueId> round_as_listed(Graph& graph, const RangesFile& file, bool symmetric,
                                  const Observer& observer) {
  std::set<ValueId> listed;
  std::vector<Read> reads;
  Grids grids;
  std::vector<std::pair<std::string, std::string>> unread;  // A tensor's name and a node's.
  for (const auto& [name, readers] : file.readers) {
    const ValueId id = graph.find_value(name);
    const auto entry = file.entries.find(name);
    if (id == kNone || entry == file.entries.end() || graph.value(id).dtype != DType::kFloat32) continue;
    const GivenRange range = given_range(entry->second.range, symmetric);
    if (!range.fault.empty() || graph.constant(id) || !listed.insert(id).second) continue;
    grids[id] = range.grid;
    for (const std::string& wanted : readers) {
      const size_t before = reads.size();
      if (wanted.empty() && graph.is_output(id) && !graph.is_input(id)) reads.push_back({id, kNone});
      for (const NodeId reader : graph.value(id).readers)
        if (stands_for(graph.node(reader), wanted)) reads.push_back({id, reader});
      if (reads.size() == before && !has_own_scale(graph, id)) unread.emplace_back(name, wanted);
    }
  }
  for (const auto& [name, wanted] : unread) {
    if (round_rearranged(graph, graph.find_value(name), wanted, reads, grids)) continue;
    warn(observer, fmt::format("the ranges file rounds {} for {}, which does not read it here", quote(name),
                               wanted.empty() ? "the model's output" : quote(wanted)));
  }
  for (const Read& read : reads) listed.insert(read.value);
  insert_roundings(graph, reads, grids);
  return listed;
}

void restore_listed(Graph& graph, const Graph& as_read, const RangesFile& file, bool symmetric,
                    const Observer& observer) {
  RangesFile lost = file;
  std::erase_if(lost.readers, [&](const auto& entry) {
    return graph.find_value(entry.first) != kNone || as_read.find_value(entry.first) == kNone;
  });
  if (lost.readers.empty()) return;
  graph = as_read;
  round_as_listed(graph, lost, symmetric, observer);
  simplify(graph);
}

}  // namespace octavo
