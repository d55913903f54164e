// A product made ready: its constants on the device, and a launch for tensors of any size.
#pragma once

#include "backends/cuda/hopper/weights.h"
#include "backends/cuda/launch.h"

namespace octavo::cuda::hopper {

// Refuses a count of pixels that the kernels cannot take.
void check_pixels(const Layer& layer, const View& input, int64_t pixels);

// Holds a product's constants on the device, packed for the tactic's tiles.
class ProductArguments {
 public:
  ProductArguments(const Lowered& problem, const Tactic& tactic, const Device& device);
  // For constants in another order.
  ProductArguments(const Lowered& problem, const Tiling& tiling, PackedConstants constants,
                   const Device& device);

  // All but the input, the count of tiles and the use of shared memory. It takes the stream's reverse turn.
  ProductParams bind(const Call& call, Stream& stream) const;

 private:
  const Lowered problem_;
  const Tiling tiling_;
  std::shared_ptr<void> constants_;
  size_t columns_at_, borders_at_;
};

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device);

}  // namespace octavo::cuda::hopper
