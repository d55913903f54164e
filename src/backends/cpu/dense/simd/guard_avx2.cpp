#include "backends/cpu/dense/simd/avx2.h"
#include "backends/cpu/dense/simd/guard.h"

namespace octavo::cpu::dense {
namespace {

// One vector of activations is eight steps of two lanes. Its limits are a vector for each run above 1.
constexpr int kSteps = 8, kLimitLanes = 2 * kSteps;
static_assert(3 * kLimitLanes == limit_count(Avx2::kBytes));

constexpr ptrdiff_t limits_offset(int first, int run) {
  return limit_count(first) + ptrdiff_t{__builtin_ctz(run) - 1} * kLimitLanes;
}

// What a lane adds up, to compare with its limit.
enum class Measure {
  kValues,
  kSquares,  // x * ceil(x / 4), which is at least a quarter of the square, and fits
  kAbove,    // the centre
  kBelow,
};

constexpr Measure unsigned_measure(int run) { return run == 1 ? Measure::kValues : Measure::kSquares; }

template <Measure M>
int measure(int x, int centre) {
  if (M == Measure::kSquares) return x * ((x + 3) / 4);
  return M == Measure::kValues ? x : at_least(M == Measure::kAbove ? x - centre : centre - x, 0);
}

// The same, for the lanes of single steps.
template <Measure M>
__m256i step_totals(__m256i x, __m256i centre) {
  if (M == Measure::kSquares)
    return _mm256_maddubs_epi16(x, _mm256_avg_epu8(_mm256_avg_epu8(x, __m256i{}), __m256i{}));
  if (M != Measure::kValues)
    x = M == Measure::kAbove ? _mm256_subs_epu8(x, centre) : _mm256_subs_epu8(centre, x);
  return _mm256_maddubs_epi16(x, _mm256_set1_epi8(1));
}

template <Measure M>
__m256i limits_of(const int16_t* limits, int first, int run) {
  if (M == Measure::kSquares) return load<__m256i>(limits + limits_offset(first, run));
  return _mm256_set1_epi16(M == Measure::kValues ? 256 : 127);
}

// From totals over `run` steps to totals over twice as many. A saturated one exceeds every limit.
__m256i join_runs(__m256i totals, int run) {
  if (run == 1) return _mm256_adds_epi16(totals, _mm256_shuffle_epi32(totals, 0xB1));
  if (run == 2) return _mm256_adds_epi16(totals, _mm256_shuffle_epi32(totals, 0x4E));
  return _mm256_adds_epi16(totals, _mm256_permute2x128_si256(totals, totals, 1));
}

// All ones in the lanes of each step of an unsafe run.
template <Measure M>
[[gnu::always_inline]] inline __m256i unsafe_lanes(__m256i x, __m256i centre, const int16_t* limits,
                                                   int first, int run) {
  __m256i totals = step_totals<M>(x, centre);
  OCTAVO_UNROLL for (int joined = 1; joined < run; joined *= 2) totals = join_runs(totals, joined);
  return _mm256_cmpgt_epi16(totals, limits_of<M>(limits, first, run));
}

// Takes values out of the lane that starts at `first`, largest first, until it is safe.
template <int Run, Measure M>
void spill_lane(Block& block, int row, int first) {
  uint8_t* x = block.data + row * block.pitch;
  const int centre = block.centre, lane = first % Avx2::kBytes / 2;
  const int limit = Avx2::Words(limits_of<M>(block.limits, first - 2 * lane, Run))[lane];
  int total = 0;
  do {
    int largest = 0;  // Size and place in one number, so that there is no branch.
    total = 0;
    OCTAVO_UNROLL for (int i = 0; i < 2 * Run; ++i) {
      const int place = i / 2 * 4 + i % 2, size = measure<M>(x[first + place], centre);
      total += size;
      largest = at_least(largest, size * 32 + place);
    }
    const int at = first + largest % 32;
    block.spills[block.spill_count++] = {row * kPanel, at / 4 * kStepBytes, 1U << at % 4 * 8,
                                         static_cast<uint16_t>(x[at] - centre) * 0x10001U};
    x[at] = centre;
    total -= largest / 32;
  } while (total > limit);
}

// Makes one vector of a row safe, and returns it.
template <int Run, Measure M>
[[gnu::always_inline]] inline __m256i guard_vector(Block& block, int row, int first, __m256i x,
                                                   __m256i centre) {
  // The first byte of each lane of a run.
  constexpr uint32_t kLanes = Run == 1 ? 0x55555555 : Run == 2 ? 0x05050505 : Run == 4 ? 0x00050005 : 5;
  uint32_t unsafe = _mm256_movemask_epi8(unsafe_lanes<M>(x, centre, block.limits, first, Run)) & kLanes;
  if (unsafe == 0) [[likely]]
    return x;
  for (; unsafe != 0; unsafe &= unsafe - 1) spill_lane<Run, M>(block, row, first + __builtin_ctz(unsafe));
  return load<__m256i>(block.data + row * block.pitch + first);
}

template <int Run, bool Centred>
bool guard_runs(Block& block) {
  const __m256i centre = _mm256_set1_epi8(static_cast<char>(block.centre));
  const int depth = block.depth;
  block.spill_count = 0;
  for (int row = 0; row < block.rows; ++row) {
    uint8_t* data = block.data + row * block.pitch;
    __m256i row_totals = {};
    int first = 0;
    for (; first < depth; first += Avx2::kBytes) {
      auto x = load<__m256i>(data + first);
      if constexpr (Centred) {
        row_totals += _mm256_sad_epu8(x, __m256i{});
        x = guard_vector<Run, Measure::kAbove>(block, row, first, x, centre);
        x = guard_vector<Run, Measure::kBelow>(block, row, first, x, centre);
        store(data + first, _mm256_sub_epi8(x, centre));
      } else {
        guard_vector<Run, unsigned_measure(Run)>(block, row, first, x, centre);
      }
    }
    if (Centred) {
      const int64_t total =
          row_totals[0] + row_totals[1] + row_totals[2] + row_totals[3] - int64_t{first} * block.centre;
      const auto start = splat<Avx2::Ints>(static_cast<int32_t>(-128 * total));
      OCTAVO_UNROLL for (int i = 0; i < kPanel; i += Avx2::kLanes)
          store(block.starts + (row * kPanel + i), start);
    }
    if (block.spill_count > spill_limit(row, depth)) return false;
  }
  return true;
}

// Counts the unsafe lanes of a sample of the rows for each run, and returns the cheapest run, or 0 to widen.
template <bool Centred>
int choose_run(const Block& block) {
  // Nanoseconds on Zen 3: a value times a panel, by run; then finding a spill, and applying it to a panel.
  constexpr float kWidened = 0.26f, kValue[] = {0.178f, 0.146f, 0.128f, 0.120f}, kFind = 14, kApply = 1.3f;
  constexpr int kSampleStep = 7;
  const __m256i centre = _mm256_set1_epi8(static_cast<char>(block.centre));
  __m256i counts[4] = {};  // An unsafe lane counts once for each of its steps.
  float values = 0;
  for (int row = block.rows / 2 % kSampleStep; row < block.rows; row += kSampleStep, values += block.depth) {
    for (int first = 0; first < block.depth; first += Avx2::kBytes) {
      const auto x = load<__m256i>(block.data + row * block.pitch + first);
      OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
        const int run = 1 << i;
        const __m256i unsafe = Centred ? unsafe_lanes<Measure::kAbove>(x, centre, nullptr, first, run) |
                                             unsafe_lanes<Measure::kBelow>(x, centre, nullptr, first, run)
                               : run == 1
                                   ? unsafe_lanes<Measure::kValues>(x, centre, nullptr, first, run)
                                   : unsafe_lanes<Measure::kSquares>(x, centre, block.limits, first, run);
        counts[i] = _mm256_sub_epi16(counts[i], unsafe);
      }
    }
  }
  const auto panels = static_cast<float>(block.columns) / kPanel;
  int best = 0;
  float least = kWidened * panels;
  OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
    const __m256i count = join_runs(join_runs(join_runs(counts[i], 1), 2), 4);
    const float share = 2.0f * (_mm256_extract_epi16(count, 0) + _mm256_extract_epi16(count, 1)) / values;
    const auto run = static_cast<float>(1 << i);
    // The more lanes fail, the more of them lose several values.
    const float spills = share / (2 * run) * (1 + run * share);
    const float cost = kValue[i] * panels + spills * (kFind + kApply * panels);
    if (cost < least && block.depth % (4 << i) == 0) least = cost, best = 1 << i;
  }
  return best;
}

template <bool Centred>
bool guard(Block& block) {
  constexpr bool (*kByRun[])(Block&) = {guard_runs<1, Centred>, guard_runs<2, Centred>,
                                        guard_runs<4, Centred>, guard_runs<8, Centred>};
  block.run = choose_run<Centred>(block);
  return block.run != 0 && kByRun[__builtin_ctz(block.run)](block);
}

// The squared norms of half a panel's positive or negative weights, in each lane of each run, as saturating
// uint16. Those of a run of r steps from step s go to largest[(kSteps + s) / r].
[[gnu::always_inline]] inline void raise_norms(const uint8_t* weights, int steps, bool negative,
                                               __m256i (&largest)[kSteps]) {
  __m256i norms[2 * kSteps];  // A binary tree, with the single steps as its leaves.
  OCTAVO_UNROLL for (int step = 0; step < kSteps; ++step) {
    const __m256i w = step < steps ? load<__m256i>(weights + step * kStepBytes) : __m256i{};
    const __m256i side = negative ? _mm256_min_epi8(w, __m256i{}) : _mm256_max_epi8(w, __m256i{});
    norms[kSteps + step] = _mm256_abs_epi16(_mm256_maddubs_epi16(_mm256_abs_epi8(w), side));
  }
  OCTAVO_UNROLL for (int node = kSteps - 1; node > 0; --node) {
    norms[node] = _mm256_adds_epu16(norms[2 * node], norms[2 * node + 1]);
    largest[node] = _mm256_max_epu16(largest[node], norms[node]);
  }
}

// The most that Measure::kSquares may add up to, beside the largest of these norms in one lane.
int16_t limit_for(__m256i norms, int lane, int run) {
  int norm = 1;
  for (int i = lane; i < kLimitLanes; i += 2)
    norm = at_least<int>(norm, static_cast<uint16_t>(Avx2::Words(norms)[i]));
  if (norm == UINT16_MAX) norm = 2 * run * 128 * 128;
  return static_cast<int16_t>(at_most(INT16_MAX * INT16_MAX / (4 * norm), INT16_MAX - 1));
}

}  // namespace

void find_limits(const uint8_t* weights, ptrdiff_t panel_bytes, int64_t panels, int16_t* limits) {
  const auto all_steps = static_cast<int>(panel_bytes / kStepBytes);
  for (int first = 0; first < all_steps; first += kSteps, weights += kSteps * kStepBytes) {
    __m256i largest[kSteps] = {};
    for (int64_t half = 0; half < 2 * panels; ++half) {
      const uint8_t* from = weights + half / 2 * panel_bytes + half % 2 * Avx2::kBytes;
      raise_norms(from, all_steps - first, false, largest);
      raise_norms(from, all_steps - first, true, largest);
    }
    for (int run = 2; run <= kSteps; run *= 2) {
      int16_t* to = limits + limits_offset(4 * first, run);
      for (int i = 0; i < kLimitLanes; ++i)
        to[i] = i % (2 * run) < 2 ? limit_for(largest[(kSteps + i / 2) / run], i % 2, run) : to[i - 2];
    }
  }
}

bool guard_unsigned(Block& block) { return guard<false>(block); }
bool guard_centred(Block& block) { return guard<true>(block); }

}  // namespace octavo::cpu::dense
