// libFuzzer's entry point, for the function that TARGET names.
#include <cstdint>

#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace octavo::fuzz;
  accepts([&] { TARGET({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
