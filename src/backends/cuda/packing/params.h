// Arguments of the kernels that pack tokens.
#pragma once

#include "backends/cuda/params.h"

namespace octavo::cuda::packing {

constexpr int kStartsThreads = 1024, kCopyWarps = 4;

// Strides count elements.
struct StartsParams {
  const float* mask;
  long long sequence_stride, token_stride;
  int* starts;
  int batch, length;
  float hidden;
};

// Strides count bytes. A token is moved in words, which the loops count, the fastest first.
struct CopyParams {
  static constexpr int kMostLoops = 8;
  struct Side {
    char* data;
    long long sequence, token, strides[kMostLoops];
  };
  Side padded, packed;
  const int* starts;
  Divisor length, extents[kMostLoops];
  unsigned tokens, words;
  int loops, word_bytes;
  unsigned zeros;  // Four bytes of what unpacked padding holds.
};

}  // namespace octavo::cuda::packing
