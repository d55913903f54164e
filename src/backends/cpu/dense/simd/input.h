// The routines that read a product's input, for one instruction set.
#pragma once

#include "backends/cpu/dense/simd/gather.h"
#include "backends/cpu/dense/simd/quantize.h"
#include "backends/cpu/dense/simd/winograd.h"

namespace octavo::cpu::dense {

template <class V>
static constexpr InputRoutines input_routines() {
  return {gather<V, false>,
          gather<V, true>,
          quantize_planes<V>,
          {transform_input_tile<V, 2>, transform_output_tile<V, 2>},
          {transform_input_tile<V, 4>, transform_output_tile<V, 4>}};
}

}  // namespace octavo::cpu::dense
