// Depthwise convolution of one *panel* of channels over one block of pixels; see loops.h for the conventions.
//
// An *entry* is two vectors, with a lane for each channel of a panel. In FP32 a lane holds one value. In INT8
// it holds two as 16-bit integers, so that one exact multiply-add does two taps. There are two methods:
//
// Spreading, for any window, first copies the block's input into a buffer of entries that has the padding in
// it, and every stride-th pixel side by side. Each tap is then a fixed offset, and there are no border cases.
//
// Sliding, for 3x3 in INT8, moves along a row and adds each new column to the sums of all outputs that read
// it.
#pragma once

#include "backends/cpu/direct/loops.h"

namespace octavo::cpu {

struct PanelInput {
  DType dtype;
  const char* image;  // At the panel's first channel.
  int64_t height, width, pixel_bytes;
  int64_t top, left;  // Of the block's first window.
  int64_t row_stride, stride, row_dilation, dilation;
  int zero;  // The code that stands for 0.
  // Entries: the scales, the biases, the sums of weights, and then the weights.
  const char* constants;
};

constexpr int kScaleEntry = 0, kBiasEntry = 1, kWeightSumEntry = 2, kFirstWeightEntry = 3;

// What a panel's results become.
enum class Finish {
  kCodes,   // 8-bit codes. Only from INT8, and no scaled result may be NaN or beyond INT32.
  kFloats,  // FP32, clipped.
  kSums,    // INT32.
};

struct PanelOutput {
  Finish finish;
  bool hard_swish;
  const char* gains;  // An entry of factors that follow HardSwish, or null.
  Encoding encoding;  // For codes, `low` and `high` are the lowest and highest code, counted from 0.
  Extent extent;      // In pixels.
  int64_t channels;
  char* data;
  int64_t row_bytes, pixel_bytes;
};

// Entry i of phase p of line l starts at row top + l, column left + phases[p] + i * stride. In INT8 it pairs
// two horizontal neighbours in the window.
struct Spreading {
  char* buffer;  // [lines][phase_count][entries]
  int64_t lines, phase_count, entries;
  const int64_t* phases;
  const int64_t* tap_offsets;  // In bytes, for each entry of weights.
  int64_t taps;
  bool ends_memory;  // Nothing may be read beyond the panel's own channels.
};

// Sliding has five entries of weights. Three pair the upper two rows of each column. The fourth has the last
// two taps of the lowest row, and the fifth its first tap: first in the pair at stride 1, second at stride 2.
constexpr int kSlidingEntries = 5;

struct DepthwiseLoops {
  int lanes;  // A panel has twice as many channels.
  // In INT8, the two vectors of an entry take turns at this many channels, as x86's unpacking leaves them.
  int run;
  void (*spread)(const PanelInput& input, const Spreading& spreading, const PanelOutput& output);
  // Not for Finish::kSums. `padding` is like a row of the image with nothing but zeros.
  void (*slide)(const PanelInput& input, const char* padding, const PanelOutput& output);
  // A vector of pairs has all their first halves and then all their second, as NEON multiplies them.
  bool pairs_apart;
  // If set, slides a panel that is twice as wide, with entries of four vectors. Its three entries of weights
  // are the window's columns, as bytes. Only for Finish::kCodes without gains.
  void (*slide_quads)(const PanelInput& input, const char* padding, const PanelOutput& output) = nullptr;
};

extern const DepthwiseLoops kPortableDepthwise, kAvx2Depthwise, kAvxVnniDepthwise, kAvx512Depthwise,
    kVnniDepthwise;

extern const DepthwiseLoops kDotprodDepthwise;

const DepthwiseLoops& depthwise_loops_for(Isa isa);

}  // namespace octavo::cpu
