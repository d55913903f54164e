#include "backends/cuda/launch.h"

#include <utility>

namespace octavo::cuda {

void Stream::launch_with(const Function& function, const Geometry& geometry, const void* params) {
  std::array<LaunchAttribute, 2> attributes{};
  LaunchConfig config{.block = {static_cast<unsigned>(geometry.threads), 1, 1},
                      .shared_bytes = static_cast<unsigned>(geometry.shared_bytes),
                      .stream = handle_,
                      .attributes = attributes.data()};
  LaunchAttribute cluster{LaunchAttribute::kClusterDimension};
  for (int axis = 0; axis < 3; ++axis) {
    check(geometry.grid[axis] > 0 && geometry.grid[axis] <= (axis == 0 ? INT32_MAX : UINT16_MAX),
          "a kernel's grid is out of range");
    config.grid[axis] = geometry.grid[axis];
    cluster.value[axis] = geometry.cluster[axis];
  }
  if (geometry.cluster != std::array{1, 1, 1}) attributes[config.attribute_count++] = cluster;
  if (follows_kernel_ && chip_.overlaps_kernels())
    attributes[config.attribute_count++] = {LaunchAttribute::kProgrammaticSerialization, {1}};
  void* argument = const_cast<void*>(params);
  driver().launch(&config, function.handle, &argument, nullptr);
  follows_kernel_ = true;
  last_reversed_ = std::exchange(next_reversed_, false);
}

}  // namespace octavo::cuda
