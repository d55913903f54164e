// Reading QuantizeLinear and DequantizeLinear nodes.
#pragma once

#include "graph/graph.h"

namespace octavo {

// One scale and zero point for a whole tensor of 8-bit codes.
struct Rounding {
  DType dtype;
  float scale;
  int zero_point;

  int lowest() const { return dtype == DType::kInt8 ? -128 : 0; }
  int highest() const { return lowest() + 255; }
  bool operator==(const Rounding&) const = default;
};

// For a Q or DQ node of a computed tensor, with constant parameters of that form. `node` may be null.
std::optional<Rounding> rounding_of(const Graph& graph, const Node* node);
// The same for the node that writes `value`, if that is a DQ.
std::optional<Rounding> dequantized_from(const Graph& graph, ValueId value);

// True for a constant, and for the DQ of one with constant parameters.
bool is_weight(const Graph& graph, ValueId value);
// Its elements, dequantized if need be.
Tensor weight_values(const Graph& graph, ValueId value);

}  // namespace octavo
