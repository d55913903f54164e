#include "plan/traffic.h"

#include "plan/stages.h"

namespace octavo {
namespace {

int64_t elements_of(const Operand& operand, const Bindings& bindings) {
  int64_t count = 1;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis)
    if (operand.strides[axis] != 0) count *= operand.shape[axis].evaluate(bindings);
  return count;
}

int64_t weight_bytes(const Layer& layer) {
  int64_t bytes = 0;
  if (const auto* chain = layer.as<Chain>())
    for (const Layer& link : chain->links) bytes += weight_bytes(link);
  if (const auto* product = layer.as<Product>())
    bytes = product->weights.size() * (layer.precision == Precision::kInt8   ? 1
                                       : layer.precision == Precision::kFp16 ? 2
                                                                             : 4);
  return bytes;
}

// Of inputs[0]. A lookup takes only what it stores, and a window may step over pixels.
int64_t elements_read(const Layer& layer, const Bindings& bindings) {
  const int64_t all = elements_of(layer.inputs[0], bindings),
                results = elements_of(layer.outputs[0], bindings);
  if (layer.as<Lookup>() != nullptr) return std::min(all, results);
  const auto* product = layer.as<Product>();
  if (product == nullptr || product->transposed) return all;
  const int64_t taps = int64_t{product->window.size[0]} * product->window.size[1];
  return std::min(all, results / product->filters() * taps * product->channels());
}

}  // namespace

int64_t bytes_moved(const Layer& layer, const Bindings& bindings) {
  if (layer.as<Alias>() != nullptr || finds_only_sizes(layer)) return 0;
  int64_t bytes = weight_bytes(layer);
  for (const auto* operands : {&layer.inputs, &layer.outputs}) {
    for (const Operand& operand : *operands) {
      const int64_t count =
          &operand == layer.inputs.data() ? elements_read(layer, bindings) : elements_of(operand, bindings);
      bytes += count * static_cast<int64_t>(size_of(operand.dtype));
    }
  }
  return bytes;
}

}  // namespace octavo
