#include "backends/cuda/driver.h"

#include <dlfcn.h>

#include "base/check.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

struct Library {
  Driver functions;
  std::string problem;
};

std::string describe(const Driver& functions, int status) {
  const char* text = nullptr;
  functions.error_string.unchecked(status, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", status);
}

std::string open_driver(Driver& functions) {
  void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return "the NVIDIA driver (libcuda.so.1) is not installed";
  const char* missing = nullptr;
  const auto find = [&](auto& function) {
    function.unchecked = reinterpret_cast<decltype(function.unchecked)>(dlsym(handle, function.symbol));
    if (function.unchecked == nullptr) missing = function.symbol;
  };
#define OCTAVO_FIND(name, ...) find(functions.name);
  OCTAVO_DRIVER_FUNCTIONS(OCTAVO_FIND)
#undef OCTAVO_FIND
  if (missing != nullptr) return fmt::format("the NVIDIA driver is older than CUDA 12: it lacks {}", missing);
  const int status = functions.init.unchecked(0);
  return status == 0 ? "" : "the NVIDIA driver does not start: " + describe(functions, status);
}

const Library& library() {
  static const Library instance = [] {
    Library opened;
    opened.problem = open_driver(opened.functions);
    return opened;
  }();
  return instance;
}

}  // namespace

void driver_failed(const char* symbol, int status) {
  throw Error(fmt::format("the GPU failed in {}: {}", symbol, describe(driver(), status)),
              status == kOutOfMemory ? "free some of the GPU's memory, or use a smaller batch" : "");
}

const std::string& why_no_driver() { return library().problem; }

const Driver& driver() {
  check(why_no_driver().empty(), "the CUDA driver was used without being open");
  return library().functions;
}

}  // namespace octavo::cuda
