// Turns a layer's steps into device code:
//
//   struct Steps {
//     using Loads = Types<s8, float>;  // Of the inputs that the steps read, in the order of StepCode::loads.
//     using Stores = Types<u8>;        // Of the outputs.
//     // loaded[i] is element() of load i: a plain number, to which this applies the zero point and scale.
//     static float apply(float result, const float* loaded, const StepConstants& constants);
//     // quantizer_of() an output, but the compiler knows a scale of 1 and a zero point of 0.
//     static Quantizer quantizer(int output, Quantizer given);
//   };
//
// The text needs convert.cuh and the namespace octavo::cuda. It holds nothing from the model but numbers.
#pragma once

#include "backends/cuda/params.h"
#include "plan/layer.h"

namespace octavo::cuda {

struct StepCode {
  std::string text;
  std::vector<int> loads;  // Which of the layer's inputs, each once.
  StepConstants constants{};
};

// For a Map, load 0 is inputs[0], and apply() ignores `result`. For a Row, apply() also takes
// `float* stored`, where it puts the value of each output.
// `apply` names the function to call for a step, which is declared as the one in base/numerics.h.
StepCode generate_steps(const Layer& layer, std::string_view apply = "octavo::apply");

// The name of an element type in primitives.cuh.
std::string_view device_type(DType dtype);

inline Quantizer quantizer_of(const Operand& output) { return {output.inverse_scale, output.zero_point}; }

}  // namespace octavo::cuda
