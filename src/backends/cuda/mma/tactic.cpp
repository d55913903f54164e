#include "backends/cuda/mma/tactic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>

#include "backends/cuda/mma/kernels/params.h"
#include "base/text.h"

namespace octavo::cuda::warp_mma {
namespace {

bool is_power_of_two(int value, int low, int high) {
  return value >= low && value <= high && std::has_single_bit(static_cast<unsigned>(value));
}

bool fits_the_kernel(const Tactic& tactic) {
  constexpr int kMostWarps = 16, kMostStages = 8;
  if (!is_power_of_two(tactic.warps_m, 1, kMostWarps) || !is_power_of_two(tactic.warps_n, 1, kMostWarps) ||
      !is_power_of_two(tactic.crews, 1, kMostWarps) ||
      !is_power_of_two(tactic.threads(), 128, 32 * kMostWarps) ||
      !is_power_of_two(tactic.k, tactic.sparse ? 64 : 32, 128))
    return false;
  return tactic.m > 0 && tactic.m % (16 * tactic.warps_m) == 0 &&
         tactic.m * tactic.k % (16 * tactic.crew_threads()) == 0 && tactic.n > 0 &&
         tactic.n % (16 * tactic.warps_n) == 0 && tactic.stages >= 2 && tactic.stages <= kMostStages &&
         tactic.blocks >= 1;
}

int shared_limit(const Tactic& tactic, const Chip& chip) {
  const int reserved = chip.shared_bytes_per_multiprocessor - chip.shared_bytes_per_block;  // For each block.
  return chip.shared_bytes_per_multiprocessor / tactic.blocks - reserved;
}

}  // namespace

std::string Tactic::name() const {
  return fmt::format("{}x{}x{} w{}x{}s{}b{}{}{}{}", m, n, k, warps_m, warps_n, stages, blocks,
                     crews > 1 ? fmt::format(" split{}", crews) : "", resident ? " resident" : "",
                     cached ? " l1" : "");
}

hopper::Tactic Tactic::packing() const {
  return {.teams = 1, .team_size = 1, .mmas = 1, .n = n, .k = k, .split = crews};
}

Tiling tiling_of(const Lowered& problem, const Tactic& tactic) {
  const hopper::Tiling packed = hopper::tiling_of(problem, tactic.packing());
  Tiling tiling{.columns = packed.columns, .steps = packed.steps % tactic.crews == 0 ? packed.bursts : 0};
  tiling.weight_slots = tactic.resident ? tiling.steps : tactic.stages;
  // Stages begin at multiples of 128 bytes, within which the kernel flips bits of their addresses.
  tiling.inboxes_at = round_up(hopper::vectors_at(tactic.n) + problem.vector_loads() * tactic.n * 4, 128);
  tiling.inputs_at = tiling.inboxes_at + (tactic.crews - 1) * tactic.m * tactic.n * 4;
  tiling.weights_at = tiling.inputs_at + tactic.crews * tactic.stages * tactic.m * tactic.k;
  tiling.shared_bytes = tiling.weights_at + int64_t{tactic.crews} * tiling.weight_slots *
                                                sparse::weight_bytes(tactic.n, tactic.k, tactic.sparse);
  return tiling;
}

Registers registers_of(const Lowered& problem, const Tactic& tactic, const Chip& chip) {
  constexpr int kOthers = 24;
  const int rows = tactic.m * tactic.k / 16 / tactic.crew_threads();
  const int held = chip.architecture < 80 ? (tactic.m + tactic.n) * tactic.k / 4 / tactic.crew_threads() : 0;
  return {.available = std::min(65536 / (tactic.blocks * tactic.threads()) / 8 * 8, 255),
          .sums = tactic.warp_m() * tactic.warp_n() / 32,
          .fragments = tactic.sparse ? tactic.warp_m() / 2 + tactic.warp_n() / 16 * 5
                                     : (tactic.warp_m() + tactic.warp_n()) / 4,
          .feed = rows * (problem.pointwise ? 1 : 3) + held + kOthers};
}

// More blocks than fit the GPU run in waves, which pays where the columns would leave much of one wave idle.
Schedule schedule_of(const Tactic& tactic, const Tiling& tiling, int64_t rows, const Chip& chip) {
  constexpr int kMostWaves = 8;
  constexpr double kStartInTiles = 0.3;
  const int64_t at_once = int64_t{tactic.blocks} * chip.multiprocessors;
  Schedule schedule{.tiles = std::max<int64_t>(divide_up(rows, tactic.m), 1)};
  double least = INFINITY;
  for (int waves = 1; waves <= kMostWaves; ++waves) {
    const int64_t walkers = std::clamp<int64_t>(waves * at_once / tiling.columns, 1, schedule.tiles);
    const double length = static_cast<double>(divide_up(walkers * tiling.columns, at_once)) *
                          (static_cast<double>(divide_up(schedule.tiles, walkers)) + kStartInTiles);
    if (length < 0.95 * least) least = length, schedule.walkers = static_cast<int>(walkers);
  }
  return schedule;
}

bool is_valid(const Lowered& problem, const Tactic& tactic, const Chip& chip) {
  constexpr int kMostThreads = 1024;  // On a multiprocessor of sm_75.
  if (!fits_the_kernel(tactic) || tactic.blocks * tactic.threads() > kMostThreads ||
      (chip.architecture < 80 && tactic.stages != 2))
    return false;
  // A span of channels must lie within one warp, and within one phase.
  if ((tactic.warps_n > 1 || problem.phased()) && !is_power_of_two(tactic.warp_n(), 16, 256)) return false;
  if (registers_of(problem, tactic, chip).spare() < 0) return false;
  const Tiling tiling = tiling_of(problem, tactic);
  return tiling.steps > 0 && tiling.shared_bytes <= shared_limit(tactic, chip);
}

std::optional<Tactic> find_tactic(const Lowered& problem, const std::string& name, const Chip& chip,
                                  bool sparse) {
  Tactic tactic{.resident = name.find(" resident") != std::string::npos,
                .cached = name.ends_with(" l1"),
                .sparse = sparse};
  // The widths bound the numbers, and the name must come out the same again.
  // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion)
  const int found =
      std::sscanf(name.c_str(), "%3dx%3dx%3d w%2dx%2ds%1db%1d split%2d", &tactic.m, &tactic.n, &tactic.k,
                  &tactic.warps_m, &tactic.warps_n, &tactic.stages, &tactic.blocks, &tactic.crews);
  // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  if (found < 7 || tactic.name() != name || !is_valid(problem, tactic, chip)) return {};
  return tactic;
}

}  // namespace octavo::cuda::warp_mma
