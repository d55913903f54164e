#include "backends/cuda/direct/moments.h"

#include <bit>

#include "backends/cuda/direct/moments_params.h"
#include "backends/cuda/direct/normalize.h"
#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda {
namespace {

constexpr std::string_view kSlabsTactic = "slabs";
constexpr int kMergingThreads = 128;

// How a norm's input is [images][positions][columns]; see MomentsParams.
struct Slabs {
  Axes images, positions, column_axes;
  int64_t columns = 1, row_columns = 1;
  int run = 1, across = 1;  // A thread's columns, and the threads that take one position.

  int length() const { return MomentsParams::kThreads / across * MomentsParams::kTurns; }

  // Of a dense [images][columns], under the input's shape.
  Shape statistic_strides(const Shape& shape) const {
    Shape strides(shape.size());
    Dim stride = 1;
    for (const Axes* axes : {&column_axes, &images})
      for (const int axis : *axes) stride = (strides[axis] = stride) * shape[axis];
    return strides;
  }
};

// Makes the first of `loops` columns, if it continues them in memory.
void take_columns(const Operand& input, std::vector<Axes>& loops, Slabs& slabs) {
  constexpr int64_t kMostColumns = 1 << 20;
  Dim extent = slabs.columns;
  for (const int axis : loops[0]) extent = extent * input.shape[axis];
  if (input.strides[loops[0][0]] != slabs.columns || !extent.is_constant() || extent.value() > kMostColumns)
    return;
  slabs.columns = extent.value();
  slabs.column_axes.insert(slabs.column_axes.end(), loops[0].begin(), loops[0].end());
  loops.erase(loops.begin());
}

std::optional<Slabs> slabs_of(const Layer& layer) {
  const auto* row = layer.as<Row>();
  if (row == nullptr || row->kind != Row::Kind::kLayerNorm || !row->stored.empty() ||
      layer.outputs.size() > 2 || layer.starts != kNone || layer.inputs.size() + 2 > MapParams::kMostLoads ||
      layer.inputs[0].shape.size() >= Loops::kMost)
    return {};
  const Operand& input = layer.inputs[0];
  Axes others = first_axes(input.shape.size());
  std::erase_if(others, [&](int axis) { return std::ranges::count(row->axes, axis) > 0; });
  std::vector<Axes> along = merge_axes(row->axes, {&input}), rest = merge_axes(others, {&input});
  Slabs slabs;
  if (along.size() > 1) take_columns(input, along, slabs);
  slabs.row_columns = slabs.columns;
  if (!rest.empty()) take_columns(input, rest, slabs);
  if (along.size() != 1 || rest.size() > 1 || slabs.columns == 0) return {};
  slabs.positions = along[0];
  if (!rest.empty()) slabs.images = rest[0];

  const auto divides = [&](int run) {
    return slabs.columns % run == 0 && exact_div(input.offset, run) &&
           exact_div(input.strides[slabs.positions[0]], run) &&
           (slabs.images.empty() || exact_div(input.strides[slabs.images[0]], run));
  };
  slabs.run = input.external ? 1 : std::min(8, 16 / static_cast<int>(size_of(input.dtype)));
  while (!divides(slabs.run)) slabs.run /= 2;
  slabs.across = static_cast<int>(
      std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(slabs.columns / slabs.run)), 32));
  return slabs;
}

Slabs slabs_for(const Layer& layer, const std::string& tactic) {
  const std::optional<Slabs> slabs = slabs_of(layer);
  if (!slabs || tactic != kSlabsTactic) refuse_tactic(layer, tactic);
  return *slabs;
}

class MomentsKernel : public CudaKernel {
 public:
  MomentsKernel(const Layer& layer, Slabs slabs, std::vector<Function> functions)
      : layer_(layer),
        slabs_(std::move(slabs)),
        functions_(std::move(functions)),
        map_(normalizing_map(layer, slabs_.statistic_strides(layer.inputs[0].shape))),
        map_kernel_(make_normalizing_kernel(map_, functions_[2])) {}

  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> /*outputs*/) const override {
    return 2 * statistic_size(inputs[0]) * (1 + slab_count(inputs[0])) * sizeof(float);
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const View& input = call.inputs[0];
    const int64_t images = extent_of(slabs_.images, input.shape), slabs = slab_count(input);
    auto* const floats = static_cast<float*>(call.workspace);
    const MomentsParams params{
        .input = input.data,
        .image_stride = slabs_.images.empty() ? 0 : input.strides[slabs_.images[0]],
        .position_stride = input.strides[slabs_.positions[0]],
        .codes = dequantizer_of(layer_.inputs[0]),
        .parts = floats + 2 * statistic_size(input),
        .means = floats,
        .factors = floats + statistic_size(input),
        .positions = static_cast<int>(checked_count(layer_, extent_of(slabs_.positions, input.shape))),
        .slabs = static_cast<int>(slabs),
        .epsilon = layer_.as<Row>()->epsilon};
    stream.launch(functions_[0],
                  {.grid = {checked_count(layer_, images * slabs),
                            divide_up(slabs_.columns / slabs_.run, slabs_.across), 1},
                   .threads = MomentsParams::kThreads},
                  params);
    stream.launch(functions_[1],
                  {.grid = {checked_count(layer_, images * slabs_.columns / slabs_.row_columns), 1, 1},
                   .threads = kMergingThreads},
                  params);

    const Extents strides = evaluate(slabs_.statistic_strides(to_shape(input.shape)));
    Call mapping = call;
    for (float* statistic : {params.means, params.factors})
      mapping.inputs.push_back({statistic, DType::kFloat32, input.shape, strides});
    map_kernel_->enqueue(mapping, stream);
  }

 private:
  // Padded, so that the next array is aligned.
  int64_t statistic_size(const View& input) const {
    return round_up(extent_of(slabs_.images, input.shape) * slabs_.columns, 4);
  }
  int64_t slab_count(const View& input) const {
    return divide_up(extent_of(slabs_.positions, input.shape), slabs_.length());
  }

  const Layer& layer_;
  const Slabs slabs_;
  const std::vector<Function> functions_;
  const Layer map_;
  const std::unique_ptr<CudaKernel> map_kernel_;
};

class MomentsFamily : public Family {
  std::string_view name() const override { return "moments"; }

  // A block for each row is best unless the rows are few, or lie across memory and do not fit registers.
  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    constexpr int64_t kLongAcross = 1024, kLongAlong = 16384;
    const std::optional<Slabs> slabs = slabs_of(layer);
    if (!slabs) return {};
    const Shape& shape = layer.inputs[0].shape;
    const Extents sizes = evaluate(shape, typical);
    const int64_t length = extent_of(layer.as<Row>()->axes, sizes);
    const bool free =
        std::ranges::any_of(slabs->positions, [&](int axis) { return !shape[axis].is_constant(); });
    const bool suits = slabs->columns > 1 ? free || length >= kLongAcross
                                          : length >= kLongAlong && extent_of(slabs->images, sizes) <
                                                                        int64_t{2} * chip.multiprocessors;
    return suits ? Candidates{{std::string(kSlabsTactic)}} : Candidates{};
  }

  std::vector<Source> sources(const Layer& layer, const std::string& tactic,
                              const Chip& /*chip*/) const override {
    const Slabs slabs = slabs_for(layer, tactic);
    const auto source = [](const char* entry, int lanes, int rows, const std::string& config) {
      return instantiate(
          {entry, "moments", "MomentsParams", lanes * rows,
           constant("kLanes", lanes) + constant("kRows", rows) + constant("kAcross", 1) + config,
           "struct Steps;\n"});
    };
    std::vector<Source> sources{
        source("slab_moments", MomentsParams::kThreads / slabs.across, slabs.across,
               type_alias("Input", device_type(layer.inputs[0].dtype)) + constant("kRun", slabs.run) +
                   constant("kColumns", slabs.columns)),
        source("row_moments", kMergingThreads, 1,
               constant("kRowColumns", slabs.row_columns) + constant("kSlab", slabs.length())),
        normalizing_source(normalizing_map(layer, slabs.statistic_strides(layer.inputs[0].shape)))};
    for (Source& one : sources) one.prefers_cache = true;
    return sources;
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& tactic,
                                      std::vector<Function> functions,
                                      const Device& /*device*/) const override {
    return std::make_unique<MomentsKernel>(layer, slabs_for(layer, tactic), std::move(functions));
  }
};

}  // namespace

const Family& moments_family() {
  static const MomentsFamily family;
  return family;
}

}  // namespace octavo::cuda
