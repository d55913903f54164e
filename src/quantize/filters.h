// The weights and biases of Conv, ConvTranspose, Gemm and MatMul, seen in one way.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Weights as [group][output][input][tap], whatever order the operator stores them in.
struct Filters {
  int64_t groups = 1, outputs = 0, inputs = 0, taps = 1;  // Outputs and inputs are those of one group.
  bool outputs_first = true;

  int64_t all_outputs() const { return groups * outputs; }
  int64_t all_inputs() const { return groups * inputs; }
  int64_t offset(int64_t group, int64_t output, int64_t input) const {
    return (group * outputs * inputs + (outputs_first ? output * inputs + input : input * outputs + output)) *
           taps;
  }

  // Calls visit(output channel, input channel, offset of the first tap) in the order of storage.
  template <class Visit>
  void for_each_window(Visit visit) const {
    int64_t first = 0;
    for (int64_t group = 0; group < groups; ++group)
      for (int64_t i = 0; i < (outputs_first ? outputs : inputs); ++i)
        for (int64_t j = 0; j < (outputs_first ? inputs : outputs); ++j, first += taps)
          visit(group * outputs + (outputs_first ? i : j), group * inputs + (outputs_first ? j : i), first);
  }
};

bool is_convolution(const Node& node);
// Whether a convolution reads beyond its input, or may.
bool pads(const Graph& graph, const Node& node);
// A product of a computed tensor and FP32 constants: a matrix, or filters over two dimensions.
bool has_float_filters(const Graph& graph, const Node& node);
Filters filters_of(const Graph& graph, const Node& product);
// The axis that holds the channels, in a product's input and in its result.
int channel_axis_of(const Graph& graph, const Node& product);
// The axis of a product's weights that runs along its output channels.
int output_channel_axis(const Node& product, int weight_rank);

// A constant input of a node.
struct Slot {
  NodeId node;
  size_t index;
};

// Where the product's bias is, if it has one number for each channel. A MatMul's is in the Add after it.
std::optional<Slot> bias_of(const Graph& graph, NodeId product);
// Gives the product a bias of zeros if it has none. This may replace it by a node of the same name.
void give_bias(Graph& graph, NodeId product);
// Puts `values` in the slot, under the old name and the suffix. Ids stay valid.
void replace_constant(Graph& graph, Slot slot, const Tensor& values, std::string_view suffix);
// The product has a bias.
void add_to_bias(Graph& graph, NodeId product, const std::vector<double>& amounts, std::string_view suffix);

}  // namespace octavo
