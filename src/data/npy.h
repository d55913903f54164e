// NumPy's .npy format: a short header in Python syntax, then the elements.
#pragma once

#include "data/streams.h"
#include "octavo/tensor.h"

namespace octavo {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// All that comes before the elements of a row-major, little-endian array.
std::string npy_header(DType dtype, const Extents& shape);

// Gives row-major, little-endian elements, however they were saved.
class NpyReader {
 public:
  // `name` is the array's in messages.
  NpyReader(std::unique_ptr<Stream> stream, std::string name);

  const Extents& shape() const { return shape_; }
  size_t bytes() const;
  bool is_column_major() const { return column_major_; }

  Tensor read_all();
  // The next `count` rows along axis 0.
  Tensor read_rows(int64_t count);

 private:
  [[noreturn]] void reject(const std::string& fault) const;
  void parse_header(std::string_view header);
  Tensor read_elements(const Extents& shape);
  Tensor read_column_major(const Extents& shape);

  std::unique_ptr<Stream> stream_;
  std::string name_;
  size_t header_bytes_ = 0;
  DType dtype_ = DType::kFloat32;
  Extents shape_;
  bool big_endian_ = false, column_major_ = false;
  int64_t next_row_ = 0;
};

}  // namespace octavo
