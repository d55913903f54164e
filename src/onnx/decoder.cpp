#include "onnx/decoder.h"

#include <charconv>

#include "base/limits.h"
#include "graph/shape_limits.h"
#include "onnx/schema.h"
#include "ops/element_type.h"
#include "ops/evaluate.h"
#include "ops/rules.h"

namespace octavo {
namespace {

uint64_t parse_count(const std::string& key, const std::string& text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    invalid(fmt::format("its external data has the {} {}", key, quote(text)));
  }
  return count;
}

// Every type but the two wide floats is stored as one varint for each element, FP16 as its bits.
std::string typed_bytes(const Message& proto, DType dtype) {
  if (dtype == DType::kFloat32) return proto.fixed(schema::tensor::kFloatData, sizeof(float));
  if (dtype == DType::kFloat64) return proto.fixed(schema::tensor::kDoubleData, sizeof(double));
  uint32_t field = schema::tensor::kInt32Data;
  if (dtype == DType::kInt64) field = schema::tensor::kInt64Data;
  if (dtype == DType::kUInt32 || dtype == DType::kUInt64) field = schema::tensor::kUInt64Data;
  std::string bytes;
  for (const int64_t element : proto.integers(field)) {
    bytes.append(reinterpret_cast<const char*>(&element), size_of(dtype));
  }
  return bytes;
}

// Files from before IR version 3 do not say an attribute's type.
int64_t attribute_type(const Message& proto) {
  namespace field = schema::attribute;
  namespace type = schema::attribute_type;
  if (const int64_t stated = proto.integer(field::kType); stated != 0) return stated;
  if (proto.has(field::kFloat)) return type::kFloat;
  if (proto.has(field::kInt)) return type::kInt;
  if (proto.has(field::kString)) return type::kString;
  if (proto.has(field::kTensor)) return type::kTensor;
  return proto.has(field::kFloats) ? type::kFloats : type::kInts;
}

// The type in which the file keeps the elements of `type`, several to a byte if they are smaller.
DType container_of(const StoredType& type) {
  return type.bits < 8                           ? DType::kUInt8
         : type.bits < 8 * size_of(type.held_as) ? DType::kUInt16
                                                 : type.held_as;
}

Tensor widened_elements(std::string_view bytes, const StoredType& type, const Extents& shape) {
  Tensor result(type.held_as, shape);
  auto* wide = static_cast<char*>(result.data());
  for (int64_t i = 0; i < result.size(); ++i) {
    if (type.bits == 16) {
      bytes.copy(wide + 4 * i + 2, 2, 2 * i);  // A bfloat16 is the upper half of a float.
      continue;
    }
    const int codes = 1 << type.bits, code = (bytes[i * type.bits / 8] >> (i * type.bits % 8)) & (codes - 1);
    wide[i] = static_cast<char>(type.held_as == DType::kInt8 && 2 * code >= codes ? code - codes : code);
  }
  return result;
}

}  // namespace

Tensor Decoder::tensor(const Message& proto) {
  const StoredType type = stored_type_from_onnx(proto.integer(schema::tensor::kDataType));
  const DType dtype = type.held_as;
  const Extents shape = proto.integers(schema::tensor::kDims);
  check_shape(to_shape(shape), limits::kElements);
  // Nothing is allocated until the file has shown that it holds this much.
  const uint64_t expected = divide_up(element_count(shape) * type.bits, 8);
  const Blob stored = stored_bytes(proto, container_of(type), expected);
  if (stored.bytes.size() != expected) {
    invalid(fmt::format("it holds {} bytes, but {} {} takes {}", stored.bytes.size(), name_of(dtype),
                        shape_text(shape), expected));
  }
  if (expected == 0) return {dtype, shape};
  if (container_of(type) != dtype || type.bits < 8) return widened_elements(stored.bytes, type, shape);
  void* data = const_cast<char*>(stored.bytes.data());
  if (dtype == DType::kBool) return cast(Tensor(DType::kUInt8, shape, data), dtype);
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0) return {dtype, shape, data, stored.owner};
  Tensor aligned(dtype, shape);
  std::ranges::copy(stored.bytes, static_cast<char*>(aligned.data()));
  return aligned;
}

// Each index is a position among all elements, or a row of coordinates.
Tensor Decoder::sparse_tensor(const Message& proto) {
  dtype_from_onnx(proto.message(schema::sparse::kValues).integer(schema::tensor::kDataType));
  const Tensor values = tensor(proto.message(schema::sparse::kValues));
  const Tensor indices = tensor(proto.message(schema::sparse::kIndices));
  const Extents shape = proto.integers(schema::sparse::kDims);
  check_result_size({.dtype = values.dtype(), .shape = to_shape(shape)}, /*from_constants=*/true);
  const Tensor dense(values.dtype(), shape);
  const Extents bounds = indices.rank() == 1 ? Extents{dense.size()} : shape,
                coordinates = to_integers(indices);
  if (indices.size() != values.size() * std::ssize(bounds)) invalid("it needs an index for each value");
  const size_t width = size_of(values.dtype());
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      if (*coordinate < 0 || *coordinate >= bound)
        invalid(fmt::format("its index {} is out of bounds", *coordinate));
      position = position * bound + *coordinate++;
    }
    std::copy_n(static_cast<const char*>(values.data()) + i * width, width,
                static_cast<char*>(dense.data()) + position * width);
  }
  return dense;
}

Blob Decoder::stored_bytes(const Message& proto, DType dtype, uint64_t expected) {
  if (proto.integer(schema::tensor::kDataLocation) == schema::tensor::kExternalLocation) {
    return external_bytes(proto, expected);
  }
  if (const auto raw = proto.bytes(schema::tensor::kRawData)) return {*raw, file_.owner};
  return make_blob(typed_bytes(proto, dtype));
}

Blob Decoder::external_bytes(const Message& proto, uint64_t expected) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = expected;
  for (const std::string_view bytes : proto.list(schema::tensor::kExternalData)) {
    const Message entry(bytes);
    const std::string key = entry.text(schema::entry::kKey);
    const std::string value = entry.text(schema::entry::kValue);
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(key, value);
    if (key == "length") length = parse_count(key, value);
  }
  if (!external_) {
    refuse("its data is in the external file " + quote(location),
           "give the model by its path, or save it with its weights inside");
  }
  if (!opened_.contains(location)) opened_.emplace(location, external_(location));
  const Blob& file = opened_.at(location);
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    refuse(fmt::format("it needs {} bytes at offset {} of {}, which has only {}", length, offset,
                       quote(location), file.bytes.size()),
           "download or export the model's external data again");
  }
  return {file.bytes.substr(offset, length), file.owner};
}

Attribute Decoder::attribute(const Message& proto) {
  namespace field = schema::attribute;
  namespace type = schema::attribute_type;
  switch (attribute_type(proto)) {
    case type::kFloat: {
      const std::vector<float> values = proto.floats(field::kFloat);
      return values.empty() ? 0.0F : values.back();
    }
    case type::kInt:
      return proto.integer(field::kInt);
    case type::kString:
      return proto.text(field::kString);
    case type::kTensor:
      // Nothing would remember how few bits it had.
      if (stored_type_from_onnx(proto.message(field::kTensor).integer(schema::tensor::kDataType)).bits < 8)
        unsupported("integers of fewer than 8 bits outside initializers");
      return tensor(proto.message(field::kTensor));
    case type::kSparseTensor:
      return sparse_tensor(proto.message(field::kSparseTensor));
    case type::kFloats:
      return proto.floats(field::kFloats);
    case type::kInts:
      return proto.integers(field::kInts);
    case type::kStrings:
      return texts(proto, field::kStrings);
    default:
      unsupported("the type of the attribute " + quote(proto.text(field::kName)));
  }
}

Attributes Decoder::attributes(const NamedMessages& protos) {
  Attributes result;
  for (const auto& [name, proto] : protos) {
    if (!result.values.emplace(name, attribute(proto)).second) {
      invalid(fmt::format("it has the attribute {} twice", quote(name)));
    }
  }
  return result;
}

}  // namespace octavo
