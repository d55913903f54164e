// One arena holds a stage's inner tensors. Lifetimes are fixed by the plan; offsets follow once sizes are
// bound.
#pragma once

#include "plan/plan.h"

namespace octavo {

// Sets `last_use` and `constant` of every input.
void mark_last_uses(Plan& plan);
// Lets a product overwrite its residual, and a normalization its input, if nothing else will read that: the
// cache lines that it writes are then those that it has just fetched.
void overwrite_residuals(Plan& plan);
// Whether its first output lies on an input.
bool works_in_place(const Layer& layer);
// Undoes overwrite_residuals(), so that no tensor shares a storage with a later one.
void stop_overwriting(Plan& plan);

struct Lifetime {
  int storage = kNone;
  int first = kNone, last = kNone;  // Layers; kNone if none uses it.
};

// By storage.
std::vector<Lifetime> lifetimes_of(const Plan& plan);

struct ArenaLayout {
  std::vector<size_t> offsets;  // By storage. Those of tensors that live at the same time do not overlap.
  size_t bytes = 0;
};

// At least `gap` bytes stay unused after each tenant.
ArenaLayout lay_out_arena(const Plan& plan, std::span<const Lifetime> tenants, const Bindings& bindings,
                          int64_t gap = 0);

}  // namespace octavo
