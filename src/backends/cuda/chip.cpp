#include "backends/cuda/chip.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

#include "base/check.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

std::span<const Chip> known_chips() {
  constexpr int kKiB = 1024, kMiB = kKiB * kKiB;
  static const Chip chips[] = {
      {"Tesla T4", 75, 40, 64 * kKiB, 64 * kKiB, 4 * kMiB},
      {"NVIDIA A100-SXM4-80GB", 80, 108, 163 * kKiB, 164 * kKiB, 40 * kMiB},
      {"NVIDIA A10", 86, 72, 99 * kKiB, 100 * kKiB, 6 * kMiB},
      {"Orin", 87, 16, 163 * kKiB, 164 * kKiB, 4 * kMiB},
      {"NVIDIA L4", 89, 58, 99 * kKiB, 100 * kKiB, 48 * kMiB},
      {"NVIDIA H100 80GB HBM3", 90, 132, 227 * kKiB, 228 * kKiB, 50 * kMiB},
      {"NVIDIA B200", 100, 148, 227 * kKiB, 228 * kKiB, 126 * kMiB},
      {"NVIDIA GeForce RTX 5090", 120, 170, 99 * kKiB, 100 * kKiB, 96 * kMiB},
  };
  return chips;
}

// wgmma is on sm_90 alone. Apart from that, kernels use no instruction that came after sm_90.
bool can_pose_as(const Chip& real, int architecture) {
  return architecture == 90 ? real.architecture == 90 : real.architecture >= std::min(architecture, 90);
}

}  // namespace

Chip described_chip(int architecture) {
  std::vector<std::string> known;
  for (const Chip& chip : known_chips()) {
    if (chip.architecture == architecture) return chip;
    known.push_back(fmt::format("cuda:sm_{}", chip.architecture));
  }
  refuse(fmt::format("sm_{} is not a GPU architecture that Octavo knows", architecture),
         "use one of " + join(known, ", "));
}

Chip as_requested(Chip real) {
  const char* requested = std::getenv("OCTAVO_CUDA_AS");
  if (requested == nullptr || *requested == '\0') return real;
  std::vector<std::string> possible;
  for (const Chip& other : known_chips()) {
    if (!can_pose_as(real, other.architecture)) continue;
    const std::string& name = possible.emplace_back(fmt::format("sm_{}", other.architecture));
    if (name != requested) continue;
    if (other.architecture != real.architecture) real.model += " as " + name;
    real.architecture = other.architecture;
    real.shared_bytes_per_block = std::min(real.shared_bytes_per_block, other.shared_bytes_per_block);
    real.shared_bytes_per_multiprocessor =
        std::min(real.shared_bytes_per_multiprocessor, other.shared_bytes_per_multiprocessor);
    return real;
  }
  refuse(fmt::format("OCTAVO_CUDA_AS is {}, and the {} cannot run as that", quote(requested), real.model),
         "unset it, or use one of " + join(possible, ", "));
}

}  // namespace octavo::cuda
