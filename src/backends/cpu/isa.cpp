#include "backends/cpu/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <cstring>

namespace octavo::cpu {

Isa host_isa() {
#ifdef __x86_64__
  // Every processor with these three has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return Isa::kPortable;
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return Isa::kAvx2;
  return __builtin_cpu_supports("avx512vnni") ? Isa::kVnni : Isa::kAvx512;
#else
  return Isa::kPortable;
#endif
}

const char* isa_name(Isa isa) {
  switch (isa) {
    case Isa::kAvx2:
      return "avx2";
    case Isa::kAvx512:
      return "avx512";
    case Isa::kVnni:
      return "vnni";
    case Isa::kPortable:
      break;
  }
  return "portable";
}

std::string processor_name() {
  std::string name = "unknown processor";
#ifdef __x86_64__
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  unsigned words[3][4] = {};
  for (unsigned i = 0; i < 3; ++i)
    __get_cpuid(kFirstBrandLeaf + i, &words[i][0], &words[i][1], &words[i][2], &words[i][3]);
  const char* brand = reinterpret_cast<const char*>(words);
  name.assign(brand, strnlen(brand, sizeof words));
  name.erase(name.find_last_not_of(' ') + 1);
  // Virtual machines often give one name to several generations.
  if (__get_cpuid(1, &words[0][0], &words[0][1], &words[0][2], &words[0][3]))
    name += " (signature " + std::to_string(words[0][0]) + ")";
#endif
  return name;
}

}  // namespace octavo::cpu
