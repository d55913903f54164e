#include "backends/cuda/direct/row_tactic.h"

#include <algorithm>
#include <bit>
#include <sstream>

#include "base/text.h"

namespace octavo::cuda {
namespace {

constexpr int kMostThreads = 512, kUsualThreads = 128, kMostPieces = 8, kLongestRun = 8;

bool is_power_of_two(int n) { return n > 0 && std::has_single_bit(static_cast<unsigned>(n)); }

int power_of_two_from(int64_t n, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<int64_t>(n, 1, most))));
}

int longest_run(const RowProblem& problem) {
  const Layer& layer = problem.layer;
  const Axes& inner = problem.loops[0];
  if (problem.row.kind == Row::Kind::kRunningSum || access_of(layer.inputs[0], inner) != kContiguous)
    return 1;
  size_t widest = size_of(layer.inputs[0].dtype);
  if (!problem.row.reduces()) {
    for (const Operand* operand : problem.spanning)
      if (access_of(*operand, inner) == kStrided) return 1;
    for (const Operand& output : layer.outputs) widest = std::max(widest, size_of(output.dtype));
  }
  return std::min(kLongestRun, 16 / static_cast<int>(widest));
}

// The longest that would be whole and aligned at these sizes.
int typical_run(const RowProblem& problem, const Bindings& typical) {
  int run = longest_run(problem);
  const auto must_divide = [&](int64_t n) {
    while (n % run != 0) run /= 2;
  };
  must_divide(extent_of(problem.loops[0], evaluate(problem.layer.inputs[0].shape, typical)));
  for (const Operand* operand : problem.spanning) {
    if (access_of(*operand, problem.loops[0]) != kContiguous) continue;
    for (size_t loop = 1; loop < problem.loops.size(); ++loop)
      if (!problem.loops[loop].empty())
        must_divide(operand->strides[problem.loops[loop][0]].evaluate(typical));
  }
  return run;
}

// Just enough threads along a row for each to hold `elements`, but enough to fill a sector.
RowTactic along_rows(int64_t length, int run, int elements) {
  const int64_t runs = divide_up(std::max<int64_t>(length, 1), run);
  const int most_pieces = std::clamp(elements / run, 1, kMostPieces);
  const int64_t needed = std::max(divide_up(runs, most_pieces), std::min<int64_t>(runs, 8));
  RowTactic tactic{.run = run};
  tactic.lanes = needed <= 32 ? power_of_two_from(needed, 32)
                              : static_cast<int>(std::min<int64_t>(round_up(needed, 32), kMostThreads));
  // A large block has few registers for each thread.
  const int room = tactic.lanes > kMostThreads / 2 ? std::min(most_pieces, 16 / run) : most_pieces;
  tactic.pieces = static_cast<int>(std::min<int64_t>(divide_up(runs, tactic.lanes), room));
  tactic.rows = std::max(1, kUsualThreads / tactic.lanes);
  return tactic;
}

RowTactic across_rows(int64_t length, int rows) {
  RowTactic tactic{.lanes = power_of_two_from(divide_up(length, kMostPieces), kMostThreads / rows),
                   .across = true};
  tactic.pieces = static_cast<int>(std::clamp<int64_t>(divide_up(length, tactic.lanes), 1, kMostPieces));
  tactic.rows = std::max(rows, kUsualThreads / tactic.lanes);
  return tactic;
}

bool is_valid(const RowProblem& problem, const RowTactic& tactic) {
  const auto within = [](int n, int most) { return n >= 1 && n <= most; };
  if (!problem.fits() || !within(tactic.lanes, kMostThreads) || !within(tactic.rows, kMostThreads) ||
      !within(tactic.pieces, kMostPieces))
    return false;
  const bool teams_fit_warps = tactic.across ? is_power_of_two(tactic.lanes) && is_power_of_two(tactic.rows)
                                             : is_power_of_two(tactic.lanes) || tactic.lanes % 32 == 0;
  return teams_fit_warps && tactic.threads() % 32 == 0 && tactic.threads() <= kMostThreads &&
         is_power_of_two(tactic.run) && tactic.run <= longest_run(problem);
}

}  // namespace

RowProblem::RowProblem(const Layer& layer)
    : layer(layer), row(*layer.as<Row>()), steps(generate_steps(layer)) {
  Operands all{layer.inputs.data()};
  for (const Operand& output : layer.outputs) all.push_back(&output);
  for (const int input : steps.loads) all.push_back(&layer.inputs[input]);
  spanning = row.reduces() ? Operands{all[0]} : all;
  loops = merge_axes(row.axes, spanning);
  if (loops.empty()) loops.emplace_back();
  along = static_cast<int>(loops.size());
  Axes others = first_axes(all[0]->shape.size());
  std::erase_if(others, [&](int axis) { return std::ranges::count(row.axes, axis) > 0; });
  for (Axes& axes : merge_axes(others, all)) loops.push_back(std::move(axes));
  if (std::ssize(loops) == along) loops.emplace_back();
}

bool RowProblem::fits() const {
  return loops.size() <= Loops::kMost && steps.loads.size() <= MapParams::kMostLoads;
}

int64_t RowProblem::constant_length() const {
  Dim length = 1;
  for (const int axis : row.axes) length = length * layer.inputs[0].shape[axis];
  return length.is_constant() ? length.value() : 0;
}

std::string RowTactic::name() const {
  return fmt::format("x{} {}x{} r{}{}{}{}", run, lanes, pieces, rows, across ? " across" : "",
                     evicts ? " evict" : "", large_cache ? " l1" : "");
}

std::vector<RowTactic> row_tactics(const RowProblem& problem, const Bindings& typical, const Chip& chip) {
  if (!problem.fits()) return {};
  const Operand& input = problem.layer.inputs[0];
  const Extents shape = evaluate(input.shape, typical);
  int64_t length = extent_of(problem.row.axes, shape), rows = 1;
  for (size_t loop = problem.along; loop < problem.loops.size(); ++loop)
    rows *= extent_of(problem.loops[loop], shape);
  // A free length may be far above the typical one, which must not leave a row to a single thread.
  if (problem.constant_length() == 0) length = std::max<int64_t>(length, 64);
  const bool large = element_count(shape) * static_cast<int64_t>(size_of(input.dtype)) > chip.l2_bytes / 4;

  std::vector<RowTactic> tactics;
  const auto add = [&](RowTactic tactic) {
    tactic.evicts = large && tactic.run > 1;
    tactic.large_cache = streams_much(problem.layer, typical, chip);
    if (std::ranges::count(tactics, tactic) == 0) tactics.push_back(tactic);
  };
  const Axes& neighbours = problem.loops[problem.along];
  if (access_of(input, problem.loops[0]) != kContiguous && !neighbours.empty() &&
      access_of(input, neighbours) == kContiguous) {
    const bool few_blocks = rows < 32 * int64_t{chip.multiprocessors};
    add(across_rows(length, few_blocks ? 8 : 32));
    add(across_rows(length, few_blocks ? 32 : 8));
    // Part of each sector goes to waste, but more multiprocessors have work.
    if (rows < 4 * int64_t{chip.multiprocessors} && length > 1024) add(across_rows(length, 2));
    return tactics;
  }
  const int run = typical_run(problem, typical);
  // Few rows are done soonest by many threads each. Many rows are best in blocks that share their constants.
  const RowTactic usual = along_rows(length, run, 24);
  const RowTactic spread = along_rows(length, run, run == 1 ? 2 : 8);
  RowTactic doubled = usual;
  doubled.rows *= usual.threads() <= kUsualThreads ? 2 : 1;
  const bool few_rows = rows <= 4 * int64_t{chip.multiprocessors};
  for (const RowTactic& tactic : {few_rows ? spread : doubled, usual, along_rows(length, run, 32)})
    add(tactic);
  // The other setting of the cache needs no compiling, and only a whole chain shows which is better.
  for (size_t i = 0, count = std::min<size_t>(tactics.size(), 2); chip.overlaps_kernels() && i < count; ++i) {
    RowTactic other = tactics[i];
    other.large_cache = !other.large_cache;
    tactics.push_back(other);
  }
  return tactics;
}

RowTactic parse_row_tactic(const RowProblem& problem, const std::string& name) {
  RowTactic tactic{.across = name.find(" across") != std::string::npos,
                   .evicts = name.find(" evict") != std::string::npos,
                   .large_cache = name.ends_with(" l1")};
  char letter = 0;
  std::istringstream(name) >> letter >> tactic.run >> tactic.lanes >> letter >> tactic.pieces >> letter >>
      tactic.rows;
  if (tactic.name() != name || !is_valid(problem, tactic)) refuse_tactic(problem.layer, name);
  return tactic;
}

RowTactic single_elements(const RowProblem& problem, const RowTactic& tactic) {
  const int64_t length = problem.constant_length();
  return along_rows(length > 0 ? length : tactic.chunk(), 1, kMostPieces);
}

KeptInputs kept_inputs(const RowProblem& problem, const RowTactic& tactic) {
  constexpr int kRegisterFile = 65536, kMostRegisters = 168, kOtherRegisters = 20, kResidentThreads = 1024;
  const std::vector<int>& loads = problem.steps.loads;
  KeptInputs none{std::vector<int>(loads.size())}, kept;
  const int64_t length = problem.constant_length();
  // Single elements need an address each, for which no registers are left.
  if (problem.row.reduces() || tactic.run == 1 || length == 0 || length > tactic.chunk()) return none;
  for (const int load : loads) {
    const Operand& input = problem.layer.inputs[load];
    kept.flags.push_back(input.constant && std::all_of(problem.loops.begin() + problem.along,
                                                       problem.loops.end(), [&](const Axes& axes) {
                                                         return axes.empty() || input.strides[axes[0]] == 0;
                                                       }));
  }
  // A thread holds its values, those of the steps' inputs, and the next row's bytes.
  const int elements = tactic.run * tactic.pieces;
  const int64_t registers =
      round_up(elements * (1 + std::ssize(loads)) +
                   elements * static_cast<int>(size_of(problem.layer.inputs[0].dtype)) / 4 + kOtherRegisters,
               8);
  const int64_t threads = std::min<int64_t>(kRegisterFile / registers / 128 * 128, kResidentThreads);
  // No chip from sm_75 holds fewer than 16 blocks.
  kept.resident_blocks = static_cast<int>(std::min<int64_t>(threads / tactic.threads(), 16));
  return kept.flags == none.flags || registers > kMostRegisters || kept.resident_blocks == 0 ? none : kept;
}

}  // namespace octavo::cuda
