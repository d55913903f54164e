#include "onnx/node_reader.h"

#include "onnx/schema.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// A few functions that each call the next twice would come to billions of nodes.
constexpr size_t kMostInlined = 200000;

}  // namespace

std::vector<std::string> output_names(const Message& graph) {
  std::vector<std::string> names;
  for (const std::string_view bytes : graph.list(schema::graph::kOutput))
    names.push_back(Message(bytes).text(schema::value_info::kName));
  return names;
}

void NodeReader::add_initializers(const Message& graph, const Body& body) {
  if (graph.has(schema::graph::kSparseInitializer)) unsupported("sparse initializers");
  for (const std::string_view bytes : graph.list(schema::graph::kInitializer)) {
    const std::string name = body.value_name(Message(bytes).text(schema::tensor::kName));
    if (!initializers_.emplace(name, bytes).second) invalid("two initializers are named " + quote(name));
    scope_.value_names.insert(name);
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
      if (node->op) return add_operator(*node, body);
      if (node->function) return add_call(*node, body);
      node->op_type == "If" ? add_branch(*node, body) : add_element(*node);
    });
  }
}

ValueId NodeReader::resolve(const std::string& name) {
  if (const auto found = scope_.values.find(name); found != scope_.values.end()) return found->second;
  if (scope_.sequences.contains(name))
    unsupported("reading the sequence " + quote(name) + " but by SequenceAt");
  if (!is_initializer(name)) invalid("nothing in the model gives " + quote(name));
  Tensor tensor =
      within("initializer " + quote(name), [&] { return decoder_.tensor(Message(initializers_.at(name))); });
  return scope_.values[name] = model_.graph.add_constant(name, std::move(tensor));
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

void NodeReader::add_operator(const FileNode& node, const Body& body) {
  const auto opset = body.opsets.find(node.domain);
  if (opset == body.opsets.end() || opset->second < 1)
    invalid("the model names no opset for the domain " + quote(node.domain));
  Node added{.name = node.name, .op = node.op, .attributes = decoder_.attributes(node.attributes)};
  for (const std::string& input : node.inputs) added.inputs.push_back(input.empty() ? kNone : resolve(input));
  Import(scope_, opset->second, std::move(added), node.outputs).run();
}

void NodeReader::add_call(const FileNode& call, const Body& outer) {
  namespace field = schema::function;
  const Message& function = *call.function;
  Body body{.opsets = read_opsets(function, field::kOpsetImport),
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
  name_values(call, defined_values(nodes, {}), body);
  add_body(call, nodes, body, texts(function, field::kOutput));
}

void NodeReader::add_branch(const FileNode& choice, const Body& outer) {
  if (choice.inputs.size() != 1) invalid("it must have one input");
  const Value given = model_.graph.value(resolve(choice.inputs[0]));
  require_type(given, DType::kBool);
  require_scalar(given);
  const Tensor condition = known_tensor(given);
  if (!condition) {
    refuse("its condition " + quote(given.name) + " is known only at run time",
           "fix the sizes that it comes from with --shape, or export the model without the branch");
  }
  const std::string key = to_integers(condition)[0] != 0 ? "then_branch" : "else_branch";
  const auto taken = std::ranges::find(choice.attributes, key, &NamedMessages::value_type::first);
  if (taken == choice.attributes.end()) invalid("it has no " + key);

  const Message graph = taken->second.message(schema::attribute::kGraph);
  Body body{.opsets = outer.opsets, .outer = &outer, .arguments = outer.arguments, .depth = outer.depth + 1};
  const std::vector<std::string_view> nodes = graph.list(schema::graph::kNode);
  name_values(choice, defined_values(nodes, graph.list(schema::graph::kInitializer)), body);
  add_initializers(graph, body);
  add_body(choice, nodes, body, output_names(graph));
}

void NodeReader::add_element(const FileNode& node) {
  if (node.inputs.size() != 2 || node.outputs.size() != 1) invalid("it must have two inputs and one output");
  const auto sequence = scope_.sequences.find(node.inputs[0]);
  if (sequence == scope_.sequences.end()) invalid(quote(node.inputs[0]) + " is not a sequence");
  const Value& position = model_.graph.value(resolve(node.inputs[1]));
  require_scalar(position);
  const int64_t index = required_integers(position)[0], count = std::ssize(sequence->second);
  if (index < -count || index >= count) invalid(fmt::format("there is no tensor {} among {}", index, count));
  pass_on(node, 0, sequence->second[index < 0 ? index + count : index]);
}

void NodeReader::pass_on(const FileNode& node, size_t output, ValueId value) {
  Import(scope_, kOpset, make_node("Identity", node.name, {value}), {node.outputs[output]}).run();
}

void NodeReader::name_values(const FileNode& holder, const std::vector<std::string>& own, Body& body) {
  body.prefix = holder.name + "/";
  for (const std::string& name : own) body.values[name] = fresh_name(body.prefix + name, scope_.value_names);
}

void NodeReader::add_body(const FileNode& holder, const std::vector<std::string_view>& nodes,
                          const Body& body, std::vector<std::string> results) {
  inlined_ += nodes.size();
  if (body.depth > kDeepestBody || inlined_ > kMostInlined)
    unsupported("functions or branches that nest so deeply");
  if (holder.outputs.size() > results.size())
    invalid(fmt::format("it has {} outputs, but gives only {}", holder.outputs.size(), results.size()));
  results.resize(holder.outputs.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = scope_.wanted.contains(holder.outputs[i]) ? body.value_name(results[i]) : "";
  add_nodes(read_nodes(nodes, body, functions_), body, results);
  for (size_t i = 0; i < results.size(); ++i)
    if (!results[i].empty()) pass_on(holder, i, resolve(results[i]));
}

}  // namespace octavo
