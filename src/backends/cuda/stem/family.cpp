#include "backends/cuda/stem/family.h"

#include <bit>

#include "backends/cuda/direct/image.h"
#include "backends/cuda/hopper/source.h"
#include "backends/cuda/stem/cells.h"
#include "base/text.h"

namespace octavo::cuda {
namespace stem {
namespace {

// wgmma exists on this architecture alone.
constexpr int kArchitecture = 90;

struct Problem {
  const Layer& convolution;
  const Product& product;
  const Window2D& pool;
  Cells cells;

  int slices() const { return cells.depth() / 32; }
  // See PooledParams. With no padding, the first window's first column is the last one of a window before it.
  int first_column() const { return pool.size[1] == 3 && pool.pad_before[1] == 0 ? -1 : 0; }
};

// Whether a larger result of the product never gives a smaller code.
bool never_falls(const Layer& layer) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  const Product& product = *layer.as<Product>();
  for (size_t i = 0; i < layer.steps.size(); ++i) {
    const Step& step = layer.steps[i];
    const bool rises = (step.fn == Fn::kClip && step.alpha <= step.beta) ||
                       (step.fn == Fn::kLeakyRelu && step.alpha > 0 && is_finite(step.alpha));
    if (step.kind != Step::Kind::kApply || step.arguments[0] != i || !rises) return false;
  }
  const float inverse_scale = layer.outputs[0].inverse_scale;
  return inverse_scale > 0 && is_finite(inverse_scale) && std::ranges::all_of(product.scale, is_finite) &&
         std::ranges::all_of(product.bias, is_finite);
}

bool is_halving_maximum(const Layer& layer) {
  const auto* pool = layer.as<Pool>();
  if (pool == nullptr || pool->global || !copies_bits(layer) || layer.outputs.size() != 1 ||
      !(layer.inputs[0].scale > 0))
    return false;
  const Window2D& window = pool->window;
  for (int axis = 0; axis < 2; ++axis) {
    const int size = window.size[axis], before = window.pad_before[axis], after = window.pad_after[axis];
    if (size < 2 || size > 3 || before < 0 || before >= size || after >= size) return false;
  }
  return window.stride == std::array{2, 2} && window.dilation == std::array{1, 1};
}

std::optional<Problem> problem_of(const Layer& layer) {
  const auto* chain = layer.as<Chain>();
  if (chain == nullptr || chain->links.size() != 2 || !is_halving_maximum(chain->links[1])) return {};
  const Layer& convolution = chain->links[0];
  const std::optional<Cells> cells = cells_of(convolution);
  if (!cells || !follows_directly(*chain, 1) || !never_falls(convolution)) return {};
  return Problem{convolution, *convolution.as<Product>(), chain->links[1].as<Pool>()->window, *cells};
}

struct Tactic {
  int run;     // A strip is 8 runs wide.
  int blocks;  // On one multiprocessor.

  std::string name() const { return fmt::format("{}x{} b{}", 8 * run, kBlockFilters, blocks); }
};

std::vector<Tactic> tactics_for(const Layer& layer) {
  const std::optional<Problem> problem = problem_of(layer);
  std::vector<Tactic> tactics;
  for (int run = 14; problem && run >= 4 && run + 1 >= problem->cells.taps[1]; run -= 2) {
    // Sums and maxima, weights, the cells on their way, and all else.
    const int registers = 6 * run + 4 * problem->slices() + 24 + 28;
    tactics.push_back({run, std::min(512 / static_cast<int>(round_up(registers, 8)), 4)});
  }
  return tactics;
}

// The rows of cells in shared memory: those that the MMAs of one pooled row read, and two more.
int ring_rows(const Problem& problem) {
  return static_cast<int>(std::bit_ceil<unsigned>(problem.cells.taps[0] + problem.pool.size[0] + 1));
}

int shared_bytes(const Problem& problem, const Tactic& tactic) {
  return ring_rows(problem) * (tactic.run + problem.cells.taps[1] - 1) * kGroupPitch +
         2 * 4 * tactic.run * kPixelPitch;
}

struct Division {
  int64_t strips, bands, band_rows, filter_blocks;
  double cost;
};

// Each band reads a few rows of the one above again, so bands are as tall as still fills the chip.
Division divide_work(const Problem& problem, const Tactic& tactic, const Image& output, const Chip& chip) {
  const int overlap = problem.pool.size[1] - 2;
  const int64_t columns = std::max<int64_t>(output.width - problem.first_column() - overlap, 1);
  Division best{.strips = divide_up(columns, 4 * tactic.run - overlap),
                .filter_blocks = divide_up(output.channels, kBlockFilters),
                .cost = INFINITY};
  for (int64_t rows = 1; rows <= std::min<int64_t>(output.height, 64); ++rows) {
    const int64_t bands = divide_up(output.height, rows);
    const int64_t blocks =
        divide_up(output.batch * bands * best.strips * best.filter_blocks, chip.multiprocessors);
    // A row takes its share of the multiprocessor, and a latency that only other blocks can hide.
    const auto row_cost = static_cast<double>(blocks * tactic.run + 12 * divide_up(blocks, tactic.blocks));
    const double cost = row_cost * (static_cast<double>(rows) + 1.5);
    if (cost < best.cost) best.cost = cost, best.bands = bands, best.band_rows = rows;
  }
  return best;
}

std::string mma_function(DType input, int sums) {
  const hopper::SumList list(sums, input);
  return fmt::format(
      R"(  static OCTAVO_INLINE void mma(int (&d)[{}], const u32 (&a)[4], u64 b, int accumulate) {{
    asm volatile("{{ .reg .pred p; setp.ne.s32 p, %{}, 0; "
                 "wgmma.mma_async.sync.aligned.m64n{}k32.s32.s8.{} {{{}}}, {{%{}, %{}, %{}, %{}}}, %{}, p; }}"
                 : {} : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(accumulate));
  }}
)",
      sums, sums + 5, 2 * sums, device_type(input), list.registers, sums, sums + 1, sums + 2, sums + 3,
      sums + 4, list.operands);
}

class StemKernel : public CudaKernel {
 public:
  StemKernel(const Problem& problem, Tactic tactic, Function function, const Device& device)
      : problem_(problem),
        tactic_(tactic),
        function_(std::move(function)),
        constants_(generate_steps(problem.convolution).constants),
        filters_(problem.convolution,
                 pack_left_operand(cell_weights(problem.product, problem.cells), problem.cells.depth(),
                                   static_cast<int>(round_up(problem.product.filters(), kBlockFilters))),
                 device) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const Layer& layer = problem_.convolution;
    const Window2D& pool = problem_.pool;
    const Image output = image_of(layer, call.outputs[0]);
    const Image convolved = image_of(layer, view_of(layer.outputs[0], *call.bindings));
    const Division division = divide_work(problem_, tactic_, output, stream.chip());
    checked_count(layer, output.pixels());
    const PooledParams params{
        .source = cell_source(layer, problem_.cells, call.inputs[0]),
        .filters = filters_.bind(call),
        .constants = constants_,
        .quantizer = quantizer_of(layer.outputs[0]),
        .output = {call.outputs[0].data, static_cast<int>(checked_count(layer, output.pitch))},
        .channels = static_cast<int>(output.channels),
        .convolved = {static_cast<int>(convolved.height), static_cast<int>(convolved.width)},
        .pooled = {static_cast<int>(output.height), static_cast<int>(output.width)},
        .lead = {pool.size[0] - 2 - pool.pad_before[0], pool.size[1] - 2 - pool.pad_before[1]},
        .first_column = problem_.first_column(),
        .band_rows = static_cast<int>(division.band_rows),
        .strips = Divisor::of(division.strips),
        .bands = Divisor::of(division.bands),
        .reverse = stream.take_reverse_turn()};
    stream.launch(function_,
                  {.grid = {output.batch * division.bands * division.strips, division.filter_blocks, 1},
                   .threads = kBlockThreads,
                   .shared_bytes = shared_bytes(problem_, tactic_)},
                  params);
  }

 private:
  Problem problem_;
  Tactic tactic_;
  Function function_;
  StepConstants constants_;
  DeviceFilters filters_;
};

class StemFamily : public StreamingFamily {
  std::string_view name() const override { return "stem"; }

  Candidates list(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    constexpr size_t kListed = 2;
    std::vector<Tactic> tactics = tactics_for(layer);
    if (chip.architecture != kArchitecture || tactics.empty()) return {};
    const Problem problem = *problem_of(layer);
    const Image output = image_of(problem.convolution, view_of(layer.outputs[0], typical));
    std::ranges::stable_sort(
        tactics, {}, [&](const Tactic& tactic) { return divide_work(problem, tactic, output, chip).cost; });
    tactics.resize(std::min(tactics.size(), kListed));
    return names_of(tactics);
  }

  Source source(const Layer& layer, const std::string& name) const override {
    const Tactic tactic = find_tactic(layer, name, tactics_for(layer));
    const Problem problem = *problem_of(layer);
    const DType input = multiplied_input(problem.convolution).dtype;
    const bool falling = std::ranges::any_of(problem.product.scale, [](float scale) { return scale < 0; });
    const std::string config =
        generate_steps(problem.convolution).text + type_alias("Input", device_type(input)) +
        filters_config(problem.convolution) + cell_config(problem.convolution, problem.cells) +
        constant("kRun", tactic.run) + constant("kRing", ring_rows(problem)) + constant("kFalling", falling) +
        constant("kPoolHeight", problem.pool.size[0]) + constant("kPoolWidth", problem.pool.size[1]) +
        mma_function(input, 4 * tactic.run);
    return {"pooled_stem", fmt::format(R"(#include "backends/cuda/stem/pooled.cuh"
namespace octavo::cuda::stem {{
struct Config {{
{}}};
extern "C" __global__ void __launch_bounds__({}, {}) pooled_stem(const __grid_constant__ PooledParams p) {{
  PooledStem<Config>(p).run();
}}
}}
)",
                                       config, kBlockThreads, tactic.blocks)};
  }

  std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& name, Function function,
                                   const Device& device) const override {
    const Tactic tactic = find_tactic(layer, name, tactics_for(layer));
    return std::make_unique<StemKernel>(*problem_of(layer), tactic, std::move(function), device);
  }
};

}  // namespace
}  // namespace stem

const Family& stem_family() {
  static const stem::StemFamily family;
  return family;
}

}  // namespace octavo::cuda
