// 2:4 sparsity: at most two of every four successive weights along a product's input channels are not zero.
// The planner only finds the pattern. It never prunes.
#pragma once

#include "plan/plan.h"

namespace octavo {

// Sets Product::sparse wherever the weights have the pattern.
void mark_sparse_products(Plan& plan);

// Of a Product in a plan that has been marked. `kernel` is the same layer, or the chain of which it is a
// link.
Sparsity sparsity_of(const Layer& layer, const Layer& kernel, const Backend& backend,
                     const Bindings& typical);

}  // namespace octavo
