// The recurrence of an LSTM, a GRU or an RNN, in FP32 on CUDA cores.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& recurrence_family();

}  // namespace octavo::cuda
