// A GPU's peak rates, from its clocks and the width of its units.
#pragma once

#include "octavo/description.h"

namespace octavo::cuda {

// Dense, at the highest clocks, which a loaded chip does not sustain.
Roofline ratings_of(int ordinal);

}  // namespace octavo::cuda
