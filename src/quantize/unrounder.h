// The way back from a rounded tensor to the float one. remove.cpp decides who takes it.
#pragma once

#include <map>

#include "graph/patch.h"
#include "octavo/options.h"

namespace octavo {

// Whether to put back the activations that saturation stood for, and whom to tell.
struct Restoring {
  bool wanted = true;
  Observer observer;
};

// Builds, in one patch, what tensors would be had they not been rounded. The rounded ones stay for the
// readers that still want them.
class Unrounder {
 public:
  Unrounder(const Graph& graph, const Restoring& restoring);

  // `id` itself if it is not rounded, or if its codes come from the caller or from integer arithmetic.
  ValueId unrounded(ValueId id);

  Patch patch;

 private:
  // The real values that `codes` were made from, or kNone.
  ValueId before_codes(ValueId codes, const Node& dequantize);
  ValueId before_quantize(const Node& quantize, DType dtype);
  // Quantizers drop a Relu or Clip whose work the saturation of a Q does, so it must come back.
  ValueId with_activation(const Node& quantize, ValueId source, DType dtype);
  ValueId scalar(const std::string& name, float value, DType dtype);

  const Graph& graph_;
  const Restoring& restoring_;
  std::map<ValueId, ValueId> made_;
};

}  // namespace octavo
