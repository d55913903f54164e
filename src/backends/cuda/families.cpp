#include "backends/cuda/families.h"

namespace octavo::cuda {

std::span<const Family* const> families() {
  static const std::vector<const Family*> all = {};
  return all;
}

}  // namespace octavo::cuda
