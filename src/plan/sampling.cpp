#include "plan/sampling.h"

#include <algorithm>

#include "plan/strides.h"

namespace octavo {
namespace {

// The pixels that are multiples of `steps`. With a free size, a chain could not tell that they lie inside.
std::optional<Operand> sampled(Operand image, std::array<int, 2> steps) {
  if (image.shape.size() != 4 || steps == std::array{1, 1}) return {};
  for (const int axis : {2, 3}) {
    if (!image.shape[axis].is_constant()) return {};
    image.shape[axis] = divide_up(image.shape[axis].value(), steps[axis - 2]);
    image.strides[axis] = image.strides[axis] * steps[axis - 2];
  }
  return image;
}

}  // namespace

std::optional<Layer> make_sampler(const Operand& written, const Layer& reader) {
  const auto* product = reader.as<Product>();
  if (product == nullptr || product->matrix || product->transposed || product->packed) return {};
  const Operand& read = reader.inputs[0];
  const Window2D& window = product->window;
  if (window != Window2D{.stride = window.stride, .dilation = window.dilation} ||
      read.shape != written.shape || !same_place(read, written) ||
      std::ranges::count(reader.inputs, read.storage, &Operand::storage) != 1 ||
      std::ranges::count(reader.steps, 0, &Step::input) > 0)
    return {};
  std::optional<Operand> pixels = sampled(read, window.stride);
  if (!pixels) return {};
  pixels->inverse_scale = 1 / pixels->scale;
  pixels->last_use = false;
  Layer sampler{.name = "sample",
                .precision = reader.precision,
                .why = reader.why,
                .main = Map{.rearranges = true},
                .inputs = {*pixels},
                .outputs = {*pixels}};
  return copies_bits(sampler) ? std::optional(sampler) : std::nullopt;
}

std::optional<std::array<int, 2>> sampling_of(const Chain& chain) {
  const Layer& last = chain.links.back();
  if (last.as<Map>() == nullptr || !copies_bits(last) || last.outputs.size() != 1) return {};
  const Chain::Feed& feed = chain.feeds.back()[0];
  if (feed.link == kNone || feed.offset != 0) return {};
  const Operand &whole = chain.links[feed.link].outputs[feed.output], &read = last.inputs[0];
  if (whole.shape.size() != 4 || read.shape.size() != 4) return {};
  std::array<int, 2> steps{};
  for (const int axis : {2, 3}) {
    const Dim &from = whole.strides[axis], &to = read.strides[axis];
    if (!from.is_constant() || !to.is_constant() || from.value() <= 0 || to.value() < from.value()) return {};
    steps[axis - 2] = static_cast<int>(to.value() / from.value());
  }
  const std::optional<Operand> pixels = sampled(whole, steps);
  if (!pixels || pixels->shape != read.shape || pixels->strides != read.strides ||
      pixels->strides != last.outputs[0].strides)
    return {};
  return steps;
}

}  // namespace octavo
