#include "backends/cuda/direct/map.h"

#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

std::vector<Walk> walks_for(const Layer& layer) {
  if (layer.as<Map>() == nullptr) return {};
  const std::vector<int> loads = generate_steps(layer).loads;
  return loads.size() > MapParams::kMostLoads ? std::vector<Walk>{} : plan_walks(layer, loads);
}

Walk default_walk(const Layer& layer) {
  const std::vector<Walk> walks = walks_for(layer);
  if (walks.empty())
    refuse(fmt::format("the input of layer {} has too many axes for the GPU", quote(layer.name)),
           "pass --device cpu");
  return walks[0];
}

Source source_for(const Layer& layer, const Walk& walk) {
  const StepCode steps = generate_steps(layer);
  return instantiate(
      {"map", "map", "MapParams", kWalkThreads, walk_config(layer, steps.loads, walk), steps.text});
}

class MapKernel : public CudaKernel {
 public:
  MapKernel(const Layer& layer, Walk walk, Function function)
      : layer_(layer),
        walk_(std::move(walk)),
        function_(std::move(function)),
        steps_(generate_steps(layer)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    MapParams params{.constants = steps_.constants};
    bind_loads(walk_, steps_.loads, call, params.loads);
    launch_walk(layer_, walk_, function_, call, params, stream);
  }

 private:
  const Layer& layer_;
  Walk walk_;
  Function function_;
  StepCode steps_;
};

class MapFamily : public StreamingFamily {
  std::string_view name() const override { return "map"; }

  Candidates list(const Layer& layer, const Bindings& /*typical*/, const Chip& /*chip*/) const override {
    Candidates listed = names_of(walks_for(layer));
    if (listed.tactics.empty() && layer.as<Map>() != nullptr) listed.why_none = why_too_wide();
    return listed;
  }

  Source source(const Layer& layer, const std::string& tactic) const override {
    return source_for(layer, find_tactic(layer, tactic, walks_for(layer)));
  }

  std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& tactic, Function function,
                                   const Device& /*device*/) const override {
    return std::make_unique<MapKernel>(layer, find_tactic(layer, tactic, walks_for(layer)),
                                       std::move(function));
  }
};

}  // namespace

Source default_map_source(const Layer& layer) { return source_for(layer, default_walk(layer)); }

std::unique_ptr<CudaKernel> make_default_map(const Layer& layer, Function function) {
  return std::make_unique<MapKernel>(layer, default_walk(layer), std::move(function));
}

const Family& map_family() {
  static const MapFamily family;
  return family;
}

}  // namespace octavo::cuda
