// A file's nodes before they are imported: their names, their operators and their order.
#pragma once

#include "graph/operator.h"
#include "onnx/message.h"

namespace octavo {

struct FileNode {
  Message proto;
  std::string name;    // Unique, and never empty.
  std::string domain;  // Empty for the standard one.
  std::string op_type;
  const Operator* op = nullptr;
  std::vector<std::string> inputs, outputs;

  std::string label() const;
};

// "ai.onnx" is another name for "".
std::string domain_name(std::string spelled);

// In the file's order. Refuses all unsupported operators at once.
std::vector<FileNode> read_nodes(const Message& graph);

// Each node after those that it reads from, and otherwise in the file's order.
std::vector<const FileNode*> sorted_nodes(const std::vector<FileNode>& nodes);

}  // namespace octavo
