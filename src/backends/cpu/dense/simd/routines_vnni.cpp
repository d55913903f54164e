// vpdpbusd and vpdpwssd are exact. Six rows by four panels fill 24 of the 32 registers.
#include "backends/cpu/dense/simd/avx512.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Avx512::Ints;

// Given the intrinsics, g++ 12 copies each sum to another register and back.
struct ByteStep {
  static void add(Ints& sums, Ints x, Ints w) { asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w)); }
};

struct WordStep {
  static void add(Ints& sums, Ints x, Ints w) { asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w)); }
};

}  // namespace

const Multiplier kVnniBytes{WeightFormat::kInt8, 4, kMaxColumns,
                            multiply<RegisterTiles<Avx512, ByteStep, kTileRows, 4>>};
const Multiplier kVnniWords{WeightFormat::kInt16, 2, kMaxColumns,
                            multiply<RegisterTiles<Avx512, WordStep, kTileRows, 4>>};

}  // namespace octavo::cpu::dense
