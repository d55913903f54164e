#include "plan/padding_mask.h"

#include "plan/strides.h"

namespace octavo {
namespace {

using Known = std::optional<PaddedValue>;

// The view as [batch, tokens], if it varies along nothing else.
std::optional<Operand> one_for_each_token(std::optional<Operand> view) {
  if (!view || view->strides[1] == 0) return {};
  for (size_t axis = 2; axis < view->shape.size(); ++axis)
    if (view->shape[axis] != 1 && view->strides[axis] != 0) return {};
  view->shape.resize(2), view->strides.resize(2);
  return view;
}

// The tensors of [batch, tokens] from which Maps compute this one, or else itself.
void collect_sources(const Plan& plan, const Operand& operand, const Tokens& tokens, std::set<int>& seen,
                     std::vector<Operand>& sources) {
  if (!is_computed_from_inputs(plan, operand) || !seen.insert(operand.storage).second) return;
  if (const Layer* writer = only_writer(plan, operand.storage);
      writer != nullptr && writer->as<Map>() != nullptr) {
    for (const Operand& input : writer->inputs) collect_sources(plan, input, tokens, seen, sources);
    return;
  }
  const auto axes = find_tokens(operand, {tokens.length, 1}, tokens);
  if (const auto view = axes ? one_for_each_token(tokens_first(operand, *axes, tokens)) : std::nullopt)
    sources.push_back(*view);
}

bool is_comparison(Fn fn) { return fn >= Fn::kEqual && fn <= Fn::kLessOrEqual; }
bool is_exactly(const Known& x, float value) { return x && !x->rough && x->value == value; }
bool hides(const Known& x) { return x && x->value <= kHiddenMask; }

// Whether this value of the layer's steps is always 0 or 1.
bool is_truth(const Layer& layer, int value) {
  if (value == 0) return layer.as<Map>() != nullptr && layer.inputs[0].dtype == DType::kBool;
  const Step& step = layer.steps[value - 1];
  if (step.kind == Step::Kind::kLoad) return layer.inputs[step.input].dtype == DType::kBool;
  if (step.kind != Step::Kind::kApply) return false;
  if (step.fn == Fn::kMin || step.fn == Fn::kMax)
    return is_truth(layer, step.arguments[0]) && is_truth(layer, step.arguments[1]);
  return is_comparison(step.fn);
}

Known apply_to_known(const Layer& layer, const Step& step, const std::vector<Known>& values) {
  const auto [a, b, c] =
      std::array{values[step.arguments[0]], values[step.arguments[1]], values[step.arguments[2]]};
  if (step.fn == Fn::kWhere) return !a || a->rough ? Known{} : a->value != 0 ? b : c;
  const bool binary =
      step.fn <= Fn::kMax || is_comparison(step.fn) || step.fn == Fn::kPRelu || step.fn == Fn::kPow;
  if (a && (b || !binary))
    return PaddedValue{apply(step.fn, a->value, b ? b->value : 0, 0, step.alpha, step.beta),
                       a->rough || (binary && b->rough)};
  if (step.fn == Fn::kMul && (is_exactly(a, 0) || is_exactly(b, 0))) return PaddedValue{};
  // And and Or.
  if (step.fn == Fn::kMin || step.fn == Fn::kMax) {
    const float deciding = step.fn == Fn::kMin ? 0 : 1;
    if (is_exactly(a ? a : b, deciding) && is_truth(layer, step.arguments[a ? 1 : 0]))
      return PaddedValue{deciding};
  }
  // A bias of the positions, or another mask.
  if (step.fn == Fn::kAdd && (hides(a) || hides(b))) return PaddedValue{(a ? a : b)->value, true};
  return {};
}

}  // namespace

const Layer* only_writer(const Plan& plan, int storage) {
  const Layer* writer = nullptr;
  for (const Layer& layer : plan.layers) {
    if (layer.as<Alias>() != nullptr || std::ranges::count(layer.outputs, storage, &Operand::storage) == 0)
      continue;
    if (writer != nullptr) return nullptr;
    writer = &layer;
  }
  return writer;
}

bool is_computed_from_inputs(const Plan& plan, const Operand& operand) {
  const Storage::Kind kind = plan.storages[operand.storage].kind;
  return kind != Storage::Kind::kConstant && kind != Storage::Kind::kBound;
}

std::optional<PaddingMask> PaddingMask::of(const Plan& plan, const Layer& attention) {
  const int index = attention.as<Attention>()->mask;
  if (index == kNone) return {};
  const Operand& mask = attention.inputs[index];
  const Tokens tokens{mask.shape[0], mask.shape[3]};
  if (tokens.length == 1 || tokens.length == 0 || tokens.batch == 0 || !is_computed_from_inputs(plan, mask))
    return {};

  std::set<int> seen;
  std::vector<Operand> sources;
  collect_sources(plan, mask, tokens, seen, sources);
  for (const Operand& source : sources) {
    for (const float flag : {0.0f, 1.0f}) {
      PaddingMask found(plan, tokens);
      found.suppose(source, flag);
      if (!found.hides_padding(attention)) continue;
      // The mask may hide more than these, but of those nothing else would be known.
      found.marks_ = source, found.flag_ = flag;
      return found;
    }
  }
  // The caller gives the additive mask itself, or it comes of lengths.
  const std::optional<Operand> of_keys = one_for_each_token(tokens_first(mask, kMaskKeys, tokens));
  if (!of_keys) return {};
  PaddingMask found(plan, tokens);
  found.marks_ = *of_keys;
  return found;
}

void PaddingMask::suppose(const Operand& source, float value) {
  known_.emplace(source.storage, std::pair{token_strides(source), PaddedValue{value}});
  for (const Layer& layer : plan_->layers)
    if (needs_kernel(layer)) follow_steps(layer);
}

// A mask of queries by keys has the tokens along two axes, so each input that is known may bring its own.
void PaddingMask::follow_steps(const Layer& layer) {
  if (layer.as<Map>() == nullptr && layer.steps.empty()) return;
  std::vector<TokenAxes> tried;
  for (const Operand& input : layer.inputs)
    for (auto [entry, end] = known_.equal_range(input.storage); entry != end; ++entry)
      if (const auto axes = find_tokens(input, entry->second.first, tokens_)) tried.push_back(*axes);
  for (const TokenAxes& axes : tried) {
    const auto load = [&](int input) {
      const std::optional<Operand> view = tokens_first(layer.inputs[input], axes, tokens_);
      return view ? value_in(*view) : Known{};
    };
    std::vector<Known> values{layer.as<Map>() != nullptr ? load(0) : Known{}};
    for (const Step& step : layer.steps) {
      Known value = step.kind == Step::Kind::kApply      ? apply_to_known(layer, step, values)
                    : step.kind == Step::Kind::kConstant ? PaddedValue{step.alpha}
                    : step.kind == Step::Kind::kLoad     ? load(step.input)
                                                         : Known{};
      values.push_back(value);
    }
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      const std::optional<Operand> view = tokens_first(layer.outputs[i], axes, tokens_);
      Known value = values[value_stored_by(layer, i)];
      if (!value || !view || only_writer(*plan_, view->storage) != &layer || value_in(*view)) continue;
      if (view->dtype == DType::kBool) value->value = value->value != 0 ? 1 : 0;
      known_.emplace(view->storage, std::pair{token_strides(*view), *value});
    }
  }
}

std::optional<PaddedValue> PaddingMask::value_in(const Operand& view) const {
  for (auto [entry, end] = known_.equal_range(view.storage); entry != end; ++entry)
    if (entry->second.first == token_strides(view)) return entry->second.second;
  return {};
}

bool PaddingMask::hides_padding(const Layer& attention) const {
  const int index = attention.as<Attention>()->mask;
  const auto mask = index == kNone ? std::nullopt : tokens_first(attention.inputs[index], kMaskKeys, tokens_);
  if (!mask) return false;
  const std::optional<Operand> of_keys = one_for_each_token(mask);
  return hides(value_in(*mask)) ||
         (of_keys && !flag_ && marks_.storage != kNone && same_place(*of_keys, marks_));
}

}  // namespace octavo
