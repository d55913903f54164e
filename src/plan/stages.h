// A size that the data decides is known only once the layer that finds it has run. So a plan runs in stages:
// each ends with the layers that find sizes, and each layer lies in the first stage that knows its own.
#pragma once

#include "plan/lanes.h"
#include "plan/memory.h"

namespace octavo {

bool finds_sizes(const Layer& layer);
// Such a layer whose output is a view of its first input.
bool finds_only_sizes(const Layer& layer);
// Such a layer that cuts a padded result to its count.
bool trims(const Layer& layer);
// Whether the output's size is one that its own layer finds.
bool has_found_size(const Layer& layer, const Operand& output);
bool has_stages(const Plan& plan);

// Raises the guesses in Plan::typical that are too small for the graph, and adds one for each found size.
void guess_found_sizes(const Graph& graph, Plan& plan);
// `bindings`, with those guesses.
Bindings with_typical_found_sizes(const Plan& plan, Bindings bindings);
// Sets each layer's stage and sorts them by it. No layer may work in place yet.
void assign_stages(Plan& plan);

// What running a stage needs to know of it, at any sizes.
struct Stage {
  size_t first = 0, end = 0;       // Layers.
  std::vector<std::string> sizes;  // The found ones that it depends on.
  // Those of the plan's that can be checked now and not before, but for the first stage's.
  std::vector<size_t> assumptions;
  // Stages that are never needed at the same time share an arena.
  size_t arena = 0;
  std::vector<Lifetime> tenants;  // The storages in its arena.
  // These list storages, in ascending order.
  std::vector<int> borrowed;  // Those that lie elsewhere, at addresses that may change.
  std::vector<int> lent;      // The tenants that later stages borrow.
  std::vector<int> sized;     // The plan's outputs whose found sizes are known from now on.
  // The borrowed ones that hold a few integers, such as a count, for host layers alone. They lie where the
  // host can read them, since fetching even one byte from a GPU takes as long as several small kernels.
  std::vector<int> messages;
};

constexpr int64_t kMostMessageBytes = 64;

std::vector<Stage> stages_of(const Plan& plan);

// The first of the trims that end the plan, or the number of its layers. Only the outputs' shapes depend on
// those, so a launch need not wait for their counts.
size_t first_closing_layer(const Plan& plan, std::span<const Stage> stages);

// By output of the plan: whether one of its layers finds a size of that.
std::vector<bool> found_outputs(const Plan& plan);

// Refuses found sizes that the stage cannot work with.
void check_found_sizes(const Plan& plan, const Stage& stage, const Bindings& bindings);

}  // namespace octavo
