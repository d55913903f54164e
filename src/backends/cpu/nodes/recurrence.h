// The recurrence of an LSTM, a GRU or an RNN; see ops/recurrent.h.
#pragma once

#include "backends/cpu/nodes/nodes.h"

namespace octavo::cpu {

bool is_recurrence(const Layer& layer);
std::unique_ptr<CpuKernel> prepare_recurrence(const Layer& layer, Isa isa);

}  // namespace octavo::cpu
