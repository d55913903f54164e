#include "plan/reasons.h"

#include "base/text.h"
#include "graph/patch.h"
#include "plan/node_kinds.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

std::string why_of(const Layer& layer, const Notes& notes) {
  const Operand &input = layer.inputs[0], &output = layer.outputs[0];
  if (layer.as<Alias>() != nullptr) return "it moves no data";
  if (runs_on_host(layer)) return "it runs on the host: " + layer.why;
  if (!layer.why.empty()) return layer.why;
  if (layer.as<Map>() != nullptr && layer.steps.empty()) {
    const char* verb = !output.quantized ? "converts" : input.quantized ? "rescales" : "quantizes";
    return fmt::format("{} {}, which no earlier layer stores that way", verb, quote(input.name));
  }
  if (kind_of(layer) == "recurrence") return "a recurrence always computes in fp32";
  if (layer.as<NodeCall>() != nullptr && input.quantized)
    return "it dequantizes as it reads, and computes in fp32";
  if (layer.precision == Precision::kInt8) return "it reads 8-bit tensors";
  if (notes.precision == layer.precision)
    return fmt::format("--layer-precision asks for {}", name_of(layer.precision));
  if (notes.precision == Precision::kFp32 || notes.precision == Precision::kFp16)
    return fmt::format("--layer-precision asks for {}; it computes in fp32 either way, and its input is {}",
                       name_of(*notes.precision), name_of(input.dtype));
  if (!notes.why.empty()) return notes.why;
  if (layer.as<Row>() != nullptr)
    return fmt::format("it reads {}, and computes in fp32", name_of(input.dtype));
  return fmt::format("its input {} is {}", quote(input.name), name_of(input.dtype));
}

bool is_never_calibrated(const Layer& layer) {
  return layer.as<Row>() != nullptr || layer.as<Attention>() != nullptr || layer.as<MatMul>() != nullptr;
}

}  // namespace

void describe_nodes(const Graph& graph, Draft& draft) {
  Notes all;
  std::vector<std::string> names;
  for (const NodeId id : draft.nodes) {
    const Node& node = graph.node(id);
    merge_notes(all, node.notes);
    const std::string& name = node.notes.origins.empty() ? node.name : node.notes.origins[0];
    const bool named =
        id == draft.nodes[0] || (node.op->role != QuantRole::kQuantizer && !node.notes.origins.empty());
    if (named && std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  for (const ValueId write : draft.writes)
    if (const Node* quantizer = graph.producer(write, "QuantizeLinear")) merge_notes(all, quantizer->notes);
  draft.layer.name = join(names, "+");
  draft.layer.nodes = all.origins;
  draft.layer.keep_apart = all.no_fuse;
}

void list_nodes_with_main_work(Plan& plan) {
  const auto is_main = [](const Layer& layer) {
    return layer.as<Product>() != nullptr || layer.as<Pool>() != nullptr ||
           layer.as<Attention>() != nullptr || layer.as<MatMul>() != nullptr ||
           kind_of(layer) == "recurrence";
  };
  std::set<std::string> listed;
  for (const Layer& layer : plan.layers)
    if (is_main(layer)) listed.insert(layer.nodes.begin(), layer.nodes.end());
  for (Layer& layer : plan.layers)
    if (!is_main(layer))
      std::erase_if(layer.nodes, [&](const std::string& node) { return listed.contains(node); });
}

Precision precision_of_data(const Layer& layer) {
  if (const auto* host = layer.as<NodeCall>())
    return std::ranges::any_of(host->input_types, is_float) || !is_8bit(host->input_types[0])
               ? Precision::kFp32
               : Precision::kInt8;
  // Neither has any use for integer arithmetic.
  const auto* row = layer.as<Row>();
  const bool on_floats = layer.as<MatMul>() != nullptr || (row != nullptr && !row->reduces());
  if (on_floats && is_8bit(layer.inputs[0].dtype)) return Precision::kFp32;
  const bool converts = layer.as<Map>() != nullptr && layer.steps.empty();
  const DType dtype =
      converts && is_8bit(layer.outputs[0].dtype) ? layer.outputs[0].dtype : layer.inputs[0].dtype;
  return is_8bit(dtype) ? Precision::kInt8 : dtype == DType::kFloat16 ? Precision::kFp16 : Precision::kFp32;
}

void settle_precision(const Graph& graph, Draft& draft) {
  Layer& layer = draft.layer;
  const Node& main = graph.node(draft.nodes[0]);
  const bool settled = layer.as<Product>() != nullptr || layer.as<Attention>() != nullptr ||
                       (layer.as<MatMul>() != nullptr && layer.precision == Precision::kInt8);
  if (!settled) {
    layer.precision = precision_of_data(layer);
    // Only a product has INT8 arithmetic of its own, so any other node can honour a float constraint as it
    // is.
    const bool pinned = is_pinned_to_float(main) && layer.as<Alias>() == nullptr;
    if (pinned && layer.precision == Precision::kInt8) layer.precision = Precision::kFp32;
    layer.why = why_of(layer, main.notes);
  }
  for (const NodeId id : draft.nodes) {
    const Node& node = graph.node(id);
    const std::optional<Precision> wanted = node.notes.precision;
    if (wanted == Precision::kInt8 && layer.precision != Precision::kInt8) {
      refuse(
          fmt::format("{} is constrained to int8, but cannot run so: {}", node.label(),
                      layer.as<Alias>() != nullptr ? "the tensor that it views is not quantized" : layer.why),
          is_never_calibrated(layer)
              ? "drop the constraint: calibration leaves such a layer in float"
              : "give its inputs a range with --calib or --ranges, or drop the constraint");
    }
    if (wanted && wanted != Precision::kInt8 && is_integer_product(node)) {
      refuse(fmt::format("{} is constrained to {}, but multiplies integers by definition", node.label(),
                         name_of(*wanted)),
             "drop the constraint, or build from the float model");
    }
  }
}

}  // namespace octavo
