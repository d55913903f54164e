// Arguments of the kernels that rank, select and sample. docs/gpu-operators.md says how each works.
#pragma once

#include "backends/cuda/nodes/strided_params.h"
#include "base/sample_points.h"

namespace octavo::cuda {

// A tensor as rows along one axis.
struct StridedRows {
  Strided starts;
  long long step;
};

struct TopKParams {
  static constexpr int kThreads = 1024, kFewThreads = 128;
  static constexpr unsigned kSortedAtOnce = 2048;
  StridedRows input, values, positions;
  unsigned rows, length, k;
  bool largest;
  // If there are several segments, a first launch leaves each one's best k keys in `thinned`.
  bool thins;
  unsigned segments;
  unsigned long long* thinned;
};

struct ArgMaxParams {
  static constexpr int kThreads = 512;
  StridedRows input;
  Strided output;
  unsigned rows, length;
  unsigned team;  // The threads that share a row: a power of two.
  bool largest, last;
};

// A group is one class of one sample.
struct SuppressionParams {
  static constexpr int kThreads = 512, kListThreads = 128;
  Strided boxes, scores, limit, most_overlap, least_score, rows;
  long long* total;
  unsigned classes, count, most_kept;
  bool centred, clears_padding;
  // In the workspace, by group.
  unsigned long long* candidates;
  void* kept_boxes;
  unsigned *kept, *kept_counts;
};

struct NonZeroParams {
  static constexpr int kThreads = 256, kEach = 8, kMostBlocks = 1024;
  Strided input, shape, output;  // Of `shape` only the extents count.
  long long* total;
  unsigned count, span;  // Of all, and of a block.
  bool writes;           // If not, each block only counts.
  unsigned* counts;
};

enum class ScatterReduction { kNone, kAdd, kMul, kMin, kMax };

// A tuple of indices selects a run of the data, in row-major order. ScatterElements has tuples and runs of
// one.
struct ScatterParams {
  static constexpr int kThreads = 256;
  enum Phase { kStart, kUpdate, kFinish };
  Strided data, updates, output;
  StridedRows tuples;
  Strided origins;  // The run that each tuple would select if its indices were 0.
  int depth;
  long long sizes[Strided::kMostAxes], steps[Strided::kMostAxes];  // For each index of a tuple, in runs.
  Divisor run;
  Phase phase;
  unsigned threads;
  void* workspace;
  long long* fault;
};

// A thread computes one point of the result for up to kChannels channels, which lie `groups` apart.
struct SamplerParams {
  static constexpr int kThreads = 256, kChannels = 4;
  Strided picture, places, samples, output;  // `places` are the regions, or the grid.
  Divisor groups, points;                    // Of one region, or of one sample's grid.
  bool channels_first;                       // Neighbouring threads take neighbouring channels.
  unsigned threads;
  unsigned extents[5];  // Of the picture, which may be empty.
  RegionRule region_rule;
  GridRule grid_rule;
  long long* fault;
};

// clang-format off
enum class ExactOp {
  kAdd, kSub, kMul, kDiv, kMod, kCutMod, kMin, kMax, kNeg, kAbs, kClip, kCast, kWhere,
  kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual,
};
// clang-format on

struct ExactParams {
  static constexpr int kThreads = 256;
  Strided inputs[3], output;
  unsigned count;
  long long* fault;
};

}  // namespace octavo::cuda
