// The instructions of routines_vnni.cpp at 256 bits. Six rows by one panel fill 12 of the 16 registers.
#include "backends/cpu/dense/simd/avx2.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Avx2::Ints;

// Without the prefix the assembler picks AVX-512's encoding, which these processors lack.
struct ByteStep {
  static void add(Ints& sums, Ints x, Ints w) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
  }
};

struct WordStep {
  static void add(Ints& sums, Ints x, Ints w) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
  }
};

}  // namespace

const Multiplier kAvxVnniBytes{WeightFormat::kInt8, 4, kPanel,
                               multiply<RegisterTiles<Avx2, ByteStep, kTileRows, 2>>};
const Multiplier kAvxVnniWords{WeightFormat::kInt16, 4, kPanel,
                               multiply<RegisterTiles<Avx2, WordStep, kTileRows, 2, 2>>};

}  // namespace octavo::cpu::dense
