// Compiled kernels on disk, shared by any number of processes. Trouble with the cache costs only time.
#pragma once

#include <functional>
#include <string>

#include "octavo/options.h"

namespace octavo::cuda {

// The entry of that name, or else what `compile` gives, which becomes the entry. `name` covers all that the
// code depends on. May be called from several threads at once.
std::string cached_kernel(const std::string& name, const std::function<std::string()>& compile);

// One warning if an entry was damaged or could not be written since the last call.
void warn_of_kernel_cache(const Observer& observer);

}  // namespace octavo::cuda
