#include "plan/fusion.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "plan/chain.h"
#include "plan/memory.h"
#include "plan/sampling.h"

namespace octavo {
namespace {

constexpr size_t kMostLinks = 4;

// A lookup reports its faults under its own name.
bool can_be_a_link(const Layer& layer) {
  return needs_kernel(layer) && !layer.keep_apart && layer.as<Lookup>() == nullptr &&
         layer.as<Packing>() == nullptr && layer.as<NodeCall>() == nullptr;
}

bool stays_on_chip(const Layer& chain, int storage) {
  const auto writes = [&](const Layer& layer) {
    return std::ranges::count(layer.outputs, storage, &Operand::storage) > 0;
  };
  return !writes(chain) && std::ranges::any_of(chain.as<Chain>()->links, writes);
}

std::vector<size_t> last_readers(const Plan& plan) {
  std::vector<size_t> readers(plan.storages.size());
  for (size_t i = 0; i < plan.layers.size(); ++i)
    if (plan.layers[i].as<Alias>() == nullptr)
      for (const Operand& input : plan.layers[i].inputs) readers[input.storage] = i;
  return readers;
}

// For a tensor that a link before the last writes, and that only one layer after the chain reads.
std::optional<Layer> sampler_after(const Plan& plan, const std::vector<Layer>& links, size_t last,
                                   const std::vector<size_t>& readers) {
  for (size_t link = 0; link + 1 < links.size(); ++link) {
    const Operand& written = links[link].outputs[0];
    const size_t reader = readers[written.storage];
    if (reader <= last || plan.storages[written.storage].kind != Storage::Kind::kArena) continue;
    const auto touches = [&](const Layer& layer) {
      return std::ranges::count(layer.inputs, written.storage, &Operand::storage) > 0 ||
             std::ranges::count(layer.outputs, written.storage, &Operand::storage) > 0;
    };
    std::optional<Layer> sampler = make_sampler(written, plan.layers[reader]);
    if (sampler && std::none_of(&plan.layers[last + 1], &plan.layers[reader], touches)) return sampler;
  }
  return {};
}

}  // namespace

std::vector<Fusion> find_fusions(const Plan& given, const Backend& backend) {
  Plan plan = given;
  stop_overwriting(plan);
  const std::vector<size_t> readers = last_readers(plan);
  std::vector<Fusion> fusions;
  std::vector<size_t> run;
  for (size_t last = 0; last < plan.layers.size(); ++last) {
    if (plan.layers[last].as<Alias>() != nullptr) continue;
    if (!can_be_a_link(plan.layers[last])) {
      run.clear();
      continue;
    }
    if (run.size() == kMostLinks) run.erase(run.begin());
    run.push_back(last);
    for (size_t start = 0; start + 1 < run.size(); ++start) {
      std::vector<Layer> links;
      for (size_t i = start; i < run.size(); ++i) links.push_back(plan.layers[run[i]]);
      const auto offer = [&](int sampled) {
        std::optional<Layer> chain = make_chain(links, [&](size_t link, size_t output) {
          const int storage = links[link].outputs[output].storage;
          return plan.storages[storage].kind != Storage::Kind::kArena ||
                 (readers[storage] > last && storage != sampled);
        });
        if (!chain) return false;
        const std::vector<std::string> tactics = backend.candidates(*chain, plan.typical).tactics;
        if (tactics.empty()) return false;
        chain->tactic = tactics[0];
        std::string key = "gain " + timing_key(*chain, plan.typical, backend);
        fusions.push_back({run[start], last, std::move(*chain), std::move(key)});
        return true;
      };
      if (std::optional<Layer> sampler = sampler_after(plan, links, last, readers)) {
        links.push_back(*sampler);
        if (offer(sampler->outputs[0].storage)) continue;
        links.pop_back();
      }
      offer(kNone);
    }
  }
  return fusions;
}

// Whole nanoseconds read back exactly, so a load chooses what the build chose.
std::optional<double> gain_of(const Fusion& fusion, const TimingCache& cache) {
  const auto found = cache.find(fusion.key);
  if (found == cache.end()) return {};
  const std::string& text = found->second;
  int64_t nanoseconds = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), nanoseconds).ec != std::errc()) return {};
  return static_cast<double>(nanoseconds) / 1e6;
}

void record_gain(const Fusion& fusion, double ms, TimingCache& cache) {
  cache[fusion.key] = std::to_string(std::llround(ms * 1e6));
}

std::vector<const Fusion*> best_fusions(std::span<const Fusion> fusions, const TimingCache& cache) {
  // For the layers before each place: the most that can be saved, and the fusion that ends there if one does.
  struct Best {
    double gain = 0;
    const Fusion* ending = nullptr;
  };
  std::vector<Best> best(1);
  for (const Fusion& fusion : fusions) {
    best.resize(fusion.last + 2, {best.back().gain});
    const double own = gain_of(fusion, cache).value_or(0), gain = best[fusion.first].gain + own;
    if (own > 0 && gain > best.back().gain) best.back() = {gain, &fusion};
  }
  std::vector<const Fusion*> chosen;
  for (size_t place = best.size() - 1; place > 0;) {
    const Fusion* ending = best[place].ending;
    if (ending != nullptr) chosen.push_back(ending);
    place = ending != nullptr ? ending->first : place - 1;
  }
  std::ranges::reverse(chosen);
  return chosen;
}

std::vector<size_t> fuse(Plan& plan, std::span<const Fusion* const> chosen) {
  // This numbers the storages as it did for find_fusions().
  stop_overwriting(plan);
  std::vector<Layer> layers;
  std::vector<size_t> places;
  auto next = chosen.begin();
  size_t chain = 0;
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    if (next != chosen.end() && i > (*next)->last) ++next;
    const Layer& layer = plan.layers[i];
    const bool among = next != chosen.end() && i >= (*next)->first;
    const bool inner_view =
        among && !needs_kernel(layer) && stays_on_chip((*next)->layer, layer.outputs[0].storage);
    const bool inside = among && (needs_kernel(layer) || inner_view);
    if (inner_view) std::ranges::copy(layer.nodes, std::back_inserter(layers[chain].nodes));
    if (inside && i == (*next)->first) {
      chain = layers.size();
      layers.push_back((*next)->layer);
    }
    places.push_back(inside ? chain : layers.size());
    if (!inside) layers.push_back(std::move(plan.layers[i]));
  }
  plan.layers = std::move(layers);
  mark_last_uses(plan);
  overwrite_residuals(plan);
  return places;
}

void apply_fusions(Plan& plan, std::span<const Fusion> fusions, const TimingCache& cache) {
  const std::vector<const Fusion*> chosen = best_fusions(fusions, cache);
  for (const Fusion* fusion : chosen) plan.decisions[fusion->key] = cache.at(fusion->key);
  if (!chosen.empty()) fuse(plan, chosen);
}

}  // namespace octavo
