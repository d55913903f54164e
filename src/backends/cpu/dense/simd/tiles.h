// Cuts a Multiplication into tiles that fit the registers. A *family* of tiles is a struct with
//
//   kRows, kVectors, kLanes   its largest tile
//   kRowStep                  the bytes of a row that one step of the weights uses
//   kChunk                    the most steps in one go, or 0 for all
//   run<Rows, Vectors>(tiles)
#pragma once

#include <utility>

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {

// Tiles of one height, one below the other.
struct Tiles {
  int count;
  const uint8_t* rows;
  ptrdiff_t pitch;
  const uint8_t* weights;
  ptrdiff_t panel_bytes, steps;
  const int32_t* starts;  // What the sums begin at, laid out like them.
  ptrdiff_t panel_starts;
  int32_t* sums;
  ptrdiff_t panel_sums;
  // At batch 1 weights come from main memory. Each tile fetches its share of the next ones while it works.
  const uint8_t* ahead;
  ptrdiff_t ahead_per_step;

  [[gnu::always_inline]] void skip_rows(ptrdiff_t height) {
    rows += height * pitch, starts += height * kPanel, sums += height * kPanel;
  }
};

alignas(64) constexpr int32_t kZeroSums[kMaxRows * kPanel] = {};

// The family whose sums stay in registers. `Step::add(sums, x, w)` multiplies one lane of a row by one step.
template <class V, class Step, int MaxRows, int MaxVectors, int Unroll = 1, int Chunk = 0>
struct RegisterTiles {
  static constexpr int kRows = MaxRows, kVectors = MaxVectors, kLanes = V::kLanes, kRowStep = 4,
                       kChunk = Chunk;
  using Ints = typename V::Ints;

  template <int Rows, int Vectors>
  static void run(const Tiles& tiles) {
    for (Tiles t = tiles; t.count > 0; --t.count, t.skip_rows(Rows)) {
      Ints sums[Rows][Vectors];
      OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) {
        const int32_t* starts = t.starts + sums_offset(j * kLanes, t.panel_starts);
        OCTAVO_UNROLL for (ptrdiff_t i = 0; i < Rows; ++i) sums[i][j] = load<Ints>(starts + i * kPanel);
      }
      const uint8_t *row = t.rows, *weights = t.weights, *end = weights + t.steps * kStepBytes;
      const auto add_step = [&]() __attribute__((always_inline)) {
        Ints w[Vectors];
        OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) {
          w[j] = load<Ints>(weights + 4 * sums_offset(j * kLanes, 0) + j * kLanes / kPanel * t.panel_bytes);
          V::pin(w[j]);
        }
        OCTAVO_UNROLL for (int i = 0; i < Rows; ++i) {
          const Ints x = splat<Ints>(load<int32_t>(row + i * t.pitch));
          OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) Step::add(sums[i][j], x, w[j]);
        }
        row += 4, weights += kStepBytes;
      };
      // Integer depths are padded to whole pairs of steps.
      if constexpr (Unroll > 2) {
        while ((end - weights) % (Unroll * kStepBytes) != 0) add_step();
      }
      while (weights < end) {
        __builtin_prefetch(t.ahead, 0, 2);
        t.ahead += Unroll * t.ahead_per_step;
        OCTAVO_UNROLL for (int step = 0; step < Unroll; ++step) add_step();
      }
      OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) {
        int32_t* to = t.sums + sums_offset(j * kLanes, t.panel_sums);
        OCTAVO_UNROLL for (ptrdiff_t i = 0; i < Rows; ++i) store(to + i * kPanel, sums[i][j]);
      }
    }
  }
};

template <class Family, size_t... I>
static void run_tiles(int rows, int vectors, const Tiles& tiles, std::index_sequence<I...> /*shapes*/) {
  static constexpr void (*kByShape[])(const Tiles&) = {
      Family::template run<I / Family::kVectors + 1, I % Family::kVectors + 1>...};
  kByShape[(rows - 1) * Family::kVectors + vectors - 1](tiles);
}

// All rows by one tile's width. Heights are evened out: 49 rows end in tiles of five, not in a slow one of
// one.
template <class Family>
static void run_column_of_tiles(int rows, int vectors, Tiles tiles) {
  constexpr auto kShapes = std::make_index_sequence<Family::kRows * Family::kVectors>();
  constexpr int kPanels = (Family::kVectors * Family::kLanes + kPanel - 1) / kPanel;
  const int count = (rows + Family::kRows - 1) / Family::kRows, height = rows / count, taller = rows % count;
  tiles.ahead_per_step = (kPanels * kStepBytes + count - 1) / count;
  if (taller > 0) {
    tiles.count = taller;
    run_tiles<Family>(height + 1, vectors, tiles, kShapes);
    tiles.skip_rows(ptrdiff_t{taller} * (height + 1));
    tiles.ahead += taller * tiles.steps * tiles.ahead_per_step;
  }
  tiles.count = count - taller;
  run_tiles<Family>(height, vectors, tiles, kShapes);
}

// Each sum takes its products in the order of the depth, whatever the tile. So a float result depends on
// neither the batch nor the threads.
template <class Family>
static void multiply_from(const Multiplication& m, const int32_t* starts) {
  constexpr int kWidth = Family::kVectors * Family::kLanes, kPanels = (kWidth + kPanel - 1) / kPanel;
  constexpr ptrdiff_t kLeastAhead = 4096;
  const ptrdiff_t steps = m.panel_bytes / kStepBytes, chunk = Family::kChunk > 0 ? Family::kChunk : steps;
  const ptrdiff_t next_panels = at_least(kPanels * m.panel_bytes, kLeastAhead);
  for (ptrdiff_t first = 0; first < steps; first += chunk) {
    for (int column = 0; column < m.columns; column += kWidth) {
      const uint8_t* panel = m.weights + column / kPanel * m.panel_bytes;
      int32_t* sums = m.sums + sums_offset(column, m.panel_sums);
      const bool last_chunk = first + chunk >= steps, last_column = column + kWidth >= m.columns;
      const uint8_t* ahead = !last_column ? panel + next_panels + first * kStepBytes
                             : last_chunk ? panel + next_panels
                                          : m.weights + (first + chunk) * kStepBytes;
      const int width = at_most(m.columns - column, kWidth);
      run_column_of_tiles<Family>(m.block->rows, (width + Family::kLanes - 1) / Family::kLanes,
                                  {.rows = m.block->data + first * Family::kRowStep,
                                   .pitch = m.block->pitch,
                                   .weights = panel + first * kStepBytes + 4 * sums_offset(column, 0),
                                   .panel_bytes = m.panel_bytes,
                                   .steps = at_most(steps - first, chunk),
                                   .starts = first == 0 ? starts : sums,
                                   .panel_starts = first == 0 ? 0 : m.panel_sums,
                                   .sums = sums,
                                   .panel_sums = m.panel_sums,
                                   .ahead = ahead});
    }
  }
}

template <class Family>
static void multiply(const Multiplication& m) {
  multiply_from<Family>(m, kZeroSums);
}

}  // namespace octavo::cpu::dense
