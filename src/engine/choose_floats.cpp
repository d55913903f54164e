#include "engine/choose_floats.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace octavo {
namespace {

// Layers are given back to INT8 until this many in a row turn out to be needed.
constexpr int kMostMisses = 8;

double largest(const std::vector<double>& values) { return values.empty() ? 0 : std::ranges::max(values); }

std::vector<double> total_noise(const std::vector<FloatCandidate>& candidates,
                                const std::vector<size_t>& indices) {
  std::vector<double> totals(candidates[0].noise.size());
  for (const size_t index : indices)
    for (size_t output = 0; output < totals.size(); ++output)
      totals[output] += candidates[index].noise[output];
  return totals;
}

// Each is the one that removes the most excess noise for its cost. Noise below the goal does not count, so
// that a dear layer is not taken where a cheap one would do. Past the goal, a stricter one takes its place.
std::vector<size_t> greedy_order(const std::vector<FloatCandidate>& candidates, double reduction) {
  std::vector<size_t> order, left(candidates.size());
  std::iota(left.begin(), left.end(), 0);
  double goal = largest(total_noise(candidates, left)) / reduction;
  while (!left.empty()) {
    const std::vector<double> totals = total_noise(candidates, left);
    if (largest(totals) <= goal) goal = largest(totals) / 2;
    const auto best = std::ranges::max_element(left, {}, [&](size_t index) {
      double gain = 0;
      for (size_t output = 0; output < totals.size(); ++output)
        gain += std::clamp(totals[output] - goal, 0.0, candidates[index].noise[output]);
      return gain / candidates[index].cost;
    });
    order.push_back(*best);
    left.erase(best);
  }
  return order;
}

}  // namespace

FloatChoice choose_floats(const std::vector<FloatCandidate>& candidates, double reduction,
                          const std::function<bool(const FloatChoice&)>& passes) {
  std::vector<size_t> order = greedy_order(candidates, reduction);
  const auto first = [&](size_t count) {
    FloatChoice choice(candidates.size());
    for (size_t i = 0; i < count; ++i) choice[order[i]] = true;
    return choice;
  };
  std::set<FloatChoice> failures{first(0)};
  const auto tried = [&](const FloatChoice& choice) {
    if (!failures.contains(choice) && passes(choice)) return true;
    failures.insert(choice);
    return false;
  };

  size_t too_few = 0, enough = order.size();
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    (tried(first(middle)) ? enough : too_few) = middle;
  }
  FloatChoice choice = first(enough);

  // A late layer may have made earlier ones needless.
  order.resize(enough);
  std::ranges::stable_sort(
      order, {}, [&](size_t index) { return largest(candidates[index].noise) / candidates[index].cost; });
  int misses = 0;
  for (auto index = order.begin(); index != order.end() && misses < kMostMisses; ++index) {
    choice[*index] = false;
    const bool needed = !tried(choice);
    choice[*index] = needed;
    misses = needed ? misses + 1 : 0;
  }
  return choice;
}

}  // namespace octavo
