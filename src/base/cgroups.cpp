#include "base/cgroups.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace octavo {
namespace {

using std::filesystem::path;

struct Mount {
  path group, folder;  // `folder` shows `group` and the groups below it.
  bool unified;        // Version 2.
};

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// The kernel writes a space or a backslash as a backslash and three octal digits.
std::string unescaped(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1))
    text.replace(at, 4, 1, static_cast<char>(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  return text;
}

// Lines are "ID PARENT DEVICE GROUP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS".
std::vector<Mount> cpu_mounts(const path& root) {
  std::vector<Mount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string skipped, group, folder, type, controllers;
    words >> skipped >> skipped >> skipped >> group >> folder;
    while (words && skipped != "-") words >> skipped;
    words >> type >> skipped >> controllers;
    if (type == "cgroup2" || (type == "cgroup" && lists_cpu(controllers)))
      mounts.push_back({unescaped(group), root / path(unescaped(folder)).relative_path(), type == "cgroup2"});
  }
  return mounts;
}

// Lines are "ID:CONTROLLERS:GROUP", and version 2 names no controller.
path own_group(const path& root, bool unified) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id, controllers, group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group))
    if (unified ? controllers.empty() : lists_cpu(controllers)) return group;
  return {};
}

// No limit is "max" in version 2, and -1 in version 1.
void tighten(std::optional<double>& limit, const path& folder, bool unified) {
  double quota = 0, period = 0;
  if (unified) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0 && (!limit || quota / period < *limit)) limit = quota / period;
}

}  // namespace

std::optional<double> processor_quota(const path& root) {
  std::optional<double> limit;
  for (auto [group, folder, unified] : cpu_mounts(root)) {
    tighten(limit, folder, unified);
    for (const path& name : own_group(root, unified).lexically_relative(group)) {
      if (name == "..") break;  // The group is outside what is mounted.
      tighten(limit, folder /= name, unified);
    }
  }
  return limit;
}

}  // namespace octavo
