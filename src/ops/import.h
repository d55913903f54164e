// One node of a file on its way into the graph. An operator's `import` hook either edits `inputs` and
// `attributes` and calls keep(), or spells the node out in other operators. Small results that are already
// known become constants at once, because a later shape rule may need them.
#pragma once

#include "ops/catalog.h"

namespace octavo {

// What the nodes of one file share.
struct ImportScope {
  Graph& graph;
  // Nodes are taken as they are: no hook runs and nothing is folded.
  bool canonical = false;
  // All of the file's names, which added nodes and values must leave free.
  std::unordered_set<std::string> node_names, value_names;
  // The values that some node, or the caller, reads.
  std::unordered_set<std::string> wanted;
  // The values that are in the graph so far, by the file's names.
  std::unordered_map<std::string, ValueId> values;
};

// `stem`, with a number if that is among `taken`, to which it is added.
std::string fresh_name(const std::string& stem, std::unordered_set<std::string>& taken);

class Import {
 public:
  // `node` is as the file has it, and `opset` is the version of its domain.
  Import(ImportScope& scope, int64_t opset, Node node, std::vector<std::string> output_names);
  void run();

  const Graph& graph() const { return scope_.graph; }
  int64_t opset() const { return opset_; }
  size_t output_count() const { return output_names_.size(); }
  bool has_output(size_t output) const {
    return output < output_names_.size() && !output_names_[output].empty();
  }
  // Whether some node, or the caller, reads that output of the file's node.
  bool wants(size_t output) const;
  bool has_input(size_t index) const { return optional_input(index) != kNone; }
  ValueId optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  ValueId input(size_t index) const;
  void set_input(size_t index, ValueId id);
  // A copy, since adding to the graph moves its values.
  Value value(ValueId id) const { return scope_.graph.value(id); }

  // Removes an attribute and returns it.
  int64_t take_integer(const std::string& name, int64_t otherwise);
  float take_real(const std::string& name, float otherwise);
  std::string take_text(const std::string& name, const std::string& otherwise);
  // Makes an input of a list of integers that older opsets had as an attribute, if it is there.
  void move_to_input(const std::string& name, size_t index);

  ValueId constant(const std::string& role, Tensor tensor);
  ValueId integers(const std::string& role, const Extents& values);
  // A scalar with the type of `like`.
  ValueId scalar(float number, ValueId like);
  // What `id` was before a Cast from INT64 to INT32, or else `id`. Indices and masks mean the same in both.
  ValueId before_narrowing(ValueId id) const;
  // `id` itself if it has that type.
  ValueId cast_to(ValueId id, DType dtype);

  // Adds a node on the way to the result.
  ValueId step(std::string_view op, std::vector<ValueId> arguments, Attributes with = {});
  std::vector<ValueId> step_with_outputs(std::string_view op, std::vector<ValueId> arguments,
                                         Attributes with = {});
  // The same for the one that does the main work, which keeps the user's name.
  ValueId main_step(std::string_view op, std::vector<ValueId> arguments, Attributes with = {});
  // Adds the node that writes the file's `output`. It gets the user's name if no other has.
  void finish(std::string_view op, std::vector<ValueId> arguments, Attributes with = {}, size_t output = 0);
  void finish(Tensor result);
  // Adds the node as its own operator, with the present inputs and attributes.
  void keep();

  std::vector<ValueId> inputs;
  Attributes attributes;

 private:
  std::string claim_name(std::string_view op);
  std::string fresh_value_name(std::string_view role);
  std::string output_name(size_t output);
  std::vector<ValueId> add(Node node, const std::vector<std::string>& outputs);

  ImportScope& scope_;
  int64_t opset_;
  std::string name_;
  const Operator* op_;
  std::vector<std::string> output_names_;
  bool name_claimed_ = false;
};

}  // namespace octavo
