#include "backends/cuda/families.h"

#include "backends/cuda/attention/family.h"
#include "backends/cuda/bottleneck/family.h"
#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/moments.h"
#include "backends/cuda/hopper/family.h"
#include "backends/cuda/mma/family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/packing/family.h"
#include "backends/cuda/qkv/family.h"
#include "backends/cuda/recurrence/family.h"
#include "backends/cuda/separable/family.h"
#include "backends/cuda/sparse/family.h"
#include "backends/cuda/stem/family.h"

namespace octavo::cuda {

std::span<const Family* const> families() {
  static const std::vector<const Family*> all = {
      &bottleneck_family(),  &sparse_family(true),  &hopper_family(),     &mma_family(),
      &sparse_family(false), &attention_family(),   &depthwise_family(),  &pool_family(),
      &map_family(),         &resample_family(),    &moments_family(),    &row_family(),
      &lookup_family(),      &matmul_family(),      &stem_family(),       &separable_family(),
      &product_family(),     &qkv_family(),         &packing_family(),    &top_k_family(),
      &arg_max_family(),     &suppression_family(), &non_zero_family(),   &scatter_family(),
      &sampler_family(),     &exact_family(),       &recurrence_family(),
  };
  return all;
}

}  // namespace octavo::cuda
