#include "backends/cuda/attention/tactic.h"

#include <cstdio>

#include "backends/cuda/attention/kernels/params.h"
#include "base/text.h"

namespace octavo::cuda::attention {
namespace {

constexpr int kLargestHead = 256, kLargestBox = 256;

bool is_always(const Dim& dim, int64_t value) { return dim.is_constant() && dim.value() == value; }

int padded(int elements) { return static_cast<int>(round_up(elements, 16)); }

// An estimate, from the sums, the scores, the mask, and in the mma kernel the queries.
int needed_registers(const Problem& problem, const Tactic& tactic) {
  const int scores = tactic.keys / 2, sums = padded(problem.width) / 2;
  const int mask = problem.mask == kGeneralMask ? scores + 8 : 0;
  if (tactic.engine == Engine::kWgmma) return sums + scores + mask + 40;
  return tactic.rows / 16 * (sums + scores + mask + padded(problem.depth) / 4) + 40;
}

int even_registers(const Tactic& tactic) { return std::min(65536 / tactic.threads() / 8 * 8, 255); }

// The loading warpgroup keeps 32.
int most_registers(const Tactic& tactic) {
  const int consumers = tactic.ways * tactic.members;
  if (tactic.engine == Engine::kMma || consumers == 1) return even_registers(tactic);
  return (even_registers(tactic) * (consumers + 1) - 32) / consumers / 8 * 8;
}

bool within(int value, int low, int high, int multiple = 1) {
  return value >= low && value <= high && value % multiple == 0;
}

}  // namespace

Problem problem_of(const Layer& layer) {
  const Attention& attention = *layer.as<Attention>();
  Problem problem{layer,
                  attention,
                  static_cast<int>(layer.inputs[0].shape[3].value()),
                  static_cast<int>(layer.inputs[2].shape[3].value()),
                  kNoMask,
                  false};
  if (attention.mask == kNone) return problem;
  const Operand& mask = layer.inputs[attention.mask];
  problem.mask = is_always(mask.strides[2], 0) || is_always(mask.shape[2], 1) ? kKeyMask : kGeneralMask;
  problem.dense_mask = is_always(mask.strides[3], 1);
  return problem;
}

int Tactic::threads() const {
  if (engine == Engine::kSimt) return 2 * kSimtQueries;
  return engine == Engine::kWgmma ? 128 * (ways * members + 1) : 32 * ways * members;
}

std::string Tactic::name() const {
  if (engine == Engine::kSimt) return "simt";
  if (engine == Engine::kWgmma)
    return fmt::format("wgmma {}x{} t{}w{}s{}", rows, keys, ways, members, stages);
  return fmt::format("mma {}x{} q{}k{}{}", rows, keys, members, ways, copied ? " tma" : "");
}

Tactic wgmma_tactic(int teams, int team_size, int keys, int stages) {
  return {Engine::kWgmma, team_size, 64, teams, keys, stages, true};
}

Tactic mma_tactic(int warps, int rows, int splits, int keys, bool copied) {
  return {Engine::kMma, warps, rows, splits, keys, kMmaStages, copied};
}

Tactic simt_tactic() { return {.rows = kSimtQueries, .keys = kSimtKeys}; }

bool is_valid(const Problem& problem, const Tactic& tactic, const Chip& chip) {
  if (tactic.engine == Engine::kSimt) return true;
  if (problem.layer.precision != Precision::kFp16 || !(problem.attention.scale > 0) ||
      !within(problem.depth, 1, kLargestHead) || !within(problem.width, 1, kLargestHead))
    return false;
  if (tactic.copied && (chip.architecture < 90 || std::max(tactic.queries(), tactic.chunk()) > kLargestBox))
    return false;
  if (tactic.engine == Engine::kWgmma) {
    if (chip.architecture != 90 || tactic.rows != 64 || !within(tactic.ways, 1, 2) ||
        !within(tactic.members, 1, 4 / tactic.ways) || !within(tactic.keys, 32, 256, 16) ||
        !within(tactic.stages, 1, 8))
      return false;
    // ptxas checks each MMA against an even share of the registers, whatever setmaxnreg grants later.
    if (std::max(tactic.keys, padded(problem.width)) / 2 + 32 > even_registers(tactic)) return false;
  } else if (!within(tactic.rows, 16, 32, 16) || !within(tactic.ways, 1, 16) ||
             !within(tactic.members, 1, 16 / tactic.ways) || !within(tactic.keys, 16, 64, 16) ||
             (tactic.ways > 1 && (tactic.rows > 16 || problem.attention.probabilities))) {
    return false;
  }
  return needed_registers(problem, tactic) <= most_registers(tactic) &&
         shared_bytes(problem, tactic) <= chip.shared_bytes_per_block;
}

int shared_bytes(const Problem& problem, const Tactic& tactic, int64_t keys) {
  if (tactic.engine == Engine::kSimt) return 0;
  const auto row_bytes = [](int elements) { return 2 * round_up(elements, panel_of(elements)); };
  const int64_t queries = row_bytes(problem.depth) * tactic.queries();
  const int64_t stage = (row_bytes(problem.depth) + row_bytes(problem.width)) * tactic.chunk();
  if (tactic.engine == Engine::kWgmma) {
    const int masks_and_barriers = tactic.stages * (4 * tactic.keys + 28) + 32;
    return static_cast<int>(tactic.ways *
                            round_up(2 * queries + tactic.stages * stage + masks_and_barriers, 1024));
  }
  constexpr int kBarrierBytes = 1024;
  const int64_t steps = divide_up(keys, tactic.chunk()) * (problem.attention.probabilities ? 2 : 1);
  const int64_t merged = tactic.ways > 1 ? tactic.threads() * (2 * padded(problem.width) + 16) : 0;
  return kBarrierBytes +
         static_cast<int>(std::max(queries + std::min<int64_t>(steps, tactic.stages) * stage, merged));
}

int claimed_registers(const Problem& problem, const Tactic& tactic) {
  constexpr int kComfort = 16;
  const bool claims = needed_registers(problem, tactic) + kComfort > even_registers(tactic);
  return claims && most_registers(tactic) > even_registers(tactic) ? most_registers(tactic) : 0;
}

std::optional<Tactic> find_tactic(const Problem& problem, const std::string& name, const Chip& chip) {
  Tactic tactic = simt_tactic();
  // The widths bound the numbers, and the name must come out the same again.
  // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion)
  if (std::sscanf(name.c_str(), "wgmma %3dx%3d t%2dw%2ds%2d", &tactic.rows, &tactic.keys, &tactic.ways,
                  &tactic.members, &tactic.stages) == 5) {
    tactic.engine = Engine::kWgmma, tactic.copied = true;
  } else if (std::sscanf(name.c_str(), "mma %3dx%3d q%2dk%2d", &tactic.rows, &tactic.keys, &tactic.members,
                         &tactic.ways) == 4) {
    tactic = mma_tactic(tactic.members, tactic.rows, tactic.ways, tactic.keys, name.ends_with(" tma"));
  }
  // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  if (tactic.name() != name || !is_valid(problem, tactic, chip)) return {};
  return tactic;
}

}  // namespace octavo::cuda::attention
