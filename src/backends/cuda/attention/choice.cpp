#include "backends/cuda/attention/choice.h"

#include "backends/cuda/attention/kernels/params.h"

namespace octavo::cuda::attention {
namespace {

// A tactic that the model puts further behind the best than this is not timed.
constexpr double kCostMargin = 1.3;
constexpr int kSplitKeys = 32, kMostSplits = 8;

// At the typical shapes, and at least 1.
struct Sizes {
  int64_t heads, queries, keys;  // `heads` are those of the whole batch.

  int64_t items(const Tactic& tactic) const { return heads * divide_up(queries, tactic.queries()); }
};

// The copy engine cannot step backwards, nor stay on one row.
bool suits_copy_engine(const Layer& layer, const Bindings& typical) {
  return std::all_of(layer.inputs.begin(), layer.inputs.begin() + 3, [&](const Operand& input) {
    const Extents strides = evaluate(input.strides, typical);
    return std::ranges::min(strides) >= 0 && (strides[2] > 0 || input.shape[2] == Dim(1));
  });
}

// Microseconds, fitted to an H100. A step has a latency, and the warpgroups that run beside it lengthen it.
double wgmma_cost(const Problem& problem, const Tactic& tactic, const Sizes& sizes, const Chip& chip) {
  const double head = (problem.depth + problem.width + 128) / 256.0;
  const auto members = static_cast<double>(std::min<int64_t>(tactic.members, divide_up(sizes.queries, 64)));
  const auto round = [&](int teams) {
    const auto step = [&](int keys) { return 0.24 + keys * head * (0.0037 + 0.0024 * teams * members); };
    const int64_t whole = sizes.keys / tactic.keys, rest = sizes.keys % tactic.keys;
    return 0.2 + 0.15 * members + static_cast<double>(whole) * step(tactic.keys) +
           (rest == 0 ? 0 : step(rest > kTailKeys ? tactic.keys : kTailKeys));
  };
  const int64_t items = divide_up(sizes.items(tactic), chip.multiprocessors), full = items / tactic.ways;
  return static_cast<double>(full) * round(tactic.ways) + (items % tactic.ways != 0 ? round(1) : 0);
}

// Each arrangement of warpgroups with its best chunk, cheapest first.
std::vector<Tactic> wgmma_tactics(const Problem& problem, const Sizes& sizes, const Chip& chip) {
  const auto cost = [&](const Tactic& tactic) { return wgmma_cost(problem, tactic, sizes, chip); };
  const int all_keys = static_cast<int>(std::min<int64_t>(round_up(sizes.keys, 16), 208));
  std::vector<Tactic> tactics;
  for (const auto& [teams, size] : {std::pair{1, 1}, {2, 1}, {1, 2}, {1, 3}, {2, 2}, {1, 4}}) {
    if (size > divide_up(sizes.queries, 64)) continue;
    std::vector<Tactic> chunks;
    for (const int keys : {32, 64, 96, 128, all_keys}) {
      Tactic tactic = wgmma_tactic(teams, size, keys, std::clamp(512 / teams / keys, 2, 8));
      // A block with one item keeps no more than that needs, so that its neighbours can start beside it.
      if (sizes.items(tactic) <= int64_t{teams} * chip.multiprocessors)
        tactic.stages = static_cast<int>(std::min<int64_t>(tactic.stages, divide_up(sizes.keys, keys)));
      while (tactic.stages > 2 && !is_valid(problem, tactic, chip)) --tactic.stages;
      if (is_valid(problem, tactic, chip)) chunks.push_back(tactic);
    }
    if (!chunks.empty()) tactics.push_back(std::ranges::min(chunks, {}, cost));
  }
  std::ranges::stable_sort(tactics, {}, cost);
  if (tactics.empty()) return tactics;
  const double limit = kCostMargin * cost(tactics[0]);
  std::erase_if(tactics, [&](const Tactic& tactic) { return cost(tactic) > limit; });
  return tactics;
}

}  // namespace

std::vector<Tactic> promising_tactics(const Problem& problem, const Bindings& typical, const Chip& chip) {
  const Extents q = evaluate(problem.layer.inputs[0].shape, typical),
                k = evaluate(problem.layer.inputs[1].shape, typical);
  const Sizes sizes{std::max<int64_t>(q[0] * q[1], 1), std::max<int64_t>(q[2], 1),
                    std::max<int64_t>(k[2], 1)};
  const bool copied = chip.architecture >= 90 && suits_copy_engine(problem.layer, typical);
  std::vector<Tactic> tactics;
  const auto add = [&](const Tactic& tactic) {
    if (is_valid(problem, tactic, chip) && std::ranges::count(tactics, tactic) == 0)
      tactics.push_back(tactic);
  };
  const std::vector<Tactic> wgmma = copied ? wgmma_tactics(problem, sizes, chip) : std::vector<Tactic>{};
  // Splitting the keys wins where there are very few queries, as in decoding, or many keys and idle SMs.
  const bool idle = sizes.heads * divide_up(sizes.queries, 16) <= chip.multiprocessors;
  if (sizes.queries > 16 && !(idle && sizes.keys > kMostSplits * kSplitKeys))
    std::ranges::for_each(wgmma, add);
  const int splits = static_cast<int>(std::min<int64_t>(divide_up(sizes.keys, kSplitKeys), kMostSplits));
  for (const int ways : {splits, std::min(splits, kMostSplits / 2)}) {
    const Tactic split = mma_tactic(1, 16, ways, kSplitKeys, copied);
    if (sizes.queries <= 16 || sizes.items(split) <= int64_t{2} * chip.multiprocessors) add(split);
  }
  std::ranges::for_each(wgmma, add);
  add(mma_tactic(4, 16, 1, 64, copied));
  if (wgmma.empty())
    for (const auto& [rows, keys] : {std::pair{32, 64}, {32, 32}, {16, 32}})
      add(mma_tactic(4, rows, 1, keys, copied));
  // The widest heads leave room for few keys, and on sm_75 for few queries.
  for (const int warps : {4, 2})
    if (tactics.empty()) add(mma_tactic(warps, 16, 1, 16, copied));
  if (tactics.empty()) add(simt_tactic());
  return tactics;
}

}  // namespace octavo::cuda::attention
