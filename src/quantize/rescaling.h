// `auto` multiplies and shifts the channels of some inner tensors, and undoes that in the weights that read
// them. This is the way back, for whoever compares an engine's tensors with the model's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

// The engine's tensor is (the model's - shifts[channel]) * factors[channel].
struct Rescaling {
  std::string model_tensor;  // Its own name, unless `auto` added the tensor.
  std::vector<int> axes;     // Those that number the channels, most significant first.
  std::vector<float> factors;
  std::vector<float> shifts;  // May be empty.
};

// By the name of the float tensor in the engine's graph; what a Q and a DQ make of it is rescaled alike. The
// sums of a MatMul are listed without the constant that has moved between them and their bias.
using Rescalings = std::map<std::string, Rescaling>;

// The model's tensor, from the FP32 values of the engine's in the model's axis order.
Tensor undo_rescaling(const Tensor& values, const Rescaling& rescaling);

// Ends the name of a tensor that `auto` added. The rest is the name of the model's tensor.
constexpr std::string_view kSmoothedMark = "/smoothed";
// Part of the name of weights that were rescaled, whose ranges no longer fit the user's model.
constexpr std::string_view kEqualizedMark = "_equalized";

}  // namespace octavo
