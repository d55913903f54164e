#include "ops/element_type.h"

#include <array>

#include "ops/rules.h"

namespace octavo {

DType dtype_from_onnx(int64_t number) {
  constexpr int64_t kString = 8;
  if (number >= 1 && number <= static_cast<int64_t>(DType::kUInt64) && number != kString) {
    return static_cast<DType>(number);
  }
  constexpr int64_t kFirstNamed = 14;
  constexpr std::array kNames{"complex64",  "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
                              "float8e5m2", "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",
                              "float8e8m0", "uint2",          "int2"};
  if (number == kString) unsupported("tensors of strings");
  if (number >= kFirstNamed && number - kFirstNamed < kNames.size()) {
    unsupported(fmt::format("the element type {}", kNames[number - kFirstNamed]));
  }
  unsupported(fmt::format("the element type number {}", number));
}

StoredType stored_type_from_onnx(int64_t number) {
  constexpr int64_t kBFloat16 = 16, kUInt4 = 21, kInt4 = 22, kUInt2 = 25, kInt2 = 26;
  if (number == kBFloat16) return {DType::kFloat32, 16};
  if (number == kUInt4 || number == kUInt2) return {DType::kUInt8, number == kUInt4 ? 4 : 2};
  if (number == kInt4 || number == kInt2) return {DType::kInt8, number == kInt4 ? 4 : 2};
  const DType dtype = dtype_from_onnx(number);
  return {dtype, static_cast<int>(size_of(dtype)) * 8};
}

}  // namespace octavo
