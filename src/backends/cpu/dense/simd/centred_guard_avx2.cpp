// The guard for activations on both sides of their zero point; see guard.h.
#include <cstdlib>

#include "backends/cpu/dense/simd/avx2.h"
#include "backends/cpu/dense/simd/guard.h"

namespace octavo::cpu::dense {
namespace {

constexpr int kLongestRun = 32, kPairLimit = 127;

// The limits of kLongestRun steps are a binary tree, with the runs of kCentredSteps as its leaves. A node has
// one for each lane.
constexpr int kLeaves = kLongestRun / kCentredSteps, kTreeLimits = 4 * kLeaves;
static_assert(kTreeLimits <= limit_count(1));

constexpr int limits_offset(int first, int run) {
  const int step = first / 4;
  return step / kLongestRun * kTreeLimits + 2 * ((kLongestRun + step % kLongestRun) / run);
}

// Lists a value, and takes from the row's sums what the weights' offset of 128 will add for it.
void spill(Block& block, int row, int at, int value, int32_t& start) {
  block.spills[block.spill_count++] = spill_of(row, at, value);
  start = static_cast<int32_t>(static_cast<uint32_t>(start) - 128 * value);
}

__m256i pair_totals(__m256i bytes) { return _mm256_maddubs_epi16(bytes, _mm256_set1_epi8(1)); }

// Makes a row signed, and safe for single steps. Returns the sum of what stays in it.
int32_t centre_row(Block& block, int row, int32_t& start) {
  uint8_t* data = block.data + row * block.pitch;
  const int centre = block.centre, depth = block.depth;
  const __m256i centres = _mm256_set1_epi8(static_cast<char>(centre));
  const auto take_out = [&](int at) {
    spill(block, row, at, data[at] - centre, start);
    data[at] = centre;
  };
  __m256i totals = {};
  int first = 0;
  for (; first < depth; first += Avx2::kBytes) {
    auto x = load<__m256i>(data + first);
    const __m256i louder = _mm256_max_epi16(pair_totals(_mm256_subs_epu8(x, centres)),
                                            pair_totals(_mm256_subs_epu8(centres, x)));
    uint32_t unsafe = _mm256_movemask_epi8(_mm256_cmpgt_epi16(louder, _mm256_set1_epi16(kPairLimit)));
    if (unsafe != 0) [[unlikely]] {
      for (unsafe &= 0x55555555; unsafe != 0; unsafe &= unsafe - 1) {
        const int pair = first + __builtin_ctz(unsafe);
        const int larger = pair + (abs(data[pair + 1] - centre) > abs(data[pair] - centre) ? 1 : 0);
        take_out(larger);
        if (abs(data[larger ^ 1] - centre) > kPairLimit) take_out(larger ^ 1);
      }
      x = load<__m256i>(data + first);
    }
    totals += _mm256_sad_epu8(x, __m256i{});
    store(data + first, _mm256_sub_epi8(x, centres));
  }
  return static_cast<int32_t>(totals[0] + totals[1] + totals[2] + totals[3] - int64_t{first} * centre);
}

// Of the two lanes of a run, in the low 32 bits: the squares as saturating uint16, and the sums.
struct LaneTotals {
  __m128i squares, sums;
};

template <int Run>
[[gnu::always_inline]] inline LaneTotals lane_totals(const int8_t* run) {
  LaneTotals totals;
  if constexpr (Run == 4) {
    const auto x = load<__m128i>(run);
    totals = {_mm_maddubs_epi16(_mm_abs_epi8(x), _mm_abs_epi8(x)), _mm_maddubs_epi16(_mm_set1_epi8(1), x)};
  } else {
    __m256i squares = {}, sums = {};
    OCTAVO_UNROLL for (int i = 0; i < 4 * Run; i += Avx2::kBytes) {
      const auto x = load<__m256i>(run + i);
      const __m256i square = _mm256_maddubs_epi16(_mm256_abs_epi8(x), _mm256_abs_epi8(x));
      squares = i == 0 ? square : _mm256_adds_epu16(squares, square);
      sums = __m256i(Avx2::Words(sums) + Avx2::Words(_mm256_maddubs_epi16(_mm256_set1_epi8(1), x)));
    }
    totals = {_mm_adds_epu16(_mm256_castsi256_si128(squares), _mm256_extracti128_si256(squares, 1)),
              _mm_add_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1))};
  }
  totals = {_mm_adds_epu16(totals.squares, _mm_shuffle_epi32(totals.squares, 0x4E)),
            _mm_add_epi16(totals.sums, _mm_shuffle_epi32(totals.sums, 0x4E))};
  return {_mm_adds_epu16(totals.squares, _mm_shuffle_epi32(totals.squares, 0xB1)),
          _mm_add_epi16(totals.sums, _mm_shuffle_epi32(totals.sums, 0xB1))};
}

// Each lane's excess over its limit, in 16 bits.
template <int Run>
uint32_t excess_of(const LaneTotals& totals, const int16_t* limits, int first) {
  return _mm_cvtsi128_si32(
      _mm_subs_epu16(totals.squares, _mm_loadu_si32(limits + limits_offset(first, Run))));
}

// Takes values out of the lane that starts at `first`, largest first, until it is safe.
template <int Run>
[[gnu::noinline]] void thin_lane(Block& block, int row, int first, int limit) {
  auto* x = reinterpret_cast<int8_t*>(block.data + row * block.pitch);
  int squares = 0;
  do {
    int largest = 0;  // Size and place in one number, so that there is no branch.
    squares = 0;
    for (int place = 0; place < 4 * Run; place += 4) {
      const int a = x[first + place] * x[first + place], b = x[first + place + 1] * x[first + place + 1];
      squares += a + b;
      largest = at_least(largest, at_least(a * 128 + place, b * 128 + place + 1));
    }
    const int at = first + largest % 128;
    spill(block, row, at, x[at], block.starts[row * kPanel]);
    x[at] = 0;
    squares -= largest / 128;
  } while (squares > limit);
}

template <int Run>
bool guard_runs(Block& block) {
  const int depth = block.depth;
  const int16_t* limits = block.limits;
  for (int row = 0; row < block.rows; ++row) {
    auto* x = reinterpret_cast<int8_t*>(block.data + row * block.pitch);
    int8_t* run_starts = x + depth;
    for (int first = 0; first < depth; first += 4 * Run, run_starts += 4) {
      LaneTotals totals = lane_totals<Run>(x + first);
      if (const uint32_t excess = excess_of<Run>(totals, limits, first); excess != 0) [[unlikely]] {
        for (int lane = 0; lane < 2; ++lane) {
          const auto limit = static_cast<uint16_t>(limits[limits_offset(first, Run) + lane]);
          if (static_cast<uint16_t>(excess >> 16 * lane) != 0)
            thin_lane<Run>(block, row, first + 2 * lane, limit);
        }
        totals = lane_totals<Run>(x + first);
      }
      _mm_storeu_si32(run_starts, _mm_mullo_epi16(totals.sums, _mm_set1_epi16(-128)));
    }
    if (block.spill_count > spill_limit(block.rows - 1, depth)) return false;
  }
  return true;
}

// The share of lanes that are unsafe, in a sample of the rows.
template <int Run>
float unsafe_share(const Block& block) {
  int unsafe = 0, lanes = 0;
  for (int row = block.rows / 2 % kSampleStep; row < block.rows; row += kSampleStep) {
    const auto* x = reinterpret_cast<const int8_t*>(block.data + row * block.pitch);
    for (int first = 0; first < block.depth; first += 4 * Run, lanes += 2) {
      const uint32_t excess = excess_of<Run>(lane_totals<Run>(x + first), block.limits, first);
      unsafe += (excess >> 16 != 0 ? 1 : 0) + (excess << 16 != 0 ? 1 : 0);
    }
  }
  return static_cast<float>(unsafe) / static_cast<float>(lanes);
}

struct RunChoice {
  int run;
  float (*unsafe_share)(const Block&);
  bool (*guard)(Block&);
  // Nanoseconds on Zen 3: a value times a panel, guarding a value, and finding a spill.
  float value, check, find;
};

constexpr RunChoice kRuns[] = {{4, unsafe_share<4>, guard_runs<4>, 0.140f, 0.13f, 14},
                               {8, unsafe_share<8>, guard_runs<8>, 0.126f, 0.08f, 18},
                               {16, unsafe_share<16>, guard_runs<16>, 0.119f, 0.05f, 26},
                               {32, unsafe_share<32>, guard_runs<32>, 0.115f, 0.04f, 42}};

// Null for single steps.
const RunChoice* choose_run(const Block& block) {
  const auto panels = static_cast<float>(block.columns) / kPanel;
  const RunChoice* best = nullptr;
  float least = kSingleStepCost * panels;
  for (const RunChoice& choice : kRuns) {
    if (block.depth % (4 * choice.run) != 0) break;
    const float spills = spills_per_value(choice.unsafe_share(block), choice.run);
    const float cost = choice.value * panels + choice.check + spills * (choice.find + kSpillCost * panels);
    if (cost < least) {
      least = cost, best = &choice;
    } else if (spills > 0) {
      break;
    }
  }
  return best;
}

// The squared norms of four filters in each lane of each run. Node n of the tree goes to largest[n].
void raise_norms(const uint8_t* weights, int steps, Avx2::Ints (&largest)[2 * kLeaves]) {
  Avx2::Ints norms[2 * kLeaves] = {};
  OCTAVO_UNROLL for (int step = 0; step < kLongestRun; ++step) {
    if (step >= steps) break;
    const __m256i w = _mm256_cvtepi8_epi16(load<__m128i>(weights + step * kStepBytes) ^ _mm_set1_epi8(-128));
    norms[kLeaves + step / kCentredSteps] += Avx2::Ints(_mm256_madd_epi16(w, w));
  }
  OCTAVO_UNROLL for (int node = 2 * kLeaves - 1; node > 0; --node) {
    if (node < kLeaves) norms[node] = norms[2 * node] + norms[2 * node + 1];
    largest[node] = at_least(largest[node], norms[node]);
  }
}

}  // namespace

void find_centred_limits(const uint8_t* weights, ptrdiff_t panel_bytes, int64_t panels, int16_t* limits) {
  const auto steps = static_cast<int>(panel_bytes / kStepBytes);
  for (int first = 0; first < steps; first += kLongestRun, limits += kTreeLimits) {
    Avx2::Ints largest[2 * kLeaves] = {};
    for (int64_t quarter = 0; quarter < 4 * panels; ++quarter)
      raise_norms(weights + quarter / 4 * panel_bytes + first * kStepBytes + quarter % 4 * 16, steps - first,
                  largest);
    for (int i = 0; i < kTreeLimits; ++i) {
      int norm = 1;
      for (int lane = i % 2; lane < Avx2::kLanes; lane += 2) norm = at_least(norm, largest[i / 2][lane]);
      // A saturated sum of squares must exceed every limit.
      limits[i] = static_cast<int16_t>(at_most(INT16_MAX * INT16_MAX / norm, UINT16_MAX - 1));
    }
  }
}

bool guard_centred(Block& block) {
  int32_t totals[kMaxRows];
  block.spill_count = 0;
  for (int row = 0; row < block.rows; ++row) {
    int32_t& start = block.starts[row * kPanel] = 0;
    totals[row] = centre_row(block, row, start);
    if (block.spill_count > spill_limit(row, block.depth) / 2) return false;
  }
  const RunChoice* choice = choose_run(block);
  block.run = choice != nullptr ? choice->run : 1;
  if (choice != nullptr && !choice->guard(block)) return false;
  for (int row = 0; row < block.rows; ++row) {
    int32_t* starts = block.starts + row * kPanel;
    const uint32_t whole = choice != nullptr ? 0 : totals[row];
    const auto start = splat<Avx2::Unsigned>(static_cast<uint32_t>(starts[0]) - 128 * whole);
    OCTAVO_UNROLL for (int i = 0; i < kPanel; i += Avx2::kLanes) store(starts + i, start);
  }
  return true;
}

}  // namespace octavo::cpu::dense
