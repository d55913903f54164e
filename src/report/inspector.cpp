#include "report/inspector.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"
#include "report/dataflow.h"
#include "report/json.h"

namespace octavo {
namespace {

// Keys, each with its value as it will be written.
using Fields = std::vector<std::pair<std::string_view, std::string>>;

struct TypeNames {
  std::string_view kind, layer, parameter;
};

// Engine Explorer picks its views by these. A view is no NoOp, which it drops and takes to have one input.
TypeNames type_names(const LayerInfo& layer) {
  static constexpr TypeNames kTypes[] = {{"conv", "CaskConvolution", "Convolution"},
                                         {"depthwise", "CaskConvolution", "Convolution"},
                                         {"deconv", "CaskDeconvolutionV2", "Deconvolution"},
                                         {"gemm", "CaskGemmMatrixMultiply", "MatrixMultiply"},
                                         {"matmul", "CaskGemmMatrixMultiply", "MatrixMultiply"},
                                         {"pool", "CaskPooling", "Pooling"},
                                         {"map", "PointWiseV2", "PointWise"},
                                         {"reformat", "Reformat", "Reformat"},
                                         {"resample", "Resize", "Resize"},
                                         {"view", "Shuffle", "Shuffle"},
                                         {"attention", "Attention", "Attention"},
                                         {"norm", "Normalization", "Normalization"},
                                         {"softmax", "CudaSoftMax", "SoftMax"},
                                         {"reduce", "Reduce", "Reduce"},
                                         {"gather", "Gather", "Gather"}};
  // Taken for one convolution, a chain would get wrong figures.
  if (!layer.links.empty()) return {layer.kind, "Chain", "Chain"};
  const auto* found = std::ranges::find(kTypes, layer.kind, &TypeNames::kind);
  return found != std::end(kTypes) ? *found : TypeNames{layer.kind, layer.kind, layer.kind};
}

std::string_view datatype_of(DType dtype) {
  static constexpr std::pair<DType, std::string_view> kNames[] = {
      {DType::kFloat32, "Float"}, {DType::kFloat16, "Half"}, {DType::kInt8, "Int8"}, {DType::kUInt8, "UInt8"},
      {DType::kInt32, "Int32"},   {DType::kInt64, "Int64"},  {DType::kBool, "Bool"}};
  for (const auto& [type, name] : kNames)
    if (type == dtype) return name;
  return name_of(dtype);
}

// From Engine Explorer's fixed list. Unsigned codes are INT8 to it, and an unlisted layout gives only the
// type.
std::string format_of(const TensorInfo& tensor) {
  const DType dtype = tensor.quantization ? DType::kInt8 : tensor.dtype;
  const std::string_view type = dtype == DType::kFloat32   ? "FP32"
                                : dtype == DType::kFloat16 ? "FP16"
                                : dtype == DType::kInt8    ? "Int8"
                                                           : "";
  const bool row_major = tensor.layout == "nchw" || tensor.layout == "row_major";
  if (type.empty() || (!row_major && tensor.layout != "nhwc")) return std::string(datatype_of(dtype));
  if (!row_major) return fmt::format("Channel major {} format", type);
  return dtype == DType::kFloat32   ? "Row major linear FP32"
         : dtype == DType::kFloat16 ? "Row major linear FP16 format"
                                    : "Row major Int8 format";
}

std::string list_of(const std::vector<std::string>& items) { return "[" + join(items, ", ") + "]"; }

std::string numbers(const Extents& values) {
  std::vector<std::string> items;
  for (const int64_t value : values) items.push_back(std::to_string(value));
  return "[" + join(items, ",") + "]";
}

class Writer {
 public:
  explicit Writer(bool json) : json_(json) {}

  std::string text(std::string_view value) const { return json_ ? json_string(value) : printable(value); }

  std::string port(const TensorInfo& tensor, std::string_view mode) const {
    Extents sizes;
    for (const Dimension& dimension : tensor.shape) sizes.push_back(dimension.size);
    Fields fields = tensor_fields(tensor, sizes);
    fields.emplace_back("IOMode", text(mode));
    return object(fields);
  }

  std::string layer(const LayerInfo& layer) const {
    const TypeNames types = type_names(layer);
    Fields fields{{"Name", text(layer.name)},
                  {"LayerType", text(types.layer)},
                  {"Inputs", tensors(layer.inputs)},
                  {"Outputs", tensors(layer.outputs)},
                  {"ParameterType", text(types.parameter)}};
    add_parameters(layer, fields);
    std::string metadata;
    for (const std::string& node : layer.nodes)
      metadata += fmt::format("{}[ONNX Layer: {}]", metadata.empty() ? "" : json_ ? "\x1e" : " ", node);
    fields.insert(fields.end(), {{"TacticName", text(layer.tactic)},
                                 {"StreamId", std::to_string(layer.lane)},
                                 {"Precision", text(name_of(layer.precision))},
                                 {"Reason", text(layer.why)},
                                 {"Metadata", text(metadata)}});
    return json_ ? object(fields) : members(fields);
  }

 private:
  std::string members(const Fields& fields) const {
    std::vector<std::string> parts;
    for (const auto& [key, value] : fields) parts.push_back(text(key) + ": " + value);
    return join(parts, ", ");
  }

  std::string object(const Fields& fields) const { return "{" + members(fields) + "}"; }

  Fields tensor_fields(const TensorInfo& tensor, const Extents& sizes) const {
    return {{"Name", text(tensor.name)},     {"Location", text("Device")},
            {"Dimensions", numbers(sizes)},  {"Format/Datatype", text(format_of(tensor))},
            {"Format", text(tensor.layout)}, {"Datatype", text(datatype_of(tensor.dtype))}};
  }

  std::string tensors(const std::vector<TensorInfo>& list) const {
    std::vector<std::string> items;
    for (const TensorInfo& tensor : list) items.push_back(object(tensor_fields(tensor, tensor.sizes)));
    return list_of(items);
  }

  void add_window(const LayerInfo& layer, Fields& fields) const {
    const WindowInfo& window = *layer.window;
    if (layer.kind == "pool") {
      fields.insert(fields.end(), {{"PoolingType", text(window.average ? "AVERAGE" : "MAX")},
                                   {"WindowSize", numbers(window.size)}});
    } else {
      fields.insert(fields.end(), {{"Kernel", numbers(window.size)},
                                   {"Dilation", numbers(window.dilation)},
                                   {"OutMaps", std::to_string(layer.outputs[0].sizes[1])},
                                   {"Groups", std::to_string(window.groups)}});
    }
    fields.insert(fields.end(), {{"Stride", numbers(window.stride)},
                                 {"PrePadding", numbers(window.pad_before)},
                                 {"PostPadding", numbers(window.pad_after)}});
  }

  void add_parameters(const LayerInfo& layer, Fields& fields) const {
    if (layer.window) add_window(layer, fields);
    const LayerInfo* parts = layer.links.empty() ? &layer : layer.links.data();
    int64_t weights = 0;
    bool sparse = false;
    for (const LayerInfo& part : std::span(parts, std::max<size_t>(layer.links.size(), 1))) {
      weights += part.weight_count;
      sparse |= part.sparsity && part.sparsity->eligible;
    }
    if (weights > 0) {
      const char* type = layer.precision == Precision::kInt8   ? "Int8"
                         : layer.precision == Precision::kFp16 ? "Half"
                                                               : "Float";
      fields.emplace_back("Weights", object({{"Type", text(type)}, {"Count", std::to_string(weights)}}));
      fields.emplace_back("HasSparseWeights", sparse ? "1" : "0");
    }
    if (layer.kind == "reformat") {
      const bool rounds = layer.inputs[0].quantization || layer.outputs[0].quantization;
      fields.emplace_back("Origin", text(rounds ? "QDQ" : "REFORMAT"));
    }
    if (layer.kind == "map") {
      std::vector<std::string> operations;
      for (const std::string& node : layer.nodes) operations.push_back(text(node));
      fields.emplace_back("NbOperations", std::to_string(operations.size()));
      fields.emplace_back("Operations", list_of(operations));
    }
  }

  bool json_;
};

// Fused nodes are joined by " + ", unless a node's own name has a plus.
std::string spaced_name(const LayerInfo& layer) {
  const auto has_mark = [](const std::string& node) { return node.find('+') != std::string::npos; };
  if (layer.nodes.empty() || std::ranges::any_of(layer.nodes, has_mark)) return layer.name;
  std::string name;
  for (const char c : layer.name) name += c == '+' ? " + " : std::string(1, c);
  return name;
}

std::string claim_name(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}_{}", wanted, copy);
  return name;
}

// A plan may read a view of a tensor under another name, and keep a name when it copies a tensor.
void link_tensors(const std::vector<Edge>& edges, Description& plan) {
  std::set<std::string> taken;
  for (const auto* ports : {&plan.inputs, &plan.outputs})
    for (const TensorInfo& port : *ports) taken.insert(port.name);
  for (LayerInfo& layer : plan.layers)
    for (TensorInfo& output : layer.outputs) output.name = claim_name(output.name, taken);
  const auto source = [&](const Edge& edge) -> TensorInfo& {
    return (edge.from == Edge::kCaller ? plan.inputs : plan.layers[edge.from].outputs)[edge.output];
  };
  for (const Edge& edge : edges)
    if (edge.to == Edge::kCaller && edge.from != Edge::kCaller)
      source(edge).name = plan.outputs[edge.input].name;
  std::set<std::pair<int, int>> linked;
  for (const Edge& edge : edges) {
    if (edge.to == Edge::kCaller) continue;
    std::vector<TensorInfo>& inputs = plan.layers[edge.to].inputs;
    if (linked.emplace(edge.to, edge.input).second) {
      inputs[edge.input].name = source(edge).name;
    } else if (edge.from != Edge::kCaller) {
      inputs.push_back(source(edge));  // Another part of a tensor that is written in parts.
    }
  }
}

}  // namespace

Description inspector_plan(const Engine& engine, const Shapes& shapes) {
  Description plan = shapes.empty() ? engine.describe() : engine.describe_at(shapes);
  std::set<std::string> taken;
  for (LayerInfo& layer : plan.layers) layer.name = claim_name(spaced_name(layer), taken);
  link_tensors(dataflow(engine), plan);
  return plan;
}

std::vector<std::string> inspector_layers(const Description& engine, InspectorStyle style) {
  const Writer write(style.json);
  std::vector<std::string> layers;
  for (const LayerInfo& layer : engine.layers)
    layers.push_back(style.detailed ? write.layer(layer) : write.text(layer.name));
  return layers;
}

std::string inspector_text(const Description& engine, InspectorStyle style) {
  const Writer write(style.json);
  std::vector<std::string> bindings, ports;
  for (const auto* tensors : {&engine.inputs, &engine.outputs}) {
    for (const TensorInfo& tensor : *tensors) {
      bindings.push_back(write.text(tensor.name));
      ports.push_back(write.port(tensor, tensors == &engine.inputs ? "Input" : "Output"));
    }
  }
  const std::vector<std::string> layers = inspector_layers(engine, style);
  if (!style.json)
    return fmt::format("Layers:\n{}\n\nBindings:\n{}\n", join(layers, "\n"), join(bindings, "\n"));
  // Releases up to 10 write Bindings, and later ones I/O Tensors.
  return fmt::format("{{\"Layers\": [\n{}\n],\n\"Bindings\": {},\n\"I/O Tensors\": [\n{}\n]}}\n",
                     join(layers, ",\n"), list_of(bindings), join(ports, ",\n"));
}

}  // namespace octavo
