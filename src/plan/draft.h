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

  // The first inputs are the main operation's own, with layouts and types that its steps do not share.
  size_t main_inputs = 0;

  // Both return the number of the input that reads `value`. The first adds one only if the steps have none.
  int read(const Graph& graph, ValueId value);
  int read_for_main(const Graph& graph, ValueId value);
};

// What drafting needs beside the group at hand.
struct Drafting {
  const Graph& graph;
  const Backend& backend;
  const PlanOptions& options;
  Plan& plan;
  bool has_int8;  // The graph has some quantized node.
};

// Has binding check it, unless it already does.
void assume(Plan& plan, const Node& node, const Assumption& assumption);

// In an order in which they can run.
std::vector<Draft> draft_layers(const Graph& graph, const Backend& backend, const PlanOptions& options,
                                Plan& plan, const Observer& observer);

// The value whose memory `value` is read from: itself, or the codes behind its DQ.
ValueId stored_value(const Graph& graph, ValueId value);
// As it is read: 8-bit codes and their scale, if a DQ writes it.
Operand operand_for(const Graph& graph, ValueId value);
void set_rounding(Operand& operand, const Rounding& rounding);
// The type that a float product of this precision multiplies.
inline DType stored_type(Precision precision) {
  return precision == Precision::kFp16 ? DType::kFloat16 : DType::kFloat32;
}

// Puts an Identity between a DQ and each float product or attention that reads it. The Identity's result is a
// real tensor, which the layer that writes the codes can store, so that no reformat has to dequantize them.
void mark_rounded_floats(Graph& graph);
bool multiplies_rounded_floats(const Graph& graph, const Node& node);
// FP16 or FP32, for a product or an attention. Adds to the reason if the device overrules the wish.
void set_float_precision(const Drafting& drafting, const Node& node, Layer& layer);
// Sets the Product, its precision and its reason, and then the steps. The outputs are already there.
void draft_product(const Drafting& drafting, Draft& draft);
// These set the main operation and its inputs. That of a Lookup returns the value that it gives.
void draft_attention(const Drafting& drafting, Draft& draft);
void draft_matmul(const Graph& graph, Draft& draft);
ValueId draft_lookup(const Graph& graph, Draft& draft);
// That input of a Lookup under the outputs' shape, given where the node's indices lie.
Operand spread_indices(const Graph& graph, const Draft& draft, size_t input, Operand indices);
// Appends the steps for these element-wise nodes. `first` is the last value so far. Returns which value each
// tensor is.
std::map<ValueId, int> draft_steps(const Graph& graph, std::span<const NodeId> nodes, ValueId first,
                                   Draft& draft);

// For each value that a float tensor is stored for, FP16 or FP32. Takes a matrix product or an attention to
// FP32 if what it multiplies is likely to overflow FP16.
std::vector<DType> choose_float_types(const Graph& graph, std::vector<Draft>& drafts, const Plan& plan,
                                      bool prefer_fp16);

// Gives every operand its place, adds reformats where no place suits all, and fills plan.layers.
void lay_out(const Graph& graph, std::vector<Draft> drafts, const std::vector<ValueId>& input_values,
             const std::vector<DType>& float_types, const Backend& backend, Plan& plan);

}  // namespace octavo
