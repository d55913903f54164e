// Takes one thread's tiles through their filters. Each product is multiplied while the one before is
// finished.
#pragma once

#include "backends/cpu/dense/epilogue.h"
#include "backends/cpu/dense/tile_routines.h"

namespace octavo::cpu::dense {

// The windows of consecutive output pixels, in lines. Within a line they lie at a constant pitch.
struct Sheet {
  const uint8_t* data;
  ptrdiff_t pitch, line_step;
  int64_t lines, width, first_pixel;
};

// What all of a thread's sheets have in common.
struct TileJob {
  const Call& call;
  const Epilogue& epilogue;
  const uint8_t* weights;      // From filter 0.
  const int32_t* weight_sums;  // Null if `zero` is always 0.
  int zero;
  bool is_signed;
  std::span<const ptrdiff_t> chunk_offsets;
  int chunk_bytes;
};

class TilePipeline {
 public:
  TilePipeline(const TileRoutines& routines, const TileJob& job);
  TilePipeline(const TilePipeline&) = delete;
  TilePipeline& operator=(const TilePipeline&) = delete;
  ~TilePipeline() { routines_.release(); }

  // The sheet's memory is free again on return. Meanwhile it fetches the input and the first weights of what
  // is likely to come next, which may be empty.
  void add(const Sheet& sheet, Range columns, std::span<const uint8_t> next_input, Range next_columns);
  // Finishes the last product.
  void drain();

 private:
  std::span<const uint8_t> weights_to_fetch(Range columns);
  void add_columns(const Sheet& sheet, Range columns, TileProduct& product);
  const int32_t* offsets_of(int64_t first_column);
  void push(TileProduct& product, const Sums& sums);

  alignas(64) int32_t values_[kMaxSums];  // The upper and lower halves take turns.
  alignas(64) int32_t offsets_[2][kMaxColumns];
  const TileRoutines& routines_;
  const TileJob job_;
  const Finish finish_;
  const ptrdiff_t column_bytes_;  // Of weights.
  Sums waiting_{};
  int height_ = 0, values_turn_ = 0, offsets_turn_ = 0;
  Range near_columns_;  // Whose weights should be in the second-level cache.
};

}  // namespace octavo::cpu::dense
