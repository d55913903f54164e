#include <bit>
#include <cmath>

#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/nodes/params.h"

namespace octavo::cuda {
namespace {

StridedRows input_rows(const NodeLaunch& launch, int axis) {
  return {launch.input(0, merged(without_axis(launch.view(0), axis))), launch.view(0).strides[axis]};
}

// A key has 32 bits for the value.
bool covers_top_k(const NodeCall& call) { return call.node.is("TopK") && size_of(call.input_types[0]) <= 4; }

std::vector<Source> top_k_sources(const Layer& layer) {
  return {node_source(layer, "nodes/top_k.cuh", "top_k", "TopKParams", TopKParams::kThreads),
          node_source(layer, "nodes/top_k.cuh", "top_few", "TopKParams", TopKParams::kFewThreads)};
}

TopKParams top_k_params(const NodeLaunch& launch) {
  // Shorter rows, or more of them, gain less from a second launch than it costs.
  constexpr int64_t kLeastThinned = 1 << 15, kMostThinnedRows = 128;
  const int axis = axis_of(launch, -1);
  const auto output_rows = [&](const View& view) {
    return StridedRows{strided(merged(without_axis(view, axis))), view.strides[axis]};
  };
  const View &input = launch.view(0), &values = launch.call.outputs[0];
  const int64_t length = input.shape[axis], k = values.shape[axis],
                rows = element_count(values.shape) / std::max<int64_t>(k, 1);
  checked_count(launch.layer, length);
  // Both launches then scan equally many keys in each block.
  const auto segments = static_cast<unsigned>(std::sqrt(length / std::max<int64_t>(k, 256)));
  return {.input = input_rows(launch, axis),
          .values = output_rows(values),
          .positions = output_rows(launch.call.outputs[1]),
          .rows = checked_count(launch.layer, rows),
          .length = static_cast<unsigned>(length),
          .k = static_cast<unsigned>(k),
          .largest = launch.node.node.attributes.integer("largest", 1) != 0,
          .segments = length >= kLeastThinned && rows <= kMostThinnedRows && segments > 2 ? segments : 1,
          .thinned = static_cast<unsigned long long*>(launch.call.workspace)};
}

size_t top_k_workspace(const NodeLaunch& launch) {
  const TopKParams params = top_k_params(launch);
  return params.segments > 1 ? sizeof(uint64_t) * params.rows * params.segments * params.k : 0;
}

void enqueue_top_k(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  TopKParams params = top_k_params(launch);
  const int64_t rows = params.rows;
  // A warp is quicker than a block while its lanes load this few keys, and more so if blocks must queue.
  const int64_t most_loads = rows > 4 * int64_t{stream.chip().multiprocessors} ? 512 : 64;
  if (params.k * (divide_up(params.length, 32) + 4) <= most_loads) {
    const int64_t blocks = divide_up(rows, TopKParams::kFewThreads / 32);
    return stream.launch(functions[1], {{blocks, 1, 1}, TopKParams::kFewThreads}, params);
  }
  for (const bool thins : {true, false}) {
    params.thins = thins;
    const int64_t parts = thins ? params.segments : divide_up(params.k, TopKParams::kSortedAtOnce);
    if (!thins || parts > 1)
      stream.launch(functions[0], {{checked_count(launch.layer, rows * parts), 1, 1}, TopKParams::kThreads},
                    params);
  }
}

bool covers_arg_max(const NodeCall& call) { return call.node.is("ArgMax") || call.node.is("ArgMin"); }

std::vector<Source> arg_max_sources(const Layer& layer) {
  return {node_source(layer, "nodes/top_k.cuh", "arg_max", "ArgMaxParams", ArgMaxParams::kThreads)};
}

void enqueue_arg_max(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  constexpr int64_t kLoadsEach = 4, kManyRows = 1 << 14;
  const int axis = axis_of(launch, 0);
  const Node& node = launch.node.node;
  const int64_t rows = element_count(launch.call.outputs[0].shape), length = launch.view(0).shape[axis];
  // If a row's elements lie apart, neighbouring threads had better take neighbouring rows.
  const bool alone = launch.view(0).strides[axis] != 1 && rows >= kManyRows;
  const auto team = std::bit_floor<unsigned>(
      alone ? 1 : std::clamp<int64_t>(length / kLoadsEach, 1, ArgMaxParams::kThreads));
  const ArgMaxParams params{.input = input_rows(launch, axis),
                            .output = strided(merged(launch.call.outputs[0])),
                            .rows = checked_count(launch.layer, rows),
                            .length = checked_count(launch.layer, length),
                            .team = team,
                            .largest = node.is("ArgMax"),
                            .last = node.attributes.integer("select_last_index", 0) != 0};
  stream.launch(functions[0],
                {{divide_up(rows, ArgMaxParams::kThreads / team), 1, 1}, ArgMaxParams::kThreads}, params);
}

}  // namespace

const Family& top_k_family() {
  static const NodeFamily family(
      {"topk", "select", covers_top_k, top_k_sources, enqueue_top_k, top_k_workspace});
  return family;
}

const Family& arg_max_family() {
  static const NodeFamily family({"argmax", "teams", covers_arg_max, arg_max_sources, enqueue_arg_max});
  return family;
}

}  // namespace octavo::cuda
