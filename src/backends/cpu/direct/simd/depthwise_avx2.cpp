#include "backends/cpu/direct/simd/depthwise.h"

const octavo::cpu::DepthwiseLoops octavo::cpu::kAvx2Depthwise = kTheseDepthwiseLoops;
