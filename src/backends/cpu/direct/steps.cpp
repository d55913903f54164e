#include "backends/cpu/direct/steps.h"

#include "backends/cpu/direct/evaluator.h"

namespace octavo::cpu {

std::optional<GainedStep> densely_gained_step(const Layer& layer) {
  const std::optional<GainedStep> found = gained_step(layer);
  if (!found || found->gains == kNone) return found;
  const Operand& gains = layer.inputs[found->gains];
  const bool dense = gains.dtype == DType::kFloat32 && spread_of(layer, gains) == Spread::kChannels &&
                     gains.strides[channel_axis(layer)] == 1;
  return dense ? found : std::nullopt;
}

bool gains_within(const View& gains, int count, float largest) {
  const auto* first = static_cast<const float*>(gains.data);
  return std::all_of(first, first + count, [=](float gain) { return fabsf(gain) <= largest; });
}

struct Steps::State {
  Evaluator evaluator;
  int channel_axis;
};

Steps::Steps(const Layer& layer, Isa isa) : state_(new State{{layer, isa}, channel_axis(layer)}) {}

Steps::~Steps() = default;

void Steps::finish(const Call& call, const ResultTile& tile) const {
  if (tile.rows <= 0 || tile.channels <= 0) return;
  const ImageBlock block(state_->channel_axis, {tile.rows, tile.channels}, tile.first_pixel,
                         tile.first_channel, tile.pixels);
  state_->evaluator.run(call, block, {}, dense_plane(tile.values, tile.pitch));
}

}  // namespace octavo::cpu
