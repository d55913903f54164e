#include "backends/cuda/hopper/cost.h"

#include "backends/cuda/hopper/matrix_cost.h"

namespace octavo::cuda::hopper {
namespace {

// All in cycles of one multiprocessor, for one tile.
struct TileCosts {
  double load, multiply, epilogue;
};

TileCosts tile_costs(const Lowered& problem, const Tactic& tactic, const Tiling& tiling,
                     double bytes_per_cycle) {
  TileCosts costs{};
  // MMAs are bound by the tensor cores, or by shared memory, which the copies also pass through.
  const double mmas = double(tiling.steps) * tactic.k / 32 * tactic.m() / 64;
  const double copied = double(tiling.stage_bytes) * (tactic.patch ? 1.0 / tactic.teams : tiling.bursts);
  costs.multiply = std::max(mmas * tactic.n / 2, mmas * (16 + tactic.n / 4.0) + copied / 128);
  costs.epilogue = tactic.m() * tactic.n * epilogue_instructions(problem) / 128 + 60.0 * tactic.team_size;
  if (problem.packed()) {
    costs.epilogue += divide_up(tiling.patch_height * tiling.patch_width, 128) * tiling.depth * 8.0;
    // Gathers in flight wait for lines of L1, of which the largest shared memory leaves few.
    if (!tactic.cached) costs.epilogue *= 1.2;
  } else if (tactic.patch) {
    const double rows = tiling.patch_height * tiling.patch_width * tiling.chunks * problem.x.stride;
    costs.load = rows * std::max(2.0, tactic.k / bytes_per_cycle);
  } else {
    const double rows = tactic.m() / (tactic.pairing == Pairing::kInputs ? 2.0 : 1.0);
    const double filters = tactic.resident ? 0 : tactic.n / (tactic.pairing == Pairing::kWeights ? 2.0 : 1.0);
    costs.load = tiling.bursts * std::max({(rows + filters) * tactic.k * tactic.burst / bytes_per_cycle,
                                           2.0 * tactic.m() * tactic.burst, tiling.stage_bytes / 64.0,
                                           150.0 + 50 * tactic.burst});
    // All blocks read the same few lines of L2.
    if (!tactic.resident && tiling.steps <= 2) costs.load *= 1.3;
  }
  return costs;
}

// Fitted to the layers of convolutional networks.
double estimate_convolution_cycles(const Lowered& problem, const Tactic& tactic, const Tiling& tiling,
                                   const Schedule& schedule, const Chip& chip) {
  const double blocks = double(tiling.columns) * schedule.walkers;
  const double bytes_per_cycle = std::min(50.0, 3200 / std::min<double>(blocks, chip.multiprocessors));
  const TileCosts costs = tile_costs(problem, tactic, tiling, bytes_per_cycle);
  const double tiles = schedule.tiles_per_block();
  // One warp on a scheduler cannot issue every cycle.
  const double epilogue_latency = costs.epilogue * (tactic.team_size == 1 ? 1.8 : 1.2) + 200;
  const double in_flight =
      tactic.patch ? double(schedule.stages * tactic.teams) : (schedule.stages - 0.9) / tiling.bursts;
  const double steady = std::max({costs.load, costs.multiply + 60, costs.epilogue, 1200 / in_flight,
                                  (costs.multiply + epilogue_latency) / tactic.teams});
  const double first = tactic.patch ? costs.load + costs.multiply : std::max(costs.load, costs.multiply);
  const double start = 2000 + tiling.resident_bytes / bytes_per_cycle * (tiles > 1 ? 0.5 : 0.1) +
                       (tactic.pairing == Pairing::kNone ? 0 : 300);
  // The last term parts tactics whose bottleneck is the same.
  return ceil(blocks / chip.multiprocessors) * (start + first + epilogue_latency + (tiles - 1) * steady +
                                                0.1 * tiles * (costs.load + costs.multiply + costs.epilogue));
}

// False for one that a simpler tactic matches at this size.
bool makes_sense(const Tactic& tactic, const Tiling& tiling, const Schedule& schedule, const Chip& chip) {
  const int64_t tiles = schedule.tiles_per_block();
  if (tactic.teams > tiles ||
      (tactic.resident && !tactic.patch && tiles == 1 && tiling.bursts <= schedule.stages))
    return false;
  if (tactic.pairing != Pairing::kNone && 2 * tiling.columns * schedule.walkers < chip.multiprocessors)
    return false;
  if (tactic.split > 1 && tiles > 1) return false;
  return !tactic.compact ||
         (tiles <= 2 && schedule.stages < std::min<int64_t>(tiles * tiling.bursts, kMaxStages));
}

// Where long steps divide the depth, short ones serve only to deepen the pipeline of the largest tiles.
bool has_needlessly_short_steps(const Lowered& problem, const Tactic& tactic) {
  return tactic.k < 128 && problem.product.channels() * problem.element_bytes % 128 == 0 &&
         (tactic.m() + tactic.n <= 384 || tactic.burst > 1 || tactic.resident);
}

struct Ranked {
  Tactic tactic;
  double cycles;
};

// The model errs alike on like tactics, so each choice counts against its relatives.
std::vector<Tactic> choose(std::vector<Ranked> left, size_t most) {
  std::vector<Tactic> chosen;
  while (!left.empty() && chosen.size() < most) {
    const auto best = std::ranges::min_element(left, {}, &Ranked::cycles);
    const Tactic taken = chosen.emplace_back(best->tactic);
    left.erase(best);
    for (auto& [tactic, cycles] : left) {
      if (tactic.patch != taken.patch || tactic.n != taken.n) continue;
      const bool same_crew = tactic.consumers() == taken.consumers();
      cycles *= tactic.m() != taken.m() ? 1.02 : !same_crew ? 1.04 : tactic.k == taken.k ? 1.08 : 1.3;
    }
  }
  return chosen;
}

}  // namespace

std::vector<Tactic> promising_tactics(const Lowered& problem, const Grid& grid, const Chip& chip) {
  constexpr size_t kMost = 20, kMostSplits = 4;
  std::vector<Ranked> as_matrix, as_convolution;
  for (const Tactic& tactic : valid_tactics(problem, chip)) {
    if (problem.product.matrix && has_needlessly_short_steps(problem, tactic)) continue;
    const Tiling tiling = tiling_of(problem, tactic);
    const Schedule schedule = schedule_of(tactic, tiling, grid, chip);
    if (!makes_sense(tactic, tiling, schedule, chip)) continue;
    if (!tactic.patch)
      as_matrix.push_back({tactic, estimate_matrix_cycles(problem, tactic, tiling, schedule, chip)});
    if (!problem.product.matrix && tactic.split == 1)
      as_convolution.push_back(
          {tactic, estimate_convolution_cycles(problem, tactic, tiling, schedule, chip)});
  }
  std::vector<Tactic> chosen = choose(std::move(as_matrix), problem.product.matrix ? kMost : kMostSplits);
  if (problem.product.matrix) return chosen;

  // A convolution of few pixels and great depth is much like a matrix product, and may gain by a split.
  std::vector<Tactic> tactics = choose(std::move(as_convolution), kMost - kMostSplits);
  std::ranges::copy_if(chosen, std::back_inserter(tactics),
                       [](const Tactic& tactic) { return tactic.split > 1; });
  return tactics;
}

}  // namespace octavo::cuda::hopper
