#include "runtime/devices.h"

#include <charconv>

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/diagnosis.h"
#include "backends/cuda/nvrtc.h"
#include "base/text.h"

namespace octavo {
namespace {

// The number that makes up the rest of `text`. Architectures are also written with a letter: sm_90a.
std::optional<int> number_after(std::string_view text, std::string_view prefix,
                                std::string_view suffix = {}) {
  if (!text.starts_with(prefix)) return {};
  int number = 0;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  const std::string_view rest = text.substr(end - text.data());
  return error == std::errc() && number >= 0 && (rest.empty() || rest == suffix) ? std::optional(number)
                                                                                 : std::nullopt;
}

}  // namespace

std::shared_ptr<Backend> open_backend(const std::string& device, int threads, const Observer& observer,
                                      const std::string& compiled_for) {
  if (device == "auto") {
    const std::string why_not = why_no_gpu(0);
    if (why_not.empty()) {
      std::shared_ptr<Backend> gpu = make_cuda_backend(0);
      if (gpu->traits().name == compiled_for || cuda::why_no_nvrtc().empty()) return gpu;
      warn(observer,
           "running on the CPU, since the GPU's kernels cannot be compiled: " + cuda::why_no_nvrtc());
    } else {
      (cuda::machine_lacks_gpu() ? detail : warn)(observer, "running on the CPU: " + why_not);
    }
  }
  if (device == "auto" || device == "cpu") return make_cpu_backend(threads);
  if (device == "cuda") return make_cuda_backend(0);
  if (const auto ordinal = number_after(device, "cuda:")) return make_cuda_backend(*ordinal);
  if (const auto architecture = number_after(device, "cuda:sm_", "a"))
    return make_cuda_backend_for(*architecture);
  refuse("there is no device " + quote(device), "use auto, cpu, cuda, cuda:N or cuda:sm_XY");
}

}  // namespace octavo
