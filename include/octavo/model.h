// What an ONNX model takes, gives and consists of, for choosing the options of a build.
#pragma once

#include <filesystem>

#include "octavo/description.h"

namespace octavo {

struct NodeInfo {
  std::string name;
  std::vector<TensorInfo> outputs;  // Empty for a node that computes nothing, such as a Constant.
};

struct ModelInfo {
  std::vector<TensorInfo> inputs, outputs;
  std::vector<NodeInfo> nodes;
  bool quantized = false;
  Precision float_type = Precision::kFp32;  // FP16 if all its convolutions and matrix products are.
};

// Gives an input its sizes. Some models cannot be read while those are free.
using SizeChooser = std::function<Extents(const std::string& input, const std::vector<Dimension>& declared)>;

// Everything is in the model's order.
ModelInfo describe_model(const std::filesystem::path& model, const SizeChooser& choose = {});
ModelInfo describe_model_from_bytes(std::string_view model, const SizeChooser& choose = {});

}  // namespace octavo
