// Small types that building, loading and inspecting have in common.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "octavo/tensor.h"

namespace octavo {

enum class Precision { kFp32, kFp16, kInt8 };

// "fp32", "fp16" or "int8".
std::string_view name_of(Precision precision);

// The library prints nothing; it tells these. Each may be empty.
struct Observer {
  std::function<void(const std::string&)> warning;
  // Each rewrite and fusion, made or declined.
  std::function<void(const std::string&)> detail;
  // `total` is 0 when it is not known. A task ends with a call in which done == total.
  std::function<void(const std::string& task, int64_t done, int64_t total)> progress;
};

// The shapes at which an input may run. Kernels are tuned at `opt`.
struct ShapeRange {
  Extents min, opt, max;
};

// How the caller holds an input or output, where that differs from the model.
struct IoFormat {
  std::optional<DType> dtype;  // kInt8, kUInt8 or kFloat16
  bool channels_last = false;  // The model's axis 1 comes last in the caller's array.
};

}  // namespace octavo
