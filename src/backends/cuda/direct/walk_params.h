// Arguments of the kernels that walk tensors of any strides.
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

struct Dequantizer {
  float scale, zero_point;
};

struct MapParams {
  static constexpr int kMostLoads = 24;
  Loops loops;
  Quantizer quantizers[2];
  StepConstants constants;
  Walked stores[2], loads[kMostLoads];
};

struct LookupParams : MapParams {
  static constexpr int kMostIndexed = 8;
  struct Indexed {
    Walked indices;
    long long size, stride;  // Of the table's axis.
  };
  Walked table;  // Its strides are those of the axes that follow the outputs'.
  Dequantizer codes;
  long long* fault;  // The two members of a Fault.
  Indexed indexed[kMostIndexed];
};

// Loop 0 is the columns, loop 1 the rows, and the rest the batch. `loops` splits the number of a block.
struct MatMulParams : MapParams {
  struct Factor {
    Walked walked;  // Loops 0 and 1 are the depth and the outer axis, that of the runs first.
    Dequantizer codes;
    int outer;  // The rows of the left factor, or the columns of the right.
  };
  Factor left, right;
  int depth;
};

// A position in a row is split among the first loops, and a row's number among the rest.
struct RowParams {
  unsigned rows, length;
  const int* token_count;  // Of packed tokens, each of which has `token_rows`: how many count.
  unsigned token_rows;
  bool reverse;
  float epsilon, inverse_length;
  Dequantizer codes;
  Quantizer quantizers[3];
  Walked input, stores[3];
  StepConstants constants;
  Divisor extents[Loops::kMost];
  Walked loads[MapParams::kMostLoads];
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
  Dequantizer codes;
  float fill;
  unsigned fill_words[2];  // `fill` as it is stored, repeated over 8 bytes.
};

}  // namespace octavo::cuda
