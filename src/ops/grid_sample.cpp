// GridSample over one to three spatial axes. It computes in FP32.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/samplers.h"

namespace octavo {
namespace {

void infer_grid_sample(Inference& node) {
  const Value &picture = *node.inputs[0], &grid = *node.inputs[1];
  grid_rule(node.attributes);
  if (!is_float(picture.dtype)) unsupported("sampling " + describe(picture));
  require_rank(picture, 3, kAnyNumber);
  if (picture.rank() > 5) unsupported("sampling more than three spatial axes");
  require_float(grid);
  require_rank(grid, picture.rank(), picture.rank());
  agree(grid.shape.back(), picture.rank() - 2, node.assumptions, "a coordinate for each spatial axis");
  Shape shape{agree(picture.shape[0], grid.shape[0], node.assumptions, "a grid for each sample"),
              picture.shape[1]};
  shape.insert(shape.end(), grid.shape.begin() + 1, grid.shape.end() - 1);
  set_output(node, picture.dtype, shape);
}

struct GridTap {
  int64_t offset;
  float weight;
};

// Appends those of one point, in row-major order.
void add_point_taps(const GridRule& rule, std::span<const AxisTaps> axes, std::span<const int64_t> extents,
                    GridTap so_far, std::vector<GridTap>& taps) {
  if (axes.empty()) return taps.push_back(so_far);
  for (int i = 0; i < rule.taps; ++i) {
    if (axes[0].positions[i] < 0) continue;
    const GridTap next{so_far.offset * extents[0] + axes[0].positions[i], so_far.weight * axes[0].weights[i]};
    add_point_taps(rule, axes.subspan(1), extents.subspan(1), next, taps);
  }
}

void reference_grid_sample(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  // The taps of this many points serve all channels, and stay in the cache meanwhile.
  constexpr int64_t kPointsAtOnce = 256;
  const GridRule rule = grid_rule(attributes);
  const Tensor picture = cast(inputs[0], DType::kFloat32), grid = cast(inputs[1], DType::kFloat32),
               result = cast(outputs[0], DType::kFloat32);
  const std::span<const int64_t> extents = std::span(picture.shape()).subspan(2);
  const Lanes from = lanes_of(picture.shape(), 1, 2), to = lanes_of(result.shape(), 1, 2);
  const float* coordinates = grid.values<float>().data();
  std::vector<AxisTaps> axes(extents.size());
  std::vector<GridTap> taps;
  std::vector<size_t> ends;
  for (int64_t sample = 0; sample < to.outer; ++sample) {
    for (int64_t first = 0; first < to.inner; first += kPointsAtOnce) {
      taps.clear(), ends.clear();
      for (int64_t point = first; point < std::min(first + kPointsAtOnce, to.inner); ++point) {
        for (size_t axis = axes.size(); axis-- > 0;)
          axes[axis] = grid_taps(rule, *coordinates++, static_cast<int>(extents[axis]));
        add_point_taps(rule, axes, extents, {0, 1}, taps);
        ends.push_back(taps.size());
      }
      for (int64_t channel = 0; channel < to.length; ++channel) {
        const float* plane = picture.values<float>().data() + from.at(sample, channel, 0);
        float* y = result.values<float>().data() + to.at(sample, channel, first);
        size_t tap = 0;
        for (const size_t end : ends) {
          float sum = 0;
          for (; tap < end; ++tap) sum += taps[tap].weight * plane[taps[tap].offset];
          *y++ = sum;
        }
      }
    }
  }
  store(result, outputs[0]);
}

// Before opset 20 the modes were named for two axes.
void import_grid_sample(Import& node) {
  const std::string mode = node.take_text("mode", "linear");
  node.attributes.values["mode"] = mode == "bilinear" || mode == "bicubic" ? mode.substr(2) : mode;
  node.keep();
}

}  // namespace

GridRule grid_rule(const Attributes& attributes) {
  using enum GridPadding;
  const std::string mode = attributes.text("mode", "linear"),
                    padding = attributes.text("padding_mode", "zeros");
  if (mode != "nearest" && mode != "linear" && mode != "cubic") unsupported("the mode " + quote(mode));
  if (padding != "zeros" && padding != "border" && padding != "reflection")
    unsupported("the padding_mode " + quote(padding));
  return {mode == "nearest"  ? 1
          : mode == "linear" ? 2
                             : 4,
          padding == "zeros"    ? kZeros
          : padding == "border" ? kBorder
                                : kReflection,
          attributes.integer("align_corners", 0) != 0};
}

void define_grid_sample(Catalog& catalog) {
  catalog.push_back(
      {{"GridSample", 2, 2, QuantRole::kFloat, infer_grid_sample, reference_grid_sample, import_grid_sample},
       "align_corners mode padding_mode"});
}

}  // namespace octavo
