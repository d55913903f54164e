// The vector loops under maps, pools, resampling and epilogues. They are written once, in simd/, and compiled
// for each instruction set, so their arguments are plain structs (see isa.h).
//
// Arithmetic sees only flat arrays. Strides, broadcasts and transposes are all the business of `copy`.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "base/numerics.h"
#include "octavo/tensor.h"

namespace octavo::cpu {

// The floats in the widest vector.
constexpr int64_t kMaxLanes = 16;

struct Extent {
  int64_t rows, columns;
};

// Element (r, c) lies at r * row_stride + c * column_stride, or if there is a list, at rows[r] * row_stride +
// c * column_stride. Strides count elements.
struct Plane {
  char* data;
  int64_t row_stride, column_stride;
  const int32_t* rows = nullptr;
};

// An element x stands for (x - zero) * scale. Floats have no zero.
struct Decoding {
  DType dtype = DType::kFloat32;
  float scale = 1;
  int zero = 0;
};

// How a load joins a value that is already there. kFused is fmaf(x - zero, scale, other).
enum class Combine { kNone, kAdd, kMul, kFused };

// Stores clip to [low, high] first. For 8-bit types these bound y * inverse_scale, and imply saturation.
struct Encoding {
  DType dtype;
  float inverse_scale;
  int zero;
  float low, high;
};

enum class Gating { kNone, kProduct, kProductPlusX };

// x, x * gate or x * gate + x, and then perhaps an addend. No result may be NaN or scale beyond INT32.
struct GatedSum {
  Gating gating;
  bool adds;
  Decoding x, addend;  // Of 8-bit types, as is the result.
  Encoding result;
};

struct Argument {
  const float* values;
  bool constant;  // `values` holds kMaxLanes copies of one value.
};

// `pixels` windows of rows by columns taps, none of them in the padding. Steps count bytes.
struct WindowRun {
  const char* input;
  int64_t pixels, pixel_step;
  int64_t rows, row_step;
  int64_t columns, column_step;
  int64_t channels;
  char* output;
  int64_t output_step;
};

// Row r of the result sums weights[r][t] times row positions[r][t] of `input` over the taps t. Both are
// dense.
struct RowBlend {
  const float* input;
  const int32_t* positions;  // A negative one reads row 0.
  const float* weights;
  int64_t taps;
  Extent extent;
  float* output;
};

struct Loops {
  // These touch only their own elements.
  void (*copy)(int element_bytes, Extent extent, const Plane& from, const Plane& to);
  // From FP32, INT32, INT8 or UINT8. `to` and `other` are padded to kMaxLanes, and may be the same.
  void (*load)(const Decoding& decoding, const void* from, Combine combine, const float* other, float* to,
               int64_t count);
  // To FP32, INT8 or UINT8. `from` is padded.
  void (*store)(const Encoding& encoding, const float* from, void* to, int64_t count);
  // Null without hardware for it. The floats are padded.
  void (*from_half)(const void* from, float* to, int64_t count);
  void (*to_half)(const float* from, void* to, int64_t count);
  void (*look_up)(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count);
  // The gate is padded.
  void (*gated_sum)(const GatedSum& sum, const uint8_t* x, const float* gate, const uint8_t* addend,
                    uint8_t* to, int64_t count);
  // Of FP32, INT8 or UINT8.
  void (*window_maximum)(DType dtype, const WindowRun& run);
  // Of FP32 as FP32, and of INT32, INT8 or UINT8 as INT32.
  void (*window_sum)(DType dtype, const WindowRun& run);

  // All arrays of these are padded.
  void (*apply)(Fn fn, const Argument* arguments, float alpha, float beta, float* to, int64_t count);
  void (*silu)(const float* from, float* to, int64_t count);
  void (*blend_rows)(const RowBlend& blend);
  // Of two lines or more.
  void (*weighted_sum)(const float* const* lines, const float* weights, int taps, float* to, int64_t count);
};

extern const Loops kPortableLoops, kAvx2Loops, kAvx512Loops;

const Loops& loops_for(Isa isa);

}  // namespace octavo::cpu
