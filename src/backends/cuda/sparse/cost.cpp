#include "backends/cuda/sparse/cost.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/hopper/matrix_cost.h"

namespace octavo::cuda::sparse {
namespace {

// Bytes in a cycle: into one multiprocessor, out of L2, and to or from the device's memory.
constexpr double kLinkRate = 70, kCacheRate = 8000, kMemoryRate = 1700;
// Cycles.
constexpr double kLaunch = 3000, kPairing = 750, kHandover = 40, kLoneHandover = 250, kReadingSlice = 20;

double memory_cycles(const Lowered& problem, int64_t rows) {
  double result_bytes = problem.image_bytes;
  for (const Operand& output : problem.layer.outputs)
    result_bytes += static_cast<double>(size_of(output.dtype));
  return static_cast<double>(rows) *
         (problem.product.channels() * problem.element_bytes + problem.filters() * result_bytes) /
         kMemoryRate;
}

double estimate_cycles(const Lowered& problem, const Tactic& tactic, int64_t rows, const Chip& chip) {
  const Tiling tiling = tiling_of(problem, tactic, chip);
  const Schedule schedule = schedule_of(tactic, tiling, rows, chip);
  const double slices = 1.0 * tiling.steps * tactic.k / kSliceDepth * tactic.filters() / 64;
  const double multiply = slices * (tactic.rows / 2.0 + (tactic.held ? 0 : kReadingSlice));
  const double finish = tactic.rows * tactic.filters() / 128.0 * hopper::epilogue_instructions(problem);
  const double handovers =
      tiling.bursts *
          (tactic.warpgroups == 1 && !tactic.held ? kLoneHandover : kHandover * tactic.warpgroups) +
      kHandover * tactic.warpgroups * tactic.rows / tactic.chunk;
  // Other instructions hardly advance beside a sparse MMA, so the three add up. One warp cannot issue every
  // cycle.
  const double busy = multiply + finish * (1 + 0.8 / tactic.warpgroups) + handovers;

  const double inputs = 1.0 * tiling.bursts * tiling.stage_inputs,
               weights = 1.0 * tiling.bursts * tiling.stage_weights;
  const double blocks = 1.0 * tiling.columns * schedule.walkers;
  const double fetched = inputs / (tactic.pairing == Pairing::kInputs ? 2 : 1) +
                         weights / (tactic.pairing == Pairing::kWeights ? 2 : 1);
  const double from_cache = fetched * std::min<double>(blocks, chip.multiprocessors) / kCacheRate;
  // Paired blocks wait for each other.
  const double tile = std::max({busy, (inputs + weights) / kLinkRate, from_cache}) *
                      (tactic.pairing == Pairing::kNone ? 1 : 1.02);
  const double start = kLaunch + (tactic.held ? slices * kSliceBytes / kLinkRate : 0) +
                       (tactic.pairing == Pairing::kNone ? 0 : kPairing);
  return std::ceil(blocks / chip.multiprocessors) *
         (start + static_cast<double>(schedule.tiles_per_block()) * tile);
}

// Dense kernels come within a fifth of their MMAs' rate.
double dense_cycles(const Lowered& problem, int64_t rows, const Chip& chip) {
  constexpr double kByteProductsInACycle = 4096, kEfficiency = 0.8;
  const double products = static_cast<double>(rows) * static_cast<double>(problem.product.weights.size()) *
                          problem.element_bytes * problem.passes;
  return products / (kByteProductsInACycle * kEfficiency * chip.multiprocessors);
}

}  // namespace

Shortlist promising_tactics(const Lowered& problem, int64_t rows, const Chip& chip) {
  constexpr size_t kMost = 8, kMostOfOneTile = 4;
  std::vector<std::pair<double, Tactic>> ranked;
  for (const Tactic& tactic : sparse::valid_tactics(problem, chip))
    ranked.emplace_back(estimate_cycles(problem, tactic, rows, chip), tactic);
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tactic>::first);
  Shortlist list;
  for (const auto& entry : ranked) {
    const Tactic& tactic = entry.second;
    const size_t alike = std::ranges::count_if(list.tactics, [&](const Tactic& other) {
      return other.rows == tactic.rows && other.filters() == tactic.filters() && other.held == tactic.held;
    });
    if (list.tactics.size() < kMost && alike < kMostOfOneTile) list.tactics.push_back(tactic);
  }
  list.beats_dense = !ranked.empty() && std::max(ranked[0].first, memory_cycles(problem, rows)) <
                                            dense_cycles(problem, rows, chip);
  return list;
}

}  // namespace octavo::cuda::sparse
