#include "onnx/writer.h"

#include <protozero/pbf_writer.hpp>

#include "base/arrays.h"
#include "onnx/schema.h"
#include "ops/control_flow.h"
#include "ops/import.h"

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

struct ExternalData {
  const ByteSink& receive;
  int64_t size = 0;
};

void write_external(pbf_writer& proto, const Tensor& tensor, const std::string& location,
                    ExternalData& external) {
  const auto add_entry = [&](const char* key, const std::string& value) {
    pbf_writer entry(proto, schema::tensor::kExternalData);
    entry.add_string(schema::entry::kKey, key);
    entry.add_string(schema::entry::kValue, value);
  };
  static constexpr char kZeros[kAlignment] = {};
  const int64_t offset = round_up(external.size, kAlignment);
  external.receive(std::string_view(kZeros, offset - external.size));
  add_entry("location", location);
  add_entry("offset", std::to_string(offset));
  add_entry("length", std::to_string(tensor.bytes()));
  proto.add_enum(schema::tensor::kDataLocation, schema::tensor::kExternalLocation);
  external.receive(bytes_of(tensor));
  external.size = offset + static_cast<int64_t>(tensor.bytes());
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

void write_value_info(pbf_writer& parent, uint32_t tag, const std::string& name, const Value& value) {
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
  info.add_string(schema::value_info::kName, name);
  pbf_writer type(info, schema::value_info::kType);
  pbf_writer tensor(type, schema::type::kTensorType);
  tensor.add_int32(schema::tensor_type::kElementType, static_cast<int>(value.dtype));
  tensor.add_message(schema::tensor_type::kShape, shape);
}

using ValueNames = std::vector<std::string>;  // By ValueId.

// ONNX lets a body read the values around it by name, and give no name again.
class GraphWriter {
 public:
  GraphWriter(const std::string& location, const ByteSink& receive)
      : location_(location), external_{receive} {}

  void write_main(pbf_writer& proto, const Graph& graph) {
    ValueNames names;
    for (ValueId id = 0; id < graph.value_count(); ++id) {
      const Value& value = graph.value(id);
      taken_.insert(names.emplace_back(value.name));
      if (is_stored(graph, id)) weights_.emplace(value.constant.bytes(), Weight{value.name, value.constant});
    }
    write_graph(proto, graph, "main", names, graph.inputs().size());
    for (const Weight& weight : hoisted_) write_constant(proto, weight.name, weight.values);
  }

 private:
  struct Weight {
    std::string name;
    Tensor values;
  };

  static bool is_stored(const Graph& graph, ValueId id) {
    return graph.constant(id) && (!graph.value(id).readers.empty() || graph.is_output(id));
  }

  // Both branches of a decoder have the same weights. They are stored once, in the main graph.
  bool is_hoisted(const Graph& graph, ValueId id) const {
    return depth_ > 0 && graph.constant(id).bytes() > kLargestInside && !graph.is_output(id);
  }

  std::string hoist(const Value& value) {
    const auto [first, last] = weights_.equal_range(value.constant.bytes());
    for (auto known = first; known != last; ++known)
      if (identical(known->second.values, value.constant)) return known->second.name;
    hoisted_.push_back({fresh_name(value.name, taken_), value.constant});
    return weights_.emplace(value.constant.bytes(), hoisted_.back())->second.name;
  }

  void write_constant(pbf_writer& graph, const std::string& name, const Tensor& values) {
    pbf_writer tensor(graph, schema::graph::kInitializer);
    write_header(tensor, values);
    tensor.add_string(schema::tensor::kName, name);
    if (!location_.empty() && values.bytes() > kLargestInside)
      return write_external(tensor, values, location_, external_);
    inside_ += values.bytes();
    if (inside_ > kMaxInsideBytes)
      refuse("the model's weights do not fit the 2 GB of one ONNX file", "write it with external data");
    write_data(tensor, values);
  }

  void write_graph(pbf_writer& proto, const Graph& graph, const std::string& name, const ValueNames& names,
                   size_t listed_inputs) {
    for (const NodeId id : graph.order()) write_node(proto, graph.node(id), names);
    proto.add_string(schema::graph::kName, name);
    for (ValueId id = 0; id < graph.value_count(); ++id)
      if (is_stored(graph, id) && !is_hoisted(graph, id))
        write_constant(proto, names[id], graph.constant(id));
    for (const ValueId id : std::span(graph.inputs()).first(listed_inputs))
      write_value_info(proto, schema::graph::kInput, names[id], graph.value(id));
    for (const ValueId id : graph.outputs())
      write_value_info(proto, schema::graph::kOutput, names[id], graph.value(id));
  }

  void write_body(pbf_writer& attribute, const Node& node, const HeldGraph& held, const ValueNames& outer) {
    const Graph& body = *held.graph;
    ++depth_;
    ValueNames names(body.value_count());
    for (size_t i = held.parameters; i < body.inputs().size(); ++i)
      names[body.inputs()[i]] = outer[node.inputs[held.first_input + i]];
    for (ValueId id = 0; id < body.value_count(); ++id) {
      const Value& value = body.value(id);
      const bool lives = value.producer != kNone || is_stored(body, id) || body.is_input(id);
      if (lives && names[id].empty())
        names[id] = is_hoisted(body, id) ? hoist(value) : fresh_name(value.name, taken_);
    }
    pbf_writer proto(attribute, schema::attribute::kGraph);
    write_graph(proto, body, held.attribute, names, held.parameters);
    --depth_;
  }

  void write_node(pbf_writer& parent, const Node& node, const ValueNames& names) {
    pbf_writer proto(parent, schema::graph::kNode);
    const std::vector<HeldGraph> bodies = bodies_of(node);
    const size_t listed = bodies.empty() ? node.inputs.size() : bodies[0].first_input + bodies[0].parameters;
    for (const ValueId id : std::span(node.inputs).first(listed))
      proto.add_string(schema::node::kInput, id == kNone ? std::string() : names[id]);
    for (const ValueId id : node.outputs) proto.add_string(schema::node::kOutput, names[id]);
    proto.add_string(schema::node::kName, node.name);
    proto.add_string(schema::node::kOpType, std::string(node.op->name));
    for (const HeldGraph& body : bodies) {
      pbf_writer attribute(proto, schema::node::kAttribute);
      attribute.add_string(schema::attribute::kName, body.attribute);
      attribute.add_enum(schema::attribute::kType, schema::attribute_type::kGraph);
      write_body(attribute, node, body, names);
    }
    if (!bodies.empty()) return;
    for (const auto& [name, value] : node.attributes.values) {
      pbf_writer attribute(proto, schema::node::kAttribute);
      attribute.add_string(schema::attribute::kName, name);
      attribute.add_enum(schema::attribute::kType, write_attribute_value(attribute, value));
    }
  }

  const std::string& location_;
  ExternalData external_;
  size_t inside_ = 0;
  int depth_ = 0;
  std::unordered_set<std::string> taken_;
  std::multimap<size_t, Weight> weights_;  // Those of the main graph, by their bytes.
  std::vector<Weight> hoisted_;
};

}  // namespace

std::string write_onnx(const Graph& graph, const std::string& location, const ByteSink& receive) {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(schema::model::kIrVersion, kIrVersion);
  model.add_string(schema::model::kProducerName, "Octavo");
  model.add_string(schema::model::kProducerVersion, OCTAVO_VERSION);
  {
    pbf_writer proto(model, schema::model::kGraph);
    GraphWriter(location, receive).write_main(proto, graph);
  }
  {
    pbf_writer opset(model, schema::model::kOpsetImport);
    opset.add_string(schema::opset::kDomain, "");
    opset.add_int64(schema::opset::kVersion, kOpset);
  }
  return bytes;
}

OnnxBytes write_onnx(const Graph& graph, const std::string& location) {
  // A string that grew by doubling would hold gigabytes of weights twice.
  std::vector<std::string_view> pieces;
  size_t size = 0;
  OnnxBytes bytes{write_onnx(graph, location,
                             [&](std::string_view piece) { size += pieces.emplace_back(piece).size(); })};
  bytes.external.reserve(size);
  for (const std::string_view piece : pieces) bytes.external += piece;
  return bytes;
}

}  // namespace octavo
