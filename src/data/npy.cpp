#include "data/npy.h"

#include <array>
#include <charconv>
#include <cstring>
#include <numeric>

#include "base/arrays.h"
#include "base/limits.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes{{{"f2", DType::kFloat16},
                                                                         {"f4", DType::kFloat32},
                                                                         {"f8", DType::kFloat64},
                                                                         {"i1", DType::kInt8},
                                                                         {"i2", DType::kInt16},
                                                                         {"i4", DType::kInt32},
                                                                         {"i8", DType::kInt64},
                                                                         {"u1", DType::kUInt8},
                                                                         {"u2", DType::kUInt16},
                                                                         {"u4", DType::kUInt32},
                                                                         {"u8", DType::kUInt64},
                                                                         {"b1", DType::kBool}}};
constexpr size_t kLongestHeader = 1 << 20;

// What follows `'key':` in the header's dictionary; empty if it is not there.
std::string_view after_key(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  return start == std::string_view::npos ? std::string_view{} : header.substr(start);
}

// From "(2, 3), ...". Python 2 wrote "2L".
std::optional<Extents> parse_tuple(std::string_view text) {
  if (!text.starts_with('(')) return {};
  Extents sizes;
  for (size_t at = 1; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    if (text[at] == ')') return sizes;
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), sizes.emplace_back());
    if (error != std::errc() || sizes.back() < 0) return {};
    at = end - text.data();
  }
  return {};
}

}  // namespace

std::string npy_header(DType dtype, const Extents& shape) {
  constexpr int64_t kPrefixBytes = 10, kAlignment = 64;
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{}, ", size);
  const auto type = std::ranges::find(kTypeCodes, dtype, [](const auto& entry) { return entry.second; });
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(dtype) == 1 ? '|' : '<', type->first, sizes);
  header.resize(round_up(kPrefixBytes + std::ssize(header) + 1, kAlignment) - kPrefixBytes, ' ');
  header.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() & 255),
                                       static_cast<char>(header.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + header;
}

NpyReader::NpyReader(std::unique_ptr<Stream> stream, std::string name)
    : stream_(std::move(stream)), name_(std::move(name)) {
  std::string prefix(kNpyMagic.size() + 2, '\0');
  stream_->read(prefix.data(), prefix.size());
  if (!prefix.starts_with(kNpyMagic)) reject("is not a NumPy array");
  const size_t length_bytes = prefix[kNpyMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  stream_->read(&length, length_bytes);
  if (length > kLongestHeader) reject("has a damaged header");
  std::string header(length, '\0');
  stream_->read(header.data(), length);
  header_bytes_ = prefix.size() + length_bytes + length;
  parse_header(header);

  auto claimed = static_cast<double>(size_of(dtype_));  // In floating point, which cannot overflow.
  for (const int64_t size : shape_) claimed *= static_cast<double>(size);
  if (claimed > static_cast<double>(stream_->size() - header_bytes_))
    reject(fmt::format("is cut short: it has fewer elements than its shape {}", shape_text(shape_)));
  if (claimed < static_cast<double>(stream_->size() - header_bytes_))
    refuse(fmt::format("{} goes on after its array of shape {}, as when several are saved into one file",
                       name_, shape_text(shape_)),
           "join them with numpy.concatenate, or save each as a file of one folder");
}

void NpyReader::reject(const std::string& fault) const {
  refuse(name_ + " " + fault, "save an array of numbers with numpy.save or numpy.savez");
}

void NpyReader::parse_header(std::string_view header) {
  const std::optional<Extents> shape = parse_tuple(after_key(header, "shape"));
  const std::string_view order = after_key(header, "fortran_order"), quoted = after_key(header, "descr");
  if (!shape || quoted.size() < 3 || !(order.starts_with("True") || order.starts_with("False")))
    reject("has a damaged header");
  if (shape->size() > limits::kRank ||
      std::ranges::any_of(*shape, [](int64_t size) { return size > limits::kAxis; }))
    reject(fmt::format("is past the limits of {} axes, and {} on an axis", limits::kRank, limits::kAxis));
  shape_ = *shape;
  column_major_ = order.starts_with("True") && shape_.size() > 1;

  if (quoted.starts_with('[')) reject("holds records");
  const std::string_view type = quoted.substr(1, quoted.find(quoted[0], 2) - 1);
  const auto known =
      std::ranges::find(kTypeCodes, type.substr(1), [](const auto& entry) { return entry.first; });
  if (known == kTypeCodes.end())
    reject(type.ends_with('O') ? "holds Python objects, perhaps arrays of different shapes"
                               : fmt::format("has the element type {}", quote(type.substr(0, 16))));
  dtype_ = known->second;
  big_endian_ = type.starts_with('>');
}

size_t NpyReader::bytes() const { return element_count(shape_) * size_of(dtype_); }

Tensor NpyReader::read_all() { return read_elements(shape_); }

Tensor NpyReader::read_rows(int64_t count) {
  Extents shape = shape_;
  shape[0] = count;
  Tensor rows = read_elements(shape);
  next_row_ += count;
  return rows;
}

Tensor NpyReader::read_elements(const Extents& shape) {
  const bool scattered = column_major_ && element_count(shape) > 0;
  Tensor array = scattered ? read_column_major(shape) : Tensor(dtype_, shape);
  if (!scattered) stream_->read(array.data(), array.bytes());
  const std::span<uint8_t> bytes(static_cast<uint8_t*>(array.data()), array.bytes());
  const size_t width = size_of(dtype_);
  if (big_endian_)
    for (size_t at = 0; at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
  if (dtype_ == DType::kBool)
    for (uint8_t& byte : bytes) byte = byte != 0;
  return array;
}

// Axis 0 varies fastest in the file, so each piece takes a pass over all of it, keeping a part of each
// column.
Tensor NpyReader::read_column_major(const Extents& shape) {
  if (next_row_ > 0) {
    stream_->rewind();
    std::string header(header_bytes_, '\0');
    stream_->read(header.data(), header.size());
  }
  const Tensor reversed(dtype_, {shape.rbegin(), shape.rend()});
  const size_t width = size_of(dtype_), kept = shape[0] * width;
  std::string column(shape_[0] * width, '\0');
  for (size_t at = 0; at < reversed.bytes(); at += kept) {
    stream_->read(column.data(), column.size());
    std::memcpy(static_cast<char*>(reversed.data()) + at, column.data() + next_row_ * width, kept);
  }
  std::vector<int64_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return transposed(reversed, order);
}

}  // namespace octavo
