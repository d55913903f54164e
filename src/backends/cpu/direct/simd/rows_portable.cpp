#include "backends/cpu/direct/simd/rows.h"

namespace octavo::cpu {

const RowLoops kPortableRowLoops = kTheseRowLoops;

const RowLoops& row_loops_for([[maybe_unused]] Isa isa) {
#if HWY_ARCH_X86_64
  if (isa >= Isa::kAvx512) return kAvx512RowLoops;
  if (isa >= Isa::kAvx2) return kAvx2RowLoops;
#endif
  return kPortableRowLoops;
}

}  // namespace octavo::cpu
