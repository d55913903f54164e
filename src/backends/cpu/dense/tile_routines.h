// What a processor with tile registers supplies to tiling.cpp, in the manner of routines.h.
//
// A *tile* is up to 16 rows of activations at a constant pitch. One instruction multiplies a *chunk*, up to
// 64 bytes of each row, by up to 16 steps of a panel. Activations are never flipped, since there is a signed
// form too.
#pragma once

#include "backends/cpu/dense/routines.h"

namespace octavo::cpu::dense {

constexpr int kTileHeight = 16;
constexpr int kChunkBytes = 64;
// A *pass* takes one chunk of two tiles through so many columns.
constexpr int kPassColumns = 2 * kPanel;

// Memory that will soon be needed, and is fetched a little in each pass.
struct Lookahead {
  const uint8_t* from = nullptr;
  ptrdiff_t pass_bytes = 0;
};

// One or two tiles by up to kMaxColumns filters.
struct TileProduct {
  const uint8_t *upper, *lower;  // The second may be null.
  ptrdiff_t pitch;
  const ptrdiff_t* chunk_offsets;  // From the start of a row.
  int chunks, chunk_bytes, columns;
  bool is_signed;
  const uint8_t* weights;
  int32_t *upper_sums, *lower_sums;  // Laid out as in Sums. They may overlap, where the tiles do.
  Lookahead next_weights, next_input;
  // The rows of bytes that finishing this product will write and read. Each may be null.
  const uint8_t *output, *residual;
  ptrdiff_t output_pitch, residual_pitch;
};

struct TileRoutines {
  // Tiles have this shape on this thread until the next call. Whoever called us may use other shapes.
  void (*configure)(int height, int chunk_bytes);
  // Lets the operating system switch threads without saving the tiles.
  void (*release)();
  void (*multiply)(const TileProduct&);
};

extern const TileRoutines kAmxTiles;
// They also work through Sums::meanwhile.
extern const Finishers kAmxFinishers;

}  // namespace octavo::cpu::dense
