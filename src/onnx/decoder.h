// From ONNX's messages for tensors and attributes to Octavo's.
#pragma once

#include "onnx/file_node.h"
#include "onnx/reader.h"

namespace octavo {

class Decoder {
 public:
  // The messages lie in `file`.
  Decoder(Blob file, decltype(ReadOptions::external) external)
      : file_(std::move(file)), external_(std::move(external)) {}

  // Widened, if its type is one that only files have; see StoredType.
  Tensor tensor(const Message& proto);
  // As a dense one.
  Tensor sparse_tensor(const Message& proto);
  Attributes attributes(const NamedMessages& protos);

 private:
  Blob stored_bytes(const Message& proto, DType dtype, uint64_t expected);
  Blob external_bytes(const Message& proto, uint64_t expected);
  Attribute attribute(const Message& proto);

  Blob file_;
  decltype(ReadOptions::external) external_;
  std::map<std::string, Blob> opened_;
};

}  // namespace octavo
