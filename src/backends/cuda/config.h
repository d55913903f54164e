// The generated text of a kernel: a struct Config of constants and types, and an entry point.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/nvrtc.h"
#include "backends/cuda/params.h"

namespace octavo::cuda {

// Members of a Config.
std::string constant(std::string_view name, int64_t value);
std::string constants(std::string_view name, const std::vector<int>& values);
std::string type_alias(std::string_view name, std::string_view type);

// The entry point `entry`, which calls run_<entry><Config, Steps>() of direct/<header>.cuh.
struct Instance {
  std::string entry, header, params;
  int threads;
  std::string config, steps;  // The members of Config, and the text of a StepCode.
  // If set, the kernel may use all the registers that leave room for this many blocks on a multiprocessor.
  // Left alone, the compiler may save registers by waiting for each load before it starts the next.
  int resident_blocks = 0;
};
Source instantiate(const Instance& instance);

}  // namespace octavo::cuda
