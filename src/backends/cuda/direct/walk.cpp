#include "backends/cuda/direct/walk.h"

#include <bit>
#include <tuple>

#include "backends/cuda/steps.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

class Planner {
 public:
  Planner(const Layer& layer, const std::vector<int>& loads) : layer_(layer), shape_(layer.outputs[0].shape) {
    for (const Operand& output : layer.outputs) operands_.push_back(&output);
    for (const int input : loads) operands_.push_back(&layer.inputs[input]);
    sizes_ = guess_sizes(operands_);
    Axes resampled;
    if (const auto* resample = layer.as<Resample>())
      for (const Resample::Axis& axis : resample->axes) resampled.push_back(axis.axis);
    merged_ = merge_axes(first_axes(shape_.size()), operands_, resampled);
  }

  std::vector<Walk> walks() const {
    if (merged_.size() + 1 > Loops::kMost) return {};
    const int own = contiguous_loop(*operands_[0]);
    int other = kNone;
    for (const Operand* operand : operands_)
      if (const int loop = contiguous_loop(*operand); other == kNone && loop != own && is_whole(*operand))
        other = loop;

    std::vector<Walk> walks;
    const auto add = [&](int along, int across) {
      if (along == kNone) return;
      const int run = longest_run(merged_[along]);
      walks.push_back(make_walk(along, across, run));
      if (run > 4 && walks.size() == 1) walks.push_back(make_walk(along, across, run / 2));
    };
    // Runs along a resampled axis would not share their taps, so there each thread takes one element.
    if (merged_.empty() || !has_table(merged_[0][0])) {
      const bool other_first = own != kNone && other != kNone && merit(merged_[other]) > merit(merged_[own]);
      add(other_first ? other : own, other_first ? own : other);
      add(other_first ? own : other, other_first ? other : own);
    }
    if (walks.empty() || !is_aligned(walks[0].loops[0], walks[0].run)) {
      Walk singles{.loops = merged_};
      if (merged_.empty() || has_table(merged_[0][0])) singles.loops.insert(singles.loops.begin(), Axes{});
      if (walks.empty() || walks[0].name() != singles.name()) walks.push_back(singles);
    }
    return walks;
  }

 private:
  bool has_table(int axis) const {
    const auto* resample = layer_.as<Resample>();
    return resample != nullptr && std::ranges::count(resample->axes, axis, &Resample::Axis::axis) > 0;
  }

  int64_t extent(const Axes& axes) const {
    int64_t product = 1;
    for (const int axis : axes)
      product = std::min<int64_t>(product * shape_[axis].evaluate(sizes_), INT32_MAX);
    return product;
  }

  int contiguous_loop(const Operand& operand) const {
    for (size_t loop = 0; loop < merged_.size(); ++loop)
      if (access_of(operand, merged_[loop]) == kContiguous && !has_table(merged_[loop][0]))
        return static_cast<int>(loop);
    return kNone;
  }

  // An operand that broadcasts is small, and stays in the cache however it is read.
  bool is_whole(const Operand& operand) const {
    return std::ranges::none_of(merged_,
                                [&](const Axes& axes) { return access_of(operand, axes) == kBroadcast; });
  }

  // A store of more than 16 bytes would take two instructions, each of which half fills its sectors.
  int longest_run(const Axes& axes) const {
    size_t run = std::bit_ceil(static_cast<size_t>(std::clamp<int64_t>(extent(axes), 1, 16)));
    for (size_t i = 0; i < operands_.size(); ++i)
      if (access_of(*operands_[i], axes) == kContiguous && (i == 0 || is_whole(*operands_[i])))
        run = std::min(run, (i < layer_.outputs.size() ? 16 : 32) / size_of(operands_[i]->dtype));
    return static_cast<int>(run);
  }

  // Whether whole runs start at multiples of their length, in the operands that are contiguous along them.
  bool is_aligned(const Axes& along, int run) const {
    for (const Operand* operand : operands_) {
      if (access_of(*operand, along) != kContiguous || !is_whole(*operand)) continue;
      for (const Axes& axes : merged_)
        if (axes != along && operand->strides[axes[0]].evaluate(sizes_) % run != 0) return false;
    }
    return true;
  }

  // Greater is better. Wide elements fill sectors even one at a time, so runs are best spent on narrow ones.
  // A short axis is best walked whole, as threads then move long stretches of both operands.
  std::tuple<bool, int, int64_t> merit(const Axes& along) const {
    size_t narrowest = 8;
    for (const Operand* operand : operands_)
      if (access_of(*operand, along) == kContiguous && is_whole(*operand))
        narrowest = std::min(narrowest, size_of(operand->dtype));
    return {is_aligned(along, std::min(longest_run(along), 4)), -static_cast<int>(narrowest), -extent(along)};
  }

  Walk make_walk(int along, int across, int run) const {
    Walk walk{.loops = {merged_[along]}, .run = run};
    if (across != kNone) {
      const int64_t runs = divide_up(extent(merged_[along]), run);
      walk.interleaved_runs = extent(merged_[across]) < 8 && runs >= 32 ? 32
                              : runs % 4 == 0                           ? 4
                              : runs > 1                                ? 2
                                                                        : 1;
      walk.loops.insert(walk.loops.end(), {merged_[across], {}});
    }
    for (int loop = 0; loop < std::ssize(merged_); ++loop)
      if (loop != along && loop != across) walk.loops.push_back(merged_[loop]);
    return walk;
  }

  const Layer& layer_;
  const Shape& shape_;
  std::vector<const Operand*> operands_;  // The outputs first.
  Bindings sizes_;
  std::vector<Axes> merged_;  // In the first output's order.
};

}  // namespace

std::string Walk::name() const {
  if (interleaved_runs == 0) return fmt::format("x{}", run);
  return fmt::format("x{} along {} across {}", run, loops[0][0], loops[1][0]);
}

std::vector<Walk> plan_walks(const Layer& layer, const std::vector<int>& loads) {
  return Planner(layer, loads).walks();
}

std::string walk_config(const Layer& layer, const std::vector<int>& loads, const Walk& walk) {
  std::vector<int> load_accesses, store_accesses;
  for (const int input : loads) load_accesses.push_back(access_of(layer.inputs[input], walk.loops[0]));
  for (const Operand& output : layer.outputs) store_accesses.push_back(access_of(output, walk.loops[0]));
  return constant("kRun", walk.run) + constant("kLoops", std::ssize(walk.loops)) +
         constant("kInterleaved", walk.interleaved_runs > 0) + constant("kCopiesBits", copies_bits(layer)) +
         constants("kLoads", load_accesses) + constants("kStores", store_accesses);
}

std::string why_too_wide() {
  return fmt::format("it has more than {} inputs, or more than {} axes that do not merge",
                     MapParams::kMostLoads, Loops::kMost - 1);
}

Loops bind_loops(const Layer& layer, const Walk& walk, const Extents& shape, Stream& stream) {
  Loops loops{.length = extent_of(walk.loops[0], shape), .reverse = stream.take_reverse_turn()};
  Extents extents;
  for (const Axes& axes : walk.loops) extents.push_back(extent_of(axes, shape));
  extents[0] = divide_up(loops.length, walk.run);
  if (walk.interleaved_runs > 0) {
    extents[2] = divide_up(extents[0], walk.interleaved_runs);
    extents[0] = walk.interleaved_runs;
  }
  loops.threads = checked_count(layer, element_count(extents));
  std::ranges::transform(extents, loops.extents, Divisor::of);
  return loops;
}

Walked bind_operand(const Walk& walk, const View& view) {
  const auto size = static_cast<int64_t>(size_of(view.dtype));
  const int64_t alignment = std::min<int64_t>(walk.run * size, 16);
  Walked operand{.data = view.data, .aligned = reinterpret_cast<uintptr_t>(view.data) % alignment == 0};
  for (size_t loop = 0; loop < walk.loops.size(); ++loop) {
    if (walk.loops[loop].empty()) continue;
    operand.strides[loop] = view.strides[walk.loops[loop][0]];
    if (loop > 0 && operand.strides[loop] * size % alignment != 0) operand.aligned = false;
  }
  return operand;
}

void bind_stores(const Layer& layer, const Walk& walk, const Call& call, Walked* stores,
                 Quantizer* quantizers) {
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    stores[i] = bind_operand(walk, call.outputs[i]);
    quantizers[i] = quantizer_of(layer.outputs[i]);
  }
}

void bind_loads(const Walk& walk, const std::vector<int>& inputs, const Call& call, Walked* loads) {
  for (size_t i = 0; i < inputs.size(); ++i) loads[i] = bind_operand(walk, call.inputs[inputs[i]]);
}

}  // namespace octavo::cuda
