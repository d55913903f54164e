#include "plan/padding.h"

#include "base/text.h"
#include "plan/memory.h"
#include "plan/padding_region.h"
#include "plan/reasons.h"
#include "plan/siblings.h"
#include "plan/strides.h"

namespace octavo {
namespace {

// Gives the region's tensors packed storages. The old ones remain for those who read them unpacked.
class Packer {
 public:
  Packer(Plan& plan, const PaddingMask& mask, PaddingRegion region, int alignment)
      : plan_(plan),
        mask_(mask),
        tokens_(mask.tokens()),
        region_(std::move(region.layers)),
        alignment_(alignment) {}

  void run() {
    find_unpacked_uses();
    const std::vector<bool> early = leading_to_marks();
    for (size_t i = 0; i < early.size(); ++i)
      if (early[i]) layers_.push_back(plan_.layers[i]);
    add_starts();
    for (size_t i = 0; i < early.size(); ++i) {
      if (early[i]) continue;
      const auto member = region_.find(i);
      member == region_.end() ? layers_.push_back(plan_.layers[i]) : add_member(member->second);
    }
    plan_.layers = std::move(layers_);
  }

 private:
  void find_unpacked_uses() {
    for (const auto& [place, layer] : region_)
      for (size_t i = 0; i < layer.outputs.size(); ++i)
        written_[layer.outputs[i].storage] = token_strides(tokens_of_output(layer, i, tokens_));
    for (size_t place = 0; place < plan_.layers.size(); ++place)
      if (!region_.contains(place) && plan_.layers[place].as<Alias>() == nullptr)
        for (const Operand& output : plan_.layers[place].outputs) written_.erase(output.storage);
    for (size_t place = 0; place < plan_.layers.size(); ++place) {
      const Layer& layer = plan_.layers[place];
      const auto member = region_.find(place);
      for (size_t i = 0; layer.as<Alias>() == nullptr && i < layer.inputs.size(); ++i) {
        const auto view =
            member == region_.end() ? std::nullopt : tokens_of_input(member->second, i, tokens_);
        if (!view || !is_written_packed(*view)) read_unpacked_.insert(layer.inputs[i].storage);
      }
    }
  }

  bool is_written_packed(const Operand& view) const {
    const auto found = written_.find(view.storage);
    return found != written_.end() && found->second == token_strides(view) && in_token_order(view, plan_);
  }

  // The layers that make the mask, which may come after the region's first.
  std::vector<bool> leading_to_marks() const {
    std::vector<bool> leads(plan_.layers.size());
    std::set<int> needed{mask_.marks().storage};
    for (size_t i = leads.size(); i-- > 0;) {
      const Layer& layer = plan_.layers[i];
      leads[i] = layer.as<Alias>() == nullptr && std::ranges::any_of(layer.outputs, [&](const Operand& y) {
                   return needed.contains(y.storage);
                 });
      if (leads[i])
        for (const Operand& input : layer.inputs) needed.insert(input.storage);
    }
    return leads;
  }

  int add_storage(const Dim& bytes) {
    plan_.storages.push_back({.bytes = bytes});
    return static_cast<int>(plan_.storages.size()) - 1;
  }

  // A new tensor, whose innermost axis is padded to a multiple of `unit`.
  Operand allocate(Operand like, int64_t unit = 1) {
    like.strides = strides_for(like.shape, row_major(like.shape.size()), unit);
    like.storage = add_storage(like.shape[0] * like.strides[0] * static_cast<int64_t>(size_of(like.dtype)));
    like.offset = 0, like.external = false;
    return like;
  }

  void add_layer(Layer layer) {
    layer.precision = precision_of_data(layer);
    layers_.push_back(std::move(layer));
  }

  void add_starts() {
    Operand mask = mask_.marks();
    if (const std::optional<float> flag = mask_.flag()) {
      mask = allocate({.name = mask.name + "/padding", .shape = mask.shape});
      add_layer({.name = mask.name,
                 .why = "marks the padding alone, whatever else the attentions' masks hold",
                 .steps = {{.kind = Step::Kind::kConstant, .alpha = *flag},
                           {.fn = Fn::kEqual, .arguments = {0, 1}},
                           {.kind = Step::Kind::kConstant, .alpha = kHiddenMask},
                           {.fn = Fn::kMul, .arguments = {2, 3}}},
                 .inputs = {mask_.marks()},
                 .outputs = {mask}});
    }
    starts_ = allocate({.name = mask.name + "/starts", .dtype = DType::kInt32, .shape = {tokens_.batch + 1}});
    add_layer({.name = starts_.name,
               .why = fmt::format("finds where each sequence ends, so that {} layers can skip its padding",
                                  region_.size()),
               .main = Packing{Packing::Kind::kStarts, kHiddenMask},
               .inputs = {mask},
               .outputs = {starts_}});
  }

  void add_copy(Packing::Kind kind, const Operand& from, const Operand& to) {
    const bool packs = kind == Packing::Kind::kPack;
    add_layer({.name = from.name + (packs ? "/pack" : "/unpack"),
               .why = packs ? "closes the gaps that padding leaves between the sequences"
                            : "puts the tokens back in their places, and zeros in the padding",
               .main = Packing{kind},
               .inputs = {from, starts_},
               .outputs = {to},
               .starts = 1});
  }

  Operand in_packed_storage(const Operand& view) {
    Operand packed = in_token_order(view, plan_).value_or(view);
    if (!packed_storages_.contains(view.storage))
      packed_storages_[view.storage] = add_storage(Dim(plan_.storages[view.storage].bytes));
    packed.storage = packed_storages_[view.storage];
    packed.external = false;
    return packed;
  }

  // Readers of one view share its copy, which leaves out the axes that it broadcasts along.
  Operand packed_copy(const Operand& view) {
    Operand from = view;
    for (size_t axis = 2; axis < view.shape.size(); ++axis)
      if (view.strides[axis] == 0) from.shape[axis] = 1;
    auto copy = std::ranges::find_if(copies_, [&](const std::pair<Operand, Operand>& known) {
      return known.first.shape == from.shape && same_place(known.first, from);
    });
    if (copy == copies_.end()) {
      const int64_t unit = divide_up(alignment_, static_cast<int64_t>(size_of(view.dtype)));
      copy = copies_.insert(copy, {from, allocate(from, view.shape.size() > 2 ? unit : 1)});
      add_copy(Packing::Kind::kPack, from, copy->second);
    }
    Operand packed = view;
    packed.storage = copy->second.storage, packed.offset = 0, packed.external = false;
    for (size_t axis = 0; axis < view.shape.size(); ++axis)
      if (axis < 2 || view.strides[axis] != 0) packed.strides[axis] = copy->second.strides[axis];
    return packed;
  }

  void add_member(const Layer& unpacked) {
    Layer layer = unpacked;
    const auto as_the_layer_has_it = [&](Operand view) {
      if (layer.as<Attention>() != nullptr)
        std::swap(view.shape[1], view.shape[2]), std::swap(view.strides[1], view.strides[2]);
      return view;
    };
    for (size_t i = 0; i < layer.inputs.size(); ++i)
      if (const std::optional<Operand> view = tokens_of_input(unpacked, i, tokens_))
        layer.inputs[i] =
            as_the_layer_has_it(is_written_packed(*view) ? in_packed_storage(*view) : packed_copy(*view));
    for (size_t i = 0; i < layer.outputs.size(); ++i)
      layer.outputs[i] = as_the_layer_has_it(in_packed_storage(tokens_of_output(unpacked, i, tokens_)));
    layer.starts = static_cast<int>(layer.inputs.size());
    layer.inputs.push_back(starts_);
    layers_.push_back(std::move(layer));
    for (size_t i = 0; i < unpacked.outputs.size(); ++i) {
      Operand view = tokens_of_output(unpacked, i, tokens_);
      // A copy sees plain bytes, and not which of them stands for 0.
      if (copies_bits(unpacked) && view.zero_point == 0)
        view.zero_point = zero_codes_[unpacked.inputs[0].storage];
      zero_codes_[view.storage] = view.zero_point;
      if (read_unpacked_.contains(view.storage) ||
          plan_.storages[view.storage].kind == Storage::Kind::kOutput)
        add_copy(Packing::Kind::kUnpack, in_packed_storage(view), view);
    }
  }

  Plan& plan_;
  const PaddingMask& mask_;
  const Tokens& tokens_;
  const std::map<size_t, Layer> region_;
  const int alignment_;
  std::map<int, TokenStrides> written_;  // The storages that only the region writes.
  std::set<int> read_unpacked_;
  std::map<int, int> zero_codes_;                    // By storage.
  std::map<int, int> packed_storages_;               // By the unpacked one.
  std::vector<std::pair<Operand, Operand>> copies_;  // What was packed, and where to.
  Operand starts_;
  std::vector<Layer> layers_;
};

// Packs the region of one mask, and returns false if none is left. A model with two towers has two.
bool pack_next_region(Plan& plan, const Backend& backend, std::string& why_none) {
  std::set<int> tried;
  for (const Layer& layer : plan.layers) {
    const auto* attention = layer.as<Attention>();
    if (attention == nullptr || attention->mask == kNone || layer.starts != kNone ||
        !tried.insert(layer.inputs[attention->mask].storage).second)
      continue;
    const std::optional<PaddingMask> mask = PaddingMask::of(plan, layer);
    if (!mask) continue;
    PaddingRegion region = find_padding_region(plan, *mask);
    if (!region.layers.empty()) {
      Packer(plan, *mask, std::move(region), backend.traits().alignment).run();
      return true;
    }
    if (why_none.empty()) why_none = region.why_none;
  }
  return false;
}

}  // namespace

void skip_padding(Plan& plan, const Backend& backend, const Observer& observer) {
  // An engine that skips nothing is loaded without the flag, so its plan must stay as it is.
  Plan packed = plan;
  // Products that read the starts are no siblings.
  merge_projections(packed, backend);
  std::string why_none;
  while (pack_next_region(packed, backend, why_none)) mark_last_uses(packed);
  if (skips_padding(packed)) {
    plan = std::move(packed);
    return;
  }
  if (why_none.empty()) why_none = "the model has no fused attention with a padding mask";
  warn(observer, "--skip-padding does nothing: " + why_none);
}

bool skips_padding(const Plan& plan) {
  return std::ranges::any_of(plan.layers, [](const Layer& layer) { return layer.as<Packing>() != nullptr; });
}

}  // namespace octavo
