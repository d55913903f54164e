// A device's name, taken apart.
#pragma once

#include <string_view>

namespace octavo {

struct DeviceName {
  enum class Kind { kAuto, kCpu, kGpu, kArchitecture };
  Kind kind = Kind::kAuto;
  int number = 0;  // A GPU's ordinal, or the 90 of sm_90.
};

// Refuses all but "auto", "cpu", "cuda", "cuda:N" and "cuda:sm_XY".
DeviceName parse_device_name(std::string_view name);

}  // namespace octavo
