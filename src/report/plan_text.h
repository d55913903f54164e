// A plan, for people.
#pragma once

#include "octavo/description.h"

namespace octavo {

// A few lines: the INT8 share, what stayed float and why, accuracy, reformats, size.
std::string summary_text(const Description& engine);

// The inputs and outputs, a row for each layer, the reasons, and the summary.
std::string plan_text(const Description& engine);

}  // namespace octavo
