// Depthwise convolution of one *panel* of channels over one block of pixels; see loops.h for the conventions.
//
// The block's input is first *spread* into a buffer that has the padding in it, and has every stride-th pixel
// side by side. Every tap is then a fixed offset, whatever the window, and there are no border cases. An
// *entry* of the buffer is two vectors. In FP32 it holds one pixel. In INT8 each lane holds two horizontal
// neighbours as 16-bit integers, so that one exact multiply-add does two taps.
#pragma once

#include "backends/cpu/direct/loops.h"

namespace octavo::cpu {

struct Spreading {
  DType dtype;
  const char* image;  // At the panel's first channel.
  int64_t height, width, pixel_bytes;
  int64_t readable;  // Channels, if a whole panel must not be read; else 0.
  int padding;       // The code that stands for 0.
  // Entry i of phase p of line l starts at row top + l, column left + phases[p] + i * stride.
  int64_t top, left, lines, entries;
  const int64_t* phases;
  int64_t phase_count, stride, dilation;
  char* buffer;  // [lines][phase_count][entries]
};

// What a panel's results become.
enum class Finish {
  kCodes,   // 8-bit codes. Only from INT8, and no scaled result may be NaN or beyond INT32.
  kFloats,  // FP32, clipped.
  kSums,    // INT32.
};

struct Convolution {
  Finish finish;
  const char* buffer;
  int64_t line_bytes;  // From one output row's entries to the next one's.
  const int64_t* tap_offsets;
  int64_t taps;
  // One entry each, in lane order: `taps` of weights, then the scales, biases, and sums of weights.
  const char* constants;
  int zero;  // Of the input.
  bool hard_swish;
  Encoding encoding;  // For codes, `low` and `high` are the lowest and highest code, counted from 0.
  Extent extent;      // In pixels.
  int64_t channels;
  char* output;
  int64_t row_bytes, pixel_bytes;
};

struct DepthwiseLoops {
  int lanes;  // A panel has twice as many channels.
  // In INT8, the two vectors of an entry take turns at this many channels, as x86's unpacking leaves them.
  int run;
  void (*spread)(const Spreading& spreading);
  void (*convolve_codes)(const Convolution& convolution);
  void (*convolve_floats)(const Convolution& convolution);
};

extern const DepthwiseLoops kPortableDepthwise, kAvx2Depthwise, kAvx512Depthwise, kVnniDepthwise;

const DepthwiseLoops& depthwise_loops_for(Isa isa);

}  // namespace octavo::cpu
