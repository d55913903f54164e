#include "runtime/devices.h"

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/diagnosis.h"
#include "backends/cuda/nvrtc.h"
#include "base/text.h"
#include "runtime/device_name.h"

namespace octavo {

std::shared_ptr<Backend> open_backend(const std::string& device, int threads, const Observer& observer,
                                      const std::string& compiled_for) {
  const auto [kind, number] = parse_device_name(device);
  if (kind == DeviceName::Kind::kGpu) return make_cuda_backend(number);
  if (kind == DeviceName::Kind::kArchitecture) return make_cuda_backend_for(number);
  if (kind == DeviceName::Kind::kAuto) {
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
  return make_cpu_backend(threads);
}

}  // namespace octavo
