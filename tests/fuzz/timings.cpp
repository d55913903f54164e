#include "base/check.h"
#include "engine/timing_file.h"
#include "fuzz/targets.h"

namespace octavo::fuzz {

void fuzz_timings(std::string_view bytes) {
  const std::filesystem::path path = scratch_file("timings", sealed(bytes, "OCTAVO-T"));
  TimingCache cache = read_timing_file(path);
  if (cache.empty()) return;
  extend_timing_file(path, {{"key", "tactic"}});
  cache["key"] = "tactic";
  check(read_timing_file(path) == cache, "extending a timing cache changed its entries");
}

}  // namespace octavo::fuzz
