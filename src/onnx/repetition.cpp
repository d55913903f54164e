// Unrolls the loops that are short: their turns then fuse with what is around them, and each has scales of
// its own.
#include "onnx/repetition.h"

#include "ops/rules.h"

namespace octavo {
namespace {

// Each turn's kernels keep their own copy of the weights.
constexpr int64_t kMostCheapTurns = 8;
constexpr int64_t kMostCheapNodes = 1024, kMostCheapBytes = int64_t{16} << 20;

std::optional<int64_t> known_number(const Graph& graph, ValueId id, DType dtype,
                                    std::optional<int64_t> if_absent) {
  if (id == kNone) return if_absent;
  require_type(graph.value(id), dtype);
  require_scalar(graph.value(id));
  const Tensor known = known_tensor(graph.value(id));
  return known ? std::optional(to_integers(known)[0]) : std::nullopt;
}

// Whether `turns` copies of the nodes from `first` on cost little.
bool is_cheap_to_unroll(const Graph& graph, NodeId first, int64_t turns) {
  int64_t bytes = 0;
  for (NodeId id = first; id < graph.node_count(); ++id)
    for (const ValueId input : graph.node(id).inputs)
      bytes += static_cast<int64_t>(graph.constant(input).bytes());
  return turns == 1 ||
         ((graph.node_count() - first) * turns <= kMostCheapNodes && bytes * turns <= kMostCheapBytes);
}

// Empty if a turn's condition is known only at run time. What has been added by then is dead, and gets
// pruned.
std::optional<std::vector<Item>> unroll(NodeReader& reader, const Repetition& repetition, int64_t trips,
                                        bool only_if_cheap) {
  const Graph& graph = reader.graph();
  const size_t names = reader.node_names().size();
  const NodeId first = graph.node_count();
  Import builder = reader.builder(repetition.holder);
  std::vector<Item> results = repetition.initial;
  std::vector<TensorList> scanned;
  for (int64_t number = 0; number < trips; ++number) {
    const Turn turn = repetition.read_turn(reader, fmt::format("{}/{}/", repetition.holder.name, number),
                                           builder.constant("turn", integer_tensor({}, {number})), results);
    results = turn.carried;
    scanned.resize(turn.scanned.size());
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].runs.push_back({turn.scanned[i]});
    const std::optional<int64_t> again = known_number(graph, turn.again, DType::kBool, 1);
    if (again == 0 || number + 1 == trips) break;
    if (!again || (only_if_cheap && number == 0 && !is_cheap_to_unroll(graph, first, trips))) {
      reader.node_names().resize(names);
      return {};
    }
  }
  for (const TensorList& rows : scanned) results.emplace_back(stacked(builder, rows));
  return results;
}

}  // namespace

std::vector<Item> repeat(NodeReader& reader, const Repetition& repetition) {
  const int64_t trips = known_number(reader.graph(), repetition.trips, DType::kInt64, {}).value_or(0);
  const bool starts = known_number(reader.graph(), repetition.condition, DType::kBool, 1) == 1;
  if (reader.is_canonical() || !starts || trips < 1 || trips > kMostListed)
    return repeat_as_loop(reader, repetition);
  if (trips <= kMostCheapTurns)
    if (auto results = unroll(reader, repetition, trips, true)) return *results;
  try {
    return repeat_as_loop(reader, repetition);
  } catch (const InputError&) {
    // Unrolled turns may differ in ways that those of a Loop may not: in ranks, or in what they pick from a
    // list.
    if (auto results = unroll(reader, repetition, trips, false)) return *results;
    throw;
  }
}

}  // namespace octavo
