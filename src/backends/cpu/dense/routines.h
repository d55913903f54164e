// What an instruction set supplies to the loop nests: plain structs and function pointers, because the code
// behind them is compiled with other flags (see isa.h).
//
// Weights come in panels of 16 columns, one column for each filter. One *step* of a panel is a cache line
// with a 32-bit lane for each column: four int8, two int16 or one float along the depth. Every instruction
// set reads this layout. Sums are laid out [panel][row][16], and are int32 or the bits of floats.
//
// Signed activations are *flipped*: their top bit is inverted, which adds 128 to them and to their zero
// point.
#pragma once

#include <cstddef>
#include <cstdint>

namespace octavo::cpu::dense {

constexpr int kPanel = 16;
constexpr int kStepBytes = 64;
constexpr int kMaxColumns = 64;  // A cache line of output bytes.
constexpr int kMaxRows = 64;
constexpr int kTileRows = 6;
// From one panel's sums to the next's. The spare row keeps them from being 4 KiB apart.
constexpr ptrdiff_t kPanelSums = ptrdiff_t{kMaxRows + 1} * kPanel;
constexpr ptrdiff_t kMaxSums = kMaxColumns / kPanel * kPanelSums;

// An activation taken out of a block because it might saturate an int16 sum; see simd/guard.h.
struct Spill {
  int32_t sums_offset, weights_offset;
  uint32_t selector;  // 1 in the byte that matches the activation's place in its step.
  uint32_t value;     // Twice, as int16.
};

// Up to kMaxRows rows of activations, each `depth` values long.
struct Block {
  uint8_t* data = nullptr;
  ptrdiff_t pitch = 0;
  int rows = 0, depth = 0;
  int centre = 0;  // The product is of (flipped activation - centre).
  // The rest is for guarded multipliers.
  int columns = 0;                  // How many will multiply this block.
  const int16_t* limits = nullptr;  // From Multiplier::find_limits.
  int32_t* starts = nullptr;        // Room for one panel of sums.
  Spill* spills = nullptr;          // Room for spill_limit(rows, depth) + depth.
  int64_t spill_count = 0;
  int run = 0;
};

// Beyond about one value in 16, widening them all is cheaper.
static constexpr int64_t spill_limit(int64_t rows, int64_t depth) { return (rows + 8) * depth / 16; }

static constexpr int64_t limit_count(int64_t depth) { return (depth + 31) / 32 * 48; }

struct Multiplication {
  const Block* block;
  const uint8_t* weights;
  ptrdiff_t panel_bytes;
  int columns;
  int32_t* sums;
  ptrdiff_t panel_sums;
};

enum class WeightFormat { kInt8, kInt8Plus128, kInt16, kFloat };

struct Multiplier {
  WeightFormat format;  // Activations are bytes, but int16 beside kInt16 and floats beside kFloat.
  int depth_multiple;
  int columns;  // How many it needs at once to run at full speed.
  void (*multiply)(const Multiplication&);
  // If set, makes a block safe for `multiply`. Where it returns false, `multiply_widened` takes the same
  // weights and int16 activations.
  bool (*guard)(Block&) = nullptr;
  void (*multiply_widened)(const Multiplication&) = nullptr;
  // If set, the guard needs limit_count(depth) numbers that this works out from the weights.
  void (*find_limits)(const uint8_t* weights, ptrdiff_t panel_bytes, int64_t panels,
                      int16_t* limits) = nullptr;
  // Beside kInt8: 128 if it takes signed activations, which are the flipped ones less that.
  uint8_t centre = 0;
};

// Along one axis, position p reads p * stride + origin + tap * dilation.
struct WindowAxis {
  int64_t input_size, positions, origin;
  int64_t taps, stride, dilation;
};

// The windows of a batch of images, counted in row-major order.
struct Windows {
  const uint8_t* input;
  ptrdiff_t pitch, tap_bytes;
  WindowAxis y, x;
  bool pointwise;      // Window i is just pixel i.
  uint8_t flip, zero;  // Padding is `zero` once flipped.
};

constexpr int kMaxPlanes = 4;

struct Quantization {
  float inverse_scale, low, high;  // The bounds are on (code - zero).
  int zero;
};

struct TileProduct;

// Sums on their way out. Row r is pixel first_pixel + pixels[r].
struct Sums {
  const int32_t* values;
  int rows, columns;
  int64_t first_column, first_pixel;
  const int32_t* pixels;
  const int32_t* offsets;                  // To add to each row; kMaxColumns may be read.
  const TileProduct* meanwhile = nullptr;  // To multiply between the rows; see tile_routines.h.
};

enum class Residual { kNone, kBytes, kFloats };
enum class Activation { kNone, kHardSwish, kLeakyRelu, kGelu, kGeluTanh };

// The most by which the finishers' GELU differs from the true one.
constexpr float kGeluError = 3e-5f;

// LinearSteps or an activation, and one store. Pitches count elements, and zero points and byte bounds are
// flipped.
struct Finish {
  const float *scale = nullptr, *bias = nullptr;  // From column 0, and padded.
  void* output = nullptr;
  ptrdiff_t output_pitch = 0;
  Residual residual_kind = Residual::kNone;
  const void* residual = nullptr;
  ptrdiff_t residual_pitch = 0;
  float residual_scale = 0;
  uint8_t residual_flip = 0, residual_zero = 0;
  float low = 0, high = 0;  // For floats.
  // For bytes.
  Activation activation = Activation::kNone;  // Never beside a residual.
  const float* gains = nullptr;               // For each column from 0, or null. They follow the activation.
  float slope = 0, inverse_scale = 1;
  uint8_t flip = 0, zero = 0, lowest = 0, highest = 0;
  bool by_steps = false;  // The epilogue's own: this call takes the general path.
  bool plain = false;     // inverse_scale is 1, and the offsets, flips, zero points and `lowest` are all 0.
};

using FinishFunction = void (*)(const Finish&, const Sums&);

struct Finishers {
  // Needs |y * inverse_scale| < 2^31, and takes no float residual.
  FinishFunction ints_to_bytes;
  FinishFunction ints_to_ints, ints_to_floats, floats_to_floats;
  // sums[row][column] -= totals[row][0] * zeros[column]
  void (*remove_weight_zeros)(int32_t* sums, int rows, int columns, const int32_t* totals,
                              const int32_t* zeros);
};

// One tile of F(2,3) or F(4,3); see winograd.cpp.
struct WinogradTransforms {
  // From a pointer for each pixel of the tile to int16 rows, one for each point, `point_bytes` apart.
  void (*input)(const uint8_t* const* pixels, int channels, uint8_t flip, uint8_t* to, ptrdiff_t point_bytes);
  // From up to one panel of each point's sums to `height` x `width` rows of sums.
  void (*output)(const int32_t* products, ptrdiff_t point_sums, int columns, int height, int width,
                 int32_t* sums);
};

// These read and write whole vectors, and so up to kOverrun bytes past a row's end. All but `quantize`.
constexpr int kOverrun = 32;

struct InputRoutines {
  // Fill a block with the windows from `first` on: as flipped bytes, or as int16 less the centre. Bytes
  // beyond the window, up to a multiple of kOverrun, are the centre.
  void (*gather)(const Windows&, int64_t first, const Block&);
  void (*gather_widened)(const Windows&, int64_t first, const Block&);
  // Interleaves up to kMaxPlanes planes of `count` floats as codes.
  void (*quantize)(const float* from, ptrdiff_t plane, int planes, int64_t count, const Quantization&,
                   uint8_t* to);
  WinogradTransforms winograd2, winograd4;
};

extern const InputRoutines kPortableInput, kAvx2Input;
extern const Finishers kPortableFinishers, kAvx2Finishers, kAvx512Finishers;
extern const Multiplier kPortableFloats, kPortableWords;
extern const Multiplier kAvx2Floats, kAvx2Words, kAvx2Guarded, kAvx2Centred;
extern const Multiplier kAvxVnniBytes, kAvxVnniWords;
extern const Multiplier kAvx512Floats, kVnniBytes, kVnniWords;
extern const InputRoutines kNeonInput;
extern const Finishers kNeonFinishers;
extern const Multiplier kNeonFloats, kNeonWords, kDotprodBytes;

}  // namespace octavo::cpu::dense
