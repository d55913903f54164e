// One way to run a Product: a loop nest, and the routines that it calls.
#pragma once

#include "backends/cpu/dense/tile_routines.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu::dense {

// See tiling.cpp.
enum class Tiling { kByRows, kByLines };

struct Tactic {
  std::string name;
  Isa isa;  // The highest level that anything may use.
  const Multiplier* multiplier;
  const InputRoutines* input;
  const Finishers* finishers;
  int winograd = 0;  // 2 or 4: the side of an output tile.
  const TileRoutines* tiles =
      nullptr;  // If set, they multiply, and the multiplier only names the weights' format.
  Tiling tiling = Tiling::kByRows;
};

// Takes any Product.
std::unique_ptr<CpuKernel> make_gathering_kernel(const Layer& layer, const Tactic& tactic);

// Whether F(side, 3) applies, and is exact with these weights.
bool suits_winograd(const Product& product, int side);
std::unique_ptr<CpuKernel> make_winograd_kernel(const Layer& layer, const Tactic& tactic);

bool suits_tiling(const Product& product, Tiling tiling);
int64_t count_chunks(const Product& product, Tiling tiling);
std::unique_ptr<CpuKernel> make_tiling_kernel(const Layer& layer, const Tactic& tactic);

}  // namespace octavo::cpu::dense
