#include "backends/cuda/qkv/choice.h"

#include "backends/cuda/attention/family.h"
#include "backends/cuda/hopper/family.h"

namespace octavo::cuda::qkv {
namespace {

// Beyond this the separate kernels are faster at every batch size.
constexpr int kMostTokens = 256;

struct Crew {
  int teams, team_size, mmas;
  bool sparse = false;
};

// With the fewest chunks that the registers allow, and with resident weights if those leave a pipeline.
std::optional<Tactic> best_of(const Problem& problem, int tokens, const Crew& crew, bool paired,
                              const Chip& chip) {
  constexpr int kLeastDepth = 320;
  for (int chunks = static_cast<int>(divide_up(tokens, 128)); tokens >= 32 * chunks || chunks == 1;
       ++chunks) {
    for (const auto& [resident, k] : {std::pair{true, 128}, {true, 64}, {false, 128}, {false, 64}}) {
      const auto chunk = static_cast<int>(round_up(divide_up(tokens, chunks), 16));
      Tactic tactic{tokens, chunk, crew.teams, crew.team_size, crew.mmas, k, resident, paired, crew.sparse};
      if (is_valid(problem, tactic, chip) &&
          resources_of(problem, tactic, chip).stages * k >= std::min(kLeastDepth, problem.input_bytes()))
        return tactic;
    }
  }
  return {};
}

// The separate kernels are chosen for sequences that are twice too long.
bool add_fallback(const Problem& problem, Bindings sizes, const Chip& chip, std::vector<Tactic>& tactics) {
  std::set<std::string> symbols;
  problem.tokens.collect_symbols(symbols);
  for (const std::string& symbol : symbols) sizes[symbol] *= 2;
  const Candidates products = hopper_family().candidates(problem.projection, sizes, chip);
  const Candidates attentions = attention_family().candidates(problem.attending.layer, sizes, chip);
  if (products.tactics.empty() || attentions.tactics.empty()) return false;
  for (Tactic& tactic : tactics)
    tactic.product_tactic = products.tactics[0], tactic.attention_tactic = attentions.tactics[0];
  return true;
}

}  // namespace

std::vector<Tactic> promising_tactics(const Problem& problem, const Bindings& typical, const Chip& chip) {
  const int64_t length = problem.tokens.evaluate(typical), sequences = problem.sequences.evaluate(typical);
  if (length < 1 || length > kMostTokens || sequences < 1) return {};
  const auto tokens = static_cast<int>(round_up(length, problem.tokens.is_constant() ? 16 : 64));
  std::vector<Tactic> tactics;
  const auto add = [&](const Crew& crew, bool paired, int64_t least_rounds, int64_t most_rounds) {
    const std::optional<Tactic> tactic = best_of(problem, tokens, crew, paired, chip);
    if (!tactic || tactic->rows() - tokens >= 64) return;
    const int64_t rounds = divide_up(sequences, walkers_of(problem, *tactic, sequences, chip));
    if (rounds >= least_rounds && rounds <= most_rounds) tactics.push_back(*tactic);
  };
  for (const bool paired : {true, false})
    add({2, 1, tokens > 64 ? 2 : 1, /*sparse=*/true}, paired, 2, INT64_MAX);
  add({1, 1, 1}, false, 1, 1);
  if (tokens > 192) {
    // Two warpgroups that both attend hide too little to win once the chip is full.
    add({1, 2, 2}, false, 1, 1);
  } else {
    // The second serves where the head is too large for the registers of the first.
    const auto [best, other] = tokens <= 64    ? std::pair{Crew{3, 1, 1}, Crew{2, 1, 1}}
                               : tokens <= 128 ? std::pair{Crew{2, 1, 2}, Crew{1, 2, 1}}
                                               : std::pair{Crew{1, 3, 1}, Crew{1, 2, 2}};
    const Crew crew = best_of(problem, tokens, best, false, chip) ? best : other;
    if (crew.teams > 1) add({1, 2, 1}, false, 1, 2);
    add(crew, false, crew.teams > 1 ? 2 : 1, INT64_MAX);
    add(crew, true, 2, INT64_MAX);
  }
  if (tactics.empty() || problem.tokens.is_constant() || add_fallback(problem, typical, chip, tactics))
    return tactics;
  return {};
}

}  // namespace octavo::cuda::qkv
