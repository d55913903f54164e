#include "backends/cuda/chip.h"

#include "base/check.h"
#include "base/text.h"

namespace octavo::cuda {

Chip described_chip(int architecture) {
  constexpr int kKiB = 1024, kMiB = kKiB * kKiB;
  const Chip chips[] = {
      {"Tesla T4", 75, 40, 64 * kKiB, 64 * kKiB, 4 * kMiB},
      {"NVIDIA A100-SXM4-80GB", 80, 108, 163 * kKiB, 164 * kKiB, 40 * kMiB},
      {"NVIDIA A10", 86, 72, 99 * kKiB, 100 * kKiB, 6 * kMiB},
      {"Orin", 87, 16, 163 * kKiB, 164 * kKiB, 4 * kMiB},
      {"NVIDIA L4", 89, 58, 99 * kKiB, 100 * kKiB, 48 * kMiB},
      {"NVIDIA H100 80GB HBM3", 90, 132, 227 * kKiB, 228 * kKiB, 50 * kMiB},
      {"NVIDIA B200", 100, 148, 227 * kKiB, 228 * kKiB, 126 * kMiB},
      {"NVIDIA GeForce RTX 5090", 120, 170, 99 * kKiB, 100 * kKiB, 96 * kMiB},
  };
  std::vector<std::string> known;
  for (const Chip& chip : chips) {
    if (chip.architecture == architecture) return chip;
    known.push_back(fmt::format("cuda:sm_{}", chip.architecture));
  }
  refuse(fmt::format("sm_{} is not a GPU architecture that Octavo knows", architecture),
         "use one of " + join(known, ", "));
}

}  // namespace octavo::cuda
