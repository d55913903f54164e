#include "plan/padding_region.h"

#include "base/text.h"

namespace octavo {
namespace {

constexpr size_t kAttendedInputs = 3;

class RegionFinder {
 public:
  RegionFinder(const Plan& plan, const PaddingMask& mask)
      : plan_(plan), mask_(mask), tokens_(mask.tokens()) {}

  PaddingRegion run() {
    for (size_t i = 0; i < plan_.layers.size(); ++i) {
      const Layer& layer = plan_.layers[i];
      if (layer.as<Alias>() != nullptr || (layer.as<Attention>() != nullptr ? take_attention(i) : take(i)))
        continue;
      return {.why_none =
                  fmt::format("the {} layer {} reads across tokens with no mask, so the padded ones count",
                              kind_of(layer), quote(layer.name))};
    }
    if (region_.layers.empty())
      return {.why_none = "no attention with a padding mask has its queries and keys from the same tokens"};
    for (size_t i = plan_.layers.size(); i-- > 0;)
      if (needs_kernel(plan_.layers[i]) && !region_.layers.contains(i)) take_producer(i);
    return std::move(region_);
  }

 private:
  // A tensor that follows from a layer of the region.
  struct Derived {
    TokenStrides strides;
    bool stale;
  };

  const Derived* derived(const Operand& operand) const {
    const auto found = derived_.find(operand.storage);
    return found == derived_.end() || reads_one_token(operand, found->second.strides, tokens_)
               ? nullptr
               : &found->second;
  }

  bool is_stale(const Operand& operand) const {
    return derived(operand) != nullptr && derived(operand)->stale;
  }

  // False if the storage's other parts have their tokens elsewhere.
  bool derive(const Operand& view, bool stale) {
    Derived& known = derived_.try_emplace(view.storage, Derived{token_strides(view), stale}).first->second;
    known.stale = known.stale || stale;
    return known.strides == token_strides(view);
  }

  bool can_pack_outputs(const Layer& layer) const {
    for (size_t i = 0; i < layer.outputs.size(); ++i)
      if (!in_token_order(tokens_of_output(layer, i, tokens_), plan_)) return false;
    return true;
  }

  std::optional<Layer> packable(const Layer& layer, const std::optional<TokenAxes>& axes) const {
    std::optional<Layer> result = axes ? token_by_token(layer, *axes, tokens_) : std::nullopt;
    for (size_t i = 0; result && i < layer.inputs.size(); ++i) {
      const Derived* source = derived(layer.inputs[i]);
      if (source != nullptr && source->strides != token_strides(result->inputs[i])) return {};
    }
    return result && can_pack_outputs(*result) ? result : std::nullopt;
  }

  bool picks_tokens(const Layer& layer, size_t input) const {
    const auto* lookup = layer.as<Lookup>();
    if (lookup == nullptr || input != 0) return false;
    const auto axes = find_tokens(layer.inputs[0], derived(layer.inputs[0])->strides, tokens_);
    return axes && lookup->sources[axes->token].indices != kNone;
  }

  // These two return false if the layer would spread stale values.
  bool take(size_t place) {
    const Layer& layer = plan_.layers[place];
    const auto first =
        std::ranges::find_if(layer.inputs, [&](const Operand& x) { return derived(x) != nullptr; });
    if (first == layer.inputs.end()) return true;
    const std::optional<Layer> packed =
        packable(layer, find_tokens(*first, derived(*first)->strides, tokens_));
    if (!packed) {
      for (size_t i = 0; i < layer.inputs.size(); ++i)
        if (is_stale(layer.inputs[i]) && !picks_tokens(layer, i)) return false;
      return true;
    }
    // Unpacking fills in only zeros, so a layer that fills the padding with something else does that itself.
    const auto fills = [&](const Operand& output, bool zeros) {
      const std::optional<PaddedValue> fill = mask_.value_in(output);
      return fill && !fill->rough && (fill->value == 0) == zeros;
    };
    if (std::ranges::all_of(packed->outputs, [&](const Operand& y) { return fills(y, false); })) return true;
    region_.layers.emplace(place, *packed);
    return std::ranges::all_of(packed->outputs, [&](const Operand& y) { return derive(y, !fills(y, true)); });
  }

  bool take_attention(size_t place) {
    const Layer& layer = plan_.layers[place];
    const bool hides = mask_.hides_padding(layer);
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      if (!is_stale(layer.inputs[i])) continue;
      const auto view = tokens_first(layer.inputs[i], kAttentionTokens, tokens_);
      const bool by_token = view && token_strides(*view) == derived(layer.inputs[i])->strides;
      if (i >= kAttendedInputs || !by_token || (i > 0 && !hides) || layer.starts != kNone) return false;
    }
    const std::optional<Operand> result = tokens_first(layer.outputs[0], kAttentionTokens, tokens_);
    const bool stale_queries = is_stale(layer.inputs[0]);
    const bool joins = hides && result && layer.starts == kNone && can_pack_outputs(layer) &&
                       (stale_queries || attends_to_itself(layer));
    if (joins) region_.layers.emplace(place, layer);
    for (size_t i = 0; (joins || stale_queries) && i < layer.outputs.size(); ++i)
      if (!derive(tokens_of_output(layer, i, tokens_), true)) return false;
    return true;
  }

  // Equal lengths do not prove it: a decoder's may be its encoder's.
  bool attends_to_itself(const Layer& layer) const {
    std::set<int> of_queries, of_keys;
    collect_origins(layer.inputs[0], of_queries);
    collect_origins(layer.inputs[1], of_keys);
    return std::ranges::any_of(of_queries, [&](int storage) { return of_keys.contains(storage); });
  }

  void collect_origins(const Operand& operand, std::set<int>& origins) const {
    if (!is_computed_from_inputs(plan_, operand) || !origins.insert(operand.storage).second) return;
    for (const Layer& layer : plan_.layers) {
      if (std::ranges::count(layer.outputs, operand.storage, &Operand::storage) == 0) continue;
      if (layer.as<Product>() != nullptr || layer.as<Row>() != nullptr)
        collect_origins(layer.inputs[0], origins);
      if (layer.as<Map>() == nullptr) continue;
      for (const Operand& input : layer.inputs)
        if (std::ranges::count(input.strides, Dim(0)) == 0) collect_origins(input, origins);
    }
  }

  // How the region reads a storage, if it does so in one way, and nothing else does.
  std::optional<TokenStrides> read_by_region_alone(int storage) const {
    if (plan_.storages[storage].kind != Storage::Kind::kArena) return {};
    std::optional<TokenStrides> strides;
    for (size_t place = 0; place < plan_.layers.size(); ++place) {
      const Layer& reader = plan_.layers[place];
      for (size_t i = 0; reader.as<Alias>() == nullptr && i < reader.inputs.size(); ++i) {
        if (reader.inputs[i].storage != storage) continue;
        const auto member = region_.layers.find(place);
        const auto view =
            member == region_.layers.end() ? std::nullopt : tokens_of_input(member->second, i, tokens_);
        if (!view || !in_token_order(*view, plan_) ||
            strides.value_or(token_strides(*view)) != token_strides(*view))
          return {};
        strides = token_strides(*view);
      }
    }
    return strides;
  }

  // Moves the region's entry back over a layer, unless that would leave more tensors to pack.
  void take_producer(size_t place) {
    const Layer& layer = plan_.layers[place];
    std::vector<TokenStrides> strides;
    for (const Operand& output : layer.outputs) {
      const std::optional<TokenStrides> read = read_by_region_alone(output.storage);
      if (!read || only_writer(plan_, output.storage) != &layer) return;
      strides.push_back(*read);
    }
    const std::optional<Layer> packed = packable(layer, find_tokens(layer.outputs[0], strides[0], tokens_));
    if (!packed || !std::ranges::equal(packed->outputs, strides, {}, token_strides)) return;
    size_t sources = 0;
    for (size_t i = 0; i < layer.inputs.size(); ++i) sources += tokens_of_input(*packed, i, tokens_) ? 1 : 0;
    if (layer.as<Product>() != nullptr || sources <= layer.outputs.size())
      region_.layers.emplace(place, *packed);
  }

  const Plan& plan_;
  const PaddingMask& mask_;
  const Tokens& tokens_;
  std::map<int, Derived> derived_;  // By storage.
  PaddingRegion region_;
};

}  // namespace

PaddingRegion find_padding_region(const Plan& plan, const PaddingMask& mask) {
  return RegionFinder(plan, mask).run();
}

std::optional<Operand> tokens_of_input(const Layer& layer, size_t input, const Tokens& tokens) {
  const Operand& operand = layer.inputs[input];
  if (layer.as<Attention>() != nullptr)
    return input < kAttendedInputs ? tokens_first(operand, kAttentionTokens, tokens) : std::nullopt;
  const auto* product = layer.as<Product>();
  if (product != nullptr && static_cast<int>(input) == product->zero_point_input) return {};
  if (input > 0 && !varies_by_token(operand)) return {};
  return operand;
}

Operand tokens_of_output(const Layer& layer, size_t output, const Tokens& tokens) {
  const Operand& operand = layer.outputs[output];
  return layer.as<Attention>() != nullptr ? tokens_first(operand, kAttentionTokens, tokens).value_or(operand)
                                          : operand;
}

}  // namespace octavo
