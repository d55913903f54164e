#include "ops/interpolation.h"

#include <cmath>

#include "ops/rules.h"

namespace octavo {
namespace {

using Mode = Interpolation::Mode;
using Coordinates = Interpolation::Coordinates;
using Rounding = Interpolation::Rounding;

// The position of the attribute's value among `choices`, the first of which is its default.
int choice_of(const Attributes& attributes, const std::string& name,
              const std::vector<std::string>& choices) {
  const std::string value = attributes.text(name, choices[0]);
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) invalid(fmt::format("there is no {} {}", name, quote(value)));
  return static_cast<int>(found - choices.begin());
}

float source_coordinate(const Interpolation& how, float x, float scale, float from, float to) {
  switch (how.coordinates) {
    case Coordinates::kHalfPixel:
      return (x + 0.5F) / scale - 0.5F;
    case Coordinates::kSymmetric:
      return from / 2 * (1 - to / (scale * from)) + (x + 0.5F) / scale - 0.5F;
    case Coordinates::kPytorch:
      return to > 1 ? (x + 0.5F) / scale - 0.5F : 0;
    case Coordinates::kAlignCorners:
      return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case Coordinates::kAsymmetric:
      return x / scale;
    case Coordinates::kTfNearest:
      // A free batch whose size is listed again must not shift, any more than a fixed one does.
      return scale == 1 ? x : (x + 0.5F) / scale;
    case Coordinates::kCrop:
      if (to <= 1) return 0.5F * (how.crop_start + how.crop_end) * (from - 1);
      return how.crop_start * (from - 1) + x * (how.crop_end - how.crop_start) * (from - 1) / (to - 1);
  }
  return x;
}

double nearest(Rounding rounding, double x) {
  if (rounding == Rounding::kFloor) return std::floor(x);
  if (rounding == Rounding::kCeil) return std::ceil(x);
  // A tie such as 4 / (8 / 7) may come out a hair to either side. ONNX Runtime allows it this much.
  constexpr double kHalf = 0.5 + 1e-6;
  return rounding == Rounding::kHalfUp ? std::floor(x + kHalf) : std::ceil(x - kHalf);
}

double filter(const Interpolation& how, double distance) {
  if (how.mode == Mode::kLinear) return std::max(1 - distance, 0.0);
  const double a = how.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
}

// Antialiasing widens the filter when shrinking.
float narrowing(const Interpolation& how, float scale) { return how.antialias && scale < 1 ? scale : 1; }

int32_t inside(double position, int64_t length) {
  return static_cast<int32_t>(std::clamp(position, 0.0, static_cast<double>(length - 1)));
}

void add_weighted_taps(const Interpolation& how, double x, float scale, int64_t from, AxisTable& table) {
  const int reach = table.taps / 2;
  std::vector<double> weights;
  double total = 0;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const double position = std::floor(x) + tap;
    const bool excluded = how.exclude_outside && position != inside(position, from);
    table.positions.push_back(inside(position, from));
    total += weights.emplace_back(excluded ? 0 : filter(how, std::abs(position - x) * narrowing(how, scale)));
  }
  for (const double weight : weights)
    table.weights.push_back(static_cast<float>(total == 0 ? 0 : weight / total));
}

}  // namespace

float Interpolation::scale_between(int64_t from, int64_t to) const {
  return scale.value_or(static_cast<float>(to) / static_cast<float>(from));
}

int Interpolation::taps(float at_scale) const {
  if (mode == Mode::kNearest) return 1;
  constexpr float kMaxReach = 1 << 16;
  const float reach = (mode == Mode::kLinear ? 1.0F : 2.0F) / narrowing(*this, at_scale);
  return 2 * static_cast<int>(std::ceil(std::min(reach, kMaxReach)));
}

AxisTable Interpolation::table(int64_t from, int64_t to) const {
  const float ratio = scale_between(from, to);
  AxisTable result{taps(ratio)};
  for (int64_t position = 0; position < to; ++position) {
    const float x = source_coordinate(*this, static_cast<float>(position), ratio, static_cast<float>(from),
                                      static_cast<float>(to));
    const bool within = coordinates != Coordinates::kCrop || (x >= 0 && x <= static_cast<float>(from - 1));
    if (!within || from == 0) {
      result.positions.resize(result.positions.size() + result.taps, -1);
      if (result.taps > 1) result.weights.resize(result.positions.size());
    } else if (mode == Mode::kNearest) {
      result.positions.push_back(inside(nearest(rounding, x), from));
    } else {
      add_weighted_taps(*this, x, ratio, from, result);
    }
  }
  return result;
}

Interpolation interpolation_of(const Attributes& attributes) {
  return {static_cast<Mode>(choice_of(attributes, "mode", {"nearest", "linear", "cubic"})),
          static_cast<Coordinates>(
              choice_of(attributes, "coordinate_transformation_mode",
                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
          static_cast<Rounding>(choice_of(attributes, "nearest_mode",
                                          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
          attributes.real("cubic_coeff_a", -0.75F),
          attributes.integer("exclude_outside", 0) != 0,
          attributes.integer("antialias", 0) != 0};
}

}  // namespace octavo
