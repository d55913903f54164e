#include "octavo/tensor.h"

#include <cstdlib>
#include <cstring>

#include "base/arrays.h"
#include "base/text.h"

namespace octavo {

size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return sizeof element; });
}

std::string_view name_of(DType dtype) {
  constexpr std::string_view kNames[] = {"",        "float32", "uint8",  "int8",  "uint16",
                                         "int16",   "int32",   "int64",  "",      "bool",
                                         "float16", "float64", "uint32", "uint64"};
  const auto index = static_cast<size_t>(dtype);
  return index < std::size(kNames) ? kNames[index] : "";
}

Tensor::Tensor(DType dtype, Extents shape) : Tensor(dtype, std::move(shape), nullptr) {
  // calloc hands out large blocks as untouched pages, so a tensor that is overwritten is written once.
  constexpr size_t kAlignment = 64;
  size_t space = bytes() + kAlignment;
  data_ = std::calloc(space, 1);
  if (data_ == nullptr) {
    throw Error(fmt::format("no memory for a {} tensor of shape {}", name_of(dtype), shape_text(shape_)),
                "use a smaller batch, or a machine with more memory");
  }
  owner_ = std::shared_ptr<void>(data_, std::free);
  std::align(kAlignment, bytes(), data_, space);
}

Tensor::Tensor(DType dtype, Extents shape, void* data, std::shared_ptr<const void> owner)
    : present_(true),
      dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(data),
      owner_(std::move(owner)) {}

Tensor Tensor::clone() const {
  if (!present_) return {};
  Tensor result(dtype_, shape_);
  if (size_ > 0) std::memcpy(result.data_, data_, bytes());
  return result;
}

Tensor Tensor::reshaped(Extents shape) const {
  if (element_count(shape) != size_) {
    refuse(fmt::format("a tensor of shape {} cannot be read as {}", shape_text(shape_), shape_text(shape)),
           "give a shape with as many elements");
  }
  return {dtype_, std::move(shape), data_, owner_};
}

Tensor Tensor::rows(int64_t begin, int64_t end) const {
  if (shape_.empty() || begin < 0 || begin > end || end > shape_[0]) {
    refuse(fmt::format("a tensor of shape {} has no rows {} to {}", shape_text(shape_), begin, end),
           "stay within its first axis");
  }
  Extents shape = shape_;
  shape[0] = end - begin;
  const size_t row_bytes = shape_[0] == 0 ? 0 : bytes() / shape_[0];
  return {dtype_, std::move(shape), static_cast<char*>(data_) + begin * row_bytes, owner_};
}

void Tensor::check_element_size(size_t bytes) const {
  if (bytes != size_of(dtype_)) {
    throw Error(fmt::format("a {} tensor was read as elements of {} bytes", name_of(dtype_), bytes),
                "check dtype() before calling values()");
  }
}

}  // namespace octavo
