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
  int real_architecture =
      architecture;  // What code is compiled for. It differs if the chip poses as another.

  // Whether a kernel may start before the previous one has ended: programmatic dependent launch.
  bool overlaps_kernels() const { return architecture >= 90; }
};

// A common chip of this architecture. Refuses one that it does not know.
Chip described_chip(int architecture);

// The chip, but with the instructions and the shared memory of the architecture that OCTAVO_CUDA_AS names, if
// that is set. So one GPU can test the kernels of others. Refuses an architecture whose instructions it
// lacks.
Chip as_requested(Chip real);

}  // namespace octavo::cuda
