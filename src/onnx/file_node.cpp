#include "onnx/file_node.h"

#include <queue>

#include "base/limits.h"
#include "onnx/node_reader.h"
#include "onnx/schema.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// "ai.onnx" is another name for "".
std::string domain_name(std::string spelled) {
  if (spelled == "ai.onnx") spelled.clear();
  return spelled;
}

std::string operator_name(const FileNode& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

// One that refers to an attribute of the call is that one, or is left out with it.
NamedMessages attributes_of(const Message& node, const Body& body) {
  NamedMessages attributes;
  for (const std::string_view bytes : node.list(schema::node::kAttribute)) {
    const Message proto(bytes);
    const std::string name = proto.text(schema::attribute::kName);
    const std::string referred = proto.text(schema::attribute::kReference);
    const auto given = std::ranges::find(body.arguments, referred, &NamedMessages::value_type::first);
    if (referred.empty()) {
      attributes.emplace_back(name, proto);
    } else if (given != body.arguments.end()) {
      attributes.emplace_back(name, given->second);
    }
  }
  return attributes;
}

// The values that the graph in an attribute reads, and does not give itself.
std::set<std::string> captured_by(const Message& attribute, int depth) {
  limits::check_body_depth(depth);
  const Message graph = attribute.message(schema::attribute::kGraph);
  const std::vector<std::string_view> nodes = graph.list(schema::graph::kNode);
  std::set<std::string> names;
  for (const std::string_view bytes : nodes) {
    const Message node(bytes);
    for (const std::string& input : texts(node, schema::node::kInput)) names.insert(input);
    for (const std::string_view inner : node.list(schema::node::kAttribute))
      names.merge(captured_by(Message(inner), depth + 1));
  }
  for (const std::string_view bytes : graph.list(schema::graph::kOutput))
    names.insert(Message(bytes).text(schema::value_info::kName));
  for (const std::string& name : defined_values(nodes, graph.list(schema::graph::kInitializer)))
    names.erase(name);
  for (const std::string_view bytes : graph.list(schema::graph::kInput))
    names.erase(Message(bytes).text(schema::value_info::kName));
  return names;
}

// Null unless it is one of the model's own, and no operator has its name.
const Message* function_called(const Message& proto, const Functions& functions) {
  namespace field = schema::node;
  const FileNode node{.domain = domain_name(proto.text(field::kDomain)),
                      .op_type = proto.text(field::kOpType)};
  const auto found = functions.find({node.domain, node.op_type, proto.text(field::kOverload)});
  return found == functions.end() || find_operator(operator_name(node)) ? nullptr : &found->second;
}

FileNode read_node(const Message& proto, const Body& body, const Functions& functions) {
  namespace field = schema::node;
  FileNode node{proto.text(field::kName), domain_name(proto.text(field::kDomain)), proto.text(field::kOpType),
                attributes_of(proto, body)};
  for (const std::string& name : texts(proto, field::kInput)) node.inputs.push_back(body.value_name(name));
  for (const std::string& name : texts(proto, field::kOutput)) node.outputs.push_back(body.value_name(name));
  for (const auto& [key, attribute] : node.attributes) {
    for (const std::string& name : captured_by(attribute, body.depth))
      node.captured.push_back(body.value_name(name));
  }
  node.op = find_operator(operator_name(node));
  node.function = function_called(proto, functions);
  return node;
}

// It leaves out what branches and loops hold, which is counted as it is read.
size_t nodes_of_call(const Message& function, const Functions& functions, int depth,
                     std::map<const Message*, size_t>& known) {
  if (const auto found = known.find(&function); found != known.end()) return found->second;
  limits::check_body_depth(depth);
  size_t count = 0;
  for (const std::string_view bytes : function.list(schema::function::kNode)) {
    const Message* callee = function_called(Message(bytes), functions);
    count += 1 + (callee != nullptr ? nodes_of_call(*callee, functions, depth + 1, known) : 0);
    limits::check_nodes(count, false);
  }
  return known[&function] = count;
}

// The first node with a name keeps it.
void name_nodes(std::vector<FileNode>& nodes) {
  std::unordered_set<std::string> taken;
  for (FileNode& node : nodes) {
    if (!taken.insert(node.name).second) node.name.clear();
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    FileNode& node = nodes[index];
    if (!node.name.empty()) continue;
    node.name = fmt::format("{}_{}", node.op_type, index);
    while (!taken.insert(node.name).second) node.name += '_';
  }
}

void refuse_unsupported(const std::vector<FileNode>& nodes) {
  std::map<std::string, std::vector<std::string>> missing;
  for (const FileNode& node : nodes) {
    if (!node.op && !node.function) missing[operator_name(node)].push_back(node.name);
  }
  if (missing.empty()) return;
  std::vector<std::string> entries;
  for (const auto& [name, users] : missing) {
    const std::string others = users.size() > 1 ? fmt::format(" and {} more", users.size() - 1) : "";
    entries.push_back(fmt::format("{} (node {}{})", printable(name), quote(users[0]), others));
  }
  refuse("it has unsupported operators: " + join(entries, ", "),
         "export the model without them; docs/operators.md lists what runs");
}

}  // namespace

std::string FileNode::label() const { return fmt::format("{} {}", printable(op_type), quote(name)); }

Message FileNode::graph(const std::string& attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &NamedMessages::value_type::first);
  if (found == attributes.end() || !found->second.has(schema::attribute::kGraph))
    invalid("it has no " + attribute);
  return found->second.message(schema::attribute::kGraph);
}

std::string Body::value_name(const std::string& own) const {
  if (const auto found = values.find(own); found != values.end()) return found->second;
  if (outer) return outer->value_name(own);
  // A function sees nothing of its caller.
  if (depth > 0 && !own.empty()) invalid("nothing in the model gives " + quote(prefix + own));
  return own;
}

std::vector<std::string> texts(const Message& proto, uint32_t tag) {
  const std::vector<std::string_view> views = proto.list(tag);
  return {views.begin(), views.end()};
}

Opsets read_opsets(const Message& proto, uint32_t tag) {
  Opsets opsets;
  for (const std::string_view bytes : proto.list(tag)) {
    const Message opset(bytes);
    opsets[domain_name(opset.text(schema::opset::kDomain))] = opset.integer(schema::opset::kVersion);
  }
  return opsets;
}

Functions read_functions(const Message& model) {
  namespace field = schema::function;
  Functions functions;
  for (const std::string_view bytes : model.list(schema::model::kFunctions)) {
    const Message proto(bytes);
    functions.try_emplace(
        {domain_name(proto.text(field::kDomain)), proto.text(field::kName), proto.text(field::kOverload)},
        proto);
  }
  return functions;
}

std::vector<std::string> defined_values(const std::vector<std::string_view>& nodes,
                                        const std::vector<std::string_view>& initializers) {
  std::vector<std::string> names;
  for (const std::string_view bytes : nodes)
    std::ranges::copy(texts(Message(bytes), schema::node::kOutput), std::back_inserter(names));
  for (const std::string_view bytes : initializers)
    names.push_back(Message(bytes).text(schema::tensor::kName));
  std::erase(names, "");
  return names;
}

std::vector<FileNode> read_nodes(const std::vector<std::string_view>& protos, const Body& body,
                                 const Functions& functions) {
  std::vector<FileNode> nodes;
  nodes.reserve(protos.size());
  for (const std::string_view bytes : protos) nodes.push_back(read_node(Message(bytes), body, functions));
  name_nodes(nodes);
  for (FileNode& node : nodes) node.name.insert(0, body.prefix);
  refuse_unsupported(nodes);
  return nodes;
}

void check_calls(const std::vector<FileNode>& nodes, const Functions& functions) {
  std::map<const Message*, size_t> known;
  size_t count = 0;
  for (const FileNode& node : nodes) {
    if (node.function == nullptr) continue;
    within(node.label(), [&] {
      count += nodes_of_call(*node.function, functions, 1, known);
      limits::check_nodes(count, false);
    });
  }
}

std::vector<const FileNode*> sorted_nodes(const std::vector<FileNode>& nodes) {
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].outputs) {
      if (!output.empty() && !writers.emplace(output, index).second) {
        invalid(fmt::format("{} writes {}, as {} does", nodes[index].label(), quote(output),
                            nodes[writers.at(output)].label()));
      }
    }
  }
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    std::vector<std::string> read = nodes[index].inputs;
    read.insert(read.end(), nodes[index].captured.begin(), nodes[index].captured.end());
    for (const std::string& input : read) {
      if (!writers.contains(input)) continue;
      readers[writers.at(input)].push_back(index);
      ++waiting[index];
    }
    if (waiting[index] == 0) ready.push(index);
  }
  std::vector<const FileNode*> sorted;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    sorted.push_back(&nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (waiting[index] > 0) invalid(nodes[index].label() + " depends on a cycle of nodes");
  }
  return sorted;
}

}  // namespace octavo
