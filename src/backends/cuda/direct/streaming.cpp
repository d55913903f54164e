#include "backends/cuda/direct/streaming.h"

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

}  // namespace octavo::cuda
