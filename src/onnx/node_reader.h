// Brings a file's nodes into the graph. A call of one of the model's functions becomes that function's nodes,
// and an If those of the branch that it takes; their names start with the name of the node that they replace.
#pragma once

#include "base/check.h"
#include "octavo/error.h"
#include "onnx/decoder.h"
#include "ops/import.h"

namespace octavo {

// Says where an InputError happened.
template <class Work>
auto within(const std::string& place, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse(place + ": " + error.cause(), error.remedy());
  }
}

std::vector<std::string> output_names(const Message& graph);

class NodeReader {
 public:
  NodeReader(const Blob& file, const ReadOptions& options, const Functions& functions, Model& model)
      : functions_(functions),
        model_(model),
        decoder_(file, options.external),
        scope_{model.graph, options.canonical} {}

  void add_initializers(const Message& graph, const Body& body);
  void add_input(const std::string& name, DType dtype, const Shape& shape);
  // `results` are the values that are read once the body has ended.
  void add_nodes(std::vector<FileNode> nodes, const Body& body, const std::vector<std::string>& results);

  bool is_initializer(const std::string& name) const { return initializers_.contains(name); }
  bool has_value(const std::string& name) const {
    return scope_.values.contains(name) || is_initializer(name);
  }
  // Initializers are decoded when they are first read, so unused ones cost nothing and may be of any type.
  ValueId resolve(const std::string& name);

 private:
  void reserve_names(std::vector<FileNode>& nodes);
  void add_operator(const FileNode& node, const Body& body);
  void add_call(const FileNode& call, const Body& outer);
  void add_branch(const FileNode& choice, const Body& outer);
  void add_element(const FileNode& node);
  void pass_on(const FileNode& node, size_t output, ValueId value);
  void name_values(const FileNode& holder, const std::vector<std::string>& own, Body& body);
  void add_body(const FileNode& holder, const std::vector<std::string_view>& nodes, const Body& body,
                std::vector<std::string> results);

  const Functions& functions_;
  Model& model_;
  Decoder decoder_;
  ImportScope scope_;
  std::unordered_map<std::string, std::string_view> initializers_;
  size_t inlined_ = 0;
};

}  // namespace octavo
