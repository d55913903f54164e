// Multiplies the blocks that guard.h has made safe.
#include "backends/cpu/dense/simd/avx2.h"
#include "backends/cpu/dense/simd/guard.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Avx2::Ints;

template <bool Centred>
Ints pair_products(Ints x, Ints w) {
  return Ints(Centred ? _mm256_maddubs_epi16(__m256i(w), __m256i(x))
                      : _mm256_maddubs_epi16(__m256i(x), __m256i(w)));
}

Ints word_ones() { return Ints(_mm256_set1_epi16(1)); }

// As Avx2::add_word_pairs, for sums in memory.
void add_from_memory(int32_t* to, const int32_t* from, Ints a, Ints b) {
  store(to, _mm256_add_epi32(_mm256_madd_epi16(__m256i(a), __m256i(b)), load<__m256i>(from)));
}

template <bool Centred>
struct SingleStep {
  static void add(Ints& sums, Ints x, Ints w) {
    Avx2::add_word_pairs(sums, pair_products<Centred>(x, w), word_ones());
  }
};

// Adds the int16 sums of a run to the int32 sums, which stay in the first-level cache.
template <int Rows, int Vectors>
[[gnu::always_inline]] inline void widen_run(const Ints (&pairs)[Rows][Vectors], const int32_t* before,
                                             int32_t* sums) {
  OCTAVO_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
    const int at = i / Vectors * kPanel + i % Vectors * Avx2::kLanes;
    add_from_memory(sums + at, before + at, pairs[i / Vectors][i % Vectors], word_ones());
  }
}

// One step of a tile. Of the orders tried, adding a row's products last to first suits Zen 3's ports best.
template <bool Centred, int Rows, int Vectors>
[[gnu::always_inline]] inline void add_step(Ints (&pairs)[Rows][Vectors], const uint8_t* row, ptrdiff_t pitch,
                                            const uint8_t* weights, bool first) {
  Ints w[Vectors];
  OCTAVO_UNROLL for (ptrdiff_t j = 0; j < Vectors; ++j) w[j] = load<Ints>(weights + 32 * j), Avx2::pin(w[j]);
  OCTAVO_UNROLL for (int i = 0; i < Rows; ++i) {
    const auto x = splat<Ints>(load<int32_t>(row + i * pitch));
    Ints products[Vectors];
    OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) products[j] = pair_products<Centred>(x, w[j]),
                                                    Avx2::pin(products[j]);
    OCTAVO_UNROLL for (int j = Vectors - 1; j >= 0; --j) {
      if (first) {
        pairs[i][j] = products[j];
      } else {
        asm volatile("vpaddw %1, %0, %0" : "+x"(pairs[i][j]) : "x"(products[j]));
      }
    }
  }
}

template <int Run, bool Centred>
struct RunTiles {
  static constexpr int kRows = kTileRows, kVectors = 2, kLanes = 8, kRowStep = 4, kChunk = 0;
  static constexpr int kUnroll = Centred ? kCentredSteps : Run;

  template <int Rows, int Vectors>
  static void run(const Tiles& tiles) {
    for (Tiles t = tiles; t.count > 0; --t.count, t.skip_rows(Rows)) {
      const uint8_t *row = t.rows, *weights = t.weights, *end = weights + t.steps * kStepBytes;
      const uint8_t* run_starts = row + t.steps * kRowStep;
      const int32_t* before = t.starts;
      do {
        Ints pairs[Rows][Vectors];
        if constexpr (Centred) {
          OCTAVO_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
            pairs[i / Vectors][i % Vectors] = splat<Ints>(load<int32_t>(run_starts + i / Vectors * t.pitch));
          }
          run_starts += 4;
        }
        _Pragma("GCC unroll 2") for (int done = 0; done < Run; done += kUnroll) {
          __builtin_prefetch(t.ahead, 0, 2);
          t.ahead += kUnroll * t.ahead_per_step;
          OCTAVO_UNROLL for (int step = 0; step < kUnroll; ++step, row += 4, weights += kStepBytes)
              add_step<Centred>(pairs, row, t.pitch, weights, !Centred && step == 0);
        }
        widen_run(pairs, before, t.sums);
        before = t.sums;
      } while (weights < end);
    }
  }
};

// For blocks that are too busy to guard: int16 activations, and the same weights widened in the loop. A
// column then takes two lanes.
template <bool Centred>
struct WideningTiles {
  static constexpr int kRows = 5, kVectors = 1, kLanes = 8, kRowStep = 8, kChunk = 0;

  template <int Rows, int /*Vectors*/>
  static void run(const Tiles& tiles) {
    const __m128i flip = _mm_set1_epi8(Centred ? -128 : 0);
    for (Tiles t = tiles; t.count > 0; --t.count, t.skip_rows(Rows)) {
      Ints sums[Rows][2] = {};
      const uint8_t *row = t.rows, *weights = t.weights, *end = weights + t.steps * kStepBytes;
      do {
        __builtin_prefetch(t.ahead, 0, 2);
        t.ahead += 2 * t.ahead_per_step;
        OCTAVO_UNROLL for (int step = 0; step < 2; ++step, row += kRowStep, weights += kStepBytes) {
          Ints w[2];
          OCTAVO_UNROLL for (ptrdiff_t j = 0; j < 2; ++j) w[j] =
              Ints(_mm256_cvtepi8_epi16(load<__m128i>(weights + 16 * j) ^ flip));
          OCTAVO_UNROLL for (int i = 0; i < Rows; ++i) {
            const auto x = Ints(_mm256_set1_epi64x(load<int64_t>(row + i * t.pitch)));
            OCTAVO_UNROLL for (int j = 0; j < 2; ++j) Avx2::add_word_pairs(sums[i][j], x, w[j]);
          }
        }
      } while (weights < end);
      OCTAVO_UNROLL for (ptrdiff_t i = 0; i < Rows; ++i)
          store(t.sums + i * kPanel,
                _mm256_permute4x64_epi64(_mm256_hadd_epi32(__m256i(sums[i][0]), __m256i(sums[i][1])), 0xD8));
    }
  }
};

template <bool Centred>
void multiply_spills(const Block& block, const uint8_t* weights, int32_t* sums) {
  for (const Spill *spill = block.spills, *end = spill + block.spill_count; spill < end; ++spill) {
    int32_t* to = sums + spill->sums_offset;
    const uint8_t* step = weights + spill->weights_offset;
    const auto selector = splat<Ints>(load<int32_t>(&spill->selector)),
               value = splat<Ints>(load<int32_t>(&spill->value));
    OCTAVO_UNROLL for (ptrdiff_t j = 0; j < 2; ++j) {
      add_from_memory(to + 8 * j, to + 8 * j, pair_products<Centred>(selector, load<Ints>(step + 32 * j)),
                      value);
    }
  }
}

template <bool Centred>
void multiply_guarded(const Multiplication& all) {
  constexpr int kShortest = Centred ? kCentredSteps : 2;
  constexpr void (*kByRun[])(const Multiplication&, const int32_t*) = {
      multiply_from<RegisterTiles<Avx2, SingleStep<Centred>, 4, 2, 2>>,
      multiply_from<RunTiles<kShortest, Centred>>, multiply_from<RunTiles<2 * kShortest, Centred>>,
      multiply_from<RunTiles<4 * kShortest, Centred>>,
      multiply_from<RunTiles<(Centred ? 8 : 4) * kShortest, Centred>>};
  const Block& block = *all.block;
  const auto multiply_runs = kByRun[block.run == 1 ? 0 : __builtin_ctz(block.run / kShortest) + 1];
  Multiplication m = all;
  for (int left = all.columns; left > 0; left -= kPanel, m.weights += m.panel_bytes, m.sums += m.panel_sums) {
    m.columns = at_most(left, kPanel);
    multiply_runs(m, Centred ? block.starts : kZeroSums);
    multiply_spills<Centred>(block, m.weights, m.sums);
  }
}

}  // namespace

const Multiplier kAvx2Guarded{
    WeightFormat::kInt8, 8, kPanel, multiply_guarded<false>, guard_unsigned, multiply<WideningTiles<false>>,
    find_limits};
const Multiplier kAvx2Centred{WeightFormat::kInt8Plus128,
                              8,
                              kPanel,
                              multiply_guarded<true>,
                              guard_centred,
                              multiply<WideningTiles<true>>,
                              find_centred_limits};

}  // namespace octavo::cpu::dense
