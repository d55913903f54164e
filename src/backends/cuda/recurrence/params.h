// Arguments of the kernel that runs a Recurrence; see ops/recurrent.h.
#pragma once

#include "backends/cuda/nodes/strided_params.h"

namespace octavo::cuda {

struct RecurrenceParams {
  Strided projected, weights, bias, lengths, initial_hidden, initial_kept, peepholes;
  Strided sequence, last_hidden, last_kept;
  // What one launch leaves the next, each [directions][batch][units]: two vectors that rounds multiply in
  // turn, the hidden state and the kept value.
  float* states;
  long long* fault;
  int steps, batch;
  int samples;                 // Of a block.
  int first_round, end_round;  // They count through all steps.
};

}  // namespace octavo::cuda
