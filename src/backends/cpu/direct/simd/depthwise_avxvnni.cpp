#include "backends/cpu/direct/simd/quads.h"

const octavo::cpu::DepthwiseLoops octavo::cpu::kAvxVnniDepthwise = kTheseLoopsWithQuads;
