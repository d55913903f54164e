#include "backends/cpu/dense/simd/avx2.h"
#include "backends/cpu/dense/simd/guard.h"

namespace octavo::cpu::dense {
namespace {

template <bool Centred>
constexpr int kLimit = Centred ? 127 : 256;

// How far each activation lies on one side of the centre. Without a centre there is only one side.
template <bool Centred>
__m256i magnitudes(__m256i x, __m256i centre, bool below) {
  if (!Centred) return x;
  return below ? _mm256_subs_epu8(centre, x) : _mm256_subs_epu8(x, centre);
}

// The totals in the int16 lanes of eight steps.
__m256i step_totals(__m256i magnitudes) { return _mm256_maddubs_epi16(magnitudes, _mm256_set1_epi8(1)); }

// From totals over `run` steps to totals over twice as many.
__m256i join_runs(__m256i totals, int run) {
  if (run == 1) return _mm256_add_epi16(totals, _mm256_shuffle_epi32(totals, 0xB1));
  if (run == 2) return _mm256_add_epi16(totals, _mm256_shuffle_epi32(totals, 0x4E));
  return _mm256_add_epi16(totals, _mm256_permute2x128_si256(totals, totals, 1));
}

// Takes values on one side of the centre out of the lane that starts at `first`, largest first, until it is
// safe.
template <int Run, bool Centred>
void spill_lane(Block& block, int row, int first, bool below) {
  uint8_t* x = block.data + row * block.pitch;
  const int centre = Centred ? block.centre : 0;
  int total = 0;
  do {
    int largest = 0;  // Magnitude and place in one number, so that there is no branch.
    total = 0;
    OCTAVO_UNROLL for (int i = 0; i < 2 * Run; ++i) {
      const int place = i / 2 * 4 + i % 2, value = x[first + place] - centre;
      const int magnitude = Centred ? at_least(below ? -value : value, 0) : value;
      total += magnitude;
      largest = at_least(largest, magnitude * 32 + place);
    }
    const int at = first + largest % 32;
    block.spills[block.spill_count++] = {row * kPanel, at / 4 * kStepBytes, 1U << at % 4 * 8,
                                         static_cast<uint16_t>(x[at] - centre) * 0x10001U};
    x[at] = centre;
    total -= largest / 32;
  } while (total > kLimit<Centred>);
}

template <int Run, bool Centred>
bool guard_runs(Block& block) {
  // The first byte of each lane of a run.
  constexpr uint32_t kLanes = Run == 1 ? 0x55555555 : Run == 2 ? 0x05050505 : Run == 4 ? 0x00050005 : 5;
  const __m256i centre = _mm256_set1_epi8(static_cast<char>(block.centre));
  const int depth = block.depth;
  block.spill_count = 0;
  for (int row = 0; row < block.rows; ++row) {
    uint8_t* data = block.data + row * block.pitch;
    __m256i row_totals = {};
    int first = 0;
    for (; first < depth; first += 32) {
      auto x = load<__m256i>(data + first);
      if (Centred) row_totals += _mm256_sad_epu8(x, __m256i{});
      OCTAVO_UNROLL for (int below = 0; below <= int{Centred}; ++below) {
        __m256i totals = step_totals(magnitudes<Centred>(x, centre, below));
        OCTAVO_UNROLL for (int run = 1; run < Run; run *= 2) totals = join_runs(totals, run);
        uint32_t unsafe =
            _mm256_movemask_epi8(_mm256_cmpgt_epi16(totals, _mm256_set1_epi16(kLimit<Centred>))) & kLanes;
        if (unsafe) [[unlikely]] {
          for (; unsafe; unsafe &= unsafe - 1)
            spill_lane<Run, Centred>(block, row, first + __builtin_ctz(unsafe), below);
          x = load<__m256i>(data + first);
        }
      }
      if (Centred) store(data + first, _mm256_sub_epi8(x, centre));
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

// Counts the unsafe lanes of every fourth row for each run, and returns the cheapest run, or 0 to widen.
template <bool Centred>
int choose_run(const Block& block) {
  // Nanoseconds on Zen 3: a value times a panel, by run; then finding a spill, and applying it to a panel.
  constexpr float kWidened = 0.29f, kValue[] = {0.178f, 0.146f, 0.128f, 0.120f}, kFind = 14, kApply = 1.3f;
  const __m256i centre = _mm256_set1_epi8(static_cast<char>(block.centre)),
                limit = _mm256_set1_epi16(kLimit<Centred>);
  __m256i counts[4] = {};  // An unsafe lane counts once for each of its steps.
  float values = 0;
  for (int row = 0; row < block.rows; row += 4, values += static_cast<float>(block.depth)) {
    for (int first = 0; first < block.depth; first += 32) {
      const auto x = load<__m256i>(block.data + row * block.pitch + first);
      OCTAVO_UNROLL for (int below = 0; below <= int{Centred}; ++below) {
        __m256i totals = step_totals(magnitudes<Centred>(x, centre, below));
        OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
          counts[i] = _mm256_sub_epi16(counts[i], _mm256_cmpgt_epi16(totals, limit));
          totals = join_runs(totals, 1 << i);
        }
      }
    }
  }
  const auto panels = static_cast<float>(block.columns) / kPanel;
  int best = 0;
  float least = kWidened * panels;
  OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
    const __m256i count = join_runs(join_runs(join_runs(counts[i], 1), 2), 4);
    const float share =
        static_cast<float>(2 * (_mm256_extract_epi16(count, 0) + _mm256_extract_epi16(count, 1))) / values;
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

}  // namespace

bool guard_unsigned(Block& block) { return guard<false>(block); }
bool guard_centred(Block& block) { return guard<true>(block); }

}  // namespace octavo::cpu::dense
