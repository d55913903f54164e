#include "backends/cuda/driver.h"

#include <dlfcn.h>

#include "backends/cuda/diagnosis.h"
#include "base/check.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

constexpr const char* kMemoryRemedy =
    "free some of the GPU's memory (nvidia-smi lists what holds it), use a smaller batch or shape, or pass "
    "--device cpu";

struct Library {
  Driver functions;
  int (*memory_info)(size_t* free, size_t* total) = nullptr;  // Only for messages, so it may be missing.
  bool lacks_gpu = true;
  std::string problem;
};

std::string describe(const Driver& functions, int status) {
  const char* text = nullptr;
  functions.error_string.unchecked(status, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", status);
}

std::string open_driver(Library& opened) {
  constexpr int kStubLibrary = 34, kNoDevice = 100, kOldestVersion = 12000;
  Driver& functions = opened.functions;
  void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return "the NVIDIA driver (libcuda.so.1) is not installed";
  opened.lacks_gpu = false;
  opened.memory_info = reinterpret_cast<decltype(opened.memory_info)>(dlsym(handle, "cuMemGetInfo_v2"));
  const char* missing = nullptr;
  const auto find = [&](auto& function) {
    function.unchecked = reinterpret_cast<decltype(function.unchecked)>(dlsym(handle, function.symbol));
    if (function.unchecked == nullptr) missing = function.symbol;
  };
#define OCTAVO_FIND(name, ...) find(functions.name);
  OCTAVO_DRIVER_FUNCTIONS(OCTAVO_FIND)
#undef OCTAVO_FIND
  int version = 0;
  if (functions.version.unchecked != nullptr && functions.version.unchecked(&version) == 0 &&
      version < kOldestVersion)
    return fmt::format("the NVIDIA driver is for CUDA {}.{}, and Octavo needs one for CUDA 12 or later",
                       version / 1000, version % 1000 / 10);
  if (missing != nullptr) return fmt::format("the NVIDIA driver is older than CUDA 12: it lacks {}", missing);
  const int status = functions.init.unchecked(0);
  opened.lacks_gpu = status == kStubLibrary || status == kNoDevice;
  return status == 0 ? "" : "the NVIDIA driver does not start: " + describe(functions, status);
}

const Library& library() {
  static const Library instance = [] {
    Library opened;
    opened.problem = open_driver(opened);
    return opened;
  }();
  return instance;
}

}  // namespace

void driver_failed(const char* symbol, int status) {
  constexpr int kInvalidImage = 200, kNoBinaryForGpu = 209;
  const bool foreign_code = status == kInvalidImage || status == kNoBinaryForGpu;
  throw Error(fmt::format("the GPU failed in {}: {}", symbol, describe(driver(), status)),
              status == kOutOfMemory ? kMemoryRemedy
              : foreign_code
                  ? "update the NVIDIA driver, or name an NVRTC of its CUDA version in OCTAVO_NVRTC"
                  : "");
}

void gpu_memory_failed(size_t wanted_bytes) {
  const auto mebibytes = [](size_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  const std::string wanted = mebibytes(wanted_bytes) < 1 ? fmt::format("{} bytes", wanted_bytes)
                                                         : fmt::format("{:.2f} MiB", mebibytes(wanted_bytes));
  std::string cause = fmt::format("the GPU is out of memory: another {} were needed", wanted);
  if (size_t free = 0, total = 0;
      library().memory_info != nullptr && library().memory_info(&free, &total) == 0)
    cause += fmt::format(", and {:.2f} of its {:.0f} MiB are free", mebibytes(free), mebibytes(total));
  throw Error(cause, kMemoryRemedy);
}

bool machine_lacks_gpu() {
  int count = 0;
  return library().lacks_gpu ||
         (why_no_driver().empty() && driver().device_count.unchecked(&count) == 0 && count == 0);
}

const std::string& why_no_driver() { return library().problem; }

const Driver& driver() {
  check(why_no_driver().empty(), "the CUDA driver was used without being open");
  return library().functions;
}

}  // namespace octavo::cuda
