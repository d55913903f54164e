#include "plan/ports.h"

#include "base/text.h"
#include "graph/patch.h"
#include "plan/strides.h"
#include "rewrite/rounding.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

template <class T>
std::vector<T> in_order(const std::vector<T>& values, const Order& order) {
  std::vector<T> result;
  for (size_t i = 0; values.size() == order.size() && i < order.size(); ++i)
    result.push_back(values[order[i]]);
  return result;
}

Node transpose(const std::string& name, ValueId input, const Order& order) {
  return make_node("Transpose", name + "/layout", {input}, {{{"perm", Extents(order.begin(), order.end())}}});
}

// The nodes that read the elements of `value`, past whatever only moves them.
std::set<NodeId> readers_of_elements(const Graph& graph, ValueId source) {
  std::set<NodeId> readers, movers;
  for (std::vector<ValueId> pending{source}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const NodeId reader : graph.value(value).readers) {
      const Node& node = graph.node(reader);
      if (role_of(graph, node) == QuantRole::kMoves && (node.input(0) == value || node.is("Concat"))) {
        if (movers.insert(reader).second) pending.push_back(node.output());
      } else if (!node.is("Shape") && !node.is("Size")) {
        readers.insert(reader);
      }
    }
  }
  return readers;
}

// The caller's codes reach every reader, so all must want the same ones.
std::optional<Rounding> rounding_below(const Graph& graph, ValueId value, const std::string& request) {
  const std::set<NodeId> readers = readers_of_elements(graph, value);
  std::optional<Rounding> common;
  for (const NodeId reader : readers)
    if (!common) common = rounding_of(graph, &graph.node(reader));
  for (const NodeId reader : readers) {
    const std::optional<Rounding> own = rounding_of(graph, &graph.node(reader));
    if (own == common) continue;
    refuse(fmt::format("{}, but {} reads it {}", request, graph.node(reader).label(),
                       own ? "at another scale than others do" : "unrounded"),
           "give this input as float or fp16");
  }
  return common;
}

std::optional<Rounding> rounding_above(const Graph& graph, ValueId value) {
  while (graph.value(value).producer != kNone) {
    const Node& node = graph.node(graph.value(value).producer);
    if (role_of(graph, node) != QuantRole::kMoves || node.is("Concat")) break;
    value = node.input(0);
  }
  return dequantized_from(graph, value);
}

Port port_for(const Graph& graph, ValueId id, const PlanOptions& options, bool input) {
  const Value& value = graph.value(id);
  Port port{value.name, value.dtype, value.shape};
  const auto found = options.io_formats.find(value.name);
  const IoFormat format = found == options.io_formats.end() ? IoFormat{} : found->second;
  port.channels_last = format.channels_last && value.rank() > 2;
  if (port.channels_last) port.shape = in_order(value.shape, channels_last(value.rank()));
  if (!format.dtype || format.dtype == value.dtype) return port;

  const std::string request =
      fmt::format("--io-format asks for {} as {}", quote(value.name), name_of(*format.dtype));
  if (value.dtype != DType::kFloat32 && value.dtype != DType::kFloat16)
    refuse(fmt::format("{}, but it is {}", request, name_of(value.dtype)),
           "give only float tensors another type");
  port.dtype = *format.dtype;
  if (!is_8bit(port.dtype)) return port;
  const std::optional<Rounding> rounding =
      input ? rounding_below(graph, id, request) : rounding_above(graph, id);
  if (!rounding)
    refuse(request + ", but it has no scale",
           "build an int8 engine in which it is quantized, or ask for fp16");
  port.quantized = true;
  port.scale = rounding->scale;
  port.zero_point = rounding->zero_point - rounding->lowest() + (port.dtype == DType::kInt8 ? -128 : 0);
  return port;
}

// `to` is a Graph or a Patch.
Node quantizer(auto& to, std::string_view op_name, const Port& port, DType real_type, ValueId input) {
  return make_node(
      op_name, port.name + "/format",
      {input, to.add_constant(port.name + "_scale", cast(float_tensor({}, {port.scale}), real_type)),
       to.add_constant(port.name + "_zero", integer_tensor({}, {port.zero_point}, port.dtype))});
}

ValueId attach_input(Graph& graph, ValueId id, const Port& port) {
  if (!port.quantized && !port.channels_last) return id;
  const DType real_type = graph.value(id).dtype;
  const ValueId given = graph.add_input(port.name, port.quantized ? port.dtype : real_type, port.shape);
  Patch patch(graph);
  ValueId value = given;
  if (port.channels_last) {
    Order back = row_major(port.shape.size());
    std::rotate(back.begin() + 1, back.end() - 1, back.end());
    value = patch.add_node(transpose(port.name, value, back));
  }
  if (port.quantized) value = patch.add_node(quantizer(patch, "DequantizeLinear", port, real_type, value));
  patch.replace(id, value);
  patch.apply(graph);
  return given;
}

void attach_output(Graph& graph, size_t index, const Port& port) {
  ValueId value = graph.outputs()[index];
  const auto add = [&](const Node& node) { value = graph.node(graph.add_node(node, {port.name})).output(); };
  if (port.quantized) add(quantizer(graph, "QuantizeLinear", port, graph.value(value).dtype, value));
  if (port.channels_last) add(transpose(port.name, value, channels_last(port.shape.size())));
  graph.set_output(index, value);
}

Bindings typical_bindings(const std::vector<Port>& inputs) {
  Bindings typical;
  for (const bool guessing : {false, true}) {
    for (const Port& port : inputs) {
      const bool given = port.range && port.range->opt.size() == port.shape.size();
      for (size_t axis = 0; axis < port.shape.size(); ++axis) {
        const std::optional<std::string> name = port.shape[axis].symbol_name();
        // With no hint, a batch is 1, and any other free size is enough to outlast a network's strides.
        if (name && (given || guessing))
          typical.emplace(*name, given ? port.range->opt[axis] : axis == 0 ? 1 : 128);
      }
    }
  }
  return typical;
}

}  // namespace

std::vector<ValueId> attach_ports(Graph& graph, const PlanOptions& options, Plan& plan) {
  std::vector<ValueId> values = graph.inputs();
  for (const ValueId id : values) {
    Port& port = plan.inputs.emplace_back(port_for(graph, id, options, true));
    const auto range = options.shapes.find(port.name);
    if (range == options.shapes.end()) continue;
    const Order order = port.channels_last ? channels_last(port.shape.size()) : row_major(port.shape.size());
    port.range = {in_order(range->second.min, order), in_order(range->second.opt, order),
                  in_order(range->second.max, order)};
  }
  for (const ValueId id : graph.outputs()) plan.outputs.push_back(port_for(graph, id, options, false));
  for (const auto& [name, format] : options.io_formats) {
    if (std::ranges::count(plan.inputs, name, &Port::name) +
            std::ranges::count(plan.outputs, name, &Port::name) ==
        0)
      refuse(fmt::format("--io-format names {}, which is no input or output", quote(name)),
             "use one of the model's own names");
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) attach_output(graph, i, plan.outputs[i]);
  for (size_t i = 0; i < values.size(); ++i) values[i] = attach_input(graph, values[i], plan.inputs[i]);
  plan.typical = typical_bindings(plan.inputs);
  return values;
}

}  // namespace octavo
