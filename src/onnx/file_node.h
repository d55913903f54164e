// A file's nodes before they are imported: their names, their operators and their order.
#pragma once

#include <array>

#include "graph/operator.h"
#include "onnx/message.h"

namespace octavo {

using Opsets = std::map<std::string, int64_t>;  // By domain.
using NamedMessages = std::vector<std::pair<std::string, Message>>;
// The model's own functions, by domain, name and overload.
using Functions = std::map<std::array<std::string, 3>, Message>;

// What a list of nodes stands in: the model's graph, one call of a function, or a graph in an attribute.
struct Body {
  Opsets opsets;
  std::string prefix;  // Of its nodes' names.
  // The graph's names for the values that the body has of its own. Other names are those of `outer`.
  std::unordered_map<std::string, std::string> values;
  const Body* outer = nullptr;
  NamedMessages arguments;  // The attributes of the call, and then their defaults.
  int depth = 0;

  std::string value_name(const std::string& own) const;
};

// Values have the graph's names, whatever body the node stands in.
struct FileNode {
  std::string name;    // Unique in its body, and never empty.
  std::string domain;  // Empty for the standard one.
  std::string op_type;
  NamedMessages attributes;
  std::vector<std::string> inputs, outputs;
  std::vector<std::string> captured;  // What its graphs read from outside.
  const Operator* op = nullptr;
  const Message* function = nullptr;

  std::string label() const;
  bool has_input(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  Message graph(const std::string& attribute) const;
};

std::vector<std::string> texts(const Message& proto, uint32_t tag);
Opsets read_opsets(const Message& proto, uint32_t tag);
Functions read_functions(const Message& model);

// The values that a graph's initializers and nodes, or a function's nodes, give.
std::vector<std::string> defined_values(const std::vector<std::string_view>& nodes,
                                        const std::vector<std::string_view>& initializers);

// In the file's order. Refuses all unsupported operators at once.
std::vector<FileNode> read_nodes(const std::vector<std::string_view>& protos, const Body& body,
                                 const Functions& functions);

// Refuses calls that would spell out too many nodes, before any of them is made.
void check_calls(const std::vector<FileNode>& nodes, const Functions& functions);

// Each node after those that it reads from, and otherwise in the file's order.
std::vector<const FileNode*> sorted_nodes(const std::vector<FileNode>& nodes);

}  // namespace octavo
