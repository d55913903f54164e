// Arguments of the kernels that walk tensors of any strides: maps and resampling.
#pragma once

#include "backends/cuda/params.h"

namespace octavo::cuda {

// How an operand lies along the axis on which each thread takes a run of elements.
enum Access { kContiguous, kBroadcast, kStrided };

// A thread's number is split into one index for each loop, the fastest first. Loop 0 counts runs. So does
// loop 2 if the walk is interleaved, in which case loop 1 lies between them.
struct Loops {
  static constexpr int kMost = 9;
  Divisor extents[kMost];
  long long length;  // Of the runs' axis.
  unsigned threads;
  bool reverse;
};

struct Walked {
  void* data;
  long long strides[Loops::kMost];  // For each loop. That of loop 0 is from element to element.
  bool aligned;                     // Every run starts at a multiple of its size, or of 16 bytes.
};

struct MapParams {
  static constexpr int kMostLoads = 24;
  Loops loops;
  Quantizer quantizers[2];
  StepConstants constants;
  Walked stores[2], loads[kMostLoads];
};

struct ResampleParams {
  struct Table {
    const int* positions;
    const float* weights;
    long long stride;
  };
  Loops loops;
  Walked stores[2], input;  // The input's stride is 0 in the loops that have a table.
  Quantizer quantizers[2];
  Table tables[Loops::kMost];
  float scale, zero_point, fill;
  unsigned fill_words[2];  // `fill` as it is stored, repeated over 8 bytes.
};

}  // namespace octavo::cuda
