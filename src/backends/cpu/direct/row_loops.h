// The vector loops under norms, softmax, reductions, attention and products of computed tensors. They are
// compiled for each instruction set, like those of loops.h.
#pragma once

#include "backends/cpu/direct/loops.h"

namespace octavo::cpu {

// Rows of floats, of which nothing but their own elements is read. Results are dense, and may lie on them.
struct FloatRows {
  const float* data;
  int64_t pitch;
  Extent extent;
};

enum class Reduction { kSum, kMax, kMin };

// sums[r][c] = the sum over k of left(r, k) * right[k][c], in the order of k. The rows of `right` and `sums`
// are padded to kMaxLanes.
struct FloatProduct {
  const float* left;
  int64_t left_row_stride, left_depth_stride;
  const float* right;
  int64_t right_pitch;
  float* sums;
  int64_t sums_pitch;
  Extent extent;
  int64_t depth;
  bool accumulates;  // The sums start at what is there, not at 0.
};

// Some keys' part of a running softmax. A row is a key and a column a query, so that no sum crosses lanes.
// Rows and the arrays over queries are padded to kMaxLanes.
struct ScoreBlock {
  float* scores;  // Dot products, which become exp(score - most).
  int64_t pitch;
  Extent extent;
  float scale;
  const float* mask;  // One value for each key, or if it `varies`, one for each score.
  int64_t mask_pitch;
  bool mask_varies;
  int64_t diagonal;     // Query c cannot see key r if r - c exceeds this.
  float *most, *total;  // The largest score and the sum of exp(score - most), brought up to date.
  float* decay;         // Takes the factor by which earlier keys' weights shrink.
};

struct RowLoops {
  void (*normalize)(const FloatRows& rows, bool centred, float epsilon, float* to);
  void (*softmax)(const FloatRows& rows, bool logarithm, float* to);
  void (*reduce)(const FloatRows& rows, Reduction reduction, float* to);
  void (*multiply)(const FloatProduct& product);
  void (*weigh_scores)(const ScoreBlock& block);
};

extern const RowLoops kPortableRowLoops, kAvx2RowLoops, kAvx512RowLoops;

const RowLoops& row_loops_for(Isa isa);

}  // namespace octavo::cpu
