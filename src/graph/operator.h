// What Octavo knows about an operator. src/ops defines one of these for each.
#pragma once

#include <functional>
#include <span>

#include "base/numerics.h"
#include "graph/graph.h"

namespace octavo {

// What an operator means for quantization.
enum class QuantRole {
  kFloat,        // Computes in float and gains nothing from INT8.
  kProduct,      // Multiplies input 0 by weights in input 1.
  kMoves,        // Only selects or copies elements of input 0 (Concat: of all), so Q and DQ commute with it.
  kRequantizes,  // Can read and write INT8, with an output scale of its own.
  kQuantizer,    // QuantizeLinear and DequantizeLinear.
};

// A shape rule's view of a node. It fills in each output's dtype and shape, and `symbolic` if it can.
struct Inference {
  const Attributes& attributes;
  std::vector<const Value*> inputs;  // Null for an omitted one.
  std::vector<Value>& outputs;
  std::vector<Assumption>& assumptions;
  // A new free dimension for a size that the data decides; see Node::found.
  std::function<Dim()> found_size;
};

// An element-wise operator as a function of some of its inputs, which broadcast.
struct Elementwise {
  Fn fn;
  std::vector<ValueId> arguments;
  float alpha = 0, beta = 0;
};

class Import;

// Hooks refuse() with a cause and a remedy; the caller adds the node's name.
struct Operator {
  std::string_view name;
  int min_inputs = 1, max_inputs = 1;
  QuantRole role = QuantRole::kFloat;
  void (*infer)(Inference&) = nullptr;
  // The plain arithmetic. `outputs` come zeroed, with the inferred types and shapes. One that has a found
  // size comes as "none" instead, and this assigns it.
  void (*reference)(const Attributes&, std::span<const Tensor> inputs, std::span<Tensor> outputs) = nullptr;
  // Optional. Adds the node as its file spells it (an older opset, another domain) in standard forms.
  // An operator with only this hook never stands in a graph.
  void (*import)(Import&) = nullptr;
  // Optional. The node as FP32 arithmetic, if it has such a form; this is what lets it fuse.
  std::optional<Elementwise> (*elementwise)(const Graph&, const Node&) = nullptr;
  // Optional. Says whether this node of a kMoves operator really only moves; if not, it requantizes.
  bool (*moves)(const Graph&, const Node&) = nullptr;
  // Optional. The inputs whose values the shape rule reads, a bit for each, and the outputs' types and ranks
  // when one of those is not known; see Node::late.
  uint32_t shaping_inputs = 0;
  void (*infer_late)(Inference&) = nullptr;
};

QuantRole role_of(const Graph& graph, const Node& node);

}  // namespace octavo
