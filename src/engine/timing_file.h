// The --timing-cache file. It only saves time, so trouble with it does not stop a build.
#pragma once

#include <filesystem>

#include "plan/timing_cache.h"

namespace octavo {

// Empty if the file is missing, empty or damaged. Refuses some other kind of file, which would be
// overwritten.
TimingCache read_timing_file(const std::filesystem::path& path, const Observer& observer = {});

// Adds to what the file holds by now, which other builds may have extended.
void extend_timing_file(const std::filesystem::path& path, const TimingCache& cache,
                        const Observer& observer = {});

}  // namespace octavo
