#include "backends/cpu/direct/simd/loops.h"

namespace octavo::cpu {

const Loops kPortableLoops = kTheseLoops;

const Loops& loops_for([[maybe_unused]] Isa isa) {
#if HWY_ARCH_X86_64
  if (isa >= Isa::kAvx512) return kAvx512Loops;
  if (isa >= Isa::kAvx2) return kAvx2Loops;
#endif
  return kPortableLoops;
}

}  // namespace octavo::cpu
