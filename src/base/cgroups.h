// The limit that a container or a service manager puts on this process's processor time.
#pragma once

#include <filesystem>
#include <optional>

namespace octavo {

// In processors: the tightest quota of this process's control group and of those above it, in version 1 or 2.
// What cannot be read counts as no limit. `root` is where to look for proc/ and for the mounts that it lists.
std::optional<double> processor_quota(const std::filesystem::path& root = "/");

}  // namespace octavo
