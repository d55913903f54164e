#include <array>

#include "backends/cuda/config.h"
#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/nodes/params.h"

namespace octavo::cuda {
namespace {

ScatterReduction reduction_of(const Node& node) {
  constexpr std::array<std::string_view, 5> kNames{"none", "add", "mul", "min", "max"};
  return static_cast<ScatterReduction>(std::ranges::find(kNames, node.attributes.text("reduction", "none")) -
                                       kNames.begin());
}

bool covers_scatter(const NodeCall& call) {
  return call.node.is("ScatterElements") || call.node.is("ScatterND");
}

std::vector<Source> scatter_sources(const Layer& layer) {
  const auto reduction = static_cast<int>(reduction_of(layer.as<NodeCall>()->node));
  return {node_source(layer, "nodes/scatter.cuh", "scatter", "ScatterParams", ScatterParams::kThreads,
                      constant("kReduction", reduction))};
}

ScatterParams scatter_params(const NodeLaunch& launch) {
  const View &data = launch.view(0), &indices = launch.view(1);
  const Extents dense = dense_strides(data.shape);
  ScatterParams params{.data = launch.input(0, merged(data)),
                       .updates = launch.input(2, merged(launch.view(2))),
                       .output = strided(merged(launch.call.outputs[0])),
                       .depth = 1};
  if (launch.node.node.is("ScatterElements")) {
    const int axis = axis_of(launch, 0);
    View origins{.shape = indices.shape, .strides = dense};
    origins.strides[axis] = 0;
    params.tuples = {strided(merged(indices))};
    params.origins = strided(merged(origins));
    params.sizes[0] = data.shape[axis];
    params.steps[0] = dense[axis];
    return params;
  }
  params.tuples = {strided(merged(without_axis(indices, static_cast<int>(indices.shape.size()) - 1))),
                   indices.strides.back()};
  params.depth = static_cast<int>(indices.shape.back());
  const int64_t run = std::max<int64_t>(dense[params.depth - 1], 1);
  params.run = Divisor::of(checked_count(launch.layer, run));
  for (int i = 0; i < params.depth; ++i) params.sizes[i] = data.shape[i], params.steps[i] = dense[i] / run;
  return params;
}

size_t scatter_workspace(const NodeLaunch& launch) {
  const int64_t count = element_count(launch.view(0).shape);
  if (reduction_of(launch.node.node) != ScatterReduction::kNone) return count * sizeof(uint64_t);
  return count / scatter_params(launch).run.value * sizeof(unsigned);
}

void enqueue_scatter(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  ScatterParams params = scatter_params(launch);
  params.workspace = launch.call.workspace;
  params.fault = launch.fault();
  const bool by_runs = reduction_of(launch.node.node) == ScatterReduction::kNone;
  for (const auto phase : {ScatterParams::kStart, ScatterParams::kUpdate, ScatterParams::kFinish}) {
    const unsigned elements = checked_count(
        launch.layer, element_count(launch.view(phase == ScatterParams::kUpdate ? 2 : 0).shape));
    params.phase = phase;
    params.threads = by_runs && phase != ScatterParams::kFinish ? elements / params.run.value : elements;
    if (params.threads > 0)
      stream.launch(functions[0], thread_each(launch.layer, params.threads, ScatterParams::kThreads), params);
  }
}

}  // namespace

const Family& scatter_family() {
  static const NodeFamily family(
      {"scatter", "atomic", covers_scatter, scatter_sources, enqueue_scatter, scatter_workspace});
  return family;
}

}  // namespace octavo::cuda
