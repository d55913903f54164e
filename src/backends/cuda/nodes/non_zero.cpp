#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/nodes/params.h"
#include "ops/padded.h"

namespace octavo::cuda {
namespace {

bool covers_non_zero(const NodeCall& call) { return call.node.is(kPaddedNonZero); }

std::vector<Source> non_zero_sources(const Layer& layer) {
  return {node_source(layer, "nodes/non_zero.cuh", "non_zero", "NonZeroParams", NonZeroParams::kThreads)};
}

size_t non_zero_workspace(const NodeLaunch& /*launch*/) {
  return NonZeroParams::kMostBlocks * sizeof(unsigned);
}

void enqueue_non_zero(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  constexpr int64_t kTile = int64_t{NonZeroParams::kThreads} * NonZeroParams::kEach;
  const unsigned count = checked_count(launch.layer, element_count(launch.view(0).shape));
  const int64_t tiles = std::max<int64_t>(divide_up(count, kTile), 1),
                tiles_each = divide_up(tiles, NonZeroParams::kMostBlocks),
                blocks = divide_up(tiles, tiles_each);
  NonZeroParams params{.input = launch.input(0, merged(launch.view(0))),
                       .shape = strided(launch.view(0)),
                       .output = strided(launch.call.outputs[0]),
                       .total = static_cast<long long*>(launch.call.outputs[1].data),
                       .count = count,
                       .span = static_cast<unsigned>(tiles_each * kTile),
                       .counts = static_cast<unsigned*>(launch.call.workspace)};
  for (const bool writes : {false, true}) {
    params.writes = writes;
    if (writes || blocks > 1) stream.launch(functions[0], {{blocks, 1, 1}, NonZeroParams::kThreads}, params);
  }
}

}  // namespace

const Family& non_zero_family() {
  static const NodeFamily family(
      {"nonzero", "scan", covers_non_zero, non_zero_sources, enqueue_non_zero, non_zero_workspace});
  return family;
}

}  // namespace octavo::cuda
