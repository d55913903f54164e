#include "quantize/scales.h"

#include <algorithm>

#include "base/disjoint_sets.h"
#include "base/parallel.h"
#include "quantize/bounds.h"
#include "quantize/filters.h"

namespace octavo {
namespace {

bool is_depthwise(const Graph& graph, const Node& node) {
  if (!node.is("Conv")) return false;
  const Shape& weights = graph.value(node.input(1)).shape;
  const int64_t groups = node.attributes.integer("group", 1);
  return groups > 1 && weights[0] == groups && weights[1] == 1;
}

DisjointSets tie_copies(const Graph& graph, const std::vector<Read>& reads) {
  DisjointSets tied(graph.value_count());
  for (const Read& read : reads)
    if (read.copies)
      for (const ValueId output : graph.node(read.reader).outputs) tied.join(read.value, output);
  return tied;
}

}  // namespace

Freedoms freedoms_of(const Graph& graph, const std::vector<Read>& reads, const Observations& observations,
                     const GridRules& rules) {
  DisjointSets tied = tie_copies(graph, reads);
  Freedoms freedoms;
  // Dense kernels pad with code 0, so a zero point would cost them a correction at the borders. To depthwise
  // ones all zero points are alike.
  std::set<int> padded, depthwise, may_be_negative;
  for (const Read& read : reads) {
    const int set = tied.find(read.value);
    if (read.reader != kNone && is_depthwise(graph, graph.node(read.reader))) {
      depthwise.insert(set);
    } else if (read.reader != kNone && pads(graph, graph.node(read.reader))) {
      padded.insert(set);
    }
    if (read.copies || !observations.contains(read.value)) continue;
    freedoms[read.value] = Freedom::kNone;
    if (rules.unsure_of_sign.contains(read.value) && proved_bounds(graph, read.value).low < 0)
      may_be_negative.insert(set);
  }
  for (auto& [value, freedom] : freedoms)
    if (const int set = tied.find(value); !rules.symmetric && !may_be_negative.contains(set))
      freedom = padded.contains(set)      ? Freedom::kUnsigned
                : depthwise.contains(set) ? Freedom::kZeroPoint
                                          : Freedom::kLopsided;
  return freedoms;
}

Grids calibrated_grids(const Graph& graph, const std::vector<Read>& reads, const Observations& observations,
                       const std::function<Distribution(ValueId)>& values_of, const GridRules& rules) {
  struct Tied {
    ValueId value;
    int set;
    Freedom freedom;
    Range range;
  };
  DisjointSets tied = tie_copies(graph, reads);
  std::vector<Tied> members;
  for (const auto& [value, freedom] : freedoms_of(graph, reads, observations, rules))
    members.push_back({value, tied.find(value), freedom});
  parallel_for(members.size(), rules.threads, [&](size_t i) {
    members[i].range = choose_range(values_of(members[i].value), rules.calibrator, members[i].freedom);
  });

  std::map<int, Range> ranges;
  for (const Tied& member : members) ranges[member.set] = ranges[member.set].joined(member.range);
  std::map<int, DType> types;
  for (const auto& [id, dtype] : rules.ports) types[tied.find(id)] = dtype;
  Grids grids;
  for (const Tied& member : members) {
    const Rounding grid = grid_for(ranges[member.set], member.freedom);
    grids[member.value] = types.contains(member.set) ? with_type(grid, types[member.set]) : grid;
  }
  return grids;
}

std::vector<Read> settle_copies(const Graph& graph, const std::vector<Read>& reads, Grids& grids) {
  std::set<ValueId> has_own;
  for (const Read& read : reads)
    if (!read.copies) has_own.insert(read.value);
  std::erase_if(grids, [&](const auto& entry) { return !has_own.contains(entry.first); });

  std::set<NodeId> mismatched;
  for (auto read = reads.rbegin(); read != reads.rend(); ++read) {
    if (!read->copies) continue;
    for (const ValueId output : graph.node(read->reader).outputs) {
      const auto result = grids.find(output);
      if (result == grids.end() || grids.emplace(read->value, result->second).first->second != result->second)
        mismatched.insert(read->reader);
    }
  }
  std::vector<Read> kept = reads;
  std::erase_if(kept, [&](const Read& read) { return mismatched.contains(read.reader); });
  return kept;
}

void insert_roundings(Graph& graph, const std::vector<Read>& reads, const Grids& grids) {
  Patch patch(graph);
  std::map<ValueId, ValueId> rounded;
  for (const Read& read : reads) {
    if (!rounded.contains(read.value))
      rounded[read.value] = add_rounding(patch, graph, read.value, grids.at(read.value));
    if (read.reader == kNone) {
      patch.replace(read.value, rounded[read.value]);
      continue;
    }
    const std::vector<ValueId>& inputs = graph.node(read.reader).inputs;
    for (size_t i = 0; i < inputs.size(); ++i)
      if (inputs[i] == read.value) patch.rewire(read.reader, i, rounded[read.value]);
  }
  patch.apply(graph);
}

}  // namespace octavo
