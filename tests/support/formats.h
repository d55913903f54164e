// The formats that most cases use.
#pragma once

#include "support/layers.h"

namespace octavo::testing {

constexpr Format kFloat{DType::kFloat32}, kSigned{DType::kInt8}, kUnsigned{DType::kUInt8};

}  // namespace octavo::testing
