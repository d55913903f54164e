// Where each tensor of a graph holds the samples.
#pragma once

#include "graph/graph.h"

namespace octavo {

// A tensor's samples are equal, consecutive stretches of one axis.
class SampleAxes {
 public:
  // `inputs` names those that have samples along axis 0.
  SampleAxes(const Graph& graph, const std::set<std::string>& inputs);

  // The first node that may mix the samples or treat them differently, or null. Later ones are not followed.
  const Node* mixer() const { return mixer_; }
  // kNone for a tensor that has no part for each sample.
  int of(ValueId id) const { return id == kNone ? kNone : axes_[id]; }
  // The axis of a node's input that runs along the samples of its result, or kNone.
  int beside_samples(const Node& node, size_t input) const;
  bool is_batch(const Dim& size) const;

 private:
  bool follow(const Node& node);
  int result_axis(const Node& node, size_t input, int axis) const;
  int reshaped_axis(const Shape& from, const Shape& to, int axis) const;

  const Graph& graph_;
  Shape batches_;
  std::vector<int> axes_;
  const Node* mixer_ = nullptr;
};

}  // namespace octavo
