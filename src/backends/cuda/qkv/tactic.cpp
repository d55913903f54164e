#include "backends/cuda/qkv/tactic.h"

#include <cstdio>

#include "backends/cuda/hopper/lowering.h"
#include "backends/cuda/sparse/kernels/params.h"
#include "base/text.h"

namespace octavo::cuda::qkv {
namespace {

constexpr std::string_view kElse = ", else ", kAnd = " and ", kSparse = "sparse ";
constexpr int kMostSplit = 4, kMostChunks = 8;

// An estimate. Attention holds the queries, a tile's results, two chunks of scores, and weights or a mask.
int needed_registers(const Problem& problem, const Tactic& tactic) {
  const bool one_chunk = tactic.chunk == tactic.tokens;
  const bool one_unit = tactic.mmas == 1 && one_chunk && !problem.attending.attention.probabilities;

  const int mask = tactic.chunk / (one_chunk && problem.attending.mask != attention::kGeneralMask ? 4 : 2);
  const int queries = (one_chunk ? 1 : tactic.mmas) * problem.depth() / 4;
  const int attending = queries + problem.depth() / 2 + (one_unit ? 1 : 2) * tactic.chunk / 2 + mask;
  return std::max(tactic.mmas * problem.head_filters() / 2, attending) + 24;
}

}  // namespace

std::string Tactic::name() const {
  std::string text = fmt::format("{}x{}x{} t{}w{}m{}{}{}{}", tokens, chunk, k, teams, team_size, mmas,
                                 split() > 1 ? fmt::format(" split{}", split()) : "",
                                 resident ? " resident" : "", paired ? " pair" : "");
  if (sparse) text.insert(0, kSparse);
  if (falls_back()) text += fmt::format("{}{}{}{}", kElse, product_tactic, kAnd, attention_tactic);
  return text;
}

Resources resources_of(const Problem& problem, const Tactic& tactic, const Chip& chip) {
  constexpr int kBarrierBytes = 8 * (2 * kMostStages + kMostResidentSteps + 3 * kMostTeams + 3);
  constexpr int kAmpleDepth = 512;  // A pipeline that holds this many bytes of each row covers L2's latency.
  const int filters = problem.head_filters(),
            step_weights = sparse::weight_bytes(filters, tactic.k, tactic.sparse);
  const auto steps = static_cast<int>(divide_up(problem.input_bytes(), tactic.k));
  const int64_t vectors = hopper::lower(problem.projection).vector_loads() * filters + 4;
  const int64_t fixed =
      round_up(filters / 16 * int{sizeof(hopper::ColumnGroup)} + 4 * vectors + kBarrierBytes, 1024) +
      (tactic.resident ? int64_t{steps} * step_weights : 0);
  const int64_t memory = 4 * round_up(problem.depth(), attention::panel_of(problem.depth())) * tactic.tokens;
  const int64_t stage = tactic.rows() * tactic.k + (tactic.resident ? 0 : step_weights);
  const auto stages_beside = [&](int memories) {
    return static_cast<int>(
        std::min<int64_t>((chip.shared_bytes_per_block - fixed - memories * memory) / stage,
                          std::clamp(steps * tactic.teams, 2, kMostStages)));
  };
  Resources resources{.steps = steps};
  resources.memories =
      stages_beside(tactic.teams) >= std::min(stages_beside(1), kAmpleDepth / tactic.k) ? tactic.teams : 1;
  resources.stages = stages_beside(resources.memories);
  resources.shared_bytes = static_cast<int>(fixed + resources.memories * memory + resources.stages * stage);

  // A block that leaves registers free can start, and load its weights, beside the previous kernel.
  const bool light = tactic.consumers() == 2 && filters <= 192 && needed_registers(problem, tactic) <= 176;
  resources.first_registers = tactic.consumers() == 1 ? 255 : tactic.consumers() == 3 || light ? 128 : 168;
  resources.loader_registers = resources.first_registers == 128 ? 32 : 24;
  if (tactic.consumers() > 1)
    resources.registers =
        (resources.first_registers * (tactic.consumers() + 1) - resources.loader_registers) /
        tactic.consumers();
  return resources;
}

int64_t walkers_of(const Problem& problem, const Tactic& tactic, int64_t sequences, const Chip& chip) {
  // A cluster lies within one group of multiprocessors, and those of more than two blocks leave some out.
  const int usable = tactic.split() > 2 ? chip.multiprocessors * 10 / 11 : chip.multiprocessors;
  return std::clamp<int64_t>(usable / (problem.heads * tactic.split()), 1, sequences);
}

bool is_valid(const Problem& problem, const Tactic& tactic, const Chip& chip) {
  if (chip.architecture != 90 || std::min({tactic.teams, tactic.team_size, tactic.mmas, tactic.tokens}) < 1 ||
      tactic.consumers() > 3 || tactic.mmas > 2 || tactic.rows() > 256 || (tactic.k != 64 && tactic.k != 128))
    return false;
  if (tactic.tokens % 16 != 0 || tactic.chunk % 16 != 0 || tactic.chunk < 16 ||
      tactic.chunk > std::min(tactic.tokens, 208) || tactic.tokens > kMostChunks * tactic.chunk ||
      tactic.split() > kMostSplit)
    return false;
  if (tactic.split() > 1 ? tactic.teams * tactic.mmas > 1 || tactic.paired
                         : tactic.paired && problem.heads % 2 != 0)
    return false;
  const Resources resources = resources_of(problem, tactic, chip);
  if (tactic.sparse && !(problem.projection.as<Product>()->sparse && problem.depth() == 64 &&
                         tactic.k == 128 && tactic.team_size * tactic.split() == 1 &&
                         tactic.rows() - tactic.tokens < 64 && resources.steps <= kMostResidentSteps))
    return false;
  return resources.stages >= 2 && (!tactic.resident || resources.steps <= kMostResidentSteps) &&
         // ptxas checks each MMA against the registers at the start.
         std::max(tactic.chunk, problem.mma_filters()) / 2 + 32 <= resources.first_registers &&
         needed_registers(problem, tactic) <= std::max(resources.first_registers, resources.registers);
}

std::optional<Tactic> find_tactic(const Problem& problem, const std::string& name, const Chip& chip) {
  Tactic tactic{};
  const size_t at_else = name.find(kElse), at_and = name.find(kAnd, at_else);
  tactic.sparse = name.starts_with(kSparse);
  const std::string own = name.substr(0, at_else).erase(0, tactic.sparse ? kSparse.size() : 0);
  // The widths bound the numbers, and the name must come out the same again.
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
  if (std::sscanf(own.c_str(), "%4dx%3dx%3d t%1dw%1dm%1d", &tactic.tokens, &tactic.chunk, &tactic.k,
                  &tactic.teams, &tactic.team_size, &tactic.mmas) != 6)
    return {};
  tactic.resident = own.find(" resident") != std::string::npos;
  tactic.paired = own.ends_with(" pair");
  if (at_and != std::string::npos) {
    tactic.product_tactic = name.substr(at_else + kElse.size(), at_and - at_else - kElse.size());
    tactic.attention_tactic = name.substr(at_and + kAnd.size());
  }
  const bool always_fits = problem.tokens.is_constant() && problem.tokens.value() <= tactic.tokens;
  if (!is_valid(problem, tactic, chip) || tactic.name() != name || !(always_fits || tactic.falls_back()))
    return {};
  return tactic;
}

}  // namespace octavo::cuda::qkv
