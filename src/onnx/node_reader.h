// Brings a file's nodes into one graph: the model's, or the body of an If or a Loop. A call of one of the
// model's functions becomes that function's nodes. Names in a function or a body start with the name of the
// node that holds them.
#pragma once

#include "base/check.h"
#include "octavo/error.h"
#include "onnx/captures.h"
#include "onnx/decoder.h"
#include "onnx/tensor_list.h"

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
// The inputs that are not also initializers.
std::vector<Message> parameters_of(const Message& graph);

class NodeReader {
 public:
  NodeReader(const Blob& file, const ReadOptions& options, const Functions& functions, Model& model);
  // For a body of `holder`, which stands in the graph of `outer`.
  NodeReader(NodeReader& outer, const FileNode& holder, Model& body);

  void add_initializers(const Message& graph, const Body& body);
  void add_input(const std::string& name, DType dtype, const Shape& shape);
  // `results` are the values that are read once the body has ended.
  void add_nodes(std::vector<FileNode> nodes, const Body& body, const std::vector<std::string>& results);

  bool is_initializer(const std::string& name) const { return initializers_.contains(name); }
  bool has_value(const std::string& name) const {
    return scope_.values.contains(name) || others_.contains(name) || is_initializer(name);
  }
  // Initializers are decoded when they are first read, so unused ones cost nothing and may be of any type.
  Item find(const std::string& name);
  ValueId resolve(const std::string& name);  // Of a tensor.

  // The rest serves the operators of onnx/resolved_operators.h.

  Graph& graph() { return model_.graph; }
  std::vector<std::string>& node_names() { return model_.node_names; }
  bool is_canonical() const { return scope_.canonical; }
  std::vector<bool> wanted_outputs(const FileNode& node) const;
  // Adds nodes in the name of `node`.
  Import builder(const FileNode& node);
  // All but its graphs.
  Attributes attributes_of(const FileNode& node);
  // Adds the nodes of a graph that a node of `outer` has as an attribute, and returns its outputs. Those that
  // are not wanted come as empty optionals.
  using Wanted = std::optional<std::vector<bool>>;
  std::vector<Item> add_graph(const Message& graph, const Body& outer, const std::string& prefix,
                              const std::vector<Item>& inputs, const Wanted& wanted = {});
  // Adds an If or a Loop. An output whose name is empty gets one.
  std::vector<ValueId> add_holder(const FileNode& holder, Node node, std::vector<std::string> names);
  void give(const FileNode& node, size_t output, const Item& item);

  // Of a body: its own value for one of `owner`, which is this reader or any around it.
  ValueId reach(const NodeReader& owner, ValueId value);
  Captures& captures() { return *captures_; }
  // Of a body: ends it, and hands the names of its nodes to the reader around it.
  Subgraph close(const std::vector<ValueId>& results);

 private:
  // What all readers of one file share.
  struct File {
    const Functions& functions;
    Decoder decoder;
    std::unordered_map<const char*, Tensor> decoded;  // A body may be read many times.
    size_t inlined = 0;
  };

  bool wants(const FileNode& node, size_t output) const;
  void define(const std::string& name, const Item& item);
  void reserve_names(std::vector<FileNode>& nodes);
  // ONNX's number for the type of an initializer of fewer than 8 bits; 0 for any other value.
  int64_t few_bit_type(const std::string& name) const;
  void add_operator(const FileNode& node, const Body& body);
  void add_call(const FileNode& call, const Body& outer);
  void name_values(const std::vector<std::string>& own, Body& body);
  std::vector<Item> add_body(const std::vector<std::string_view>& nodes, const Body& body,
                             std::vector<std::string> results, const Wanted& wanted);

  std::shared_ptr<File> file_;
  Model& model_;
  ImportScope scope_;
  NodeReader* outer_ = nullptr;
  std::optional<Captures> captures_;
  std::unordered_map<std::string, std::string_view> initializers_;
  std::unordered_set<std::string> sparse_;        // Among those.
  std::unordered_map<std::string, Item> others_;  // What is no tensor.
};

// A body with its reader.
struct BodyReader {
  BodyReader(NodeReader& outer, const FileNode& holder) : reader(outer, holder, model) {}
  BodyReader(const BodyReader&) = delete;
  BodyReader& operator=(const BodyReader&) = delete;

  Model model;
  NodeReader reader;
};

}  // namespace octavo
