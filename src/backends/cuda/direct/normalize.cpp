#include "backends/cuda/direct/normalize.h"

#include "backends/cuda/direct/moments_params.h"
#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda {
namespace {

struct NormalizingWalk {
  explicit NormalizingWalk(const Layer& map)
      : steps(generate_steps(map, std::ranges::count(map.outputs, DType::kFloat32, &Operand::dtype) > 0
                                      ? "octavo::apply"
                                      : "hopper::apply_for_halves")),
        walk(plan_walks(map, steps.loads).at(0)) {
    // The vectors of a longer run would not fit the registers.
    constexpr int kTurns = 4, kLongestRun = 8;
    if (walk.interleaved_runs > 0 || walk.loops.size() < 2) return;
    for (size_t i = 1; i < steps.loads.size(); ++i)
      if (access_of(map.inputs[steps.loads[i]], walk.loops[1]) != kBroadcast) return;
    turns = kTurns;
    walk.run = std::min(walk.run, kLongestRun);
  }

  StepCode steps;
  Walk walk;
  int turns = 1;  // The positions of loop 1 that a thread takes.
};

class NormalizingKernel : public CudaKernel {
 public:
  NormalizingKernel(const Layer& map, Function function)
      : map_(map), planned_(map), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const auto& [steps, walk, turns] = planned_;
    const Extents& shape = call.outputs[0].shape;
    NormalizeParams params{};
    params.constants = steps.constants;
    Loops& loops = params.loops = bind_loops(map_, walk, shape, stream);
    if (turns > 1 && loops.threads > 0) {
      params.positions = static_cast<unsigned>(extent_of(walk.loops[1], shape));
      const int64_t taken = divide_up(int64_t{params.positions}, turns);
      loops.extents[1] = Divisor::of(taken);
      loops.threads = static_cast<unsigned>(loops.threads / params.positions * taken);
    }
    bind_loads(walk, steps.loads, call, params.loads);
    bind_stores(map_, walk, call, params.stores, params.quantizers);
    stream.launch(function_,
                  {.grid = {divide_up(loops.threads, kWalkThreads), 1, 1}, .threads = kWalkThreads}, params);
  }

 private:
  const Layer& map_;
  const NormalizingWalk planned_;
  const Function function_;
};

}  // namespace

Layer normalizing_map(const Layer& norm, const Shape& statistic_strides) {
  const Operand statistic{.shape = norm.inputs[0].shape, .strides = statistic_strides};
  Layer map = norm;
  map.main = Map{};
  map.inputs.insert(map.inputs.end(), 2, statistic);
  const int means = static_cast<int>(norm.inputs.size());
  map.steps = {{.kind = Step::Kind::kLoad, .input = means},
               {.fn = Fn::kSub, .arguments = {0, 1}},
               {.kind = Step::Kind::kLoad, .input = means + 1},
               {.fn = Fn::kMul, .arguments = {2, 3}}};
  const int normalized = static_cast<int>(map.steps.size());
  for (Step step : norm.steps) {
    for (int& argument : step.arguments) argument += normalized;
    map.steps.push_back(step);
  }
  return map;
}

Source normalizing_source(const Layer& map) {
  const auto [steps, walk, turns] = NormalizingWalk(map);
  return instantiate({"normalize", "normalize", "NormalizeParams", kWalkThreads,
                      walk_config(map, steps.loads, walk) + constant("kTurns", turns), steps.text});
}

std::unique_ptr<CudaKernel> make_normalizing_kernel(const Layer& map, Function function) {
  return std::make_unique<NormalizingKernel>(map, std::move(function));
}

}  // namespace octavo::cuda
