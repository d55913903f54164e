// Fills the arguments that products and pools share.
#pragma once

#include "backends/cuda/direct/image_params.h"
#include "backends/cuda/direct/streaming.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda {

// Empty if the epilogue can take the layer's steps.
std::string why_no_epilogue(const Layer& layer);
// The members of Config that epilogue.cuh reads.
std::string epilogue_config(const Layer& layer, const StepCode& steps);
Epilogue make_epilogue(const Layer& layer, const StepCode& steps, const Call& call);
Windowing make_windowing(const Layer& layer, const Window2D& window, const View& input, const View& output);

// The members of Config that filters.cuh reads.
std::string filters_config(const Layer& layer);

// A Product's weights as FP32 values, rounded as its precision demands.
std::vector<float> float_weights(const Layer& layer);

// A Product's constants on the device.
class DeviceFilters {
 public:
  DeviceFilters(const Layer& layer, const std::vector<uint32_t>& packed_weights, const Device& device);
  Filters bind(const Call& call) const;

 private:
  std::shared_ptr<void> memory_;
  Filters filters_{};
  int zero_point_input_;
};

}  // namespace octavo::cuda
