// What listing and compiling kernels need to know of a GPU, which need not be present.
#pragma once

#include <string>

namespace octavo::cuda {

constexpr int kOldestArchitecture = 75;

struct Chip {
  std::string model;
  int architecture = 0;  // 90 for sm_90.
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  // The most that a block may ask for.
  int shared_bytes_per_multiprocessor = 0;
  int l2_bytes = 0;

  // Whether a kernel may start before the previous one has ended: programmatic dependent launch.
  bool overlaps_kernels() const { return architecture >= 90; }
};

// A common chip of this architecture. Refuses one that it does not know.
Chip described_chip(int architecture);

}  // namespace octavo::cuda
