#include "backends/cpu/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>

#include <fstream>
#endif

#include <cstring>

namespace octavo::cpu {

namespace {

#ifdef __x86_64__
// Linux gives a process the tiles only on request, since they make its signal frames 8 KiB larger.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

// Not every compiler's __builtin_cpu_supports knows the newer features.
struct ExtendedFeatures {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit ExtendedFeatures(unsigned subleaf) { __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx); }
};
#endif

bool is_supported(Isa isa) {
  switch (isa) {
#ifdef __x86_64__
    case Isa::kAvx2:  // Every processor with these three has F16C too.
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi2");
    case Isa::kAvxVnni:
      return is_supported(Isa::kAvx2) && (ExtendedFeatures(1).eax >> 4 & 1) != 0;
    case Isa::kAvx512:
      return is_supported(Isa::kAvx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl");
    case Isa::kVnni:
      return is_supported(Isa::kAvx512) && __builtin_cpu_supports("avx512vnni");
    case Isa::kAmx:  // Bits 24 and 25 are AMX-TILE and AMX-INT8.
      return is_supported(Isa::kVnni) && __builtin_cpu_supports("avx512vbmi") &&
             (ExtendedFeatures(0).edx >> 24 & 3) == 3 && may_use_tiles();
#elif defined(__aarch64__)
    case Isa::kNeon:
      return true;
    case Isa::kDotprod:
      return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
    default:
      return isa == Isa::kPortable;
  }
}

}  // namespace

Isa host_isa(Isa highest) {
  while (!is_supported(highest)) highest = static_cast<Isa>(static_cast<int>(highest) - 1);
  return highest;
}

const char* isa_name(Isa isa) {
  switch (isa) {
    case Isa::kNeon:
      return "neon";
    case Isa::kDotprod:
      return "dotprod";
    case Isa::kAvx2:
      return "avx2";
    case Isa::kAvxVnni:
      return "avxvnni";
    case Isa::kAvx512:
      return "avx512";
    case Isa::kVnni:
      return "vnni";
    case Isa::kAmx:
      return "amx";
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
#elif defined(__aarch64__)
  // Arm's cores have only a number. Asking the one at hand would give several where big and little are mixed.
  std::string number;
  if (std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> number)
    name = "aarch64 (MIDR " + number + ")";
#endif
  return name;
}

}  // namespace octavo::cpu
