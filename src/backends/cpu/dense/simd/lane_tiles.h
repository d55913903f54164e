// NEON's family of tiles; see tiles.h. It multiplies by one lane of a register, so a row is loaded once for
// four steps and never broadcast.
//
// Five rows by one panel hold 20 sums, 5 rows and 4 vectors of weights in the 32 registers. Four steps are
// then 80 products for 21 loads, and no sum is touched again within 20 instructions. That leaves the two
// vector pipes of a Cortex-A78 and the four of a Neoverse V1 waiting for neither loads nor results.
#pragma once

#include "backends/cpu/dense/simd/neon.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {

// Eight columns of one step. A tile's width counts these.
struct VectorPair {
  Neon::Ints low, high;
};

// For a Step that multiplies the weights as they lie.
struct PlainWeights {
  static VectorPair arrange(VectorPair w) { return w; }
};

// `Step::add<Lane>(low, high, x, Step::arrange(w))` multiplies one lane of a row by eight columns. It is
// volatile assembly: given intrinsics, g++ 12 loads the weights of all four steps at once, and spills the
// sums.
template <class Step, int Chunk = 0>
struct LaneTiles {
  static constexpr int kRows = 5, kVectors = 2, kLanes = 2 * Neon::kLanes, kRowStep = 4, kChunk = Chunk;
  using Ints = Neon::Ints;

  template <int Lane, int Rows, int Width>
  [[gnu::always_inline]] static void add_step(Ints (&sums)[Rows][Width], const Ints (&x)[Rows],
                                              const uint8_t* weights) {
    VectorPair w[Width / 2];
    OCTAVO_UNROLL for (int j = 0; j < Width / 2; ++j) {
      const uint8_t* from = weights + ptrdiff_t{Lane} * kStepBytes + j * sizeof(VectorPair);
      w[j] = Step::arrange({load<Ints>(from), load<Ints>(from + Neon::kBytes)});
    }
    OCTAVO_UNROLL for (int j = 0; j < Width; j += 2) {
      OCTAVO_UNROLL for (int i = 0; i < Rows; ++i)
          Step::template add<Lane>(sums[i][j], sums[i][j + 1], x[i], w[j / 2]);
    }
  }

  template <int Rows, int Pairs>
  static void run(const Tiles& tiles) {
    constexpr int kWidth = 2 * Pairs;
    for (Tiles t = tiles; t.count > 0; --t.count, t.skip_rows(Rows)) {
      Ints sums[Rows][kWidth], x[Rows];
      OCTAVO_UNROLL for (ptrdiff_t i = 0; i < Rows; ++i) {
        OCTAVO_UNROLL for (ptrdiff_t j = 0; j < kWidth; ++j) sums[i][j] =
            load<Ints>(t.starts + i * kPanel + j * Neon::kLanes);
      }
      const uint8_t *row = t.rows, *weights = t.weights;
      for (ptrdiff_t left = t.steps / 4; left > 0; --left, row += 4 * kRowStep, weights += 4 * kStepBytes) {
        __builtin_prefetch(t.ahead, 0, 2);
        t.ahead += 4 * t.ahead_per_step;
        OCTAVO_UNROLL for (int i = 0; i < Rows; ++i) x[i] = load<Ints>(row + i * t.pitch);
        add_step<0>(sums, x, weights), add_step<1>(sums, x, weights);
        add_step<2>(sums, x, weights), add_step<3>(sums, x, weights);
      }
      // A row may end with the caller's memory.
      for (ptrdiff_t left = t.steps % 4; left > 0; --left, row += kRowStep, weights += kStepBytes) {
        OCTAVO_UNROLL for (int i = 0; i < Rows; ++i) x[i] = splat<Ints>(load<int32_t>(row + i * t.pitch));
        add_step<0>(sums, x, weights);
      }
      OCTAVO_UNROLL for (ptrdiff_t i = 0; i < Rows; ++i) {
        OCTAVO_UNROLL for (ptrdiff_t j = 0; j < kWidth; ++j)
            store(t.sums + i * kPanel + j * Neon::kLanes, sums[i][j]);
      }
    }
  }
};

}  // namespace octavo::cpu::dense
