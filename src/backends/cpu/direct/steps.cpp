#include "backends/cpu/direct/steps.h"

#include "backends/cpu/direct/evaluator.h"

namespace octavo::cpu {

std::optional<GainedStep> gained_step(const Layer& layer) {
  const std::vector<Step>& steps = layer.steps;
  if (steps.size() == 1) return GainedStep{steps.data()};
  if (steps.size() != 3 || steps[2].kind != Step::Kind::kApply || steps[2].fn != Fn::kMul) return {};
  const auto [first, second, unused] = steps[2].arguments;
  const int load = steps[0].kind == Step::Kind::kLoad ? 0 : 1;
  if (std::min(first, second) != 1 || std::max(first, second) != 2 || steps[load].kind != Step::Kind::kLoad)
    return {};
  const Operand& gains = layer.inputs[steps[load].input];
  if (gains.dtype != DType::kFloat32 || spread_of(layer, gains) != Spread::kChannels ||
      gains.strides[channel_axis(layer)] != 1)
    return {};
  return GainedStep{&steps[1 - load], steps[load].input};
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
