#include "base/arrays.h"

#include <array>
#include <cstring>
#include <limits>

#include "base/text.h"

namespace octavo {
namespace {

// A float out of an integer type's range saturates, where a plain cast would be undefined.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (x != x) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    return x >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(x);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  }
}

struct Loop {
  int64_t count, from, to;  // Strides in bytes.
};

constexpr int64_t kSide = 16;
using Bytes = char __attribute__((vector_size(kSide)));

// Four rounds of interleaving the two halves of the rows.
void transpose_square(const char* from, int64_t from_pitch, char* to, int64_t to_pitch) {
  std::array<Bytes, kSide> rows, mixed;
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + i * from_pitch, kSide);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round, rows = mixed) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      const Bytes a = rows[i], b = rows[i + kSide / 2];
      mixed[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      mixed[2 * i + 1] =
          __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) std::memcpy(to + i * to_pitch, &rows[i], kSide);
}

// Each load of an engine transposes its INT8 matrices, which byte by byte would be most of its time.
bool transpose_bytes(const Loop& outer, const Loop& inner, const char* from, char* to) {
  if (outer.from != 1 || inner.to != 1 || outer.count % kSide != 0 || inner.count % kSide != 0) return false;
  constexpr int64_t kLine = 64;
  for (int64_t band = 0; band < outer.count; band += kLine)
    for (int64_t j = 0; j < inner.count; j += kSide)
      for (int64_t i = band; i < std::min(band + kLine, outer.count); i += kSide)
        transpose_square(from + i + j * inner.from, inner.from, to + i * outer.to + j, outer.to);
  return true;
}

template <size_t kBytes>
void copy_loops(const Loop* loop, size_t depth, const char* from, char* to) {
  const auto [count, from_step, to_step] = *loop;
  if (kBytes == 1 && depth == 2 && transpose_bytes(loop[0], loop[1], from, to)) return;
  if (depth > 1) {
    for (int64_t i = 0; i < count; ++i)
      copy_loops<kBytes>(loop + 1, depth - 1, from + i * from_step, to + i * to_step);
  } else if (from_step == kBytes && to_step == kBytes) {
    std::memcpy(to, from, count * kBytes);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, kBytes);
  }
}

template <class T>
Tensor tensor_from(DType dtype, Extents shape, const std::vector<T>& values) {
  Tensor result(dtype, std::move(shape));
  check(result.size() == static_cast<int64_t>(values.size()), "values do not fill their shape");
  std::ranges::copy(values, result.values<T>().begin());
  return result;
}

template <class T>
std::vector<T> values_as(const Tensor& tensor, DType dtype) {
  const Tensor converted = cast(tensor, dtype);
  return {converted.values<T>().begin(), converted.values<T>().end()};
}

}  // namespace

int64_t element_count(const Extents& shape) {
  // Far beyond any memory, yet small enough that a count of bytes cannot overflow.
  constexpr int64_t kMost = int64_t{1} << 48;
  // An empty tensor has strides too, so its other axes count.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMost)
      refuse(fmt::format("no tensor can have the shape {}", shape_text(shape)), "check the sizes");
    empty = empty || extent == 0;
  }
  return empty ? 0 : count;
}

Extents dense_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (!tensor || tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  visit_dtype(tensor.dtype(), [&]<class From>(From) {
    visit_dtype(dtype, [&]<class To>(To) {
      const From* from = static_cast<const From*>(tensor.data());
      std::transform(from, from + tensor.size(), static_cast<To*>(result.data()), convert<To, From>);
    });
  });
  return result;
}

std::vector<float> to_floats(const Tensor& tensor) {
  return tensor ? values_as<float>(tensor, DType::kFloat32) : std::vector<float>{};
}

std::vector<int64_t> to_integers(const Tensor& tensor) {
  return tensor ? values_as<int64_t>(tensor, DType::kInt64) : std::vector<int64_t>{};
}

Tensor float_tensor(Extents shape, const std::vector<float>& values) {
  return tensor_from(DType::kFloat32, std::move(shape), values);
}

Tensor integer_tensor(Extents shape, const std::vector<int64_t>& values, DType dtype) {
  return cast(tensor_from(DType::kInt64, std::move(shape), values), dtype);
}

bool identical(const Tensor& a, const Tensor& b) {
  if (!a || !b) return !a && !b;
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || a.data() == b.data() || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

View view_of(const Tensor& tensor) {
  return {tensor.data(), tensor.dtype(), tensor.shape(), dense_strides(tensor.shape())};
}

void copy(const View& from, const View& to) {
  check(from.dtype == to.dtype && from.shape == to.shape, "copy between unlike views");
  if (element_count(from.shape) == 0) return;
  const auto bytes = static_cast<int64_t>(size_of(from.dtype));
  std::vector<Loop> loops;
  for (size_t axis = 0; axis < from.shape.size(); ++axis) {
    const Loop loop{from.shape[axis], from.strides[axis] * bytes, to.strides[axis] * bytes};
    if (loop.count == 1) continue;
    if (!loops.empty() && loops.back().from == loop.from * loop.count &&
        loops.back().to == loop.to * loop.count) {
      loops.back() = {loops.back().count * loop.count, loop.from, loop.to};
    } else {
      loops.push_back(loop);
    }
  }
  if (loops.empty()) loops.push_back({1, bytes, bytes});
  // A short innermost loop, such as three colours, would spend its time on calls.
  if (loops.size() > 1 && loops.back().count < 4) std::swap(loops.back(), loops[loops.size() - 2]);
  const auto run = bytes == 1   ? copy_loops<1>
                   : bytes == 2 ? copy_loops<2>
                   : bytes == 4 ? copy_loops<4>
                                : copy_loops<8>;
  run(loops.data(), loops.size(), static_cast<const char*>(from.data), static_cast<char*>(to.data));
}

Tensor to_tensor(const View& view) {
  Tensor result(view.dtype, view.shape);
  copy(view, view_of(result));
  return result;
}

Tensor transposed(const Tensor& tensor, const std::vector<int64_t>& order) {
  const View source = view_of(tensor);
  View view = source;
  for (size_t i = 0; i < order.size(); ++i) {
    view.shape[i] = source.shape[order[i]];
    view.strides[i] = source.strides[order[i]];
  }
  return to_tensor(view);
}

bool next_index(Extents& index, const Extents& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t offset_of(const Extents& index, const Extents& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

}  // namespace octavo
