// ONNX files put together field by field, so that they can be as odd or as wrong as a test needs. The field
// numbers are spelled out from onnx.proto, and do not come from the code under test.
#pragma once

#include <protozero/pbf_writer.hpp>

#include "onnx/reader.h"

namespace octavo::wire {

inline std::string bytes(uint32_t tag, const std::string& value) {
  std::string field;
  protozero::pbf_writer(field).add_bytes(tag, value);
  return field;
}

inline std::string integer(uint32_t tag, int64_t value) {
  std::string field;
  protozero::pbf_writer(field).add_int64(tag, value);
  return field;
}

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// `data` holds the tensor's remaining fields.
inline std::string initializer(const std::string& name, DType dtype, const Extents& shape,
                               const std::string& data) {
  std::string tensor = bytes(8, name) + integer(2, static_cast<int>(dtype)) + data;
  for (const int64_t size : shape) tensor += integer(1, size);
  return bytes(5, tensor);
}

inline std::string floats(const std::string& name, const Extents& shape, const std::vector<float>& values) {
  return initializer(name, DType::kFloat32, shape, bytes(9, raw(values)));
}

inline std::string integers(const std::string& name, const Extents& values) {
  return initializer(name, DType::kInt64, {static_cast<int64_t>(values.size())}, bytes(9, raw(values)));
}

inline std::string attribute(const std::string& name, int64_t value) {
  return bytes(5, bytes(1, name) + integer(3, value) + integer(20, 2));
}

inline std::string list_attribute(const std::string& name, const Extents& values) {
  std::string fields = bytes(1, name) + integer(20, 7);
  for (const int64_t value : values) fields += integer(8, value);
  return bytes(5, fields);
}

inline std::string node(const std::string& op, const std::string& name,
                        const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                        const std::string& more = {}) {
  std::string fields = bytes(4, op) + bytes(3, name) + more;
  for (const std::string& input : inputs) fields += bytes(1, input);
  for (const std::string& output : outputs) fields += bytes(2, output);
  return bytes(1, fields);
}

// A negative size is a free one without a name.
inline std::string input(const std::string& name, const Extents& shape, DType dtype = DType::kFloat32) {
  std::string dims;
  for (const int64_t size : shape) dims += bytes(1, size < 0 ? "" : integer(1, size));
  return bytes(11, bytes(1, name) + bytes(2, bytes(1, integer(1, static_cast<int>(dtype)) + bytes(2, dims))));
}

inline std::string output(const std::string& name) { return bytes(12, bytes(1, name)); }

inline std::string model(const std::string& graph, int opset = 13) {
  return integer(1, 8) + bytes(7, graph) + bytes(8, integer(2, opset));
}

inline Model read(const std::string& graph) { return read_onnx(make_blob(model(graph)), "test.onnx"); }

}  // namespace octavo::wire
