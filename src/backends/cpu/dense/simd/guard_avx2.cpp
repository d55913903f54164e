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

// What a lane adds up, to compare with its limit: the values for a single step. For a run it is x * ceil(x /
// 4), which is at least a quarter of the square, and fits.
int measure(int x, int run) { return run == 1 ? x : x * ((x + 3) / 4); }

// The same, for the lanes of single steps.
__m256i step_totals(__m256i x, int run) {
  return _mm256_maddubs_epi16(
      x, run == 1 ? _mm256_set1_epi8(1) : _mm256_avg_epu8(_mm256_avg_epu8(x, __m256i{}), __m256i{}));
}

__m256i limits_of(const int16_t* limits, int first, int run) {
  return run == 1 ? _mm256_set1_epi16(256) : load<__m256i>(limits + limits_offset(first, run));
}

// From totals over `run` steps to totals over twice as many. A saturated one exceeds every limit.
__m256i join_runs(__m256i totals, int run) {
  if (run == 1) return _mm256_adds_epi16(totals, _mm256_shuffle_epi32(totals, 0xB1));
  if (run == 2) return _mm256_adds_epi16(totals, _mm256_shuffle_epi32(totals, 0x4E));
  return _mm256_adds_epi16(totals, _mm256_permute2x128_si256(totals, totals, 1));
}

// All ones in the lanes of each step of an unsafe run.
[[gnu::always_inline]] inline __m256i unsafe_lanes(__m256i x, const int16_t* limits, int first, int run) {
  __m256i totals = step_totals(x, run);
  OCTAVO_UNROLL for (int joined = 1; joined < run; joined *= 2) totals = join_runs(totals, joined);
  return _mm256_cmpgt_epi16(totals, limits_of(limits, first, run));
}

// Takes values out of the lane that starts at `first`, largest first, until it is safe.
template <int Run>
void spill_lane(Block& block, int row, int first) {
  uint8_t* x = block.data + row * block.pitch;
  const int lane = first % Avx2::kBytes / 2;
  const int limit = Avx2::Words(limits_of(block.limits, first - 2 * lane, Run))[lane];
  int total = 0;
  do {
    int largest = 0;  // Size and place in one number, so that there is no branch.
    total = 0;
    OCTAVO_UNROLL for (int i = 0; i < 2 * Run; ++i) {
      const int place = i / 2 * 4 + i % 2, size = measure(x[first + place], Run);
      total += size;
      largest = at_least(largest, size * 32 + place);
    }
    const int at = first + largest % 32;
    block.spills[block.spill_count++] = spill_of(row, at, x[at]);
    x[at] = 0;
    total -= largest / 32;
  } while (total > limit);
}

template <int Run>
bool guard_runs(Block& block) {
  // The first byte of each lane of a run.
  constexpr uint32_t kLanes = Run == 1 ? 0x55555555 : Run == 2 ? 0x05050505 : Run == 4 ? 0x00050005 : 5;
  const int depth = block.depth;
  block.spill_count = 0;
  for (int row = 0; row < block.rows; ++row) {
    const uint8_t* data = block.data + row * block.pitch;
    for (int first = 0; first < depth; first += Avx2::kBytes) {
      uint32_t unsafe =
          _mm256_movemask_epi8(unsafe_lanes(load<__m256i>(data + first), block.limits, first, Run)) & kLanes;
      if (unsafe == 0) [[likely]]
        continue;
      for (; unsafe != 0; unsafe &= unsafe - 1) spill_lane<Run>(block, row, first + __builtin_ctz(unsafe));
    }
    if (block.spill_count > spill_limit(row, depth)) return false;
  }
  return true;
}

// Counts the unsafe lanes of a sample of the rows for each run, and returns the cheapest run, or 0 to widen.
int choose_run(const Block& block) {
  // Nanoseconds on Zen 3: a value times a panel, by run; then finding a spill.
  constexpr float kWidened = 0.26f, kValue[] = {kSingleStepCost, 0.146f, 0.128f, 0.120f}, kFind = 14;
  __m256i counts[4] = {};  // An unsafe lane counts once for each of its steps.
  float values = 0;
  for (int row = block.rows / 2 % kSampleStep; row < block.rows; row += kSampleStep, values += block.depth) {
    for (int first = 0; first < block.depth; first += Avx2::kBytes) {
      const auto x = load<__m256i>(block.data + row * block.pitch + first);
      OCTAVO_UNROLL for (int i = 0; i < 4; ++i) counts[i] =
          _mm256_sub_epi16(counts[i], unsafe_lanes(x, block.limits, first, 1 << i));
    }
  }
  const auto panels = static_cast<float>(block.columns) / kPanel;
  int best = 0;
  float least = kWidened * panels;
  OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
    const __m256i count = join_runs(join_runs(join_runs(counts[i], 1), 2), 4);
    const float share = 2.0f * (_mm256_extract_epi16(count, 0) + _mm256_extract_epi16(count, 1)) / values;
    const float cost = kValue[i] * panels + spills_per_value(share, 1 << i) * (kFind + kSpillCost * panels);
    if (cost < least && block.depth % (4 << i) == 0) least = cost, best = 1 << i;
  }
  return best;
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

// The most that measure() may add up to, beside the largest of these norms in one lane.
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

bool guard_unsigned(Block& block) {
  constexpr bool (*kByRun[])(Block&) = {guard_runs<1>, guard_runs<2>, guard_runs<4>, guard_runs<8>};
  block.run = choose_run(block);
  return block.run != 0 && kByRun[__builtin_ctz(block.run)](block);
}

}  // namespace octavo::cpu::dense
