// Resize, and Upsample, which is its oldest form.
#include <cmath>
#include <numeric>

#include "graph/inference.h"
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/interpolation.h"
#include "ops/late.h"
#include "ops/resampling.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// Each is empty if the node does not have it.
struct Parameters {
  Tensor roi, scales;
  std::optional<Shape> sizes;
};

struct Resizing {
  Shape output;
  std::map<int, Interpolation> axes;  // Those that change.
};

Dim scaled_size(const Dim& length, float scale) {
  if (!(scale > 0 && scale <= 0x1p24F)) invalid(fmt::format("it has the scale {}", scale));
  if (length.is_constant()) return static_cast<int64_t>(static_cast<float>(length.value()) * scale);
  // The small fraction that the float stands for, or else its own digits.
  constexpr int64_t kLargestSmall = 128;
  int64_t denominator = 1;
  const auto numerator = [&] { return std::round(scale * static_cast<double>(denominator)); };
  while (static_cast<float>(numerator() / static_cast<double>(denominator)) != scale &&
         denominator < kMaxExtent) {
    denominator = denominator < kLargestSmall ? denominator + 1 : denominator * 2;
  }
  return floor_div(length * static_cast<int64_t>(numerator()), Dim(denominator));
}

// The one scale for all axes that keep_aspect_ratio_policy asks for, if it does.
std::optional<float> common_scale(const Attributes& attributes, const Shape& from, const Shape& to) {
  const std::string policy = attributes.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch") return {};
  if (policy != "not_larger" && policy != "not_smaller") invalid("there is no policy " + quote(policy));
  if (!is_constant(from) || !is_constant(to)) throw KnownTooLate("its aspect ratio is free");
  std::optional<float> chosen;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == Dim(0)) invalid("an empty input has no aspect ratio");
    const float ratio = static_cast<float>(to[i].value()) / static_cast<float>(from[i].value());
    if (!chosen || (policy == "not_larger") == (ratio < *chosen)) chosen = ratio;
  }
  return chosen;
}

std::vector<int> listed_axes(const Attributes& attributes, int rank) {
  Extents all(rank);
  std::iota(all.begin(), all.end(), 0);
  return resolve_axes(attributes.integers("axes", all), rank);
}

Resizing resizing_of(const Attributes& attributes, const Shape& input, const Parameters& given) {
  const Interpolation common = interpolation_of(attributes);
  const std::vector<int> axes = listed_axes(attributes, static_cast<int>(input.size()));
  const std::vector<float> scales = to_floats(given.scales);
  const std::vector<float> roi = to_floats(given.roi);
  const bool crops = common.coordinates == Interpolation::Coordinates::kCrop && !roi.empty();
  if (scales.empty() != given.sizes.has_value()) invalid("it must have either scales or sizes");
  if ((given.sizes ? given.sizes->size() : scales.size()) != axes.size()) {
    invalid(fmt::format("it needs a scale or a size for each of {} axes", axes.size()));
  }
  if (crops && roi.size() != 2 * axes.size()) invalid("its roi needs a start and an end for each axis");

  Shape from;
  for (const int axis : axes) from.push_back(input[axis]);
  const std::optional<float> kept = given.sizes ? common_scale(attributes, from, *given.sizes) : std::nullopt;
  Resizing resizing{input};
  for (size_t i = 0; i < axes.size(); ++i) {
    Interpolation how = common;
    Dim& size = resizing.output[axes[i]];
    if (kept) {
      how.scale = kept;
      size = std::llround(*kept * static_cast<float>(from[i].value()));
    } else if (given.sizes) {
      size = (*given.sizes)[i];
    } else {
      how.scale = scales[i];
      size = scaled_size(from[i], scales[i]);
    }
    if (crops) {
      how.crop_start = roi[i];
      how.crop_end = roi[axes.size() + i];
    }
    if (size != from[i] || how.scale.value_or(1) != 1 || how.crop_start != 0 || how.crop_end != 1) {
      resizing.axes.emplace(axes[i], how);
    }
  }
  return resizing;
}

Tensor required_floats(const Value* value) {
  if (!value) return {};
  require_float(*value);
  Tensor known = known_tensor(*value);
  if (!known) throw KnownTooLate(describe(*value) + " is known only at run time");
  return known;
}

Resizing resizing_of(const Inference& node) {
  const Value* sizes = optional_input(node, 3);
  return resizing_of(node.attributes, node.inputs[0]->shape,
                     {required_floats(optional_input(node, 1)), required_floats(optional_input(node, 2)),
                      sizes ? std::optional(required_sizes(*sizes)) : std::nullopt});
}

// Empty if the number of taps depends on a free size.
std::optional<std::vector<Resampling::Axis>> tables_of(const Resizing& resizing, const Shape& input) {
  std::vector<Resampling::Axis> axes;
  for (const auto& [axis, how] : resizing.axes) {
    const Dim& size = resizing.output[axis];
    const bool fixed = input[axis].is_constant() && size.is_constant();
    if (how.antialias && !how.scale && !fixed) return {};
    const float scale = fixed ? how.scale_between(input[axis].value(), size.value()) : how.scale.value_or(1);
    axes.push_back(
        {axis, how.taps(scale), [how = how](int64_t from, int64_t to) { return how.table(from, to); }});
  }
  return axes;
}

float extrapolation_of(const Attributes& attributes) { return attributes.real("extrapolation_value", 0); }

void infer_resize(Inference& node) {
  extrapolation_of(node.attributes);
  set_output(node, node.inputs[0]->dtype, resizing_of(node).output);
}

// With nothing to go by, an image is taken to keep its batch and its channels, which convolutions need fixed.
bool is_batch_or_channels(const Shape& image, int axis) {
  constexpr int64_t kMostColours = 4;
  if (image.size() < 4 || axis > 1) return false;
  const auto is_few = [](const Dim& size) { return size.is_constant() && size.value() <= kMostColours; };
  return axis == 0 || (image[1].is_constant() && (is_few(image[1]) || !is_few(image.back())));
}

void infer_late_resize(Inference& node) {
  extrapolation_of(node.attributes);
  interpolation_of(node.attributes);
  const bool sized = optional_input(node, 3) != nullptr;
  if (sized == (optional_input(node, 2) != nullptr)) invalid("it must have either scales or sizes");
  const PartlyKnown given = sized ? partly_known_integers(node, 3) : partly_known(node, 2);
  Shape shape = node.inputs[0]->shape;
  const std::vector<int> axes = listed_axes(node.attributes, node.inputs[0]->rank());
  if (given.size() != axes.size())
    invalid(fmt::format("it needs a scale or a size for each of {} axes", axes.size()));
  const bool stretches = node.attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch";
  const bool guesses = !node.attributes.has("axes") && (stretches || !sized) &&
                       std::ranges::count(given, std::optional<Dim>()) == std::ssize(given);
  for (size_t i = 0; i < axes.size(); ++i) {
    if ((!sized && given[i] == Dim(1)) || (guesses && is_batch_or_channels(node.inputs[0]->shape, axes[i])))
      continue;
    shape[axes[i]] =
        sized && stretches && given[i] && given[i]->never_negative() ? *given[i] : node.found_size();
  }
  set_output(node, node.inputs[0]->dtype, shape);
}

void reference_resize(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Tensor sizes = optional_input(inputs, 3);
  const Shape input = to_shape(inputs[0].shape());
  const Resizing resizing = resizing_of(attributes, input,
                                        {optional_input(inputs, 1), optional_input(inputs, 2),
                                         sizes ? std::optional(to_shape(to_integers(sizes))) : std::nullopt});
  resample(tables_of(resizing, input).value_or(std::vector<Resampling::Axis>()), inputs[0],
           cast(float_tensor({}, {extrapolation_of(attributes)}), inputs[0].dtype()), outputs[0]);
}

// Upsample, and Resize at opset 10, have only scales and a mode.
void import_first_form(Import& node, bool only_grows) {
  if (node.attributes.has("scales")) {
    const std::vector<float> scales = node.attributes.reals("scales");
    node.set_input(1, node.constant("scales", float_tensor({static_cast<int64_t>(scales.size())}, scales)));
    node.attributes.values.erase("scales");
  }
  if (node.attributes.text("mode", "") == "bilinear") node.attributes.values["mode"] = std::string("linear");
  node.attributes.values["coordinate_transformation_mode"] = std::string("asymmetric");
  // The standard leaves the rounding open. ONNX Runtime rounds up along the axes that shrink, and else down.
  const std::vector<float> known = to_floats(node.value(node.input(1)).constant);
  const bool rounds = !only_grows && node.attributes.text("mode", "nearest") == "nearest";
  const bool may_shrink = rounds && (known.empty() || std::ranges::min(known) < 1);
  const bool may_grow = known.empty() || std::ranges::max(known) > 1;
  ValueId x = node.input(0), scales = node.input(1);
  if (may_shrink && may_grow) {
    const ValueId one = node.scalar(1, scales);
    node.attributes.values["nearest_mode"] = std::string("ceil");
    x = node.step("Resize", {x, kNone, node.step("Min", {scales, one})}, node.attributes);
    scales = node.step("Max", {scales, one});
  }
  node.attributes.values["nearest_mode"] = std::string(may_shrink && !may_grow ? "ceil" : "floor");
  node.finish("Resize", {x, kNone, scales}, node.attributes);
}

void import_resize(Import& node) {
  if (node.opset() < 11) {
    import_first_form(node, /*only_grows=*/false);
    return;
  }
  // Opset 11 spells an omitted input as an empty tensor.
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    if (node.has_input(index) && product(node.value(node.input(index)).shape) == Dim(0))
      node.inputs[index] = kNone;
  }
  if (interpolation_of(node.attributes).coordinates != Interpolation::Coordinates::kCrop)
    node.set_input(1, kNone);
  node.keep();
}

bool resize_moves(const Graph& /*graph*/, const Node& node) {
  const Interpolation how = interpolation_of(node.attributes);
  return how.mode == Interpolation::Mode::kNearest && how.coordinates != Interpolation::Coordinates::kCrop;
}

}  // namespace

std::optional<Resampling> resize_resampling(const Graph& graph, const Node& node) {
  if (node.late) return {};
  std::vector<Value> outputs;
  std::vector<Assumption> assumptions;
  Inference inference{node.attributes, {}, outputs, assumptions};
  for (size_t i = 0; i < node.inputs.size(); ++i) inference.inputs.push_back(optional_input(graph, node, i));
  auto axes = tables_of(resizing_of(inference), inference.inputs[0]->shape);
  if (!axes) return {};
  return Resampling{std::move(*axes), extrapolation_of(node.attributes)};
}

void define_resize(Catalog& catalog) {
  catalog.push_back(
      with_late_form({{"Resize", 1, 4, QuantRole::kMoves, infer_resize, reference_resize, import_resize,
                       nullptr, resize_moves},
                      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                      "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
                     {1, 2, 3}, infer_late_resize));
  catalog.push_back(
      spelled_out("Upsample", 2, [](Import& node) { import_first_form(node, /*only_grows=*/true); }));
}

}  // namespace octavo
