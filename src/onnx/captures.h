// What a branch or a loop's body reads from the graph around it.
#pragma once

#include "graph/graph.h"

namespace octavo {

// The value that has this free dimension as the size of an axis, and that axis. kNone if the graph has none.
std::pair<ValueId, int> find_dimension(const Graph& graph, const std::string& name);

class Captures {
 public:
  // A `canonical` body is taken as it is, where it can be.
  Captures(const Graph& outer, Graph& inner, bool canonical)
      : outer_(outer), inner_(inner), canonical_(canonical) {}

  // The inner value for an outer one. Constants, sizes and roundings are made again inside, where shape rules
  // and kernels have to see them. Anything else becomes an input.
  ValueId bring(ValueId wanted);
  // Adds inputs until each free dimension of the inputs is the size of an axis of one.
  void define_dimensions();
  // The outer values that became inputs, in their order.
  const std::vector<ValueId>& passed() const { return passed_; }

 private:
  bool is_made_again(ValueId id) const;
  void make_again(const Node& node);
  void pass(ValueId id);

  const Graph& outer_;
  Graph& inner_;
  bool canonical_;
  std::unordered_map<ValueId, ValueId> inside_;
  std::vector<ValueId> passed_;
  std::set<std::string> defined_;
  size_t inputs_seen_ = 0;  // By define_dimensions().
};

}  // namespace octavo
