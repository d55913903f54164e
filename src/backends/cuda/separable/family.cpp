#include "backends/cuda/separable/family.h"

#include "backends/cuda/direct/image.h"
#include "backends/cuda/separable/tactic.h"
#include "backends/cuda/separable/terms.h"
#include "base/text.h"

namespace octavo::cuda {
namespace separable {
namespace {

// For cp.async.
constexpr int kOldest = 80;

std::vector<uint32_t> expansion_weights(const Problem& problem) {
  const Product& product = *problem.expansion->as<Product>();
  if (!problem.cells)
    return stem::pack_left_operand(product.weights.values<int8_t>(), product.channels(), product.filters());
  return stem::pack_left_operand(stem::cell_weights(product, *problem.cells), problem.cells->depth(),
                                 product.filters());
}

// [group][row of the window][word of that row][channel]
std::vector<uint32_t> depthwise_weights(const Problem& problem) {
  const auto [height, width] = problem.window().size;
  const std::span<int8_t> weights = problem.depthwise->as<Product>()->weights.values<int8_t>();
  const int64_t row_words = divide_up(width, 4);
  std::vector<uint32_t> words(row_words * height * problem.groups() * 16);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t channel = i / width / height, row = i / width % height, column = i % width;
    words[((channel / 16 * height + row) * row_words + column / 4) * 16 + channel % 16] |=
        uint32_t{static_cast<uint8_t>(weights[i])} << 8 * (column % 4);
  }
  return words;
}

// [task's filters][32 channels][lane][MMA][word], in the order that leaves a thread with adjacent filters.
std::vector<uint32_t> projection_weights(const Product& product, const Tactic& tactic) {
  const std::span<int8_t> weights = product.weights.values<int8_t>();
  const int64_t slices = divide_up(product.channels(), 32), own = tactic.filters / 4;
  std::vector<uint32_t> words(divide_up(product.filters(), tactic.filters) * slices * 32 * own);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t filter = i / product.channels(), channel = i % product.channels();
    const int64_t lane = (filter % tactic.filters / own * 2 + filter % 2) * 4 + channel % 32 / 8;
    const int64_t word = filter % own / 2 * 2 + channel % 8 / 4;
    words[((filter / tactic.filters * slices + channel / 32) * 32 + lane) * own + word] |=
        uint32_t{static_cast<uint8_t>(weights[i])} << 8 * (channel % 4);
  }
  return words;
}

Extent2D extent_of(int64_t height, int64_t width) {
  return {static_cast<int>(height), static_cast<int>(width)};
}

class SeparableKernel : public CudaKernel {
 public:
  SeparableKernel(const Problem& problem, const Tactic& tactic, Function function, const Device& device)
      : problem_(problem),
        tactic_(tactic),
        function_(std::move(function)),
        last_steps_(generate_steps(problem.chain.links.back())) {
    const auto upload = [&](const Layer& link, const std::vector<uint32_t>& weights) {
      const void* words = memory_.emplace_back(device.upload(weights)).get();
      const void* terms = memory_.emplace_back(device.upload(terms_of(link).pairs)).get();
      return InnerLink{static_cast<const unsigned*>(words), static_cast<const PairTerms*>(terms),
                       multiplied_input(link).zero_point, generate_steps(link).constants,
                       quantizer_of(link.outputs[0])};
    };
    if (problem.expansion != nullptr)
      constants_.front = upload(*problem.expansion, expansion_weights(problem));
    constants_.depthwise = upload(*problem.depthwise, depthwise_weights(problem));
    if (const Layer* link = problem.projection)
      constants_.projection =
          projection_.emplace(*link, projection_weights(*link->as<Product>(), tactic), device).bind({});
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Layer &first = problem_.chain.links.front(), &last = problem_.chain.links.back();
    const Sizes sizes = sizes_of(problem_, *call.bindings);
    const auto& [input, output] = sizes;
    checked_count(first, std::max(input.pixels(), output.pixels()));
    Params params = constants_;
    if (problem_.cells) {
      params.cells = stem::cell_source(first, *problem_.cells, call.inputs[0]);
    } else {
      params.input = {call.inputs[0].data,
                      static_cast<int>(checked_count(first, image_of(first, call.inputs[0]).pitch))};
    }
    Call own{.outputs = call.outputs};
    for (const Chain::Feed& feed : problem_.chain.feeds.back())
      own.inputs.push_back(feed.link == kNone ? call.inputs[feed.input] : View{});
    params.epilogue = make_epilogue(last, last_steps_, own);
    params.input_size = extent_of(input.height, input.width);
    params.output_size = extent_of(output.height, output.width);
    params.pad_before = extent_of(problem_.window().pad_before[0], problem_.window().pad_before[1]);
    params.tile = extent_of(tactic_.rows, tile_columns(problem_, tactic_, sizes));
    params.tiles_y = Divisor::of(divide_up(output.height, params.tile.y));
    params.tiles_x = Divisor::of(divide_up(output.width, params.tile.x));
    const SharedMemory memory = shared_memory_of(problem_, tactic_);
    params.slabs_at = memory.slabs_at;
    params.reverse = stream.take_reverse_turn();
    stream.launch(function_,
                  {.grid = {output.batch * params.tiles_y.value * params.tiles_x.value,
                            divide_up(problem_.groups(), tactic_.groups), 1},
                   .threads = 32 * tactic_.warps,
                   .shared_bytes = memory.bytes},
                  params);
  }

 private:
  Problem problem_;
  Tactic tactic_;
  Function function_;
  StepCode last_steps_;
  std::vector<std::shared_ptr<void>> memory_;
  std::optional<DeviceFilters> projection_;
  Params constants_{};
};

std::string link_config(std::string_view name, const Layer& link, const std::string& more) {
  return fmt::format("struct {} {{\n{}{}{}{}}};\n", name, generate_steps(link).text,
                     type_alias("Input", device_type(multiplied_input(link).dtype)), filters_config(link),
                     more);
}

std::string projection_config(const Problem& problem, const Tactic& tactic) {
  const Layer& link = *problem.projection;
  return link_config("Projection", link,
                     type_alias("Residual", device_type(link.inputs.back().dtype)) +
                         constant("kMmas", tactic.mmas) + constant("kFilters", tactic.filters) +
                         constant("kAhead", slices_ahead(problem, tactic)) +
                         constant("kColumns", divide_up(link.as<Product>()->filters(), tactic.filters)));
}

std::string config_of(const Problem& problem, const Tactic& tactic) {
  const Window2D& window = problem.window();
  const Layer& first = problem.chain.links[0];
  const auto floats = [](const Layer* link) {
    return constant("kFloats", link != nullptr && terms_of(*link).floats);
  };
  const std::string taps = problem.cells ? stem::cell_config(first, *problem.cells)
                                         : constant("kTapsY", 1) + constant("kTapsX", 1);
  return link_config("Expansion", first, taps + floats(problem.expansion)) +
         link_config("Depthwise", *problem.depthwise, floats(problem.depthwise)) +
         (problem.projection != nullptr ? projection_config(problem, tactic) : "") +
         constant("kFront", static_cast<int>(problem.front())) +
         constant("kProjects", problem.projection != nullptr) + constant("kThreads", 32L * tactic.warps) +
         constant("kRows", tactic.is_small() ? tactic.rows : 0) + constant("kRun", tactic.run) +
         constant("kPlanes", problem.planes()) + constant("kGroups", problem.groups()) +
         constant("kBlockGroups", tactic.groups) + constant("kHeight", window.size[0]) +
         constant("kWidth", window.size[1]) + constant("kStrideY", window.stride[0]) +
         constant("kStrideX", window.stride[1]);
}

std::pair<Problem, Tactic> resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  const std::optional<Problem> problem = problem_of(layer);
  const std::optional<Tactic> tactic = problem ? parse_tactic(*problem, name) : std::nullopt;
  if (!problem || !tactic || chip.architecture < kOldest ||
      shared_memory_of(*problem, *tactic).bytes > chip.shared_bytes_per_block)
    refuse_tactic(layer, name);
  return {*problem, *tactic};
}

class SeparableFamily : public Family {
  std::string_view name() const override { return "separable"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    const std::optional<Problem> problem = problem_of(layer);
    if (!problem || chip.architecture < kOldest) return {};
    return names_of(promising_tactics(*problem, sizes_of(*problem, typical), chip));
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const auto [problem, tactic] = resolve(layer, name, chip);
    return {{"separable_chain",
             fmt::format(R"(#include "backends/cuda/separable/kernel.cuh"
namespace octavo::cuda::separable {{
struct Config {{
{}}};
extern "C" __global__ void __launch_bounds__({}, {}) separable_chain(const __grid_constant__ Params p) {{
  run<Config>(p);
}}
}}
)",
                         config_of(problem, tactic), 32 * tactic.warps, resident_blocks(problem, tactic))}};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const auto [problem, tactic] = resolve(layer, name, device.chip());
    return std::make_unique<SeparableKernel>(problem, tactic, std::move(functions[0]), device);
  }
};

}  // namespace
}  // namespace separable

const Family& separable_family() {
  static const separable::SeparableFamily family;
  return family;
}

}  // namespace octavo::cuda
