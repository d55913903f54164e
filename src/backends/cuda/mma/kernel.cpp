#include "backends/cuda/mma/kernel.h"

#include <algorithm>

#include "backends/cuda/hopper/kernel.h"
#include "backends/cuda/hopper/source.h"
#include "backends/cuda/mma/kernels/params.h"
#include "backends/cuda/two_of_four.h"
#include "base/text.h"

namespace octavo::cuda::warp_mma {
namespace {

Lowered with_spans_in_one_warp(Lowered problem, const Tactic& tactic) {
  while (problem.span > tactic.warp_n()) problem.span /= 2;
  return problem;
}

// What the registers beyond the bare need are spent on: a second set of fragments, then the steps' images.
std::string register_constants(const Lowered& problem, const Tactic& tactic, const Chip& chip) {
  constexpr int kForEpilogue = 24;
  const Registers registers = registers_of(problem, tactic, chip);
  const bool reads_ahead = registers.reads_ahead();
  const int for_column = tactic.warp_m() * problem.image_bytes;  // In 128ths of a register.
  const int during_products = registers.spare() - (reads_ahead ? registers.fragments : 0);
  const int afterwards = registers.spare() + registers.fragments - kForEpilogue;
  const bool loads_first = for_column * tactic.warp_n() <= 128 * during_products;
  const int early = loads_first ? tactic.warp_n()
                                : std::clamp(128 * afterwards / for_column, problem.span, tactic.warp_n());
  return constant("kReadsAhead", reads_ahead) + constant("kLoadsFirst", loads_first) +
         constant("kEarlyColumns", early);
}

hopper::ProductArguments make_arguments(const Lowered& problem, const Tactic& tactic, const Device& device) {
  hopper::PackedConstants constants = hopper::pack_constants(problem, tactic.packing());
  if (tactic.sparse)
    constants.weights = without_zeros(constants.weights, problem.element_bytes, tactic.n, tactic.k, 16);
  return {problem, hopper::tiling_of(problem, tactic.packing()), std::move(constants), device};
}

class ProductKernel : public CudaKernel {
 public:
  ProductKernel(const Lowered& problem, const Tactic& tactic, Function function, const Device& device)
      : layer_(problem.layer),
        tactic_(tactic),
        tiling_(tiling_of(problem, tactic)),
        function_(std::move(function)),
        arguments_(make_arguments(with_spans_in_one_warp(problem, tactic), tactic, device)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const View& input = call.inputs[0];
    const Image image = image_of(layer_, input);
    Params params{arguments_.bind(call, stream)};
    const Schedule schedule = schedule_of(tactic_, tiling_, params.rows, stream.chip());
    params.tiles = static_cast<int>(schedule.tiles);
    params.inboxes_at = tiling_.inboxes_at, params.inputs_at = tiling_.inputs_at;
    params.weights_at = tiling_.weights_at;
    params.pixels = static_cast<const char*>(input.data);
    params.pitch = static_cast<int>(image.pitch * size_of(input.dtype));
    params.pixel_bytes = static_cast<int>(image.channels * size_of(input.dtype));
    params.resident = tactic_.resident, params.weight_slots = tiling_.weight_slots;
    stream.launch(function_,
                  {.grid = {tiling_.columns, schedule.walkers, 1},
                   .threads = tactic_.threads(),
                   .shared_bytes = static_cast<int>(tiling_.shared_bytes)},
                  params);
  }

 private:
  const Layer& layer_;
  const Tactic tactic_;
  const Tiling tiling_;
  const Function function_;
  const hopper::ProductArguments arguments_;
};

}  // namespace

Source source_of(const Lowered& given, const Tactic& tactic, const Chip& chip) {
  const Lowered problem = with_spans_in_one_warp(given, tactic);
  const DType input = multiplied_input(problem.layer).dtype;
  const bool halves = input == DType::kFloat16;
  const std::string config = hopper::epilogue_constants(problem, tactic.n) +
                             register_constants(problem, tactic, chip) + constant("kWarpsM", tactic.warps_m) +
                             constant("kWarpsN", tactic.warps_n) + constant("kSparse", tactic.sparse) +
                             constant("kCrews", tactic.crews) + constant("kMmas", tactic.warp_m() / 16) +
                             constant("kTileN", tactic.warp_n()) + constant("kTileK", tactic.k) +
                             constant("kStages", tactic.stages) + constant("kCached", tactic.cached) +
                             constant("kIm2col", !problem.pointwise) +
                             constant("kCutsPieces", halves && problem.product.channels() % 8 != 0) +
                             constant("kCounted", problem.layer.starts != kNone) +
                             // The epilogue counts a block's threads in warpgroups.
                             constant("kTeams", tactic.threads() / 128);
  // Up to 256 threads all get the most registers, so such tactics share their code.
  const int blocks = std::max(tactic.blocks, 256 / tactic.threads());
  return {"mma_gemm", fmt::format(R"(#include "backends/cuda/mma/kernels/gemm.cuh"
namespace octavo::cuda::hopper {{
{}struct Config {{
  using Steps = hopper::Steps;
  using Input = {};
  using Sum = {};
{}  static constexpr int kTeamSize = 1, kMmaN = kTileN, kSlotSets = 0;
}};
extern "C" __global__ void __launch_bounds__({}, {}) mma_gemm(const __grid_constant__ warp_mma::Params p) {{
  warp_mma::Gemm<Config>::run(p);
}}
}}
)",
                                  problem.steps.text, device_type(input), halves ? "float" : "int", config,
                                  tactic.threads(), blocks)};
}

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device) {
  return std::make_unique<ProductKernel>(problem, tactic, std::move(function), device);
}

}  // namespace octavo::cuda::warp_mma
