#include "onnx/node_reader.h"

#include "base/limits.h"
#include "octavo/interruption.h"
#include "onnx/resolved_operators.h"
#include "onnx/schema.h"
#include "ops/element_type.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace octavo {

std::vector<std::string> output_names(const Message& graph) {
  std::vector<std::string> names;
  for (const std::string_view bytes : graph.list(schema::graph::kOutput))
    names.push_back(Message(bytes).text(schema::value_info::kName));
  return names;
}

std::vector<Message> parameters_of(const Message& graph) {
  const std::vector<std::string> listed = defined_values({}, graph.list(schema::graph::kInitializer));
  const std::unordered_set<std::string> constants(listed.begin(), listed.end());
  std::vector<Message> parameters;
  for (const std::string_view bytes : graph.list(schema::graph::kInput))
    if (const Message info(bytes); !constants.contains(info.text(schema::value_info::kName)))
      parameters.push_back(info);
  return parameters;
}

NodeReader::NodeReader(const Blob& file, const ReadOptions& options, const Functions& functions, Model& model)
    : file_(std::make_shared<File>(File{functions, Decoder(file, options.external)})),
      model_(model),
      scope_{model.graph, options.canonical} {}

NodeReader::NodeReader(NodeReader& outer, const FileNode& holder, Model& body)
    : file_(outer.file_), model_(body), scope_{body.graph, outer.is_canonical()}, outer_(&outer) {
  captures_.emplace(outer.graph(), body.graph, is_canonical());
  scope_.value_names.insert(holder.captured.begin(), holder.captured.end());
}

void NodeReader::add_initializers(const Message& graph, const Body& body) {
  const auto add = [&](const Message& named, std::string_view bytes) {
    std::string name = body.value_name(named.text(schema::tensor::kName));
    if (!initializers_.emplace(name, bytes).second) invalid("two initializers are named " + quote(name));
    scope_.value_names.insert(name);
    return name;
  };
  for (const std::string_view bytes : graph.list(schema::graph::kInitializer)) add(Message(bytes), bytes);
  for (const std::string_view bytes : graph.list(schema::graph::kSparseInitializer)) {
    if (body.depth > 0) unsupported("sparse initializers in a branch or a loop");
    sparse_.insert(add(Message(bytes).message(schema::sparse::kValues), bytes));
  }
}

void NodeReader::add_input(const std::string& name, DType dtype, const Shape& shape) {
  scope_.value_names.insert(name);
  scope_.values[name] = model_.graph.add_input(name, dtype, shape);
}

void NodeReader::add_nodes(std::vector<FileNode> nodes, const Body& body,
                           const std::vector<std::string>& results) {
  scope_.wanted.insert(results.begin(), results.end());
  reserve_names(nodes);
  for (const FileNode* node : sorted_nodes(nodes)) {
    within(node->label(), [&] {
      if (node->function) return add_call(*node, body);
      if (!add_resolved_operator(*this, *node, body)) add_operator(*node, body);
    });
  }
}

Item NodeReader::find(const std::string& name) {
  if (const auto found = scope_.values.find(name); found != scope_.values.end()) return found->second;
  if (const auto found = others_.find(name); found != others_.end()) return found->second;
  Item item;
  if (is_initializer(name)) {
    const std::string_view bytes = initializers_.at(name);
    Tensor& tensor = file_->decoded[bytes.data()];
    if (!tensor)
      tensor = within("initializer " + quote(name), [&] {
        return sparse_.contains(name) ? file_->decoder.sparse_tensor(Message(bytes))
                                      : file_->decoder.tensor(Message(bytes));
      });
    item = model_.graph.add_constant(name, tensor);
  } else {
    if (outer_ == nullptr) invalid("nothing in the model gives " + quote(name));
    item = outer_->find(name);
    if (auto* tensor = std::get_if<ValueId>(&item)) *tensor = captures_->bring(*tensor);
    if (auto* list = std::get_if<TensorList>(&item))
      for (TensorList::Run& run : list->runs)
        for (ValueId* id : {&run.value, &run.count, &run.size}) *id = reach(*outer_, *id);
  }
  define(name, item);
  return item;
}

ValueId NodeReader::resolve(const std::string& name) {
  const Item item = find(name);
  if (std::holds_alternative<TensorList>(item))
    unsupported("reading the sequence " + quote(name) + " as a tensor, or giving it as an output");
  if (std::holds_alternative<EmptyOptional>(item))
    unsupported("reading the empty optional " + quote(name) + " as a tensor, or giving it as an output");
  return std::get<ValueId>(item);
}

bool NodeReader::wants(const FileNode& node, size_t output) const {
  return output < node.outputs.size() && scope_.wanted.contains(node.outputs[output]);
}

std::vector<bool> NodeReader::wanted_outputs(const FileNode& node) const {
  std::vector<bool> wanted(node.outputs.size());
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = wants(node, i);
  return wanted;
}

Import NodeReader::builder(const FileNode& node) {
  return {scope_, kOpset, make_node("Identity", node.name, {}), {}};
}

Attributes NodeReader::attributes_of(const FileNode& node) {
  NamedMessages plain = node.attributes;
  std::erase_if(plain, [](const auto& entry) { return entry.second.has(schema::attribute::kGraph); });
  return file_->decoder.attributes(plain);
}

std::vector<Item> NodeReader::add_graph(const Message& graph, const Body& outer, const std::string& prefix,
                                        const std::vector<Item>& inputs, const Wanted& wanted) {
  Body body{.opsets = outer.opsets,
            .prefix = is_canonical() ? "" : prefix,
            .outer = &outer,
            .arguments = outer.arguments,
            .depth = outer.depth + 1};
  const std::vector<Message> parameters = parameters_of(graph);
  if (parameters.size() != inputs.size())
    invalid(fmt::format("its graph takes {} inputs, but is given {}", parameters.size(), inputs.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = parameters[i].text(schema::value_info::kName);
    if (name.empty() || body.values.contains(name))
      invalid("an input of its graph has an empty or repeated name");
    name_values({name}, body);
    define(body.value_name(name), inputs[i]);
  }
  const std::vector<std::string_view> nodes = graph.list(schema::graph::kNode);
  name_values(defined_values(nodes, graph.list(schema::graph::kInitializer)), body);
  add_initializers(graph, body);
  return add_body(nodes, body, output_names(graph), wanted);
}

std::vector<ValueId> NodeReader::add_holder(const FileNode& holder, Node node,
                                            std::vector<std::string> names) {
  for (std::string& name : names)
    if (name.empty()) name = fresh_name(holder.name + "/output", scope_.value_names);
  node.notes.origins = {holder.name};
  return graph().node(graph().add_node(std::move(node), names)).outputs;
}

void NodeReader::give(const FileNode& node, size_t output, const Item& item) {
  if (!wants(node, output)) return;
  const std::string& name = node.outputs[output];
  const auto* tensor = std::get_if<ValueId>(&item);
  if (tensor == nullptr || graph().value(*tensor).name == name) return define(name, item);
  Import(scope_, kOpset, make_node("Identity", node.name, {*tensor}), {name}).run();
}

ValueId NodeReader::reach(const NodeReader& owner, ValueId value) {
  return &owner == this || value == kNone ? value : captures_->bring(outer_->reach(owner, value));
}

Subgraph NodeReader::close(const std::vector<ValueId>& results) {
  Graph& body = graph();
  for (ValueId id : results) {
    // ONNX wants each result to be the body's own.
    if (const Value value = body.value(id); body.is_input(id) || body.is_output(id)) {
      id = value.constant
               ? body.add_constant(value.name, value.constant)
               : body.node(body.add_node(make_node("Identity", value.name + "/copy", {id}), {""})).output();
    }
    body.add_output(id);
  }
  for (ValueId id = body.value_count(); id-- > 0;) body.prune(id);
  std::ranges::move(node_names(), std::back_inserter(outer_->node_names()));
  return std::make_shared<const Graph>(std::move(body));
}

void NodeReader::define(const std::string& name, const Item& item) {
  if (const auto* tensor = std::get_if<ValueId>(&item)) {
    scope_.values[name] = *tensor;
    return;
  }
  if (const auto* list = std::get_if<TensorList>(&item); list && std::ssize(list->runs) > kMostListed)
    unsupported(fmt::format("a sequence that is built from more than {} tensors", kMostListed));
  others_[name] = item;
}

void NodeReader::reserve_names(std::vector<FileNode>& nodes) {
  for (FileNode& node : nodes) {
    node.name = fresh_name(node.name, scope_.node_names);
    model_.node_names.push_back(node.name);
    scope_.wanted.insert(node.inputs.begin(), node.inputs.end());
    scope_.wanted.insert(node.captured.begin(), node.captured.end());
    for (const std::string& output : node.outputs) {
      if (!output.empty() && has_value(output))
        invalid(
            fmt::format("{} writes {}, which is an input or an initializer", node.label(), quote(output)));
      scope_.value_names.insert(output);
    }
  }
  scope_.wanted.erase("");
}

int64_t NodeReader::few_bit_type(const std::string& name) const {
  if (!is_initializer(name)) return outer_ != nullptr ? outer_->few_bit_type(name) : 0;
  if (sparse_.contains(name)) return 0;
  const int64_t type = Message(initializers_.at(name)).integer(schema::tensor::kDataType);
  return stored_type_from_onnx(type).bits < 8 ? type : 0;
}

void NodeReader::add_operator(const FileNode& node, const Body& body) {
  const auto opset = body.opsets.find(node.domain);
  if (opset == body.opsets.end() || opset->second < 1)
    invalid("the model names no opset for the domain " + quote(node.domain));
  Node added{.name = node.name, .op = node.op, .attributes = file_->decoder.attributes(node.attributes)};
  for (const std::string& input : node.inputs) added.inputs.push_back(input.empty() ? kNone : resolve(input));
  // Such initializers have been widened, and only their type says where a QuantizeLinear saturates.
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int64_t type = added.inputs[i] != kNone && is_8bit(graph().value(added.inputs[i]).dtype)
                             ? few_bit_type(node.inputs[i])
                             : 0;
    if (type == 0 || node.op_type == "DequantizeLinear" || node.op_type == "Cast") continue;
    if (node.op_type != "QuantizeLinear")
      unsupported("integers of fewer than 8 bits in " + quote(node.inputs[i]));
    added.attributes.values["output_dtype"] = type;
  }
  Import(scope_, opset->second, std::move(added), node.outputs).run();
}

void NodeReader::add_call(const FileNode& call, const Body& outer) {
  namespace field = schema::function;
  const Message& function = *call.function;
  Body body{.opsets = read_opsets(function, field::kOpsetImport),
            .prefix = call.name + "/",
            .arguments = call.attributes,
            .depth = outer.depth + 1};
  body.opsets.insert(outer.opsets.begin(), outer.opsets.end());
  for (const std::string_view bytes : function.list(field::kDefaults))
    body.arguments.emplace_back(Message(bytes).text(schema::attribute::kName), Message(bytes));

  const std::vector<std::string> parameters = texts(function, field::kInput);
  if (call.inputs.size() > parameters.size())
    invalid(fmt::format("it has {} inputs, but takes at most {}", call.inputs.size(), parameters.size()));
  for (size_t i = 0; i < parameters.size(); ++i)
    body.values[parameters[i]] = i < call.inputs.size() ? call.inputs[i] : "";
  const std::vector<std::string_view> nodes = function.list(field::kNode);
  name_values(defined_values(nodes, {}), body);
  const std::vector<Item> results =
      add_body(nodes, body, texts(function, field::kOutput), wanted_outputs(call));
  for (size_t i = 0; i < results.size(); ++i) give(call, i, results[i]);
}

void NodeReader::name_values(const std::vector<std::string>& own, Body& body) {
  if (body.prefix.size() > limits::kPrefixCharacters)
    unsupported(
        fmt::format("functions or bodies whose names come to over {} bytes", limits::kPrefixCharacters));
  for (const std::string& name : own) {
    if (body.values.contains(name)) invalid(fmt::format("it gives two values the name {}", quote(name)));
    body.values[name] = fresh_name(body.prefix + name, scope_.value_names);
  }
}

std::vector<Item> NodeReader::add_body(const std::vector<std::string_view>& nodes, const Body& body,
                                       std::vector<std::string> results, const Wanted& wanted) {
  InterruptionScope::poll();
  file_->inlined += nodes.size() + 1;
  // A function may call itself, and a few that each call the next twice would come to billions of nodes.
  limits::check_body_depth(body.depth);
  limits::check_nodes(file_->inlined, is_canonical());
  if (wanted && wanted->size() > results.size())
    invalid(fmt::format("it has {} outputs, but gives only {}", wanted->size(), results.size()));
  if (wanted) results.resize(wanted->size());
  const auto is_wanted = [&](size_t i) { return !wanted || (*wanted)[i]; };
  for (size_t i = 0; i < results.size(); ++i) results[i] = is_wanted(i) ? body.value_name(results[i]) : "";
  add_nodes(read_nodes(nodes, body, file_->functions), body, results);
  std::vector<Item> items(results.size(), EmptyOptional{});
  for (size_t i = 0; i < results.size(); ++i)
    if (is_wanted(i)) items[i] = find(results[i]);
  return items;
}

}  // namespace octavo
