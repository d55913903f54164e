#include "backends/cuda/mma/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "backends/cuda/hopper/matrix_cost.h"

namespace octavo::cuda::warp_mma {
namespace {

// Rows, filters, warps down and across, crews.
constexpr Tactic kShapes[] = {
    {256, 128, 4, 2},  {128, 256, 2, 4},  {128, 128, 2, 2},  {96, 128, 2, 2},   {256, 64, 4, 1},
    {128, 128, 4, 2},  {128, 64, 4, 1},   {64, 128, 2, 2},   {128, 96, 4, 1},   {128, 80, 4, 1},
    {128, 48, 4, 1},   {256, 32, 4, 1},   {128, 32, 4, 1},   {256, 16, 4, 1},   {64, 64, 2, 2},
    {64, 32, 4, 1},    {64, 16, 4, 1},    {32, 64, 2, 2},    {64, 64, 2, 2, 2}, {32, 64, 1, 2, 2},
    {32, 64, 1, 2, 4}, {32, 32, 2, 1, 2}, {32, 32, 1, 1, 4}, {16, 32, 1, 1, 4}, {16, 16, 1, 1, 4}};

// INT8 multiply-adds in a cycle of one multiprocessor. FP16 takes as long for the same bytes, or on consumer
// chips twice that. The H100's rate is measured, and the others follow from their makers' ratings.
double multiply_rate(const Chip& chip) {
  const int real = chip.real_architecture;
  const double rate = real == 90 ? 2300 : real == 80 || real == 87 || real / 10 == 10 ? 2048 : 1024;
  return real >= 80 && chip.architecture < 80 ? rate / 2 : rate;
}

// What an epilogue moves for one tile. Loads count twice, and rows shorter than a line of the cache more.
double epilogue_traffic(const Lowered& problem, const Tactic& tactic) {
  double stored = 0;
  for (const Operand& output : problem.layer.outputs) stored += static_cast<double>(size_of(output.dtype));
  return (stored + 2 * problem.image_bytes) * tactic.m * tactic.n * (stored * tactic.n < 128 ? 1.5 : 1);
}

// The constants are fitted to ResNet-50's layers on an H100. It leaves out what all tactics take alike: the
// launch, and the time of the device's memory.
double estimate_cycles(const Lowered& problem, const Tactic& tactic, int64_t rows, const Chip& chip) {
  // Bytes in a cycle, weighted by how little each overlaps the MMAs.
  constexpr double kSharedRate = 220, kFetchRate = 130, kEpilogueRate = 30;
  constexpr double kFetchLatency = 860, kTurn = 20, kTurnLatency = 70, kAddingUp = 470;  // Cycles.
  const Tiling tiling = tiling_of(problem, tactic);
  const Schedule schedule = schedule_of(tactic, tiling, rows, chip);
  const double depth = 1.0 * tiling.steps * tactic.crews * tactic.k, elements = tactic.m * tactic.n;
  const double tiles = static_cast<double>(schedule.tiles), blocks = 1.0 * tiling.columns * schedule.walkers;
  const double in_block = std::ceil(tiles / schedule.walkers);
  // The blocks that have one tile more may or may not meet on a multiprocessor.
  const double in_multiprocessor = (std::ceil(tiles * tiling.columns / chip.multiprocessors) +
                                    std::ceil(blocks / chip.multiprocessors) * in_block) /
                                   2;

  // What one tile takes of each unit.
  const double columns = tactic.n * (tactic.sparse ? 0.625 : 1);  // In bytes for a byte of depth.
  const double fetched = depth * (tactic.m + columns / (tactic.resident ? in_block : 1));
  const double multiply = depth * elements / multiply_rate(chip) / (tactic.sparse ? 2 : 1);
  const double shared =
      (depth * (tactic.m * tactic.warps_n + columns * tactic.warps_m) + fetched) / kSharedRate;
  const double cache = fetched / kFetchRate + epilogue_traffic(problem, tactic) / kEpilogueRate;
  const double epilogue = elements * hopper::epilogue_instructions(problem) / 150 + 100;
  // A warp waits for its fragments unless it reads ahead, and a lone one on its scheduler at every barrier.
  const bool lone =
      std::min<double>(tactic.blocks, std::ceil(blocks / chip.multiprocessors)) * tactic.threads() < 256;
  const double stalls = (registers_of(problem, tactic, chip).reads_ahead() ? 1 : 1.13) * (lone ? 1.15 : 1);
  const double busy =
      in_multiprocessor * (std::hypot(multiply, shared, cache) * stalls + epilogue + tiling.steps * kTurn);

  // The time of a block that nothing else delays.
  const double step =
      std::hypot(kFetchLatency / (tactic.stages - 1), 0.7 * multiply / tiling.steps + kTurnLatency);
  const double finish =
      2.3 * epilogue * std::max(1.0, 128.0 / tactic.crew_threads()) + (tactic.crews > 1 ? kAddingUp : 0);
  const double waves = std::ceil(blocks / (tactic.blocks * chip.multiprocessors));
  const double alone = waves * in_block * (tiling.steps * step + finish);
  return std::sqrt(std::hypot(busy * busy, alone * alone));
}

// A width that is no power of two serves only where it divides the filters. Blocks that write parts of the
// same 32 bytes are very slow.
bool suits_width(const Lowered& problem, int n) {
  const int filters = static_cast<int>(round_up(problem.filters(), 16));
  if (n == filters) return true;
  const bool bytes = std::ranges::any_of(problem.layer.outputs, is_8bit, &Operand::dtype);
  if (bytes && n % 32 != 0) return false;
  return std::has_single_bit(static_cast<unsigned>(n)) ? n < 2 * filters : filters % n == 0;
}

// The valid tactics of a shape and step, each with the deepest pipeline that fits.
std::vector<Tactic> variants_of(const Lowered& problem, Tactic tactic, const Chip& chip) {
  constexpr int kMostStages = 4, kMostThreads = 512;
  std::vector<Tactic> variants;
  for (tactic.blocks = 1; tactic.blocks * tactic.threads() <= kMostThreads; ++tactic.blocks) {
    for (const bool resident : {false, true}) {
      tactic.resident = resident, tactic.stages = kMostStages;
      while (tactic.stages > 2 && !is_valid(problem, tactic, chip)) --tactic.stages;
      if (is_valid(problem, tactic, chip)) variants.push_back(tactic);
    }
  }
  return variants;
}

}  // namespace

std::vector<Tactic> promising_tactics(const Lowered& problem, int64_t rows, const Chip& chip, bool sparse) {
  constexpr size_t kMost = 5;
  constexpr double kMargin = 1.4, kRepetition = 1.08;
  using Ranked = std::pair<double, Tactic>;
  std::vector<Ranked> ranked;
  for (Tactic shape : kShapes) {
    if (!suits_width(problem, shape.n)) continue;
    const size_t first = ranked.size();
    for (const int k : {128, 64, 32}) {
      shape.k = k, shape.sparse = sparse;
      // Short steps are slow, so they serve only where long ones would be partly empty.
      const int depth = hopper::tiling_of(problem, shape.packing()).depth;
      if (k == 32 ? depth % 64 == 0 : k / 2 >= depth && !(sparse && k == 64)) continue;
      const std::vector<Tactic> variants = variants_of(problem, shape, chip);
      const auto cycles = [&](const Tactic& tactic) { return estimate_cycles(problem, tactic, rows, chip); };
      if (variants.empty()) continue;
      const Tactic best = std::ranges::min(variants, {}, cycles);
      ranked.emplace_back(cycles(best), best);
    }
    // The model errs alike on the steps of one shape, so only the best of them counts in full.
    const std::span own = std::span(ranked).subspan(first);
    std::ranges::stable_sort(own, {}, &Ranked::first);
    for (size_t i = 1; i < own.size(); ++i) own[i].first *= kRepetition;
  }
  std::ranges::stable_sort(ranked, {}, &Ranked::first);
  std::vector<Tactic> tactics;
  for (const auto& [cycles, tactic] : ranked)
    if (tactics.size() < kMost && cycles <= kMargin * ranked[0].first) tactics.push_back(tactic);
  // Through L1, overlapping windows spare L2. Whether that pays depends on the chip.
  if (!tactics.empty() && problem.x.taps > problem.x.stride) {
    Tactic cached = tactics[0];
    cached.cached = true;
    tactics.push_back(cached);
  }
  return tactics;
}

}  // namespace octavo::cuda::warp_mma
