// The arguments of the kernel that joins the product of Q, K and V to attention.
#pragma once

#include "backends/cuda/attention/kernels/params.h"

namespace octavo::cuda::qkv {

constexpr int kMostStages = 8, kMostResidentSteps = 32, kMostTeams = 3;

// A head's filters are those of its queries, its keys and its values, in this order.
constexpr int kQueries = 0, kKeys = 1, kValues = 2, kParts = 3;

struct Params {
  // The product's input, as [sequence][token][bytes]. The copy engine is slow to fill rows past the end, so
  // the piece in which a sequence ends has a map with a shorter box.
  hopper::TensorMap whole_piece, last_piece;
  attention::Params attending;  // It has no Q, K and V.
  int sequences;
  bool evict_input, evict_weights;

  const char* weights;  // [head][step][filter][bytes], swizzled as in shared memory.
  const hopper::ColumnGroup* columns;
  const int* filters;  // [head][filter]: its place in the product.
  hopper::Port vectors[hopper::kMaxLoads];
  StepConstants constants;
  int zero_point;
  const void* zero_point_at;  // Replaces zero_point unless it is null.
};

}  // namespace octavo::cuda::qkv
