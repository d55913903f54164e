#include "backends/cuda/hopper/matrix_cost.h"

#include <cmath>

namespace octavo::cuda::hopper {
namespace {

// Bytes in a cycle: into one multiprocessor, out of L2, through an epilogue, and between two blocks.
constexpr double kLinkRate = 110, kCacheRate = 8000, kEpilogueRate = 35, kExchangeRate = 16;
// Cycles.
constexpr double kLaunch = 2000, kCopyLatency = 1200, kHandover = 190, kPairing = 750, kExchange = 750;

// Work that overlaps takes somewhat longer than its slowest part.
double overlapped(std::initializer_list<double> parts) {
  double sum = 0;
  for (const double part : parts) sum += part * part * part;
  return std::cbrt(sum);
}

// What an epilogue loads and stores for one tile.
double epilogue_bytes(const Lowered& problem, const Tactic& tactic) {
  double bytes = problem.image_bytes;
  for (const Operand& output : problem.layer.outputs) bytes += static_cast<double>(size_of(output.dtype));
  return bytes * tactic.m() * tactic.n;
}

// What the epilogue adds to each tile of a long run, in which its tensors outgrow L2.
double epilogue_drag(const Lowered& problem, const Tactic& tactic, double multiply) {
  // With one team, all blocks store at the same time, and wait for memory.
  if (tactic.teams == 1) return epilogue_bytes(problem, tactic) / 70;
  if (problem.image_loads == 0) return 0;
  // A third team takes memory from the pipeline, and a short tile does not hide a direct load.
  return 200.0 * (tactic.teams - 2) + (tactic.direct && multiply < 3500 ? 0.25 * multiply : 0);
}

// From a tile's last MMA to its last store.
double epilogue_latency(const Lowered& problem, const Tactic& tactic, const Tiling& tiling, double issuing) {
  // One warp on a scheduler cannot issue every cycle.
  double cycles =
      issuing * (tactic.team_size == 1 ? 1.9 : 1) + epilogue_bytes(problem, tactic) / kEpilogueRate;
  // Many sums leave no registers in which an image could wait.
  if (tactic.direct) cycles += 15.0 / tactic.teams * problem.image_bytes * std::max(tactic.sums() - 64, 0);
  if (tactic.split > 1) cycles += kExchange + (tiling.weights_at - tiling.inboxes_at) / kExchangeRate;
  return cycles;
}

}  // namespace

double epilogue_instructions(const Lowered& problem) {
  if (problem.gelu_codes != GeluCodes::kNo) return 10;
  double count = 4.5 + 3.0 * static_cast<double>(problem.steps.loads.size()) + (problem.zero_point ? 1 : 0);
  for (const Step& step : problem.layer.steps) count += step.fn > Fn::kWhere ? 6 : 1;
  return count;
}

double estimate_matrix_cycles(const Lowered& problem, const Tactic& tactic, const Tiling& tiling,
                              const Schedule& schedule, const Chip& chip) {
  const double m = tactic.m(), n = tactic.n, bursts = tiling.bursts, depth = bursts * tactic.burst * tactic.k;
  const double blocks = double(tiling.columns) * tactic.split * schedule.walkers;
  const double inputs = m * depth, weights = tactic.resident ? 0 : n * depth;
  // Weights count for less, as they seldom have to come from memory.
  const auto from_cache = [&](double weight_bytes) {
    return (inputs / (tactic.pairing == Pairing::kInputs ? 2 : 1) +
            0.6 * weight_bytes / (tactic.pairing == Pairing::kWeights ? 2 : 1)) *
           std::min<double>(blocks, chip.multiprocessors) / kCacheRate;
  };
  const auto load = [&](double weight_bytes) {
    return std::max({(inputs + weight_bytes) / kLinkRate, bursts * kHandover, from_cache(weight_bytes)});
  };
  // MMAs are bound by the tensor cores or by shared memory, which copies and constants also pass through.
  const double mmas = depth / 32 * m / 64;
  const double multiply =
      std::max(mmas * n / 2, mmas * (16 + n / 4) + (inputs + weights) / 128 + 3 * n * tactic.team_size);
  const double refill = kCopyLatency * bursts / (schedule.stages - 0.9);
  const double issuing = m * n * epilogue_instructions(problem) / 128;
  const double epilogue = epilogue_latency(problem, tactic, tiling, issuing);

  // The weights of the ring's first lap arrive while the previous kernel runs.
  const double late_share = std::max(1 - schedule.stages / bursts, 0.0);
  const double first = overlapped({load(weights * late_share), multiply, late_share > 0 ? refill : 0}) +
                       1.6 * inputs / bursts / kLinkRate;
  const double steady =
      tactic.teams == 1
          ? overlapped({load(weights), multiply + epilogue, refill})
          : overlapped({load(weights), multiply, refill, issuing, (multiply + epilogue) / tactic.teams});
  // A long run is bound by power, so traffic costs time even where it is hidden.
  const double drag = 0.15 * from_cache(weights) + epilogue_drag(problem, tactic, multiply);
  const double start = kLaunch + 1.15 * static_cast<double>(tiling.resident_bytes) / kLinkRate +
                       (tactic.pairing == Pairing::kNone ? 0 : kPairing) + (tactic.compact ? 110 : 0);
  return std::ceil(blocks / chip.multiprocessors) *
         (start + first + epilogue + static_cast<double>(schedule.tiles_per_block() - 1) * (steady + drag));
}

}  // namespace octavo::cuda::hopper
