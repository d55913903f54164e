// ONNX's numbers for element types.
#pragma once

#include "octavo/tensor.h"

namespace octavo {

// Refuses, by name, the types that Octavo lacks.
DType dtype_from_onnx(int64_t number);

// A model's initializers may also be bfloat16, or integers of 4 or 2 bits. Those are widened as they are
// read.
struct StoredType {
  DType held_as;
  int bits;
};
StoredType stored_type_from_onnx(int64_t number);

constexpr bool is_signed_integer(DType t) {
  return t == DType::kInt8 || t == DType::kInt16 || t == DType::kInt32 || t == DType::kInt64;
}

}  // namespace octavo
