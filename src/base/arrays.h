// Making, converting and copying tensors of any element type.
#pragma once

#include <algorithm>
#include <type_traits>

#include "base/check.h"
#include "base/half.h"
#include "octavo/tensor.h"

namespace octavo {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

constexpr bool is_float(DType t) {
  return t == DType::kFloat32 || t == DType::kFloat16 || t == DType::kFloat64;
}
constexpr bool is_8bit(DType t) { return t == DType::kInt8 || t == DType::kUInt8; }

// Calls visit(T{}) with the C++ type of `dtype`.
template <class Visit>
decltype(auto) visit_dtype(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat16:
      return visit(Half{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kUInt16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kUInt32:
      return visit(uint32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt64:
      return visit(uint64_t{});
    case DType::kBool:
      return visit(bool{});
  }
  internal_error("unknown element type");
}

// Refuses negative extents and products that overflow.
int64_t element_count(const Extents& shape);
Extents dense_strides(const Extents& shape);

// As ONNX's Cast: floats are cut towards zero. Returns `tensor` itself if it already has that type.
Tensor cast(const Tensor& tensor, DType dtype);
std::vector<float> to_floats(const Tensor& tensor);
std::vector<int64_t> to_integers(const Tensor& tensor);
Tensor float_tensor(Extents shape, const std::vector<float>& values);
Tensor integer_tensor(Extents shape, const std::vector<int64_t>& values, DType dtype = DType::kInt64);
// The same type, shape and bytes.
bool identical(const Tensor& a, const Tensor& b);

// Elements anywhere in memory, on the host or a device. Strides count elements, and may be 0 or negative.
struct View {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  Extents shape, strides;

  bool operator==(const View&) const = default;
};

View view_of(const Tensor& tensor);
// The rest are for host memory. The two views must have one type and shape.
void copy(const View& from, const View& to);
Tensor to_tensor(const View& view);
// Axis i of the result is axis order[i] of `tensor`.
Tensor transposed(const Tensor& tensor, const std::vector<int64_t>& order);

// Steps through the indices of a shape in row-major order; false after the last.
bool next_index(Extents& index, const Extents& shape);
int64_t offset_of(const Extents& index, const Extents& strides);

}  // namespace octavo
