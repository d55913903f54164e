#include "graph/graph.h"

#include <algorithm>
#include <queue>

#include "base/check.h"
#include "base/text.h"
#include "graph/inference.h"

namespace octavo {
namespace {

// The suffix starts at the number of names, so that many clashes on one name do not take quadratic time.
template <class Names>
std::string free_name(const std::string& wanted, const Names& taken) {
  if (!wanted.empty() && !taken.contains(wanted)) return wanted;
  for (size_t suffix = taken.size();; ++suffix) {
    std::string name = fmt::format("{}_{}", wanted.empty() ? "unnamed" : wanted, suffix);
    if (!taken.contains(name)) return name;
  }
}

void check_inputs(const Node& node) {
  const int count = static_cast<int>(node.inputs.size());
  const char* remedy = "check the model with onnx.checker, and export it again";
  if (count < node.op->min_inputs || count > node.op->max_inputs) {
    refuse(fmt::format("it has {} inputs, and takes at {} {}", count,
                       count < node.op->min_inputs ? "least" : "most",
                       std::clamp(count, node.op->min_inputs, node.op->max_inputs)),
           remedy);
  }
  for (int i = 0; i < node.op->min_inputs; ++i)
    if (node.inputs[i] == kNone) refuse(fmt::format("its input {} is missing", i), remedy);
}

void erase_one(std::vector<NodeId>& readers, NodeId node) {
  const auto found = std::find(readers.rbegin(), readers.rend(), node);
  readers.erase(std::prev(found.base()));
}

}  // namespace

bool Node::is(std::string_view op_name) const { return op != nullptr && !late && op->name == op_name; }

std::string Node::label() const {
  return fmt::format("{} {}", op != nullptr ? op->name : "node", quote(name));
}

QuantRole role_of(const Graph& graph, const Node& node) {
  if (node.late) return QuantRole::kFloat;
  const bool only_seems_to =
      node.op->role == QuantRole::kMoves && node.op->moves && !node.op->moves(graph, node);
  return only_seems_to ? QuantRole::kRequantizes : node.op->role;
}

ValueId Graph::add_value(Value value) {
  value.name = free_name(value.name, value_names_);
  value_names_.emplace(value.name, value_count());
  values_.push_back(std::move(value));
  return value_count() - 1;
}

ValueId Graph::add_input(const std::string& name, DType dtype, Shape shape) {
  const ValueId id = add_value({.name = name, .dtype = dtype, .shape = std::move(shape)});
  input_set_.insert(id);
  return inputs_.emplace_back(id);
}

ValueId Graph::add_constant(const std::string& name, Tensor tensor) {
  Value value{.name = name, .dtype = tensor.dtype(), .shape = to_shape(tensor.shape())};
  value.constant = std::move(tensor);
  return add_value(std::move(value));
}

NodeId Graph::add_node(Node node, const std::vector<std::string>& output_names) {
  check(node.op != nullptr && node.op->infer != nullptr, "a node has no shape rule");
  while (!node.inputs.empty() && node.inputs.back() == kNone) node.inputs.pop_back();
  node.outputs.clear();
  node.name = free_name(node.name.empty() ? std::string(node.op->name) : node.name, node_names_);
  std::vector<Value> outputs;
  try {
    check_inputs(node);
    outputs = infer_outputs(*this, node, output_names.size());
  } catch (const InputError& error) {
    refuse(node.label() + ": " + error.cause(), error.remedy());
  }
  const NodeId id = node_count();
  node_names_.insert(node.name);
  for (const ValueId input : node.inputs)
    if (input != kNone) values_[input].readers.push_back(id);
  for (size_t i = 0; i < output_names.size(); ++i) {
    Value output{.name = output_names[i].empty() ? node.name + "_out" : output_names[i],
                 .dtype = outputs[i].dtype,
                 .shape = std::move(outputs[i].shape),
                 .symbolic = std::move(outputs[i].symbolic),
                 .producer = id};
    node.outputs.push_back(add_value(std::move(output)));
  }
  nodes_.push_back(std::move(node));
  return id;
}

void Graph::add_output(ValueId value) { output_set_.insert(outputs_.emplace_back(value)); }

ValueId Graph::find_value(const std::string& name) const {
  const auto found = value_names_.find(name);
  return found == value_names_.end() ? kNone : found->second;
}

bool Graph::is_input(ValueId id) const { return input_set_.contains(id); }

bool Graph::is_output(ValueId id) const { return output_set_.contains(id); }

const Node* Graph::producer(ValueId id, std::string_view op_name) const {
  if (id == kNone || values_[id].producer == kNone) return nullptr;
  const Node& node = nodes_[values_[id].producer];
  return node.is(op_name) ? &node : nullptr;
}

const Node* Graph::only_reader(ValueId id) const {
  const std::vector<NodeId>& readers = values_[id].readers;
  if (readers.empty() || is_output(id)) return nullptr;
  const bool one = std::ranges::all_of(readers, [&](NodeId reader) { return reader == readers[0]; });
  return one ? &nodes_[readers[0]] : nullptr;
}

Tensor Graph::constant(ValueId id) const { return id == kNone ? Tensor{} : values_[id].constant; }

// The lowest id that is ready comes first, so a graph that was added in order keeps that order.
std::vector<NodeId> Graph::order() const {
  std::vector<int> waiting(nodes_.size());
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  size_t live = 0;
  for (NodeId id = 0; id < node_count(); ++id) {
    if (nodes_[id].op == nullptr) continue;
    ++live;
    for (const ValueId input : nodes_[id].inputs)
      waiting[id] += input != kNone && values_[input].producer != kNone;
    if (waiting[id] == 0) ready.push(id);
  }
  std::vector<NodeId> result;
  while (!ready.empty()) {
    result.push_back(ready.top());
    ready.pop();
    for (const ValueId output : nodes_[result.back()].outputs)
      for (const NodeId reader : values_[output].readers)
        if (--waiting[reader] == 0) ready.push(reader);
  }
  check(result.size() == live, "the graph has a cycle");
  return result;
}

void Graph::set_input(NodeId node, size_t index, ValueId value) {
  ValueId& input = nodes_[node].inputs[index];
  if (input != kNone) erase_one(values_[input].readers, node);
  input = value;
  if (value != kNone) values_[value].readers.push_back(node);
}

void Graph::set_output(size_t index, ValueId value) {
  output_set_.erase(output_set_.find(outputs_[index]));
  output_set_.insert(outputs_[index] = value);
}

void Graph::set_attribute(NodeId node, const std::string& name, Attribute value) {
  nodes_[node].attributes.values[name] = std::move(value);
}

void Graph::swap_names(ValueId a, ValueId b) {
  std::swap(values_[a].name, values_[b].name);
  std::swap(values_[a].aliases, values_[b].aliases);
  for (const ValueId id : {a, b}) {
    value_names_[values_[id].name] = id;
    for (const std::string& alias : values_[id].aliases) value_names_[alias] = id;
  }
}

void Graph::add_alias(ValueId id, const std::string& name) {
  if (value_names_.emplace(name, id).second) values_[id].aliases.push_back(name);
}

void Graph::rename_node(NodeId id, const std::string& name) {
  node_names_.erase(nodes_[id].name);
  nodes_[id].name = free_name(name, node_names_);
  node_names_.insert(nodes_[id].name);
}

void Graph::prune(ValueId id) {
  const auto unused = [&](ValueId value) { return values_[value].readers.empty() && !is_output(value); };
  const auto forget = [&](ValueId dead) {
    Value& value = values_[dead];
    if (find_value(value.name) == dead) value_names_.erase(value.name);
    for (const std::string& alias : value.aliases) value_names_.erase(alias);
    value.aliases.clear();
    value.constant = {};
    value.producer = kNone;
  };
  std::vector<ValueId> pending{id};
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == kNone || !unused(value) || is_input(value)) continue;
    const NodeId producer = values_[value].producer;
    if (producer == kNone) {
      forget(value);
      continue;
    }
    Node& node = nodes_[producer];
    if (!std::ranges::all_of(node.outputs, unused)) continue;
    std::ranges::for_each(node.outputs, forget);
    for (const ValueId input : node.inputs) {
      if (input != kNone) erase_one(values_[input].readers, producer);
      pending.push_back(input);
    }
    node_names_.erase(node.name);
    node = {};
  }
}

}  // namespace octavo
