#include "backends/cuda/config.h"

#include "base/text.h"

namespace octavo::cuda {

Source instantiate(const Instance& instance) {
  return {instance.entry,
          fmt::format(
              "#include \"backends/cuda/direct/{1}.cuh\"\nusing namespace octavo;\n"
              "using namespace octavo::cuda;\nstruct Config {{\n{4}{6}}};\n{5}"
              "extern \"C\" __global__ void __launch_bounds__({3}{7}) {0}(const __grid_constant__ {2} p) {{\n"
              "  run_{0}<Config, Steps>(p);\n}}\n",
              instance.entry, instance.header, instance.params, instance.threads, instance.config,
              instance.steps, constant("kThreads", instance.threads),
              instance.resident_blocks > 0 ? fmt::format(", {}", instance.resident_blocks) : "")};
}

std::string constant(std::string_view name, int64_t value) {
  return fmt::format("  static constexpr int {} = {};\n", name, value);
}

std::string constants(std::string_view name, const std::vector<int>& values) {
  std::string list;
  for (const int value : values) list += fmt::format("{}, ", value);
  // The last element keeps the array from being empty.
  return fmt::format("  static constexpr int {}[] = {{{}0}};\n", name, list);
}

std::string type_alias(std::string_view name, std::string_view type) {
  return fmt::format("  using {} = {};\n", name, type);
}

}  // namespace octavo::cuda
