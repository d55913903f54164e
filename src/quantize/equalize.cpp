#include "quantize/equalize.h"

#include <algorithm>

#include "quantize/channel_factors.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Floats = std::vector<float>;

// The constant in the slot becomes (constant - shifts) * factors.
void rescale_constant(Graph& graph, Slot slot, const Floats& factors, const Floats& shifts = {}) {
  const Tensor old = graph.constant(graph.node(slot.node).input(slot.index));
  if (!old) return;
  const Tensor changed = old.clone();
  const std::span<float> values = changed.values<float>();
  for (size_t c = 0; c < factors.size(); ++c)
    values[c] = (values[c] - (shifts.empty() ? 0 : shifts[c])) * factors[c];
  replace_constant(graph, slot, changed, kEqualizedMark);
}

// What the product no longer gets from its input, its bias must give.
void absorb_shifts(Graph& graph, NodeId id, const Floats& shifts) {
  const Filters filters = filters_of(graph, graph.node(id));
  std::vector<double> sums(filters.all_outputs());
  add_shifted_sums(filters, graph.constant(graph.node(id).input(1)), shifts, sums);
  add_to_bias(graph, id, sums, kEqualizedMark);
}

// Either list of factors may be empty.
void rescale_weights(Graph& graph, NodeId id, const Floats& inputs, const Floats& outputs) {
  const Filters filters = filters_of(graph, graph.node(id));
  const Tensor tensor = rescaled_filters(filters, graph.constant(graph.node(id).input(1)),
                                         ChannelFactors(filters.all_inputs(), inputs),
                                         ChannelFactors(filters.all_outputs(), outputs));
  replace_constant(graph, {id, 1}, tensor, kEqualizedMark);
}

// Returns the new tensor.
ValueId append_steps(Graph& graph, const Member& member, const Floats& factors, Floats shifts) {
  const ValueId old = member.channels.value;
  const Value& value = graph.value(old);
  const std::string name = value.name + std::string(kSmoothedMark);
  Extents shape(value.rank() - member.channels.axes[0], 1);
  shape[0] = member.count;
  Patch patch(graph);
  const auto add_step = [&](const char* op_name, ValueId input, const std::string& constant,
                            const Floats& values, const std::string& result) {
    Node node = make_node(op_name, name + "_" + op_name,
                          {input, patch.add_constant(name + constant, float_tensor(shape, values))});
    if (value.producer != kNone) node.notes = graph.node(value.producer).notes;  // They join its layer.
    return patch.add_node(std::move(node), result);
  };
  ValueId result = add_step("Mul", old, "_factors", factors, shifts.empty() ? name : name + "_unshifted");
  for (size_t c = 0; c < shifts.size(); ++c) shifts[c] *= -factors[c];
  if (!shifts.empty()) result = add_step("Add", result, "_shifts", shifts, name);
  for (const NodeId reader : member.takers)
    for (size_t i = 0; i < graph.node(reader).inputs.size(); ++i)
      if (graph.node(reader).inputs[i] == old) patch.rewire(reader, i, result);
  patch.apply(graph);
  return result;
}

// All but a product's weights. Returns the tensor that has the factors.
ValueId rescale_source(Graph& graph, const Member& member, const Floats& factors, const Floats& shifts) {
  if (member.source == Member::Source::kAppended) return append_steps(graph, member, factors, shifts);
  const NodeId producer = graph.value(member.channels.value).producer;
  if (member.source == Member::Source::kInputs) {
    if (const auto addend = channel_constant(graph, member.channels, "Add"))
      rescale_constant(graph, {producer, *addend}, factors, shifts);
  } else if (const auto gain = channel_constant(graph, member.channels, "Mul")) {
    rescale_constant(graph, {producer, *gain}, factors);
  } else {
    if (member.source == Member::Source::kGain) rescale_constant(graph, {producer, 1}, factors);
    rescale_constant(graph, {producer, 2}, factors, shifts);
  }
  return member.channels.value;
}

}  // namespace

Rescalings equalize_channels(Graph& graph, const std::vector<Family>& families) {
  struct Change {
    const Member& member;
    Floats factors, shifts;
  };
  std::vector<Change> changes;
  for (const Family& family : families) {
    for (const Member& member : family.members) {
      Change change{member, family.factors_of(member), family.shifts_of(member)};
      if (!change.shifts.empty() || std::ranges::count(change.factors, 1) < member.count)
        changes.push_back(std::move(change));
    }
  }
  // Shifts go first, while weights and biases are still in the model's units.
  std::map<NodeId, std::pair<Floats, Floats>> products;
  for (const auto& [member, factors, shifts] : changes) {
    if (member.source == Member::Source::kWeights)
      products[graph.value(member.channels.value).producer].second = factors;
    for (const NodeId reader : member.takers) {
      if (!has_float_filters(graph, graph.node(reader))) continue;
      products[reader].first = factors;
      if (!shifts.empty()) absorb_shifts(graph, reader, shifts);
    }
  }
  for (const auto& [id, factors] : products) rescale_weights(graph, id, factors.first, factors.second);
  Rescalings rescalings;
  for (const auto& [member, factors, shifts] : changes) {
    const ValueId changed = rescale_source(graph, member, factors, shifts);
    rescalings[graph.value(changed).name] = {graph.value(member.channels.value).name, member.channels.axes,
                                             factors, shifts};
  }
  return rescalings;
}

}  // namespace octavo
