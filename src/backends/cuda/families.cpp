#include "backends/cuda/families.h"

#include "backends/cuda/direct/direct.h"

namespace octavo::cuda {

std::span<const Family* const> families() {
  static const std::vector<const Family*> all = {
      &depthwise_family(), &pool_family(), &map_family(), &resample_family(), &product_family(),
  };
  return all;
}

}  // namespace octavo::cuda
