// A layer before layouts: its arithmetic is settled, and its operands are still values of the graph.
#pragma once

#include "plan/grouping.h"
#include "plan/plan.h"
#include "rewrite/rounding.h"

namespace octavo {

constexpr float kLargestHalf = 65504;

struct Draft {
  // Its operands have the values' names, shapes, types and scales. Only tables have a place yet.
  Layer layer;
  std::vector<ValueId> reads, writes;  // One for each operand; kNone for a table.
  std::vector<NodeId> nodes;           // The graph's, the main one first.

  // Returns the number of the input that reads `value`, which is added if there is none.
  int read(const Graph& graph, ValueId value);
};

// What drafting needs beside the group at hand.
struct Drafting {
  const Graph& graph;
  const Backend& backend;
  const PlanOptions& options;
  Plan& plan;
  bool has_int8;  // The graph has some quantized node.
};

// In an order in which they can run.
std::vector<Draft> draft_layers(const Graph& graph, const Backend& backend, const PlanOptions& options,
                                Plan& plan, const Observer& observer);

// The value whose memory `value` is read from: itself, or the codes behind its DQ.
ValueId stored_value(const Graph& graph, ValueId value);
// As it is read: 8-bit codes and their scale, if a DQ writes it.
Operand operand_for(const Graph& graph, ValueId value);
void set_rounding(Operand& operand, const Rounding& rounding);
Window2D window_2d(const Graph& graph, const Node& node);
// The type that a float product of this precision multiplies.
inline DType stored_type(Precision precision) {
  return precision == Precision::kFp16 ? DType::kFloat16 : DType::kFloat32;
}

// Puts an Identity between a DQ and each float product that reads it. The Identity's result is a real tensor,
// which the layer that writes the codes can store, so that no reformat has to dequantize them.
void mark_rounded_floats(Graph& graph);
// Sets the Product, its precision and its reason, and then the steps. The outputs are already there.
void draft_product(const Drafting& drafting, Draft& draft);
// Appends the steps for these element-wise nodes. Value 0 is `first`.
void draft_steps(const Graph& graph, std::span<const NodeId> nodes, ValueId first, Draft& draft);

// For each value that a float tensor is stored for, FP16 or FP32.
std::vector<DType> choose_float_types(const Graph& graph, const std::vector<Draft>& drafts, const Plan& plan,
                                      bool prefer_fp16);

// Gives every operand its place, adds reformats where no place suits all, and fills plan.layers.
void lay_out(const Graph& graph, std::vector<Draft> drafts, const std::vector<ValueId>& input_values,
             const std::vector<DType>& float_types, const Backend& backend, Plan& plan);

}  // namespace octavo
