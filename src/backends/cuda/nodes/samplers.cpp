#include "ops/samplers.h"

#include "backends/cuda/config.h"
#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/nodes/params.h"

namespace octavo::cuda {
namespace {

bool covers_sampler(const NodeCall& call) { return call.node.is("RoiAlign") || call.node.is("GridSample"); }

std::vector<Source> sampler_sources(const Layer& layer) {
  const Node& node = layer.as<NodeCall>()->node;
  const bool regions = node.is("RoiAlign");
  const std::string config = regions ? ""
                                     : constant("kAxes", std::ssize(layer.outputs[0].shape) - 2) +
                                           constant("kTaps", grid_rule(node.attributes).taps);
  Source source = node_source(layer, "nodes/samplers.cuh", regions ? "roi_align" : "grid_sample",
                              "SamplerParams", SamplerParams::kThreads, config);
  source.prefers_cache = true;
  return {source};
}

void enqueue_sampler(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  const Node& node = launch.node.node;
  const View &picture = launch.view(0), &output = launch.call.outputs[0];
  const int64_t groups = divide_up(output.shape[1], SamplerParams::kChannels),
                points = element_count({output.shape.begin() + 2, output.shape.end()});
  const unsigned threads = checked_count(launch.layer, output.shape[0] * groups * points);
  SamplerParams params{.picture = launch.input(0),
                       .places = launch.input(1),
                       .samples = launch.input(2),
                       .output = strided(output),
                       .groups = Divisor::of(groups),
                       .points = Divisor::of(points),
                       .channels_first = picture.strides[1] == 1,
                       .threads = threads,
                       .fault = launch.fault()};
  std::ranges::copy(picture.shape, params.extents);
  if (node.is("RoiAlign")) {
    params.region_rule = region_rule(node.attributes);
  } else {
    params.grid_rule = grid_rule(node.attributes);
  }
  stream.launch(functions[0], thread_each(launch.layer, threads, SamplerParams::kThreads), params);
}

}  // namespace

const Family& sampler_family() {
  static const NodeFamily family({"sample", "x4", covers_sampler, sampler_sources, enqueue_sampler});
  return family;
}

}  // namespace octavo::cuda
