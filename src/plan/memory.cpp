#include "plan/memory.h"

#include <numeric>

#include "plan/lanes.h"

namespace octavo {
namespace {

constexpr int64_t kAlignment = 256;

int uses_of(const Layer& layer, int storage) {
  return static_cast<int>(std::ranges::count(layer.inputs, storage, &Operand::storage) +
                          std::ranges::count(layer.outputs, storage, &Operand::storage));
}

// The types need only be of one size: a signed skip is often overwritten by an unsigned sum.
bool is_laid_out_like(const Operand& output, const Operand& input) {
  return size_of(output.dtype) == size_of(input.dtype) && output.offset == input.offset &&
         output.shape == input.shape && output.strides == input.strides;
}

bool lies_on(const Operand& output, const Operand& input) {
  return output.storage == input.storage && is_laid_out_like(output, input);
}

std::vector<int> overwritable_inputs(const Chain& chain);

// The inputs that its kernel has done with, element by element or row by row, before it stores.
std::vector<int> overwritable_inputs(const Layer& layer) {
  if (const auto* chain = layer.as<Chain>()) return overwritable_inputs(*chain);
  const auto* row = layer.as<Row>();
  if (row != nullptr && row->kind <= Row::Kind::kRmsNorm) return {0};
  std::vector<int> inputs;
  for (const Step& step : layer.steps)
    if (step.kind == Step::Kind::kAddInput) inputs.push_back(step.input);
  return inputs;
}

// Links work on neighbouring pixels at different times, so no other may read what one overwrites.
std::vector<int> overwritable_inputs(const Chain& chain) {
  std::vector<int> inputs;
  for (size_t link = 0; link < chain.links.size(); ++link) {
    if (chain.stores[link][0] != 0) continue;
    for (const int own : overwritable_inputs(chain.links[link])) {
      const int input = chain.feeds[link][own].input;
      int64_t readers = 0;
      for (const auto& feeds : chain.feeds) readers += std::ranges::count(feeds, input, &Chain::Feed::input);
      if (input != kNone && readers == 1) inputs.push_back(input);
    }
  }
  return inputs;
}

// Only the first output may lie on an input.
void put_float_store_first(Layer& layer) {
  auto* row = std::get_if<Row>(&layer.main);
  const auto found =
      std::ranges::find_if(layer.outputs, [](const Operand& output) { return is_float(output.dtype); });
  if (row == nullptr || found == layer.outputs.end()) return;
  if (!row->stored.empty()) std::swap(row->stored[0], row->stored[found - layer.outputs.begin()]);
  std::iter_swap(layer.outputs.begin(), found);
}

// Best fit among the gaps, which are merged as they come back.
class Gaps {
 public:
  size_t take(size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap)
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    if (best == gaps_.end()) {
      const bool last_is_free = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_;
      const size_t offset = last_is_free ? gaps_.rbegin()->first : end_;
      gaps_.erase(offset);
      end_ = offset + bytes;
      return offset;
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
      bytes += after->second;
      gaps_.erase(after);
    }
    const auto next = gaps_.lower_bound(offset);
    if (next != gaps_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      std::prev(next)->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

  size_t end() const { return end_; }

 private:
  std::map<size_t, size_t> gaps_;  // Offset to size.
  size_t end_ = 0;
};

}  // namespace

std::vector<Lifetime> lifetimes_of(const Plan& plan) {
  const std::vector<int> last = last_concurrent(plan);
  std::vector<Lifetime> lifetimes(plan.storages.size());
  for (int i = 0; i < static_cast<int>(plan.layers.size()); ++i) {
    const Layer& layer = plan.layers[i];
    if (layer.as<Alias>() != nullptr) continue;
    for (const auto* operands : {&layer.inputs, &layer.outputs}) {
      for (const Operand& operand : *operands) {
        Lifetime& lifetime = lifetimes[operand.storage];
        lifetime = {operand.storage, lifetime.first == kNone ? i : lifetime.first,
                    std::max(lifetime.last, last[i])};
      }
    }
  }
  return lifetimes;
}

void mark_last_uses(Plan& plan) {
  std::vector<bool> read_later(plan.storages.size());
  for (auto layer = plan.layers.rbegin(); layer != plan.layers.rend(); ++layer) {
    if (layer->as<Alias>() != nullptr) continue;
    for (Operand& input : layer->inputs) {
      const Storage::Kind kind = plan.storages[input.storage].kind;
      input.constant = kind == Storage::Kind::kConstant || kind == Storage::Kind::kBound;
      // What is read later from a place that this layer overwrites is another tensor.
      const bool overwritten = lies_on(layer->outputs[0], input);
      input.last_use = overwritten || ((kind == Storage::Kind::kArena || kind == Storage::Kind::kInput) &&
                                       !read_later[input.storage] && uses_of(*layer, input.storage) == 1);
    }
    for (const Operand& input : layer->inputs) read_later[input.storage] = true;
  }
}

void overwrite_residuals(Plan& plan) {
  const std::vector<Lifetime> lifetimes = lifetimes_of(plan);
  const auto in_arena = [&](const Operand& operand) {
    return plan.storages[operand.storage].kind == Storage::Kind::kArena;
  };
  std::vector<int> merged(plan.storages.size());
  std::iota(merged.begin(), merged.end(), 0);
  for (int i = 0; i < static_cast<int>(plan.layers.size()); ++i) {
    Layer& layer = plan.layers[i];
    if (!needs_kernel(layer)) continue;
    put_float_store_first(layer);
    const Operand& output = layer.outputs[0];
    if (!in_arena(output) || lifetimes[output.storage].first != i || uses_of(layer, output.storage) != 1)
      continue;
    for (const int index : overwritable_inputs(layer)) {
      const Operand& input = layer.inputs[index];
      if (input.last_use && lifetimes[input.storage].last == i && in_arena(input) &&
          is_laid_out_like(output, input) &&
          plan.storages[input.storage].bytes == plan.storages[output.storage].bytes) {
        merged[output.storage] = merged[input.storage];
        break;
      }
    }
  }
  for (Layer& layer : plan.layers)
    for (auto* operands : {&layer.inputs, &layer.outputs})
      for (Operand& operand : *operands) operand.storage = merged[operand.storage];
}

bool works_in_place(const Layer& layer) {
  return needs_kernel(layer) && std::ranges::any_of(layer.inputs, [&](const Operand& input) {
           return lies_on(layer.outputs[0], input);
         });
}

void stop_overwriting(Plan& plan) {
  std::vector<int> current(plan.storages.size());
  std::iota(current.begin(), current.end(), 0);
  for (Layer& layer : plan.layers) {
    const bool in_place = works_in_place(layer);
    for (Operand& input : layer.inputs) input.storage = current[input.storage];
    if (in_place) {
      current[layer.outputs[0].storage] = static_cast<int>(plan.storages.size());
      plan.storages.push_back(Storage(plan.storages[layer.outputs[0].storage]));
    }
    for (Operand& output : layer.outputs) output.storage = current[output.storage];
  }
  mark_last_uses(plan);
}

ArenaLayout lay_out_arena(const Plan& plan, std::span<const Lifetime> tenants, const Bindings& bindings,
                          int64_t gap) {
  struct Event {
    int layer;
    bool ends;
    int storage;
    size_t bytes;

    auto operator<=>(const Event&) const = default;
  };
  std::vector<Event> events;
  events.reserve(2 * tenants.size());
  for (const auto& [storage, first, last] : tenants) {
    const size_t bytes =
        round_up(std::max<int64_t>(plan.storages[storage].bytes.evaluate(bindings), 1) + gap, kAlignment);
    events.push_back({first, false, storage, bytes});
    events.push_back({last, true, storage, bytes});
  }
  std::ranges::sort(events);
  ArenaLayout layout{std::vector<size_t>(plan.storages.size())};
  Gaps gaps;
  for (const Event& event : events) {
    if (event.ends) {
      gaps.give_back(layout.offsets[event.storage], event.bytes);
    } else {
      layout.offsets[event.storage] = gaps.take(event.bytes);
    }
  }
  layout.bytes = gaps.end() + kSlackBytes;
  return layout;
}

}  // namespace octavo
