#include "backends/cpu/direct/simd/depthwise.h"

namespace octavo::cpu {

const DepthwiseLoops kPortableDepthwise = kTheseDepthwiseLoops;

const DepthwiseLoops& depthwise_loops_for([[maybe_unused]] Isa isa) {
#if HWY_ARCH_X86_64
  if (isa >= Isa::kVnni) return kVnniDepthwise;
  if (isa >= Isa::kAvx512) return kAvx512Depthwise;
  if (isa >= Isa::kAvxVnni) return kAvxVnniDepthwise;
  if (isa >= Isa::kAvx2) return kAvx2Depthwise;
#elif OCTAVO_NEON
  if (isa >= Isa::kDotprod) return kDotprodDepthwise;
#endif
  return kPortableDepthwise;
}

}  // namespace octavo::cpu
