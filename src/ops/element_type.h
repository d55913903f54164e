// ONNX's numbers for element types.
#pragma once

#include "octavo/tensor.h"

namespace octavo {

// Refuses, by name, the types that Octavo lacks.
DType dtype_from_onnx(int64_t number);

}  // namespace octavo
