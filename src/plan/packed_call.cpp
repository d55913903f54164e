#include "plan/packed_call.h"

namespace octavo {
namespace {

// `count` tokens from `first` on, which may run past the end of that sequence.
View tokens_of(View view, int axis, int64_t sequence, int64_t first, int64_t count) {
  const int64_t offset = sequence * view.strides[0] + first * view.strides[axis];
  view.data = static_cast<char*>(view.data) + offset * static_cast<int64_t>(size_of(view.dtype));
  view.shape[0] = 1, view.shape[axis] = count;
  return view;
}

std::vector<View> packed_tokens(std::span<const View> views, int axis, int64_t first, int64_t count) {
  std::vector<View> parts;
  for (const View& view : views)
    parts.push_back(axis < std::ssize(view.shape) ? tokens_of(view, axis, 0, first, count) : view);
  return parts;
}

}  // namespace

Layer without_starts(const Layer& layer) {
  Layer plain = layer;
  if (layer.starts != kNone) plain.inputs.pop_back();
  plain.starts = kNone;
  return plain;
}

void find_starts(const View& mask, float hidden, const View& starts) {
  auto* start = static_cast<int32_t*>(starts.data);
  start[0] = 0;
  for (int64_t sequence = 0; sequence < mask.shape[0]; ++sequence) {
    const float* row = static_cast<const float*>(mask.data) + sequence * mask.strides[0];
    int64_t length = mask.shape[1];
    while (length > 0 && row[(length - 1) * mask.strides[1]] <= hidden) --length;
    start[sequence + 1] = start[sequence] + static_cast<int32_t>(length > 0 ? length : mask.shape[1]);
  }
}

void for_each_packed_part(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs,
                          const std::function<void(std::vector<View>, std::vector<View>)>& run) {
  const auto* starts = static_cast<const int32_t*>(inputs[layer.starts].data);
  const int64_t batch = outputs[0].shape[0];
  const auto* attention = layer.as<Attention>();
  const auto* packing = layer.as<Packing>();
  inputs = inputs.first(layer.starts);
  if (attention == nullptr && packing == nullptr)
    return run(packed_tokens(inputs, 1, 0, starts[batch]), packed_tokens(outputs, 1, 0, starts[batch]));

  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    const int64_t first = starts[sequence], count = starts[sequence + 1] - first;
    if (attention != nullptr) {
      std::vector<View> from = packed_tokens(inputs, 2, first, count);
      from[attention->mask] = tokens_of(inputs[attention->mask], 2, sequence, 0, count);
      from[attention->mask].shape[3] = count;
      run(std::move(from), packed_tokens(outputs, 2, first, count));
    } else if (packing->kind == Packing::Kind::kPack) {
      run({tokens_of(inputs[0], 1, sequence, 0, count)}, packed_tokens(outputs, 1, first, count));
    } else {
      run(packed_tokens(inputs, 1, first, count), {tokens_of(outputs[0], 1, sequence, 0, count)});
      const View padding = tokens_of(outputs[0], 1, sequence, count, outputs[0].shape[1] - count);
      alignas(8) uint8_t zero[8] = {static_cast<uint8_t>(layer.outputs[0].zero_point)};
      if (padding.shape[1] > 0)
        run({{zero, padding.dtype, padding.shape, Extents(padding.shape.size())}}, {padding});
    }
  }
}

}  // namespace octavo
