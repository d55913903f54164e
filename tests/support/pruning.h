// Sparse weights for kernel tests.
#pragma once

#include "plan/layer.h"

namespace octavo::testing {

// Leaves up to two of each four weights, in every arrangement. Sets Product::sparse.
void prune(Product& product);

}  // namespace octavo::testing
