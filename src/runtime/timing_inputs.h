// Makes up the inputs that kernels and engines are timed on.
#pragma once

#include "plan/plan.h"

namespace octavo {

// Inputs of these sizes, for timing: `sample` where it fits, else normal values, or 1 for integers.
Batch timing_inputs(const Plan& plan, const Bindings& given, const Batch& sample = {});

}  // namespace octavo
