// Pad.
#include <numeric>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/late.h"
#include "ops/resampling.h"
#include "ops/rules.h"

namespace octavo {
namespace {

enum class PadMode { kConstant, kEdge, kReflect, kWrap };

PadMode mode_of(const Attributes& attributes) {
  const std::string mode = attributes.text("mode", "constant");
  if (mode == "constant") return PadMode::kConstant;
  if (mode == "edge") return PadMode::kEdge;
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "wrap") return PadMode::kWrap;
  invalid("there is no mode " + quote(mode));
}

// For every axis. A negative pad crops.
struct Pads {
  Shape before, after;
};

Pads pads_of(const Shape& amounts, const std::optional<Extents>& listed, int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (listed) axes = resolve_axes(*listed, rank);
  if (amounts.size() != 2 * axes.size()) {
    invalid(fmt::format("it has {} pads for {} axes", amounts.size(), axes.size()));
  }
  Pads pads{Shape(rank), Shape(rank)};
  for (size_t i = 0; i < axes.size(); ++i) {
    pads.before[axes[i]] = amounts[i];
    pads.after[axes[i]] = amounts[axes.size() + i];
  }
  return pads;
}

Pads pads_of(const Value& input, const Value& amounts, const Value* axes) {
  return pads_of(required_elements(amounts), axes ? std::optional(required_integers(*axes)) : std::nullopt,
                 input.rank());
}

// Where `position`, counted from the start of `length` elements, reads; -1 for the fill.
int64_t source_of(PadMode mode, int64_t position, int64_t length) {
  if (position >= 0 && position < length) return position;
  if (mode == PadMode::kConstant || length <= 0) return -1;
  if (mode == PadMode::kEdge || length == 1) return position < 0 ? 0 : length - 1;
  const int64_t period = mode == PadMode::kWrap ? length : 2 * (length - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

// Cropping comes first, so what is cropped is not mirrored back in.
AxisTable pad_table(PadMode mode, int64_t before, int64_t from, int64_t to) {
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t end = std::min(from, to - before);
  AxisTable table;
  for (int64_t position = 0; position < to; ++position) {
    const int64_t source = source_of(mode, position - before - first, end - first);
    table.positions.push_back(static_cast<int32_t>(source < 0 ? -1 : source + first));
  }
  return table;
}

std::vector<Resampling::Axis> padded_axes(PadMode mode, const Pads& pads) {
  std::vector<Resampling::Axis> axes;
  for (int axis = 0; axis < static_cast<int>(pads.before.size()); ++axis) {
    const int64_t before = pads.before[axis].value();
    if (before == 0 && pads.after[axis] == Dim(0)) continue;
    axes.push_back(
        {axis, 1, [mode, before](int64_t from, int64_t to) { return pad_table(mode, before, from, to); }});
  }
  return axes;
}

void check_fill(const Inference& node) {
  mode_of(node.attributes);
  if (const Value* fill = optional_input(node, 2)) {
    require_type(*fill, node.inputs[0]->dtype);
    require_scalar(*fill);
  }
}

void infer_late_pad(Inference& node) {
  check_fill(node);
  const int rank = node.inputs[0]->rank();
  const PartlyKnown amounts = partly_known_integers(node, 1);
  const std::optional<std::vector<int>> axes = known_axes(node, 3, rank);
  if (axes && amounts.size() != 2 * axes->size())
    invalid(fmt::format("it has {} pads for {} axes", amounts.size(), axes->size()));
  std::vector<bool> changes(rank, !axes);
  for (size_t i = 0; axes && i < axes->size(); ++i)
    changes[(*axes)[i]] = amounts[i] != Dim(0) || amounts[axes->size() + i] != Dim(0);
  find_sizes_along(node, changes);
}

void infer_pad(Inference& node) {
  const Value& input = *node.inputs[0];
  check_fill(node);
  const Pads pads = pads_of(input, *node.inputs[1], optional_input(node, 3));
  Shape shape = input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (pads.before[axis] == Dim(0) && pads.after[axis] == Dim(0)) continue;
    shape[axis] = shape[axis] + pads.before[axis] + pads.after[axis];
    assume_not_negative(shape[axis], node.assumptions,
                        fmt::format("to crop no more than axis {} holds", axis));
  }
  set_output(node, input.dtype, shape);
}

void reference_pad(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Tensor fill = optional_input(inputs, 2);
  const Tensor axes = optional_input(inputs, 3);
  const Pads pads = pads_of(to_shape(to_integers(inputs[1])),
                            axes ? std::optional(to_integers(axes)) : std::nullopt, inputs[0].rank());
  resample(padded_axes(mode_of(attributes), pads), inputs[0],
           fill ? fill.reshaped({}) : Tensor(inputs[0].dtype(), {}), outputs[0]);
}

void import_pad(Import& node) {
  node.move_to_input("pads", 1);
  if (node.attributes.has("value")) node.set_input(2, node.scalar(node.take_real("value", 0), node.input(0)));
  // ONNX allows INT32 axes, but its checker does not.
  if (node.has_input(3) && node.value(node.input(3)).dtype == DType::kInt32)
    node.inputs[3] = node.cast_to(node.input(3), DType::kInt64);
  node.keep();
}

// Empty if it is known only at run time.
std::optional<float> fill_of(const Graph& graph, const Node& node) {
  if (mode_of(node.attributes) != PadMode::kConstant || node.input(2) == kNone) return 0.0F;
  const Tensor fill = graph.constant(node.input(2));
  return fill ? std::optional(to_floats(fill)[0]) : std::nullopt;
}

// Zero is the one fill that every scale represents.
bool pad_moves(const Graph& graph, const Node& node) { return fill_of(graph, node) == 0.0F; }

}  // namespace

std::optional<Resampling> pad_resampling(const Graph& graph, const Node& node) {
  if (node.late) return {};
  const Pads pads =
      pads_of(graph.value(node.input(0)), graph.value(node.input(1)), optional_input(graph, node, 3));
  const std::optional<float> fill = fill_of(graph, node);
  // What goes after the data follows from the two sizes, so it may be free.
  if (!fill || !is_constant(pads.before)) return {};
  return Resampling{padded_axes(mode_of(node.attributes), pads), *fill};
}

void define_pad(Catalog& catalog) {
  catalog.push_back(with_late_form(
      {{"Pad", 2, 4, QuantRole::kMoves, infer_pad, reference_pad, import_pad, nullptr, pad_moves}, "mode"},
      {1, 3}, infer_late_pad));
}

}  // namespace octavo
