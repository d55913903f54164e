// Tile registers 0 to 3 hold two tiles' sums for two panels, 4 and 5 the activations, and 6 and 7 the
// weights.
//
// Finishing a sum takes as long as multiplying a depth of 200 or more, and uses other units. The processor
// looks too few instructions ahead to overlap the two by itself, so here their instructions take turns.
#include "backends/cpu/dense/simd/avx512.h"
#include "backends/cpu/dense/simd/finish.h"
#include "backends/cpu/dense/tile_routines.h"

namespace octavo::cpu::dense {
namespace {

void configure(int height, int chunk_bytes) {
  struct alignas(64) {
    uint8_t palette = 1, reserved[15] = {};
    uint16_t row_bytes[16] = {};
    uint8_t rows[16] = {};
  } shapes;
  for (int i = 0; i < 8; ++i) {
    shapes.row_bytes[i] = i == 4 || i == 5 ? chunk_bytes : kStepBytes;
    shapes.rows[i] = i < 6 ? height : chunk_bytes / 4;
  }
  // The intrinsic of g++ 12 tells the optimizer that it reads only eight bytes.
  asm volatile("ldtilecfg %0" : : "m"(shapes));
}

void release() { _tile_release(); }

// The intrinsics are macros that take only literal register numbers.
#define OCTAVO_MULTIPLY_TILE(sums, x, w) \
  if constexpr (Signed) {                \
    _tile_dpbssd(sums, x, w);            \
  } else {                               \
    _tile_dpbusd(sums, x, w);            \
  }

template <bool Signed>
[[gnu::always_inline]] inline void run_pass(const TileProduct& p, ptrdiff_t offset, const uint8_t* left,
                                            const uint8_t* right, bool wide) {
  _tile_loadd(4, p.upper + offset, p.pitch);
  _tile_loadd(6, left, kStepBytes);
  OCTAVO_MULTIPLY_TILE(0, 4, 6)
  if (wide) {
    _tile_loadd(7, right, kStepBytes);
    OCTAVO_MULTIPLY_TILE(1, 4, 7)
  }
  if (p.lower == nullptr) return;
  _tile_loadd(5, p.lower + offset, p.pitch);
  OCTAVO_MULTIPLY_TILE(2, 5, 6)
  if (wide) {
    OCTAVO_MULTIPLY_TILE(3, 5, 7)
  }
}

[[gnu::always_inline]] inline void store_sums(const TileProduct& p, int column, bool wide) {
  constexpr int kRowBytes = kPanel * sizeof(int32_t);
  const ptrdiff_t left = sums_offset(column), right = left + kPanelSums;
  _tile_stored(0, p.upper_sums + left, kRowBytes);
  if (wide) _tile_stored(1, p.upper_sums + right, kRowBytes);
  if (p.lower == nullptr) return;
  _tile_stored(2, p.lower_sums + left, kRowBytes);
  if (wide) _tile_stored(3, p.lower_sums + right, kRowBytes);
}

class Fetcher {
 public:
  explicit Fetcher(const Lookahead& ahead)
      : next_(ahead.from), end_(ahead.from), pass_bytes_(ahead.pass_bytes) {}

  [[gnu::always_inline]] void advance() {
    for (end_ += pass_bytes_; next_ < end_; next_ += kStepBytes) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const uint8_t *next_, *end_;
  ptrdiff_t pass_bytes_;
};

// Calls finish_row(row) for all `rows`, a few after each pass. Without an upper tile it only does that.
template <class FinishRow>
[[gnu::always_inline]] inline void interleave(const TileProduct p, int rows, FinishRow finish_row) {
  const int passes = p.columns > kPassColumns ? 2 * p.chunks : p.chunks, share = (rows + passes - 1) / passes;
  const ptrdiff_t chunk_weights = ptrdiff_t{p.chunk_bytes} * kPanel, panel_bytes = p.chunks * chunk_weights;
  Fetcher next_weights(p.next_weights), next_input(p.next_input);
  int row = 0;
  for (int column = 0; column < p.columns; column += kPassColumns) {
    const bool wide = column + kPanel < p.columns;
    const uint8_t* weights = p.weights + column / kPanel * panel_bytes;
    if (p.upper != nullptr) {
      _tile_zero(0);
      _tile_zero(1);
      _tile_zero(2);
      _tile_zero(3);
    }
    for (int chunk = 0; chunk < p.chunks; ++chunk, weights += chunk_weights) {
      if (p.upper != nullptr) {
        const ptrdiff_t offset = p.chunk_offsets[chunk];
        p.is_signed ? run_pass<true>(p, offset, weights, weights + panel_bytes, wide)
                    : run_pass<false>(p, offset, weights, weights + panel_bytes, wide);
      }
      next_weights.advance();
      next_input.advance();
      for (const int end = at_most(row + share, rows); row < end; ++row) {
        if (p.output != nullptr) __builtin_prefetch(p.output + row * p.output_pitch, 1);
        if (p.residual != nullptr) __builtin_prefetch(p.residual + row * p.residual_pitch);
        finish_row(row);
      }
    }
    if (p.upper != nullptr) store_sums(p, column, wide);
  }
}

void multiply(const TileProduct& product) {
  interleave(product, 0, [](int /*row*/) {});
}

constexpr TileProduct kIdle{.chunks = 1, .columns = 1};

// A vector of bytes is as wide as Sums can be, so a finisher walks the rows just once.
struct Amx : Avx512 {
  template <class FinishRow>
  [[gnu::always_inline]] static void each_row(const Sums& sums, FinishRow finish_row) {
    interleave(sums.meanwhile != nullptr ? *sums.meanwhile : kIdle, sums.rows, finish_row);
  }
};

}  // namespace

const TileRoutines kAmxTiles{configure, release, multiply};
const Finishers kAmxFinishers = finishers<Amx>();

}  // namespace octavo::cpu::dense
