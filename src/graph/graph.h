// The model as nodes and values. Every node is a standard ONNX operator in its form at kOpset, so a graph
// can always be written as valid ONNX. Every value has a known type and a symbolic shape from the moment
// it is added. Ids are stable: a removed node leaves a hole.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "graph/attributes.h"
#include "graph/dim.h"
#include "octavo/options.h"

namespace octavo {

constexpr int kOpset = 20;

using ValueId = int;
using NodeId = int;
constexpr int kNone = -1;

struct Operator;

struct Value {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  Tensor constant;
  // The elements of a small integer tensor that depends only on the inputs' shapes.
  std::optional<Shape> symbolic;
  // Names that the user's model had for this same tensor, before rewrites merged them.
  std::vector<std::string> aliases;
  NodeId producer = kNone;
  std::vector<NodeId> readers;  // Once for each input that it is.

  int rank() const { return static_cast<int>(shape.size()); }
};

// What a node carries beside its ONNX meaning. Rewrites pass it on, and the engine file stores it.
struct Notes {
  std::vector<std::string> origins;  // The user's nodes whose work this one does.
  std::string why;                   // The reason for its precision, if something decided it.
  std::optional<Precision> precision, output_precision;  // The user's constraints.
  bool no_fuse = false;
};

// What a shape rule assumed of free dimensions: that `size` is 0. Checked when shapes are bound.
struct Assumption {
  Dim size;
  std::string what;  // Completes "... needs ", as in "its inputs to have one height".
};

struct Node {
  std::string name;
  const Operator* op = nullptr;  // Null once removed.
  Attributes attributes;
  std::vector<ValueId> inputs, outputs;  // kNone for an omitted input.
  Notes notes;
  std::vector<Assumption> assumptions;
  // The free dimensions that only running it decides, such as how many boxes NonMaxSuppression keeps. Each is
  // the whole size of an axis of an output. A node that takes another's place takes these names too.
  std::vector<std::string> found;
  // An input that its shape rule needs, such as Reshape's shape, is known only at run time. It then matches
  // no name in is(), so that rules which expect a constant there leave it alone.
  bool late = false;

  bool is(std::string_view op_name) const;
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  ValueId output() const { return outputs[0]; }
  // "Conv '/stem/conv'", for messages.
  std::string label() const;
};

class Graph {
 public:
  // A name that is taken, or empty, gets a suffix; node names and value names do not clash.
  ValueId add_input(const std::string& name, DType dtype, Shape shape);
  ValueId add_constant(const std::string& name, Tensor tensor);
  // Runs the operator's shape rule, and names the node in any InputError from it. One output for each of
  // `output_names`. References to nodes and values do not survive any add_ call.
  NodeId add_node(Node node, const std::vector<std::string>& output_names);
  void add_output(ValueId value);

  const Value& value(ValueId id) const { return values_[id]; }
  const Node& node(NodeId id) const { return nodes_[id]; }
  Notes& notes(NodeId id) { return nodes_[id].notes; }
  int value_count() const { return static_cast<int>(values_.size()); }
  int node_count() const { return static_cast<int>(nodes_.size()); }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }

  ValueId find_value(const std::string& name) const;  // By name or alias; kNone if there is none.
  bool is_input(ValueId id) const;
  bool is_output(ValueId id) const;
  // The node that writes `id`, if it is an `op_name`.
  const Node* producer(ValueId id, std::string_view op_name) const;
  // The one node that reads `id`; null if there are several, or none, or the caller reads it.
  const Node* only_reader(ValueId id) const;
  // Empty for kNone and for a value that is computed.
  Tensor constant(ValueId id) const;
  // The live nodes, each after those that it reads from.
  std::vector<NodeId> order() const;

  // Rewrites leave these to a Patch.
  void set_input(NodeId node, size_t index, ValueId value);
  void set_output(size_t index, ValueId value);
  void set_attribute(NodeId node, const std::string& name, Attribute value);  // It must change no shape.
  void swap_names(ValueId a, ValueId b);
  void add_alias(ValueId id, const std::string& name);
  void rename_node(NodeId id, const std::string& name);
  // Removes the producer of `id` if nothing reads it, and so on upwards. Frees constants that fall dead.
  void prune(ValueId id);

 private:
  ValueId add_value(Value value);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_, outputs_;
  std::unordered_multiset<ValueId> input_set_, output_set_;
  std::unordered_map<std::string, ValueId> value_names_;
  std::unordered_set<std::string> node_names_;
};

}  // namespace octavo
