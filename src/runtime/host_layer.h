// Runs a layer that has no kernel, by its operator's reference arithmetic.
#pragma once

#include "plan/backend.h"

namespace octavo {

struct HostOperand {
  View view;
  bool on_device;  // If not, the host can reach it as it is.
};

// Waits for the queue's earlier work.
void run_host_layer(const Layer& layer, std::span<const HostOperand> inputs,
                    std::span<const HostOperand> outputs, Queue& queue);

}  // namespace octavo
