#include "backends/cuda/family.h"

#include "base/text.h"

namespace octavo::cuda {

void refuse_tactic(const Layer& layer, const std::string& tactic) {
  refuse(fmt::format("layer {} has no GPU kernel named {}", quote(layer.name), quote(tactic)),
         "build the engine again, without its timing cache");
}

unsigned checked_count(const Layer& layer, int64_t count) {
  constexpr int64_t kLastBlock = 1024;
  if (count > INT32_MAX - kLastBlock)
    refuse(fmt::format("the tensors of layer {} are too large for its GPU kernel", quote(layer.name)),
           "use a smaller batch or input");
  return count;
}

}  // namespace octavo::cuda
