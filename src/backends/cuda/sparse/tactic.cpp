#include "backends/cuda/sparse/tactic.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"

namespace octavo::cuda::sparse {
namespace {

struct Crew {
  int warpgroups, mmas, rows;
};
constexpr Crew kHeldCrews[] = {{1, 1, 64}, {2, 1, 64}, {2, 1, 128}, {2, 2, 64}, {3, 1, 64}, {3, 1, 128}};
constexpr Crew kStreamedCrews[] = {{1, 1, 32},  {1, 1, 64},  {2, 1, 64},  {2, 1, 128}, {2, 1, 256},
                                   {2, 2, 128}, {2, 2, 192}, {3, 1, 128}, {3, 2, 128}};

bool fits(const Lowered& problem, const Tactic& tactic, const Chip& chip) {
  constexpr int kWorkingRegisters = 32, kSliceRegisters = 5;
  const Tiling tiling = tiling_of(problem, tactic, chip);
  const int64_t held = tactic.held ? int64_t{tiling.steps} * (tactic.k / kSliceDepth) * kSliceRegisters : 0;
  return tactic.mmas * (held + tactic.rows / 2) + kWorkingRegisters <= tactic.consumer_registers() &&
         tiling.least_stages < tiling.most_stages;
}

// Each handover, of a stage or of a slot, costs instructions, so both are as large as these bytes allow.
Tactic tactic_for(const Lowered& problem, const Crew& crew, bool held, const Chip& chip) {
  constexpr int kStageBytes = 32768, kSlotBytes = 8192, kLongestBurst = 4;
  // Short rows are slow to copy, so they serve only where much of the long ones would be empty.
  const int depth = problem.product.channels() * problem.element_bytes;
  const int k = 5 * round_up(depth, 64) < 4 * round_up(depth, 128) ? 64 : 128;
  Tactic tactic{crew.warpgroups, crew.mmas, crew.rows, k, 1, held, Pairing::kNone, 32, 1};
  const Tiling least = tiling_of(problem, tactic, chip);
  for (int burst = 2; burst <= kLongestBurst; ++burst)
    if (least.steps % burst == 0 && burst * (least.stage_inputs + least.stage_weights) <= kStageBytes)
      tactic.burst = burst;
  for (int factor = 2; crew.rows % (32 * factor) == 0 && factor * least.slot_bytes <= kSlotBytes; factor *= 2)
    tactic.chunk = 32 * factor;
  return tactic;
}

// Slots and stages compete for shared memory. One choice has as many slots as are of use, and one has half.
void add_tactics(const Lowered& problem, Tactic tactic, const Chip& chip, std::vector<Tactic>& tactics) {
  tactic.slots = std::min(tactic.rows / tactic.chunk * (tactic.held ? 2 : 1), kMaxSlots);
  while (tactic.slots > 0 && !fits(problem, tactic, chip)) --tactic.slots;
  if (tactic.slots == 0) return;
  const bool even_columns = divide_up(problem.filters(), tactic.filters()) % 2 == 0;
  for (const int slots : std::set<int, std::greater<>>{tactic.slots, (tactic.slots + 1) / 2}) {
    tactic.slots = slots;
    tactics.push_back(tactic);
    if (even_columns) tactics.emplace_back(tactic).pairing = Pairing::kInputs;
    if (!tactic.held) tactics.emplace_back(tactic).pairing = Pairing::kWeights;
  }
}

}  // namespace

std::string Tactic::name() const {
  return fmt::format("{}x{}x{} w{}b{} c{}s{}{}{}", rows, filters(), k, warpgroups, burst, chunk, slots,
                     held ? " held" : "",
                     std::array{"", " pair-inputs", " pair-weights"}[static_cast<int>(pairing)]);
}

Tiling tiling_of(const Lowered& problem, const Tactic& tactic, const Chip& chip) {
  const Layer& layer = problem.layer;
  const int64_t depth = int64_t{problem.product.channels()} * problem.element_bytes;
  Tiling tiling{.columns = static_cast<int>(divide_up(problem.filters(), tactic.filters())),
                .steps = static_cast<int>(divide_up(depth, tactic.k) * problem.passes * problem.taps())};
  tiling.bursts = tiling.steps / tactic.burst;

  const auto place = [&](const Operand& image) {
    const int at = tiling.slot_bytes;
    tiling.slot_bytes += tactic.chunk * tactic.mmas * 64 * static_cast<int>(size_of(image.dtype));
    return at;
  };
  int overwritten = kNone;
  for (size_t i = 0; i < problem.steps.loads.size(); ++i) {
    const Operand& load = layer.inputs[problem.steps.loads[i]];
    const bool image = (problem.image_loads >> i & 1) != 0;
    tiling.loads_at.push_back(image ? place(load) : 0);
    if (image && size_of(load.dtype) == size_of(layer.outputs[0].dtype)) overwritten = tiling.loads_at.back();
  }
  for (const Operand& output : layer.outputs)
    tiling.stores_at.push_back(tiling.stores_at.empty() && overwritten != kNone ? overwritten
                                                                                : place(output));

  tiling.inputs_at = hopper::kBarrierBytes + tactic.warpgroups * tactic.slots * tiling.slot_bytes;
  tiling.stage_inputs = tactic.burst * tactic.k * tactic.rows;
  tiling.stage_weights =
      tactic.held ? 0 : tactic.burst * tactic.k / kSliceDepth * tactic.filters() / 64 * kSliceBytes;
  tiling.least_stages = tactic.held ? tiling.bursts : 2;
  tiling.most_stages = std::min(
      (chip.shared_bytes_per_block - tiling.inputs_at) / (tiling.stage_inputs + tiling.stage_weights),
      hopper::kMaxStages);
  return tiling;
}

Schedule schedule_of(const Tactic& tactic, const Tiling& tiling, int64_t rows, const Chip& chip) {
  // Blocks that share weights advance in lockstep, so an odd count gets one tile past the end.
  const int unit = tactic.pairing == Pairing::kWeights ? 2 : 1;
  Schedule schedule{.tiles = round_up(divide_up(std::max<int64_t>(rows, 1), tactic.rows), unit)};
  schedule.walkers =
      std::clamp<int64_t>(chip.multiprocessors / tiling.columns / unit * unit, unit, schedule.tiles);
  schedule.stages = std::clamp<int64_t>(schedule.tiles_per_block() * tiling.bursts, tiling.least_stages,
                                        tiling.most_stages);
  return schedule;
}

std::vector<Tactic> valid_tactics(const Lowered& problem, const Chip& chip) {
  std::vector<Tactic> tactics;
  for (const Crew& crew : kHeldCrews)
    add_tactics(problem, tactic_for(problem, crew, true, chip), chip, tactics);
  for (const Crew& crew : kStreamedCrews)
    add_tactics(problem, tactic_for(problem, crew, false, chip), chip, tactics);
  return tactics;
}

}  // namespace octavo::cuda::sparse
