#include "backends/cuda/separable/tactic.h"

#include <cstdio>

#include "base/text.h"

namespace octavo::cuda::separable {
namespace {

constexpr int kMostRows = 32;

int outputs_of(const Problem& problem, const Tactic& tactic) {
  return tactic.run / problem.window().stride[1];
}
int slabs_of(const Problem& problem, const Tactic& tactic) {
  return tactic.rows * outputs_of(problem, tactic) / 2;
}

int input_rows(const Problem& problem, const Tactic& tactic) {
  return (tactic.rows - 1) * problem.window().stride[0] + problem.window().size[0];
}

bool holds_much_early(const Problem& problem, const Tactic& tactic) {
  return tactic.is_small() && problem.projection != nullptr &&
         (tactic.groups > 10 || tactic.warps < tactic.groups);
}

// A multiprocessor's registers hold 20 warps of 96, or 16 of 128.
int most_warps(const Problem& problem, const Tactic& tactic) {
  const auto [height, width] = problem.window().size;
  const bool heavy =
      height > 3 || width > 3 || problem.expansion_slices() > 5 || tactic.mmas * tactic.filters > 64;
  return heavy || holds_much_early(problem, tactic) ? 16 : 20;
}

bool is_valid(const Problem& problem, const Tactic& tactic) {
  const auto is_among = [](int value, std::initializer_list<int> values) {
    return std::ranges::count(values, value) > 0;
  };
  if (tactic.rows < 1 || tactic.rows > kMostRows || !is_among(tactic.run, {2, 4, 8}) ||
      outputs_of(problem, tactic) < 2)
    return false;
  const bool ends_well = problem.projection != nullptr
                             ? tactic.groups == problem.groups() && is_among(tactic.mmas, {1, 2, 4}) &&
                                   is_among(tactic.filters, {16, 32})
                             : tactic.mmas == 0 && tactic.filters == 0 && tactic.groups > 0 &&
                                   (tactic.groups == problem.groups() ||
                                    (tactic.groups < problem.groups() && tactic.groups % 2 == 0));
  // A thread stores its filters of a pixel at once.
  const auto fits = [&](const Operand& output) { return tactic.filters * size_of(output.dtype) <= 64; };
  return ends_well && std::ranges::all_of(problem.chain.links.back().outputs, fits) && tactic.warps > 0 &&
         tactic.warps <= most_warps(problem, tactic);
}

// In cycles of one multiprocessor.
struct Cost {
  double work;     // That no other block can use.
  double latency;  // Of a block that runs alone.
};

Cost projection_cost(const Problem& problem, const Tactic& tactic) {
  const int64_t slices = divide_up(tactic.groups, 2), slabs = slabs_of(problem, tactic);
  if (problem.projection == nullptr) {
    const auto tasks = static_cast<double>(divide_up(slabs, 2) * slices);
    return {8 * tasks, 60 * std::ceil(tasks / tactic.warps)};
  }
  const int64_t columns = divide_up(problem.projection->as<Product>()->filters(), tactic.filters);
  const auto tasks = static_cast<double>(divide_up(slabs, 2L * tactic.mmas) * columns);
  const double mmas = tactic.mmas * tactic.filters / 8.0, depth = static_cast<double>(slices);
  // The operands' way through L1 takes longer than the MMAs.
  const double moves = depth * (4 * tactic.mmas + tactic.filters / 4.0),
               instructions = 60 + 30 * tactic.mmas + 20 * mmas;
  return {tasks * (moves + instructions / 4),
          std::ceil(tasks / tactic.warps) * (300 + depth * (30 + 8 * mmas) + 2 * instructions)};
}

double cycles_of(const Problem& problem, const Tactic& tactic, const Sizes& sizes, const Chip& chip) {
  const auto [height, width] = problem.window().size;
  const double slices = problem.expansion_slices(), made = input_rows(problem, tactic);
  const double expansion = 14 + tactic.run * (slices > 0 ? 6.5 + slices : 1.5);
  const double depthwise =
      4 + outputs_of(problem, tactic) * (5.5 + 2.0 * height * static_cast<double>(divide_up(width + 1, 4)));
  const double group = 50 + made * expansion + tactic.rows * depthwise;
  const double units =
      (made + problem.taps()[0] - 1) * 4 * tactic.run * problem.planes() * (problem.cells ? 2.5 : 0.4);
  const double weight_bytes =
      16.0 * tactic.groups *
      (32 * slices + 40 + (problem.projection != nullptr ? problem.projection->as<Product>()->filters() : 0));
  const Cost end = projection_cost(problem, tactic);
  const double work =
      (tactic.groups * group + units + 80 * tactic.warps) / 3.2 + end.work + weight_bytes / 128;
  const double latency = 1200 + 3 * units / tactic.warps + end.latency +
                         static_cast<double>(divide_up(tactic.groups, tactic.warps)) *
                             (1.5 * group + made * (100 + 25 * slices));

  const int64_t tiles = sizes.output.batch * divide_up(sizes.output.height, tactic.rows) *
                        divide_up(sizes.output.width, tile_columns(problem, tactic, sizes));
  const int64_t blocks = divide_up(tiles * divide_up(problem.groups(), tactic.groups), chip.multiprocessors);
  const int resident =
      std::clamp(chip.shared_bytes_per_multiprocessor / (shared_memory_of(problem, tactic).bytes + 1024), 1,
                 resident_blocks(problem, tactic));
  return std::hypot(work * static_cast<double>(blocks),
                    latency * static_cast<double>(divide_up(blocks, resident)));
}

// The sizes of the parts when `whole` is cut evenly, each once.
std::vector<int> even_parts(int64_t whole, int most) {
  std::vector<int> parts;
  for (int part = 1; part <= std::min<int64_t>(whole, most); ++part)
    if (divide_up(whole, divide_up(whole, part)) == part) parts.push_back(part);
  return parts;
}

// Without their rows.
std::vector<Tactic> compiled_forms(const Problem& problem) {
  std::vector<int> warps = even_parts(problem.groups(), 20);
  if (problem.groups() < 4) warps.push_back(4);  // The others help to load and to project.
  std::vector<Tactic> forms;
  for (const int run : {2, 4, 8}) {
    for (const int part : warps) {
      forms.push_back({.run = run, .warps = part, .groups = problem.groups()});
      if (problem.projection == nullptr) {
        if (part < problem.groups()) forms.push_back({.run = run, .warps = part, .groups = part});
        continue;
      }
      for (const int mmas : {1, 2, 4})
        for (const int filters : {16, 32}) forms.push_back({0, run, part, problem.groups(), mmas, filters});
    }
  }
  return forms;
}

}  // namespace

std::string Tactic::name() const {
  return fmt::format("{}x{}x{} w{}", rows, 4 * run, 16 * groups, warps) +
         (mmas > 0 ? fmt::format(" {}x{}", 16 * mmas, filters) : "");
}

std::optional<Tactic> parse_tactic(const Problem& problem, const std::string& name) {
  Tactic tactic;
  // The widths bound the numbers, and the name must come out the same again.
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
  std::sscanf(name.c_str(), "%4dx%4dx%4d w%4d %4dx%4d", &tactic.rows, &tactic.run, &tactic.groups,
              &tactic.warps, &tactic.mmas, &tactic.filters);
  tactic.run /= 4, tactic.groups /= 16, tactic.mmas /= 16;
  if (tactic.name() != name || !is_valid(problem, tactic)) return {};
  return tactic;
}

SharedMemory shared_memory_of(const Problem& problem, const Tactic& tactic) {
  const auto [taps_y, taps_x] = problem.taps();
  const int row_bytes = problem.planes() * plane_bytes(4 * tactic.run + taps_x - 1);
  // An MMA may read one plane past the input's tile, and multiplies that by 0.
  const auto slabs_at = static_cast<int>(round_up(
      int64_t{input_rows(problem, tactic) + taps_y - 1} * row_bytes + plane_bytes(4 * tactic.run), 128));
  const int slab_bytes =
      slabs_of(problem, tactic) * static_cast<int>(round_up(tactic.groups, 2)) * kGroupBytes;
  return {slabs_at, slabs_at + slab_bytes};
}

int resident_blocks(const Problem& problem, const Tactic& tactic) {
  return std::clamp((holds_much_early(problem, tactic) ? 12 : most_warps(problem, tactic)) / tactic.warps, 1,
                    16);
}

int slices_ahead(const Problem& problem, const Tactic& tactic) {
  const auto warps = static_cast<int>(divide_up(int64_t{resident_blocks(problem, tactic)} * tactic.warps, 4));
  const int own = tactic.filters / 4, registers = std::min(512 / warps / 8 * 8, 168);
  // In a small tile they are loaded first, and so share the registers with one or two groups and the terms.
  const int groups =
      (tactic.warps < tactic.groups ? 2 : 1) * (4 * problem.expansion_slices() + 20) + 4 * tactic.run;
  const int taken = 28 + tactic.mmas * (2 + own / 2) + 2 * own * (tactic.is_small() ? 1 : tactic.mmas) +
                    (tactic.is_small() ? groups : 0);
  return std::clamp((registers - taken) / own, 1, (tactic.groups + 1) / 2);
}

Sizes sizes_of(const Problem& problem, const Bindings& bindings) {
  const Layer& layer = *problem.depthwise;
  return {image_of(layer, view_of(layer.inputs[0], bindings)),
          image_of(layer, view_of(layer.outputs[0], bindings))};
}

int64_t tile_columns(const Problem& problem, const Tactic& tactic, const Sizes& sizes) {
  const Window2D& window = problem.window();
  const int64_t width = std::max<int64_t>(sizes.output.width, 1), columns = 4L * tactic.run;
  // The padding after the image needs no columns.
  if (sizes.input.width + window.pad_before[1] <= columns && width <= 4L * outputs_of(problem, tactic))
    return width;
  return divide_up(width, divide_up(width, (columns - window.size[1]) / window.stride[1] + 1));
}

std::vector<Tactic> promising_tactics(const Problem& problem, const Sizes& sizes, const Chip& chip) {
  // Most pairs are part of a triple that beats them, and each tactic takes a second to compile.
  const size_t listed = problem.chain.links.size() == 3 ? 3 : 2;
  constexpr double kWorst = 1.3;
  std::vector<std::pair<double, Tactic>> ranked;
  for (Tactic tactic : compiled_forms(problem)) {
    for (const int rows : even_parts(std::max<int64_t>(sizes.output.height, 1), kMostRows)) {
      tactic.rows = rows;
      if (is_valid(problem, tactic) && shared_memory_of(problem, tactic).bytes <= chip.shared_bytes_per_block)
        ranked.emplace_back(cycles_of(problem, tactic, sizes, chip), tactic);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tactic>::first);
  std::vector<Tactic> tactics;
  for (const auto& [cycles, tactic] : ranked) {
    if (tactics.size() == listed || cycles > kWorst * ranked[0].first) break;
    const auto is_alike = [&](const Tactic& other) {
      return other.rows == tactic.rows && other.run == tactic.run && other.warps == tactic.warps &&
             other.groups == tactic.groups;
    };
    if (std::ranges::none_of(tactics, is_alike)) tactics.push_back(tactic);
  }
  return tactics;
}

}  // namespace octavo::cuda::separable
