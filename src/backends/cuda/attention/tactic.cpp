#include "backends/cuda/attention/tactic.h"

#include <cstdio>

#include "backends/cuda/attention/kernels/params.h"
#include "base/text.h"

namespace octavo::cuda::attention {
namespace {

constexpr int kLargestHead = 256;
constexpr Tactic kSimt{.rows = kSimtQueries, .keys = kSimtKeys};

constexpr Tactic wgmma(int teams, int members, int keys, int stages) {
  return {Engine::kWgmma, members, 64, teams, keys, stages};
}

constexpr Tactic mma(int warps, int rows, int splits, int keys) {
  return {Engine::kMma, warps, rows, splits, keys, kMmaStages};
}

bool is_always(const Dim& dim, int64_t value) { return dim.is_constant() && dim.value() == value; }

int padded(int elements) { return static_cast<int>(round_up(elements, 16)); }

// An estimate, from the sums, the scores, the mask, and in the mma kernel the queries.
int needed_registers(const Problem& problem, const Tactic& tactic) {
  const int scores = tactic.keys / 2, sums = padded(problem.width) / 2;
  const int mask = problem.mask == kGeneralMask ? scores + 8 : 0;
  if (tactic.engine == Engine::kWgmma) return sums + scores + mask + 40;
  return tactic.rows / 16 * (sums + scores + mask + padded(problem.depth) / 4) + 40;
}

int even_registers(const Tactic& tactic) { return std::min(65536 / tactic.threads() / 8 * 8, 255); }

// The loading warpgroup keeps 32.
int most_registers(const Tactic& tactic) {
  const int consumers = tactic.ways * tactic.members;
  if (tactic.engine == Engine::kMma || consumers == 1) return even_registers(tactic);
  return (even_registers(tactic) * (consumers + 1) - 32) / consumers / 8 * 8;
}

bool within(int value, int low, int high, int multiple = 1) {
  return value >= low && value <= high && value % multiple == 0;
}

bool is_valid(const Problem& problem, const Tactic& tactic, const Chip& chip) {
  if (tactic.engine == Engine::kSimt) return true;
  if (problem.layer.precision != Precision::kFp16 || !(problem.attention.scale > 0) ||
      !within(problem.depth, 1, kLargestHead) || !within(problem.width, 1, kLargestHead))
    return false;
  if (tactic.engine == Engine::kWgmma) {
    if (chip.architecture != 90 || tactic.rows != 64 || !within(tactic.ways, 1, 2) ||
        !within(tactic.members, 1, 4 / tactic.ways) || !within(tactic.keys, 32, 256, 16) ||
        !within(tactic.stages, 1, 8))
      return false;
    // ptxas checks each MMA against an even share of the registers, whatever setmaxnreg grants later.
    if (std::max(tactic.keys, padded(problem.width)) / 2 + 32 > even_registers(tactic)) return false;
  } else if (chip.architecture < 80 || !within(tactic.rows, 16, 32, 16) || !within(tactic.ways, 1, 16) ||
             !within(tactic.members, 1, 16 / tactic.ways) || !within(tactic.keys, 16, 64, 16) ||
             (tactic.ways > 1 && (tactic.rows > 16 || problem.attention.probabilities))) {
    return false;
  }
  return needed_registers(problem, tactic) <= most_registers(tactic) &&
         shared_bytes(problem, tactic) <= chip.shared_bytes_per_block;
}

// The copy engine cannot step backwards, nor stay on one row.
bool suits_copy_engine(const Layer& layer, const Bindings& typical) {
  return std::all_of(layer.inputs.begin(), layer.inputs.begin() + 3, [&](const Operand& input) {
    const Extents strides = evaluate(input.strides, typical);
    return std::ranges::min(strides) >= 0 &&
           (!is_always(input.strides[2], 0) || is_always(input.shape[2], 1));
  });
}

}  // namespace

Problem problem_of(const Layer& layer) {
  const Attention& attention = *layer.as<Attention>();
  Problem problem{layer,
                  attention,
                  static_cast<int>(layer.inputs[0].shape[3].value()),
                  static_cast<int>(layer.inputs[2].shape[3].value()),
                  kNoMask,
                  false};
  if (attention.mask == kNone) return problem;
  const Operand& mask = layer.inputs[attention.mask];
  problem.mask = is_always(mask.strides[2], 0) || is_always(mask.shape[2], 1) ? kKeyMask : kGeneralMask;
  problem.dense_mask = is_always(mask.strides[3], 1);
  return problem;
}

int Tactic::threads() const {
  if (engine == Engine::kSimt) return 2 * kSimtQueries;
  return engine == Engine::kWgmma ? 128 * (ways * members + 1) : 32 * ways * members;
}

std::string Tactic::name() const {
  if (engine == Engine::kSimt) return "simt";
  if (engine == Engine::kWgmma)
    return fmt::format("wgmma {}x{} t{}w{}s{}", rows, keys, ways, members, stages);
  return fmt::format("mma {}x{} q{}k{}", rows, keys, members, ways);
}

int shared_bytes(const Problem& problem, const Tactic& tactic, int64_t keys) {
  if (tactic.engine == Engine::kSimt) return 0;
  if (tactic.engine == Engine::kWgmma) {
    const auto row_bytes = [](int elements) { return 2 * round_up(elements, panel_of(elements)); };
    const int64_t tiles = 2 * row_bytes(problem.depth) * tactic.queries() +
                          (row_bytes(problem.depth) + row_bytes(problem.width)) * tactic.stages * tactic.keys;
    const int masks_and_barriers = tactic.stages * (4 * tactic.keys + 28) + 32;
    return static_cast<int>(tactic.ways * round_up(tiles + masks_and_barriers, 1024));
  }
  const int key_pitch = 2 * padded(problem.depth) + 16, value_pitch = 2 * padded(problem.width) + 16;
  const int chunk = tactic.ways * tactic.keys;
  const int64_t steps = divide_up(keys, chunk) * (problem.attention.probabilities ? 2 : 1);
  const int stages = static_cast<int>(std::min<int64_t>(steps, tactic.stages));
  const int merged = tactic.ways > 1 ? tactic.threads() * (2 * padded(problem.width) + 16) : 0;
  return std::max(tactic.queries() * key_pitch + stages * chunk * (key_pitch + value_pitch), merged);
}

int claimed_registers(const Problem& problem, const Tactic& tactic) {
  constexpr int kComfort = 16;
  const bool claims = needed_registers(problem, tactic) + kComfort > even_registers(tactic);
  return claims && most_registers(tactic) > even_registers(tactic) ? most_registers(tactic) : 0;
}

std::optional<Tactic> find_tactic(const Problem& problem, const std::string& name, const Chip& chip) {
  Tactic tactic = kSimt;
  // NOLINTBEGIN(cert-err34-c): the widths bound the numbers, and the name must come out the same again.
  if (std::sscanf(name.c_str(), "wgmma %3dx%3d t%2dw%2ds%2d", &tactic.rows, &tactic.keys, &tactic.ways,
                  &tactic.members, &tactic.stages) == 5) {
    tactic.engine = Engine::kWgmma;
  } else if (std::sscanf(name.c_str(), "mma %3dx%3d q%2dk%2d", &tactic.rows, &tactic.keys, &tactic.members,
                         &tactic.ways) == 4) {
    tactic = mma(tactic.members, tactic.rows, tactic.ways, tactic.keys);
  }
  // NOLINTEND(cert-err34-c)
  if (tactic.name() != name || !is_valid(problem, tactic, chip)) return {};
  return tactic;
}

std::vector<Tactic> promising_tactics(const Problem& problem, const Bindings& typical, const Chip& chip) {
  const Extents shape = evaluate(problem.layer.inputs[0].shape, typical);
  const int64_t heads = shape[0] * shape[1], queries = shape[2];
  const bool small = heads * divide_up(queries, 64) <= chip.multiprocessors / 2;
  std::vector<Tactic> tactics;
  const auto add = [&](Tactic tactic) {
    while (tactic.stages > 2 && !is_valid(problem, tactic, chip)) --tactic.stages;
    if (is_valid(problem, tactic, chip) && std::ranges::count(tactics, tactic) == 0)
      tactics.push_back(tactic);
  };
  if (small) add(mma(1, 16, 4, 32)), add(mma(2, 16, 4, 32)), add(mma(1, 16, 8, 32));
  if (suits_copy_engine(problem.layer, typical)) {
    add(wgmma(2, 2, 64, 4)), add(wgmma(1, 4, 64, 8)), add(wgmma(1, 3, 128, 4));
    add(wgmma(1, 2, 64, 4)), add(wgmma(1, 1, 128, 2)), add(wgmma(1, 1, 64, 2));
  }
  add(mma(4, 32, 1, 32)), add(mma(4, 16, 1, 64));
  if (tactics.empty()) add(mma(4, 16, 1, 16));
  if (tactics.empty()) add(kSimt);
  return tactics;
}

}  // namespace octavo::cuda::attention
