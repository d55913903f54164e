#include "plan/token_views.h"

namespace octavo {
namespace {

int find_axis(const Operand& operand, const Dim& size, const Dim& stride) {
  for (int axis = 0; axis < std::ssize(operand.shape); ++axis)
    if (operand.shape[axis] == size && operand.strides[axis] == stride) return axis;
  return kNone;
}

}  // namespace

int TokenAxes::moved(int axis) const {
  return axis + 2 - (token < axis ? 1 : 0) - (batch != kNone && batch != token && batch < axis ? 1 : 0);
}

std::optional<TokenAxes> find_tokens(const Operand& operand, const TokenStrides& strides,
                                     const Tokens& tokens) {
  if (const int token = find_axis(operand, tokens.length, strides.token); token != kNone) {
    if (tokens.batch == 1) return TokenAxes{operand.shape[0] == 1 ? 0 : kNone, token};
    const int batch = find_axis(operand, tokens.batch, strides.batch);
    if (batch != kNone && batch != token) return TokenAxes{batch, token};
  }
  const bool batch_inner = strides.token == strides.batch * tokens.batch;
  if (!batch_inner && strides.batch != strides.token * tokens.length) return {};
  const int merged =
      find_axis(operand, tokens.batch * tokens.length, batch_inner ? strides.batch : strides.token);
  if (merged == kNone) return {};
  return TokenAxes{merged, merged, batch_inner};
}

std::optional<Operand> tokens_first(const Operand& operand, const TokenAxes& axes, const Tokens& tokens) {
  if (std::max(axes.batch, axes.token) >= std::ssize(operand.shape)) return {};
  Operand view = operand;
  view.shape = {tokens.batch, tokens.length};
  const Dim& stride = operand.strides[axes.token];
  if (axes.batch == axes.token) {
    if (operand.shape[axes.token] != tokens.batch * tokens.length) return {};
    view.strides =
        axes.batch_inner ? Shape{stride, stride * tokens.batch} : Shape{stride * tokens.length, stride};
  } else {
    const Dim batch = axes.batch == kNone ? 1 : operand.shape[axes.batch];
    if (batch != tokens.batch || operand.shape[axes.token] != tokens.length) return {};
    view.strides = {batch == 1 ? 0 : operand.strides[axes.batch], stride};
  }
  for (int axis = 0; axis < std::ssize(operand.shape); ++axis) {
    if (axis == axes.batch || axis == axes.token) continue;
    view.shape.push_back(operand.shape[axis]);
    view.strides.push_back(operand.strides[axis]);
  }
  return view;
}

// An address is a number with five digits: one for the sequence, one for the token, and one below, between
// and above those two. The other three make the place within a token.
std::optional<Operand> in_token_order(const Operand& view, const Plan& plan) {
  const Dim &batch = view.shape[0], &length = view.shape[1];
  const std::optional<Dim> pitch = exact_div(plan.storages[view.storage].bytes,
                                             batch * length * static_cast<int64_t>(size_of(view.dtype)));
  if (!pitch || !pitch->is_constant() || pitch->value() == 0 || view.strides[1] == 0) return {};
  const Dim batch_stride = batch == 1 ? *pitch * length : view.strides[0];
  if (batch_stride == 0) return {};
  const bool token_inner = exact_div(batch_stride, view.strides[1] * length).has_value();
  const Dim &inner = token_inner ? view.strides[1] : batch_stride, &inner_size = token_inner ? length : batch;
  const Dim& outer = token_inner ? batch_stride : view.strides[1];
  if (!exact_div(outer, inner * inner_size)) return {};
  const Dim limits[] = {inner, *exact_div(outer, inner_size), *pitch};

  Dim reaches[3];
  const auto within_token = [&](const Dim& distance, const Dim& times) {
    const int digit = exact_div(distance, outer * (token_inner ? batch : length)) ? 2
                      : exact_div(distance, inner * inner_size)                   ? 1
                                                                                  : 0;
    Dim result = exact_div(distance, digit == 2 ? batch * length : digit == 1 ? inner_size : 1).value_or(-1);
    for (int i = digit; i < 3; ++i) reaches[i] = reaches[i] + result * times;
    return result;
  };
  Operand ordered = view;
  ordered.strides[0] = *pitch * length, ordered.strides[1] = *pitch;
  ordered.offset = within_token(view.offset, 1);
  for (size_t axis = 2; axis < view.shape.size(); ++axis) {
    ordered.strides[axis] = within_token(view.strides[axis], view.shape[axis] - 1);
    if (!ordered.strides[axis].never_negative()) return {};
  }
  for (int i = 0; i < 3; ++i)
    if (const Dim spare = limits[i] - reaches[i]; !spare.is_constant() || spare.value() < 1) return {};
  return ordered;
}

bool reads_one_token(const Operand& operand, const TokenStrides& strides, const Tokens& tokens) {
  Dim reach;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const Dim& stride = operand.strides[axis];
    const bool is_batch = operand.shape[axis] == tokens.batch && stride == strides.batch;
    if (operand.shape[axis] == 1 || is_batch || exact_div(stride, strides.token * tokens.length)) continue;
    if (!stride.never_negative()) return false;
    reach = reach + (operand.shape[axis] - 1) * stride;
  }
  const Dim spare = (strides.token.is_constant() ? strides.token : strides.batch) - reach;
  return spare.is_constant() && spare.value() > 0;
}

std::optional<Layer> token_by_token(const Layer& layer, const TokenAxes& axes, const Tokens& tokens) {
  const auto* product = layer.as<Product>();
  const auto* row = layer.as<Row>();
  const auto holds_tokens = [&](int axis) { return axis == axes.batch || axis == axes.token; };
  const bool suits = product != nullptr ? product->matrix && !holds_tokens(channel_axis(layer))
                     : row != nullptr   ? std::ranges::none_of(row->axes, holds_tokens)
                                        : layer.as<Map>() != nullptr;
  if (!suits || layer.starts != kNone) return {};
  Layer result = layer;
  for (auto* operands : {&result.inputs, &result.outputs}) {
    for (Operand& operand : *operands) {
      if (product != nullptr && product->zero_point_input != kNone &&
          &operand == &result.inputs[product->zero_point_input])
        continue;
      const std::optional<Operand> view = tokens_first(operand, axes, tokens);
      if (!view || !is_constant({view->shape.begin() + 2, view->shape.end()})) return {};
      operand = *view;
    }
  }
  // A product's rows must be the tokens themselves.
  if (product != nullptr && result.inputs[0].shape.size() != 3) return {};
  if (row != nullptr)
    for (int& axis : std::get<Row>(result.main).axes) axis = axes.moved(axis);
  return result;
}

}  // namespace octavo
