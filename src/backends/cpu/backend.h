// The CPU back end.
#pragma once

#include "plan/backend.h"

namespace octavo {

// `threads` is 0 for all that are available.
std::shared_ptr<Backend> make_cpu_backend(int threads);

}  // namespace octavo
