#include "plan/layer.h"

#include <cctype>

#include "graph/operator.h"

namespace octavo {
namespace {

bool same_codes(const Operand& from, const Operand& to) {
  if (from.dtype != to.dtype) return false;
  if (!is_8bit(from.dtype)) return true;
  // Rounding absorbs the error of the reciprocal: codes are at most 255 from the zero point.
  return from.zero_point == to.zero_point && fabsf(from.scale * to.inverse_scale - 1) < 1e-6f;
}

// Its operator's name in lower case, without a domain.
std::string kind_of_node(const Node& node) {
  std::string kind(node.op->name.substr(node.op->name.rfind('.') + 1));
  for (char& letter : kind) letter = static_cast<char>(std::tolower(letter));
  return kind;
}

}  // namespace

std::optional<LinearSteps> linear_steps(const Layer& layer) {
  LinearSteps result;
  size_t at = 0;
  const auto next_is = [&](Step::Kind kind) {
    return at < layer.steps.size() && layer.steps[at].kind == kind &&
           layer.steps[at].arguments[0] == static_cast<int>(at);
  };
  if (next_is(Step::Kind::kAddInput) &&
      spread_of(layer, layer.inputs[layer.steps[at].input]) == Spread::kImage) {
    result.residual = layer.steps[at].input;
    result.residual_scale = layer.steps[at++].alpha;
  }
  if (next_is(Step::Kind::kApply) && layer.steps[at].fn == Fn::kClip) {
    result.low = layer.steps[at].alpha;
    result.high = layer.steps[at++].beta;
  }
  if (at < layer.steps.size()) return {};
  return result;
}

bool copies_bits(const Layer& layer) {
  const auto* pool = layer.as<Pool>();
  const auto* resample = layer.as<Resample>();
  const bool selects =
      layer.as<Map>() != nullptr || layer.as<Lookup>() != nullptr || (pool != nullptr && !pool->average) ||
      (resample != nullptr &&
       std::ranges::all_of(resample->axes, [](const Resample::Axis& a) { return a.taps == 1; }));
  return selects && layer.steps.empty() && std::ranges::all_of(layer.outputs, [&](const Operand& to) {
           return same_codes(layer.inputs[0], to);
         });
}

const Operand& multiplied_input(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && product->packed ? *product->packed : layer.inputs[0];
}

int channel_axis(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && product->matrix ? static_cast<int>(layer.inputs[0].shape.size()) - 1 : 1;
}

Spread spread_of(const Layer& layer, const Operand& input) {
  const int channels = channel_axis(layer);
  for (int axis = 0; axis < static_cast<int>(input.strides.size()); ++axis)
    if (axis != channels && input.strides[axis] != 0) return Spread::kImage;
  return input.strides[channels] == 0 ? Spread::kScalar : Spread::kChannels;
}

Image image_of(const Layer& layer, const View& view) {
  const auto* product = layer.as<Product>();
  if (product == nullptr || !product->matrix)
    return {view.shape[0], view.shape[2], view.shape[3], view.shape[1], view.strides[3]};
  const size_t last = view.shape.size() - 1;
  return {1, element_count({view.shape.begin(), view.shape.end() - 1}), 1, view.shape[last],
          view.strides[last - 1]};
}

View view_of(const Operand& operand, const Bindings& bindings) {
  return {nullptr, operand.dtype, evaluate(operand.shape, bindings), evaluate(operand.strides, bindings)};
}

int value_stored_by(const Layer& layer, size_t output) {
  const auto* row = layer.as<Row>();
  return row != nullptr && !row->stored.empty() ? row->stored[output] : static_cast<int>(layer.steps.size());
}

bool runs_on_host(const Layer& layer) {
  const auto* call = layer.as<NodeCall>();
  return call != nullptr && !call->has_kernel;
}

std::string kind_of(const Layer& layer) {
  if (const auto* chain = layer.as<Chain>()) return kind_of(chain->links[0]);
  if (layer.as<Packing>() != nullptr) return "packing";
  if (const auto* product = layer.as<Product>())
    return product->matrix        ? "gemm"
           : product->transposed  ? "deconv"
           : product->depthwise() ? "depthwise"
                                  : "conv";
  if (const auto* row = layer.as<Row>())
    return row->kind <= Row::Kind::kRmsNorm      ? "norm"
           : row->kind <= Row::Kind::kLogSoftmax ? "softmax"
                                                 : "reduce";
  if (layer.as<Attention>() != nullptr) return "attention";
  if (layer.as<MatMul>() != nullptr) return "matmul";
  if (layer.as<Lookup>() != nullptr) return "gather";
  if (layer.as<Pool>() != nullptr) return "pool";
  if (layer.as<Resample>() != nullptr) return "resample";
  if (layer.as<Alias>() != nullptr) return "view";
  if (const auto* call = layer.as<NodeCall>())
    return call->has_kernel || !call->bodies.empty() ? kind_of_node(call->node) : "host";
  return layer.steps.empty() && !layer.as<Map>()->rearranges ? "reformat" : "map";
}

int64_t multiply_adds(const Layer& layer, const Bindings& bindings) {
  const auto elements = [&](const Operand& operand) {
    return element_count(evaluate(operand.shape, bindings));
  };
  if (const auto* chain = layer.as<Chain>()) {
    int64_t sum = 0;
    for (const Layer& link : chain->links) sum += multiply_adds(link, bindings);
    return sum;
  }
  if (const auto* product = layer.as<Product>()) {
    const int64_t pixels = product->transposed ? elements(layer.inputs[0]) / product->channels()
                                               : elements(layer.outputs[0]) / product->filters();
    return pixels * product->weights.size();
  }
  if (layer.as<MatMul>() != nullptr)
    return elements(layer.outputs[0]) * layer.inputs[0].shape.back().evaluate(bindings);
  if (layer.as<Attention>() != nullptr)
    return (elements(layer.inputs[0]) + elements(layer.outputs[0])) *
           layer.inputs[1].shape[2].evaluate(bindings);
  const auto* host = layer.as<NodeCall>();
  return host != nullptr ? elements(layer.outputs[0]) * host->depth.evaluate(bindings) : 0;
}

}  // namespace octavo
