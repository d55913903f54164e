#include "backends/cuda/sparse/kernel.h"

#include <algorithm>

#include "backends/cuda/hopper/arguments.h"
#include "backends/cuda/hopper/kernel.h"
#include "backends/cuda/hopper/weights.h"
#include "backends/cuda/sparse/weights.h"

namespace octavo::cuda::sparse {
namespace {

hopper::ProductArguments make_arguments(const Lowered& problem, const Tactic& tactic, const Tiling& tiling,
                                        const Device& device) {
  hopper::PackedConstants constants = hopper::plain_constants(problem, tactic.k);
  constants.weights = compress(constants.weights, problem.element_bytes, tactic, tiling);
  const int depth = problem.product.channels() * problem.element_bytes;
  const hopper::Tiling walk{.depth = depth,
                            .chunks = static_cast<int>(divide_up(depth, tactic.k)),
                            .bursts = tiling.bursts,
                            .taps_y = problem.y.taps,
                            .taps_x = problem.x.taps};
  return {problem, walk, std::move(constants), device};
}

class SparseKernel : public CudaKernel {
 public:
  SparseKernel(const Lowered& problem, const Tactic& tactic, Function function, const Device& device)
      : problem_(problem),
        layer_(problem.layer),
        tactic_(tactic),
        tiling_(tiling_of(problem, tactic, device.chip())),
        function_(std::move(function)),
        arguments_(make_arguments(problem, tactic, tiling_, device)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    Params params{.product = arguments_.bind(call, stream),
                  .slots = tactic_.slots,
                  .padded_filters = static_cast<int>(round_up(problem_.filters(), 16))};
    hopper::ProductParams& product = params.product;
    const Schedule schedule = schedule_of(tactic_, tiling_, product.rows, stream.chip());
    const int sharers = tactic_.pairing == Pairing::kInputs ? 2 : 1;
    product.tiles = static_cast<int>(schedule.tiles), product.stages = schedule.stages;
    product.slots_at = hopper::kBarrierBytes, product.inputs_at = tiling_.inputs_at;
    product.weights_at = tiling_.inputs_at + schedule.stages * tiling_.stage_inputs;
    product.copied_rows = sharers == 2 ? tactic_.rows : std::min(tactic_.rows, product.rows);
    hopper::map_rows(problem_, call.inputs[0].data, image_of(layer_, call.inputs[0]), tactic_.k,
                     product.copied_rows / sharers, product);
    for (size_t i = 0; i < call.outputs.size(); ++i) map_chunks(call.outputs[i], params.stores[i]);
    for (size_t i = 0; i < problem_.steps.loads.size(); ++i)
      if ((problem_.image_loads >> i & 1) != 0)
        map_chunks(call.inputs[problem_.steps.loads[i]], params.loads[i]);
    stream.launch(function_,
                  {.grid = {tiling_.columns, schedule.walkers, 1},
                   .threads = tactic_.threads(),
                   .shared_bytes = product.weights_at + schedule.stages * tiling_.stage_weights,
                   .cluster = {sharers, tactic_.pairing == Pairing::kWeights ? 2 : 1, 1}},
                  params);
  }

 private:
  // For copies of one panel; see kernels/staging.cuh.
  void map_chunks(const View& view, hopper::TensorMap& map) const {
    const Image image = image_of(layer_, view);
    const uint64_t size = size_of(view.dtype), pitch = image.pitch * size;
    const int width = panel_width(tactic_.mmas, static_cast<int>(size));
    const uint64_t extents[] = {image.channels * size, static_cast<uint64_t>(image.pixels())};
    const uint32_t box[] = {static_cast<uint32_t>(width), static_cast<uint32_t>(tactic_.chunk)},
                   steps[] = {1, 1};
    driver().encode_tiled(&map, MapType::kUInt8, 2, view.data, extents, &pitch, box, steps,
                          MapInterleave::kNone, hopper::swizzle_of(width), MapPromotion::kNone,
                          MapFill::kZero);
  }

  const Lowered problem_;
  const Layer& layer_;
  const Tactic tactic_;
  const Tiling tiling_;
  const Function function_;
  const hopper::ProductArguments arguments_;
};

}  // namespace

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device) {
  return std::make_unique<SparseKernel>(problem, tactic, std::move(function), device);
}

}  // namespace octavo::cuda::sparse
