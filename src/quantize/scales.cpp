#include "quantize/scales.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/geometry.h"
#include "quantize/bounds.h"
#include "quantize/disjoint_sets.h"

namespace octavo {
namespace {

// Kernels pad with code 0, so a zero point would cost them a correction at the borders.
bool pads(const Graph& graph, const Node& node) {
  if (!node.is("Conv")) return node.is("ConvTranspose");
  const std::optional<Window> window = window_of(graph, node);
  const auto any = [](const Extents& pads) { return std::ranges::count(pads, 0) < std::ssize(pads); };
  return !window || any(window->pad_before) || any(window->pad_after);
}

}  // namespace

Grids calibrated_grids(const Graph& graph, const std::vector<Read>& reads, const Observations& observations,
                       const ChannelFactors& factors, const GridRules& rules) {
  DisjointSets tied(graph.value_count());
  std::set<ValueId> unique;
  for (const Read& read : reads) {
    if (!read.copies && observations.contains(read.value)) unique.insert(read.value);
    if (read.copies)
      for (const ValueId output : graph.node(read.reader).outputs) tied.join(read.value, output);
  }
  std::set<int> padded;
  for (const Read& read : reads)
    if (read.reader != kNone && pads(graph, graph.node(read.reader))) padded.insert(tied.find(read.value));
  std::set<int> may_be_negative;
  for (const ValueId value : unique)
    if (rules.unsure_of_sign.contains(value) && proved_bounds(graph, value).low < 0)
      may_be_negative.insert(tied.find(value));

  struct Member {
    ValueId value;
    int set;
    Freedom freedom;
    Range range;
  };
  std::vector<Member> members;
  for (const ValueId value : unique) {
    const int set = tied.find(value);
    members.push_back({value, set,
                       rules.symmetric || may_be_negative.contains(set) ? Freedom::kNone
                       : padded.contains(set)                           ? Freedom::kUnsigned
                                                                        : Freedom::kLopsided});
  }
  parallel_for(members.size(), rules.threads, [&](size_t i) {
    Member& member = members[i];
    const Histogram& histogram = observations.at(member.value).histogram;
    const auto found = factors.find(member.value);
    const Distribution seen =
        found == factors.end() ? histogram.distribution() : histogram.distribution(found->second);
    member.range = choose_range(seen, rules.calibrator, member.freedom);
  });

  std::map<int, Range> ranges;
  for (const Member& member : members) ranges[member.set] = ranges[member.set].joined(member.range);
  std::map<int, DType> types;
  for (const auto& [id, dtype] : rules.ports) types[tied.find(id)] = dtype;
  Grids grids;
  for (const Member& member : members) {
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
