// An engine's times, for people.
#pragma once

#include "report/timings.h"

namespace octavo {

std::string timings_text(const Timings& timings);

}  // namespace octavo
