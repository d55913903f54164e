#include "backends/cpu/direct/steps.h"

#include "backends/cpu/direct/evaluator.h"

namespace octavo::cpu {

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
