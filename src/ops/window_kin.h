// The operators with windows that are neither plain pools nor plain convolutions.
#pragma once

#include "ops/catalog.h"

namespace octavo {

void define_col2im(Catalog& catalog);
void define_spelled_windows(Catalog& catalog);

}  // namespace octavo
