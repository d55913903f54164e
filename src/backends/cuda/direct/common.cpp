#include "backends/cuda/direct/common.h"

#include "base/text.h"

namespace octavo::cuda {
namespace {

constexpr std::string_view kLargeCache = " l1";

std::string without_suffix(const std::string& tactic) {
  return tactic.substr(0, tactic.size() - (tactic.ends_with(kLargeCache) ? kLargeCache.size() : 0));
}

int64_t bytes_of(const Operand& operand, const Bindings& bindings) {
  return element_count(evaluate(operand.shape, bindings)) * static_cast<int64_t>(size_of(operand.dtype));
}

}  // namespace

bool streams_much(const Layer& layer, const Bindings& typical, const Chip& chip) {
  constexpr int64_t kShortBytesPerMultiprocessor = 32 << 10;
  // A Lookup reads as much of its table as it writes.
  const Operand& read = layer.as<Lookup>() != nullptr ? layer.outputs[0] : layer.inputs[0];
  const int64_t bytes = bytes_of(read, typical) + bytes_of(layer.outputs[0], typical);
  return !chip.overlaps_kernels() || bytes > kShortBytesPerMultiprocessor * chip.multiprocessors;
}

Candidates StreamingFamily::candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const {
  Candidates listed = list(layer, typical, chip);
  if (!listed.tactics.empty() && streams_much(layer, typical, chip))
    for (std::string& tactic : listed.tactics) tactic += kLargeCache;
  return listed;
}

std::vector<Source> StreamingFamily::sources(const Layer& layer, const std::string& tactic,
                                             const Chip& /*chip*/) const {
  Source only = source(layer, without_suffix(tactic));
  only.prefers_cache = tactic.ends_with(kLargeCache);
  return {only};
}

std::unique_ptr<CudaKernel> StreamingFamily::prepare(const Layer& layer, const std::string& tactic,
                                                     std::vector<Function> functions,
                                                     const Device& device) const {
  return make(layer, without_suffix(tactic), std::move(functions[0]), device);
}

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

unsigned checked_count(const Layer& layer, int64_t count) {
  constexpr int64_t kLastBlock = 1024;
  if (count > INT32_MAX - kLastBlock)
    refuse(fmt::format("the tensors of layer {} are too large for its GPU kernel", quote(layer.name)),
           "use a smaller batch or input");
  return count;
}

}  // namespace octavo::cuda
