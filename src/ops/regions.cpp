// RoiAlign and MaxRoiPool. Both compute in FP32.
#include <algorithm>
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/samplers.h"

namespace octavo {
namespace {

constexpr int64_t kMostSamplesInBin = 256;

void infer_regions(Inference& node, int64_t numbers, const Extents& bins) {
  const Value &picture = *node.inputs[0], &regions = *node.inputs[1];
  require_float(picture);
  require_rank(picture, 4, 4);
  require_type(regions, picture.dtype);
  require_rank(regions, 2, 2);
  agree(regions.shape[1], numbers, node.assumptions, fmt::format("{} numbers for each region", numbers));
  if (bins.size() != 2 || std::min(bins[0], bins[1]) < 1 || std::max(bins[0], bins[1]) > kMaxExtent)
    invalid(fmt::format("it cannot cut a region into {} bins", shape_text(bins)));
  set_output(node, picture.dtype, {regions.shape[0], picture.shape[1], bins[0], bins[1]});
}

void infer_aligned_regions(Inference& node) {
  region_rule(node.attributes);
  infer_regions(node, 4,
                {node.attributes.integer("output_height", 1), node.attributes.integer("output_width", 1)});
  const Value& samples = *node.inputs[2];
  if (samples.dtype != DType::kInt32) require_type(samples, DType::kInt64);
  require_rank(samples, 1, 1);
  agree(samples.shape[0], node.inputs[1]->shape[0], node.assumptions, "a batch index for each region");
}

// The first channel of one of the batch's pictures.
const float* picture_at(const Tensor& pictures, int64_t sample) {
  const int64_t batch = pictures.shape()[0];
  if (sample < 0 || sample >= batch)
    refuse(fmt::format("the batch index {} is outside a batch of {}", sample, batch),
           "check the inputs' values");
  return pictures.values<float>().data() + sample * (pictures.size() / batch);
}

std::vector<AxisTaps> taps_of_bins(const RegionAxis& axis, int bins) {
  std::vector<AxisTaps> taps;
  for (int bin = 0; bin < bins; ++bin)
    for (int visit = 0; visit < axis.visited; ++visit) taps.push_back(region_taps(axis, bin, visit));
  return taps;
}

// As in ONNX Runtime, a maximum is that of the weighted taps, and not of the samples.
float pool_bin(const float* plane, int64_t width, std::span<const AxisTaps> rows,
               std::span<const AxisTaps> columns, float samples, bool maximum) {
  if (rows.empty() || columns.empty()) return 0;
  float result = maximum ? -INFINITY : 0;
  for (const AxisTaps& y : rows) {
    for (const AxisTaps& x : columns) {
      float taps[4] = {};
      if (y.positions[0] >= 0 && x.positions[0] >= 0) {
        const float *upper = plane + y.positions[0] * width, *lower = plane + y.positions[1] * width;
        taps[0] = y.weights[0] * x.weights[0] * upper[x.positions[0]];
        taps[1] = y.weights[0] * x.weights[1] * upper[x.positions[1]];
        taps[2] = y.weights[1] * x.weights[0] * lower[x.positions[0]];
        taps[3] = y.weights[1] * x.weights[1] * lower[x.positions[1]];
      }
      result = maximum ? std::max({result, taps[0], taps[1], taps[2], taps[3]})
                       : result + (taps[0] + taps[1] + taps[2] + taps[3]);
    }
  }
  return maximum ? result : result / samples;
}

void reference_aligned_regions(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const RegionRule rule = region_rule(attributes);
  const Tensor pictures = cast(inputs[0], DType::kFloat32), result = cast(outputs[0], DType::kFloat32);
  const std::vector<float> regions = to_floats(inputs[1]);
  const auto height = static_cast<int>(pictures.shape()[2]), width = static_cast<int>(pictures.shape()[3]);
  const auto high = static_cast<int>(result.shape()[2]), wide = static_cast<int>(result.shape()[3]);
  const float* corners = regions.data();
  float* y = result.values<float>().data();
  for (const int64_t sample : to_integers(inputs[2])) {
    const float* plane = picture_at(pictures, sample);
    const RegionAxis vertical = region_axis(rule, corners[1], corners[3], high, height);
    const RegionAxis horizontal = region_axis(rule, corners[0], corners[2], wide, width);
    const std::vector<AxisTaps> rows = taps_of_bins(vertical, high), columns = taps_of_bins(horizontal, wide);
    const size_t down = vertical.visited, across = horizontal.visited;
    for (int64_t channel = 0; channel < result.shape()[1]; ++channel, plane += int64_t{height} * width)
      for (int row = 0; row < high; ++row)
        for (int column = 0; column < wide; ++column)
          *y++ = pool_bin(plane, width, std::span(rows).subspan(row * down, down),
                          std::span(columns).subspan(column * across, across),
                          vertical.samples * horizontal.samples, rule.maximum);
    corners += 4;
  }
  store(result, outputs[0]);
}

void import_aligned_regions(Import& node) {
  if (node.opset() < 16)
    node.attributes.values.try_emplace("coordinate_transformation_mode", std::string("output_half_pixel"));
  node.keep();
}

void infer_pooled_regions(Inference& node) {
  node.attributes.real("spatial_scale", 1);
  infer_regions(node, 5, node.attributes.integers("pooled_shape"));
}

// Also for NaN.
int64_t bounded_pixel(float x) { return static_cast<int64_t>(std::fmin(std::fmax(x, -1e9f), 1e9f)); }

// The pixels of a bin, from the first to the one past its last.
std::pair<int64_t, int64_t> pixels_of_bin(float from, float to, int64_t bin, int64_t bins, int64_t extent) {
  const int64_t first = bounded_pixel(std::round(from)), last = bounded_pixel(std::round(to));
  const float size = static_cast<float>(std::max<int64_t>(last - first + 1, 1)) / static_cast<float>(bins);
  const auto within = [&](float offset) {
    return std::clamp<int64_t>(first + bounded_pixel(offset), 0, extent);
  };
  return {within(std::floor(static_cast<float>(bin) * size)),
          within(std::ceil(static_cast<float>(bin + 1) * size))};
}

void reference_pooled_regions(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const float scale = attributes.real("spatial_scale", 1);
  const Tensor pictures = cast(inputs[0], DType::kFloat32), result = cast(outputs[0], DType::kFloat32);
  const std::vector<float> regions = to_floats(inputs[1]);
  const int64_t height = pictures.shape()[2], width = pictures.shape()[3];
  const Extents& shape = result.shape();
  Extents at(4, 0);
  for (float& y : result.values<float>()) {
    const float* region = regions.data() + at[0] * 5;
    const float* plane = picture_at(pictures, bounded_pixel(region[0])) + at[1] * height * width;
    const auto [top, bottom] = pixels_of_bin(region[2] * scale, region[4] * scale, at[2], shape[2], height);
    const auto [left, right] = pixels_of_bin(region[1] * scale, region[3] * scale, at[3], shape[3], width);
    y = top < bottom && left < right ? -INFINITY : 0;
    for (int64_t row = top; row < bottom; ++row)
      for (int64_t column = left; column < right; ++column) y = std::max(y, plane[row * width + column]);
    next_index(at, shape);
  }
  store(result, outputs[0]);
}

}  // namespace

RegionRule region_rule(const Attributes& attributes) {
  const std::string mode = attributes.text("mode", "avg");
  const std::string coordinates = attributes.text("coordinate_transformation_mode", "half_pixel");
  const int64_t samples = attributes.integer("sampling_ratio", 0);
  if (mode != "avg" && mode != "max") unsupported("the mode " + quote(mode));
  if (coordinates != "half_pixel" && coordinates != "output_half_pixel")
    unsupported("the coordinate_transformation_mode " + quote(coordinates));
  if (samples > kMostSamplesInBin) unsupported(fmt::format("a sampling_ratio above {}", kMostSamplesInBin));
  return {attributes.real("spatial_scale", 1), static_cast<int>(std::max<int64_t>(samples, 0)),
          coordinates == "half_pixel", mode == "max"};
}

void define_regions(Catalog& catalog) {
  using enum QuantRole;
  catalog.push_back(
      {{"RoiAlign", 3, 3, kFloat, infer_aligned_regions, reference_aligned_regions, import_aligned_regions},
       "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"});
  catalog.push_back({{"MaxRoiPool", 2, 2, kFloat, infer_pooled_regions, reference_pooled_regions},
                     "pooled_shape spatial_scale"});
}

}  // namespace octavo
