#include "rewrite/widen.h"

#include "base/arrays.h"
#include "ops/control_flow.h"
#include "ops/registry.h"

namespace octavo {
namespace {

constexpr DType without_half(DType dtype) { return dtype == DType::kFloat16 ? DType::kFloat32 : dtype; }

Graph widened_graph(const Graph& graph, bool keeps_ports);

void widen_attribute(const std::string& name, Attribute& attribute) {
  if (auto* tensor = std::get_if<Tensor>(&attribute)) *tensor = cast(*tensor, without_half(tensor->dtype()));
  if (auto* body = std::get_if<Subgraph>(&attribute))
    *body = std::make_shared<const Graph>(widened_graph(**body, /*keeps_ports=*/false));
  auto* number = std::get_if<int64_t>(&attribute);
  if (number != nullptr && (name == "to" || name == "dtype" || name == "output_datatype"))
    *number = static_cast<int64_t>(without_half(static_cast<DType>(*number)));
}

Graph widened_graph(const Graph& graph, bool keeps_ports) {
  Graph wide;
  std::vector<ValueId> ids(graph.value_count(), kNone);
  const auto is_half_port = [&](ValueId id) {
    return keeps_ports && graph.value(id).dtype == DType::kFloat16 &&
           (graph.is_input(id) || graph.is_output(id));
  };
  const auto inner_name = [&](ValueId id) {
    return graph.value(id).name + (is_half_port(id) ? "/fp32" : "");
  };
  const auto convert = [&](ValueId from, DType dtype, const std::string& name) {
    const Node node = make_node("Cast", name + "/Cast", {from}, {{{"to", static_cast<int64_t>(dtype)}}});
    return wide.node(wide.add_node(node, {name})).output();
  };
  const auto counterpart = [&](ValueId id) {
    if (id == kNone) return kNone;
    if (const Tensor values = graph.constant(id); values && ids[id] == kNone)
      ids[id] = wide.add_constant(inner_name(id), cast(values, without_half(values.dtype())));
    return ids[id];
  };

  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    ids[id] = wide.add_input(input.name, keeps_ports ? input.dtype : without_half(input.dtype), input.shape);
  }
  for (const ValueId id : graph.inputs())
    if (is_half_port(id)) ids[id] = convert(ids[id], DType::kFloat32, inner_name(id));
  for (const NodeId id : graph.order()) {
    Node node = graph.node(id);
    for (ValueId& input : node.inputs) input = counterpart(input);
    for (auto& [name, attribute] : node.attributes.values) widen_attribute(name, attribute);
    std::vector<std::string> names;
    for (const ValueId output : node.outputs) names.push_back(inner_name(output));
    const NodeId added = wide.add_node(node, names);
    for (size_t i = 0; i < names.size(); ++i) ids[node.outputs[i]] = wide.node(added).outputs[i];
  }
  for (const ValueId id : graph.outputs()) {
    const std::string& name = graph.value(id).name;
    wide.add_output(!is_half_port(id)    ? counterpart(id)
                    : graph.is_input(id) ? wide.find_value(name)
                                         : convert(counterpart(id), DType::kFloat16, name));
  }
  for (const ValueId id : graph.inputs())
    if (is_half_port(id)) wide.prune(ids[id]);
  return wide;
}

}  // namespace

void widen_halves(Graph& graph) {
  bool found = false;
  visit_graphs(graph, [&](const Graph& part) {
    for (ValueId id = 0; id < part.value_count(); ++id)
      found = found || part.value(id).dtype == DType::kFloat16;
  });
  if (found) graph = widened_graph(graph, /*keeps_ports=*/true);
}

}  // namespace octavo
