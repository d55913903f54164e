#include "backends/cuda/hopper/tactic.h"

#include <bit>

#include "base/text.h"

namespace octavo::cuda::hopper {
namespace {

constexpr int kSwizzlePeriod = 1024;

struct Crew {
  int teams, team_size, mmas;
};
constexpr Crew kGemmCrews[] = {{1, 1, 1}, {1, 2, 1}, {1, 3, 1}, {1, 2, 2}, {2, 1, 1}, {2, 1, 2}, {2, 1, 4},
                               {2, 2, 1}, {3, 1, 1}, {3, 1, 2}, {4, 1, 1}, {4, 1, 2}, {4, 1, 4}};
constexpr Crew kPatchCrews[] = {{1, 1, 1}, {2, 1, 1}, {2, 1, 2}, {3, 1, 1}, {3, 1, 2},
                                {3, 1, 4}, {4, 1, 1}, {4, 1, 2}, {4, 1, 4}};

struct Sharing {
  Pairing pairing;
  int split;
};
constexpr Sharing kSharings[] = {{Pairing::kNone, 1},
                                 {Pairing::kInputs, 1},
                                 {Pairing::kWeights, 1},
                                 {Pairing::kNone, 2},
                                 {Pairing::kNone, 4}};

int shared_limit(const Tactic& tactic, const Chip& chip) {
  // The driver keeps 1 KB for each block.
  return tactic.compact ? chip.shared_bytes_per_multiprocessor / 2 - 1024 : chip.shared_bytes_per_block;
}

int depth_of(const Lowered& problem, const Tactic& tactic, int columns) {
  const Product& product = problem.product;
  const int pixel_bytes = product.channels() * problem.element_bytes;
  if (problem.packed()) return problem.y.stride * problem.x.stride * pixel_bytes;
  if (!problem.splits_groups()) return pixel_bytes;
  int depth = 0;
  for (int column = 0; column < columns; ++column) {
    const int last_filter = std::min((column + 1) * tactic.n, product.filters()) - 1;
    const int groups = last_filter / (product.filters() / product.groups) + 1;
    depth = std::max(depth, groups * (pixel_bytes / product.groups) - first_byte_of(problem, tactic, column));
  }
  return depth;
}

// Powers of two, and the widths that divide the filters evenly.
std::vector<int> tile_widths(const Lowered& problem) {
  const int filters = static_cast<int>(round_up(problem.filters(), 16));
  // A span must lie within one phase, and blocks that write parts of the same 32 bytes are very slow.
  const bool bytes = std::ranges::any_of(problem.layer.outputs, is_8bit, &Operand::dtype);
  std::vector<int> widths;
  for (int n = 16; n <= 256 && n < 2 * filters; n += 16) {
    const bool divides =
        (n == filters || (filters % n == 0 && (n % 32 == 0 || !bytes))) && n <= 192 && !problem.phased();
    if (std::has_single_bit(static_cast<unsigned>(n)) || divides) widths.push_back(n);
  }
  return widths;
}

bool is_valid(const Lowered& problem, const Tactic& tactic, const Tiling& tiling, const Chip& chip) {
  constexpr int kMostUnrolledMmas = 320;

  if (tiling.shared_bytes(tiling.least_stages) > shared_limit(tactic, chip)) return false;
  if (problem.packed()) return true;
  if (tactic.patch) {
    return problem.taps() > 1 && problem.y.stride <= 2 && problem.x.stride <= 2 &&
           tiling.patch_height <= 256 && tiling.patch_width * problem.x.stride <= 256 &&
           int64_t{tiling.steps} * tactic.k / 32 * tactic.mmas <= kMostUnrolledMmas;
  }
  if (tactic.pairing == Pairing::kInputs && (tiling.columns % 2 != 0 || problem.splits_groups()))
    return false;
  if (tactic.resident && (tactic.pairing == Pairing::kWeights || tiling.bursts > kMaxResidentBursts))
    return false;
  // Long bursts of large tiles would only make the pipeline shallow.
  if (tiling.steps % (tactic.split * tactic.burst) != 0 ||
      (tactic.burst > 1 && tactic.burst * tactic.k * tactic.m() > 32768))
    return false;
  return fits_im2col(problem.product);
}

void add_tactics(const Lowered& problem, int n, int k, const Chip& chip, std::vector<Tactic>& tactics) {
  // Short rows are slow, so they serve only where long ones would be partly empty.
  const int depth = tiling_of(problem, {false, 1, 1, 1, n, k}).depth;
  if (k == 32 ? !problem.packed() && depth % 64 == 0 : problem.packed() || k / 2 >= depth) return;
  const auto fits_registers = [&](const Crew& crew) {
    return crew.mmas * n / 2 <= (crew.teams * crew.team_size == 4 ? 64 : 128);
  };
  const auto add = [&](Tactic tactic) {
    const Tiling tiling = tiling_of(problem, tactic);
    if (!is_valid(problem, tactic, tiling, chip)) return;
    tactics.push_back(tactic);
    if (problem.packed()) tactics.emplace_back(tactic).cached = true;
    // Two larger blocks would not fit a multiprocessor's registers.
    tactic.compact = !tactic.patch && tactic.consumers() <= 2 && tactic.mmas * n <= 128;
    if (tactic.compact && is_valid(problem, tactic, tiling, chip)) tactics.push_back(tactic);
  };
  for (const Crew& crew : kPatchCrews)
    if (fits_registers(crew)) add({true, crew.teams, crew.team_size, crew.mmas, n, k, 1, true});
  for (const Crew& crew : kGemmCrews) {
    // Two warpgroups can take most of the loaders' registers.
    const bool fits = fits_registers(crew) || (problem.product.matrix && crew.teams * crew.team_size == 2 &&
                                               crew.mmas == 2 && n <= 192);
    if (problem.packed() || !fits) continue;
    Tactic tactic{false, crew.teams, crew.team_size, crew.mmas, n, k};
    for (const Sharing& sharing : kSharings) {
      if (sharing.split > 1 && (crew.teams * crew.team_size * crew.mmas > 1 || k < 128)) continue;
      tactic.pairing = sharing.pairing, tactic.split = sharing.split;
      for (const bool resident : {false, true}) {
        for (tactic.burst = 1; tactic.burst <= 4; ++tactic.burst) {
          tactic.resident = resident, tactic.direct = false;
          add(tactic);
          tactic.direct = true;
          if (problem.image_loads != 0 && problem.product.matrix) add(tactic);
        }
      }
    }
  }
}

}  // namespace

std::string Tactic::name() const {
  return fmt::format("{} {}x{}x{} t{}w{}b{}{}{}{}{}{}{}", patch ? "patch" : "gemm", m(), n, k, teams,
                     team_size, burst, resident && !patch ? " resident" : "",
                     std::array{"", " pair-inputs", " pair-weights"}[static_cast<int>(pairing)],
                     split > 1 ? fmt::format(" split{}", split) : "", direct ? " direct" : "",
                     compact ? " compact" : "", cached ? " l1" : "");
}

int first_byte_of(const Lowered& problem, const Tactic& tactic, int column) {
  if (!problem.splits_groups()) return 0;
  const Product& product = problem.product;
  const int group = column * tactic.n / (product.filters() / product.groups);
  return group * product.group_channels() * problem.element_bytes / 16 * 16;
}

Tiling tiling_of(const Lowered& problem, const Tactic& tactic) {
  const LoweredAxis &y = problem.y, &x = problem.x;
  Tiling tiling{.columns = static_cast<int>(divide_up(problem.filters(), tactic.n))};
  tiling.depth = depth_of(problem, tactic, tiling.columns);
  if (problem.packed()) {
    tiling.chunks = divide_up(tiling.depth, 16);
    tiling.taps_y = y.reach() / y.stride + 1, tiling.taps_x = x.reach() / x.stride + 1;
    tiling.steps = problem.passes * divide_up(tiling.taps_y * tiling.taps_x * tiling.chunks, 2);
    tiling.patch_height = 7 + tiling.taps_y, tiling.patch_width = 8 * tactic.mmas - 1 + tiling.taps_x;
    tiling.plane_bytes = round_up(tiling.patch_height * tiling.patch_width * 16, 128);
    tiling.stage_bytes = tactic.teams * tiling.chunks * tiling.plane_bytes;
  } else {
    tiling.chunks = divide_up(tiling.depth, tactic.k);
    tiling.taps_y = y.taps, tiling.taps_x = x.taps;
    tiling.steps = problem.passes * problem.taps() * tiling.chunks;
    tiling.stage_bytes = (tactic.m() + (tactic.resident ? 0 : tactic.n)) * tactic.k * tactic.burst;
  }
  tiling.bursts = tiling.steps / (tactic.split * tactic.burst);
  if (tactic.patch && !problem.packed()) {
    tiling.patch_height = 7 * y.stride + y.reach() + 1;
    tiling.patch_width = 8 * tactic.mmas + x.reach() / x.stride;
    tiling.plane_bytes = round_up(int64_t{tiling.patch_height} * tiling.patch_width * tactic.k, 8 * tactic.k);
    tiling.stage_bytes = int64_t{tactic.teams} * tiling.chunks * x.stride * tiling.plane_bytes;
  }
  tiling.least_stages = problem.packed() || (!tactic.patch && tiling.bursts > 1) ? 2 : 1;

  // A second set of slots pays where a tile's MMAs are over before a fetch is, and there is room.
  const int slot_set_bytes = tactic.teams * tactic.m() * tactic.n * problem.image_bytes;
  tiling.slot_sets = slot_set_bytes > 0 && slot_set_bytes <= 65536 && tiling.steps * tactic.k <= 512 ? 2 : 1;
  if (tactic.direct) tiling.slot_sets = 0;
  tiling.slots_at = round_up(vectors_at(tactic.n) + problem.vector_loads() * tactic.n * 4, kSwizzlePeriod);
  tiling.inboxes_at = tiling.slots_at + tiling.slot_sets * slot_set_bytes;
  tiling.weights_at = tiling.inboxes_at + tactic.m() / tactic.split * (tactic.split - 1) * tactic.n * 4;
  tiling.resident_bytes =
      tactic.resident ? round_up(int64_t{tiling.steps} / tactic.split * tactic.n * tactic.k, kSwizzlePeriod)
                      : 0;
  return tiling;
}

Schedule schedule_of(const Tactic& tactic, const Tiling& tiling, const Grid& grid, const Chip& chip) {
  // Blocks that share weights advance in lockstep, so an odd count gets one tile past the end.
  const int unit = tactic.pairing == Pairing::kWeights ? 2 : 1;
  Schedule schedule{};
  schedule.tiles = tactic.patch
                       ? grid.images * divide_up(grid.height, 8) * divide_up(grid.width, 8 * tactic.mmas)
                       : divide_up(grid.positions(), tactic.m());
  schedule.tiles = round_up(std::max<int64_t>(schedule.tiles, 1), unit);
  // A cluster lies within one group of multiprocessors, and those of four blocks leave some out.
  const int usable = tactic.split > 2 ? chip.multiprocessors * 10 / 11 : chip.multiprocessors;
  schedule.walkers =
      std::clamp<int64_t>(usable / (tiling.columns * tactic.split) / unit * unit, unit, schedule.tiles);

  const int64_t useful = tactic.patch ? divide_up(schedule.tiles_per_block(), tactic.teams)
                                      : schedule.tiles_per_block() * tiling.bursts;
  const int64_t fitting = (shared_limit(tactic, chip) - tiling.shared_bytes(0)) / tiling.stage_bytes;
  schedule.stages = std::clamp<int64_t>(std::min(useful, fitting), tiling.least_stages,
                                        tactic.patch ? kMaxPatchStages : kMaxStages);
  return schedule;
}

std::vector<Tactic> valid_tactics(const Lowered& problem, const Chip& chip) {
  std::vector<Tactic> tactics;
  for (const int n : tile_widths(problem))
    for (const int k : {128, 64, 32}) add_tactics(problem, n, k, chip, tactics);
  return tactics;
}

std::optional<Tactic> find_tactic(const Lowered& problem, const std::string& name, const Chip& chip) {
  for (const int n : tile_widths(problem)) {
    for (const int k : {128, 64, 32}) {
      std::vector<Tactic> tactics;
      if (name.find(fmt::format("x{}x{} ", n, k)) != std::string::npos)
        add_tactics(problem, n, k, chip, tactics);
      if (const auto found = std::ranges::find(tactics, name, &Tactic::name); found != tactics.end())
        return *found;
    }
  }
  return {};
}

}  // namespace octavo::cuda::hopper
