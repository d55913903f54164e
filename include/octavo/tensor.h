// Dense, row-major arrays in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// Numbered as in ONNX's TensorProto.
enum class DType {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
};

size_t size_of(DType dtype);
// NumPy's name for it, such as "float32".
std::string_view name_of(DType dtype);

using Extents = std::vector<int64_t>;

// Copies share their elements. A default-constructed tensor stands for "none".
class Tensor {
 public:
  Tensor() = default;
  // Filled with zeros.
  Tensor(DType dtype, Extents shape);
  // Uses `data` without a copy, and keeps `owner` alive for as long.
  Tensor(DType dtype, Extents shape, void* data, std::shared_ptr<const void> owner = {});

  explicit operator bool() const { return present_; }
  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * size_of(dtype_); }
  void* data() const { return data_; }

  // T must have the elements' size.
  template <class T>
  std::span<T> values() const {
    check_element_size(sizeof(T));
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }

  Tensor clone() const;
  // These two share the elements.
  Tensor reshaped(Extents shape) const;
  Tensor rows(int64_t begin, int64_t end) const;

 private:
  void check_element_size(size_t bytes) const;

  bool present_ = false;
  DType dtype_ = DType::kFloat32;
  Extents shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// A model's inputs or outputs, by name.
using Batch = std::map<std::string, Tensor>;

}  // namespace octavo
