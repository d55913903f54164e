#include "runtime/faults.h"

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace octavo {
namespace {

struct IndexedAxis {
  const Operand& indices;
  int64_t size;
};

// Leaves out an axis whose size has yet to be found.
std::vector<IndexedAxis> indexed_axes(const Layer& layer, const Bindings& bindings) {
  std::vector<IndexedAxis> axes;
  const auto* lookup = layer.as<Lookup>();
  for (size_t axis = 0; lookup != nullptr && axis < lookup->sources.size(); ++axis)
    if (const int input = lookup->sources[axis].indices;
        input != kNone && is_bound(layer.inputs[0].shape[axis], bindings))
      axes.push_back({layer.inputs[input], layer.inputs[0].shape[axis].evaluate(bindings)});
  return axes;
}

bool reports_faults(const Layer& layer) {
  return layer.as<Lookup>() != nullptr || (layer.as<NodeCall>() != nullptr && !runs_on_host(layer));
}

// The inputs whose values reach `storage` before that layer runs.
std::vector<std::string> inputs_behind(const Plan& plan, size_t layer, int storage) {
  std::set<int> reached{storage};
  const auto is_reached = [&](const Operand& operand) { return reached.contains(operand.storage); };
  while (layer-- > 0)
    if (std::ranges::any_of(plan.layers[layer].outputs, is_reached))
      for (const Operand& input : plan.layers[layer].inputs) reached.insert(input.storage);
  std::vector<std::string> names;
  for (const int id : reached)
    if (plan.storages[id].kind == Storage::Kind::kInput)
      names.push_back(quote(plan.inputs[plan.storages[id].port].name));
  return names;
}

[[noreturn]] void refuse_index(const Plan& plan, size_t at, int64_t index, const Bindings& bindings) {
  const Layer& layer = plan.layers[at];
  for (const auto& [indices, size] : indexed_axes(layer, bindings)) {
    if (index >= -size && index < size) continue;
    const std::string inputs = join(inputs_behind(plan, at, indices.storage), " and ");
    const std::string holder =
        plan.storages[indices.storage].kind == Storage::Kind::kInput ? "the input " + inputs
        : inputs.empty() ? quote(indices.name) + ", which follows from the inputs' shapes,"
                         : fmt::format("{}, which follows from the input {},", quote(indices.name), inputs);
    refuse(fmt::format("{} holds the index {}, and the table that {} reads has {} entries", holder, index,
                       quote(layer.name), size),
           fmt::format("keep it from {} to {}; for text, use the model's own tokenizer and length limit",
                       -size, size - 1));
  }
  const auto* call = layer.as<NodeCall>();
  if (call != nullptr && (call->node.is("Div") || call->node.is("Mod")))
    refuse(call->node.label() + ": it divides an integer by zero", "check the model and its inputs");
  if (call != nullptr)
    refuse(fmt::format("{}: the index {} is outside its axis", call->node.label(), index),
           "check the inputs' values");
  // The report is from an earlier launch, at other sizes.
  refuse(fmt::format("the index {} was outside the table that {} reads", index, quote(layer.name)),
         "check the inputs' values");
}

}  // namespace

Faults::Faults(const Plan& plan, Backend& backend) : plan_(plan) {
  for (size_t i = 0; i < plan.layers.size(); ++i)
    if (reports_faults(plan.layers[i])) layers_.push_back(i);
  if (layers_.empty()) return;
  slots_ = std::static_pointer_cast<Fault>(backend.allocate_shared(layers_.size() * sizeof(Fault)));
  forget();
}

Fault* Faults::slot(size_t layer) const {
  const auto found = std::ranges::lower_bound(layers_, layer);
  return found != layers_.end() && *found == layer ? slots_.get() + (found - layers_.begin()) : nullptr;
}

void Faults::raise(const Bindings& bindings) const {
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Fault fault = slots_.get()[i];
    if (fault.raised == 0) continue;
    forget();
    refuse_index(plan_, layers_[i], fault.index, bindings);
  }
}

void Faults::forget() const { std::uninitialized_fill_n(slots_.get(), layers_.size(), Fault{}); }

std::vector<std::optional<int64_t>> index_bounds(const Plan& plan, const Bindings& bindings) {
  std::vector<std::optional<int64_t>> bounds(plan.inputs.size());
  for (const Layer& layer : plan.layers) {
    for (const auto& [indices, size] : indexed_axes(layer, bindings)) {
      const Storage& storage = plan.storages[indices.storage];
      if (storage.kind == Storage::Kind::kInput)
        bounds[storage.port] = std::min(bounds[storage.port].value_or(size), size);
    }
  }
  return bounds;
}

}  // namespace octavo
