#include "onnx/writer.h"

#include <protozero/pbf_writer.hpp>

#include "base/arrays.h"
#include "graph/operator.h"
#include "onnx/schema.h"

namespace octavo {
namespace {

using protozero::pbf_writer;

constexpr int kIrVersion = 9;  // The one that came with kOpset.
// ONNX's shape inference does not look into external data, so what may decide a shape stays inside.
constexpr size_t kLargestInside = 1024;
constexpr int64_t kAlignment = 64;
// Protobuf's limit, less room for the nodes.
constexpr size_t kMaxInsideBytes = (size_t{1} << 31) - (size_t{1} << 24);

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

void write_header(pbf_writer& proto, const Tensor& tensor) {
  for (const int64_t size : tensor.shape()) proto.add_int64(schema::tensor::kDims, size);
  proto.add_int32(schema::tensor::kDataType, static_cast<int>(tensor.dtype()));
}

void write_data(pbf_writer& proto, const Tensor& tensor) {
  const std::string_view bytes = bytes_of(tensor);
  proto.add_bytes(schema::tensor::kRawData, bytes.data(), bytes.size());
}

void write_external(pbf_writer& proto, const Tensor& tensor, const std::string& location,
                    std::string& external) {
  const auto add_entry = [&](const char* key, const std::string& value) {
    pbf_writer entry(proto, schema::tensor::kExternalData);
    entry.add_string(schema::entry::kKey, key);
    entry.add_string(schema::entry::kValue, value);
  };
  external.resize(round_up(static_cast<int64_t>(external.size()), kAlignment));
  add_entry("location", location);
  add_entry("offset", std::to_string(external.size()));
  add_entry("length", std::to_string(tensor.bytes()));
  proto.add_enum(schema::tensor::kDataLocation, schema::tensor::kExternalLocation);
  external += bytes_of(tensor);
}

// Returns the attribute's type.
int write_attribute_value(pbf_writer& proto, const Attribute& attribute) {
  namespace field = schema::attribute;
  namespace type = schema::attribute_type;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    proto.add_int64(field::kInt, *integer);
    return type::kInt;
  }
  if (const auto* real = std::get_if<float>(&attribute)) {
    proto.add_float(field::kFloat, *real);
    return type::kFloat;
  }
  if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.add_string(field::kString, *text);
    return type::kString;
  }
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&attribute)) {
    for (const int64_t integer : *integers) proto.add_int64(field::kInts, integer);
    return type::kInts;
  }
  if (const auto* reals = std::get_if<std::vector<float>>(&attribute)) {
    for (const float real : *reals) proto.add_float(field::kFloats, real);
    return type::kFloats;
  }
  if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) {
    for (const std::string& text : *texts) proto.add_string(field::kStrings, text);
    return type::kStrings;
  }
  pbf_writer tensor(proto, field::kTensor);
  write_header(tensor, std::get<Tensor>(attribute));
  write_data(tensor, std::get<Tensor>(attribute));
  return type::kTensor;
}

void write_node(pbf_writer& parent, const Graph& graph, const Node& node) {
  pbf_writer proto(parent, schema::graph::kNode);
  for (const ValueId id : node.inputs) {
    proto.add_string(schema::node::kInput, id == kNone ? std::string() : graph.value(id).name);
  }
  for (const ValueId id : node.outputs) proto.add_string(schema::node::kOutput, graph.value(id).name);
  proto.add_string(schema::node::kName, node.name);
  proto.add_string(schema::node::kOpType, std::string(node.op->name));
  for (const auto& [name, value] : node.attributes.values) {
    pbf_writer attribute(proto, schema::node::kAttribute);
    attribute.add_string(schema::attribute::kName, name);
    attribute.add_enum(schema::attribute::kType, write_attribute_value(attribute, value));
  }
}

void write_value_info(pbf_writer& parent, uint32_t tag, const Value& value) {
  // Built apart, since protozero drops a nested message that stays empty, as a scalar's shape does.
  std::string shape;
  pbf_writer dims(shape);
  for (const Dim& size : value.shape) {
    pbf_writer dim(dims, schema::shape::kDim);
    if (size.is_constant()) {
      dim.add_int64(schema::dim::kValue, size.value());
    } else {
      dim.add_string(schema::dim::kParam, size.symbol_name().value_or(size.text()));
    }
  }
  pbf_writer info(parent, tag);
  info.add_string(schema::value_info::kName, value.name);
  pbf_writer type(info, schema::value_info::kType);
  pbf_writer tensor(type, schema::type::kTensorType);
  tensor.add_int32(schema::tensor_type::kElementType, static_cast<int>(value.dtype));
  tensor.add_message(schema::tensor_type::kShape, shape);
}

void write_graph(pbf_writer& model, const Graph& graph, const std::string& location, std::string& external) {
  pbf_writer proto(model, schema::model::kGraph);
  for (const NodeId id : graph.order()) write_node(proto, graph, graph.node(id));
  proto.add_string(schema::graph::kName, "main");
  size_t inside = 0;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& value = graph.value(id);
    if (!value.constant || (value.readers.empty() && !graph.is_output(id))) continue;
    pbf_writer tensor(proto, schema::graph::kInitializer);
    write_header(tensor, value.constant);
    tensor.add_string(schema::tensor::kName, value.name);
    if (!location.empty() && value.constant.bytes() > kLargestInside) {
      write_external(tensor, value.constant, location, external);
      continue;
    }
    inside += value.constant.bytes();
    if (inside > kMaxInsideBytes) {
      refuse("the model's weights do not fit the 2 GB of one ONNX file", "write it with external data");
    }
    write_data(tensor, value.constant);
  }
  for (const ValueId id : graph.inputs()) write_value_info(proto, schema::graph::kInput, graph.value(id));
  for (const ValueId id : graph.outputs()) write_value_info(proto, schema::graph::kOutput, graph.value(id));
}

void write_model(const Graph& graph, const std::string& location, OnnxBytes& bytes) {
  pbf_writer model(bytes.model);
  model.add_int64(schema::model::kIrVersion, kIrVersion);
  model.add_string(schema::model::kProducerName, "Octavo");
  model.add_string(schema::model::kProducerVersion, OCTAVO_VERSION);
  write_graph(model, graph, location, bytes.external);
  pbf_writer opset(model, schema::model::kOpsetImport);
  opset.add_string(schema::opset::kDomain, "");
  opset.add_int64(schema::opset::kVersion, kOpset);
}

}  // namespace

OnnxBytes write_onnx(const Graph& graph, const std::string& location) {
  OnnxBytes bytes;
  write_model(graph, location, bytes);
  return bytes;
}

}  // namespace octavo
