#include "plan/windowing.h"

#include "base/text.h"
#include "graph/operator.h"
#include "plan/places.h"
#include "plan/reasons.h"

namespace octavo {
namespace {

constexpr size_t kVolumeRank = 5;

// Its axes `outer` and `inner` follow each other in memory, and become the first of the two.
void merge_volume_axes(Operand& operand, int outer, int inner) {
  operand.shape[outer] = operand.shape[outer] * operand.shape[inner];
  operand.strides[outer] = operand.strides[inner];
  operand.shape.erase(operand.shape.begin() + inner);
  operand.strides.erase(operand.strides.begin() + inner);
}

void fold_volumes(Layer& layer, bool along_depth) {
  const auto* product = layer.as<Product>();
  for (auto* operands : {&layer.inputs, &layer.outputs}) {
    for (int i = 0; i < std::ssize(*operands); ++i) {
      if (operands == &layer.inputs && product != nullptr && i == product->zero_point_input) continue;
      merge_volume_axes((*operands)[i], along_depth ? 3 : 0, along_depth ? 4 : 2);
    }
  }
}

// As [N, groups, channels, ...], where a group's first channels are `pitch` apart.
Operand by_groups(Operand operand, int64_t groups, int64_t channels, int64_t pitch) {
  operand.shape[1] = channels;
  if (groups == 1) return operand;
  operand.shape.insert(operand.shape.begin() + 1, groups);
  operand.strides.insert(operand.strides.begin() + 1, operand.strides[1] * pitch);
  return operand;
}

// A new image for what is made from `from`, with the same scale if it holds the same type.
Operand prepared_image(const Operand& from, const Shape& shape, DType dtype, std::string name,
                       Places& places) {
  Operand image = places.allocate(shape, dtype, channels_last(shape.size()), true).operand;
  if (dtype == from.dtype) {
    image.scale = from.scale;
    image.inverse_scale = from.inverse_scale;
    image.zero_point = from.zero_point;
    image.quantized = from.quantized;
  }
  image.name = std::move(name);
  return image;
}

}  // namespace

Windowing::Windowing(const Graph& graph, const Node& node)
    : node_(node), input_(graph.value(node.input(0)).shape) {
  const bool volume = input_.size() == kVolumeRank;
  if (node.is("GlobalAveragePool") || node.is("GlobalMaxPool")) {
    along_depth_ = volume;
    return;
  }
  sliding_ = sliding_of(graph, node);
  pad_before_ = sliding_.pad_before;
  if (volume && !is_flat(0)) {
    along_depth_ = node.op->role != QuantRole::kProduct || (is_flat(1) && is_flat(2));
    gathers_ = !along_depth_;
  }
  for (int axis = gathers_ ? 1 : 0; axis < std::ssize(sliding_.size); ++axis) {
    if (sliding_.pad_before[axis].is_constant() && sliding_.pad_after[axis].is_constant()) continue;
    padded_.push_back(axis);
    sliding_.pad_before[axis] = sliding_.pad_after[axis] = 0;
  }
}

std::string Windowing::why_not() const {
  if (copies() && node_.is("ConvInteger") && node_.input(2) != kNone)
    return "it pads with a zero point of its own";
  // A maximum is padded with the nearest pixel, which its window holds anyway unless it is dilated.
  const auto is_dilated = [&](int axis) { return sliding_.dilations[axis] > 1; };
  const bool cannot_pad = node_.is("ConvTranspose") ||
                          (node_.is("MaxPool") && std::ranges::any_of(padded_, is_dilated)) ||
                          (node_.is("AveragePool") && node_.attributes.integer("count_include_pad", 0) == 0);
  return cannot_pad && !padded_.empty() ? "its padding depends on a free size" : "";
}

bool Windowing::is_flat(int axis) const {
  return sliding_.size[axis] == 1 && sliding_.strides[axis] == 1 && sliding_.pad_before[axis] == 0 &&
         sliding_.pad_after[axis] == 0;
}

Window2D Windowing::window() const {
  if (sliding_.size.empty()) return {};
  return window_from(along_depth_ ? 0 : static_cast<int>(sliding_.size.size()) - 2);
}

Window2D Windowing::window_from(int first_axis) const {
  Window2D window;
  for (int i = 0; i < (along_depth_ && first_axis == 0 ? 1 : 2); ++i) {
    const int axis = first_axis + i;
    window.size[i] = static_cast<int>(sliding_.size[axis]);
    window.stride[i] = static_cast<int>(sliding_.strides[axis]);
    window.dilation[i] = static_cast<int>(sliding_.dilations[axis]);
    window.pad_before[i] = static_cast<int>(sliding_.pad_before[axis].value());
    window.pad_after[i] = static_cast<int>(sliding_.pad_after[axis].value());
  }
  return window;
}

// A table for the copy: position p reads (p * times + first) / over, if that is whole and lies in the input.
Operand Windowing::positions_along(int axis, int64_t tap, const Dim& size, Plan& plan) const {
  int64_t times = 1, over = 1;
  Dim first = std::ranges::count(padded_, axis) > 0 ? Dim(0) - pad_before_[axis] : Dim(0);
  if (gathers_ && axis == 0) {
    first = Dim(tap * sliding_.dilations[0]) - pad_before_[0];
    if (node_.is("ConvTranspose")) first = Dim(0) - first;
    (node_.is("ConvTranspose") ? over : times) = sliding_.strides[0];
  }
  const auto compute = [times, over, first, size, length = input_[axis + 2],
                        nearest = node_.is("MaxPool")](const Bindings& bindings) {
    const int64_t start = first.evaluate(bindings), last = length.evaluate(bindings) - 1;
    Extents positions(size.evaluate(bindings));
    for (int64_t p = 0; p < std::ssize(positions); ++p) {
      const int64_t at = p * times + start;
      const bool inside = at >= 0 && at % over == 0 && at / over <= last;
      positions[p] = inside ? at / over : nearest ? std::min(std::max<int64_t>(at, 0), last) : -1;
    }
    return integer_tensor({std::ssize(positions), 1}, positions, DType::kInt32);
  };
  plan.storages.push_back({.kind = Storage::Kind::kBound, .bytes = size * 4, .compute = compute});
  return {.name = fmt::format("{}/positions_{}", node_.name, axis + 2),
          .dtype = DType::kInt32,
          .shape = {size, 1},
          .strides = {1, 1},
          .storage = static_cast<int>(plan.storages.size()) - 1};
}

Operand Windowing::copy(const Operand& input, DType dtype, const Layer& reader, Places& places,
                        Plan& plan) const {
  const int64_t taps = gathers_ ? sliding_.size[0] : 1,
                groups = taps > 1 ? node_.attributes.integer("group", 1) : 1;
  const int64_t channels = input.shape[1].value() / groups;
  Shape shape = input.shape;
  shape[1] = shape[1] * taps;
  if (gathers_) shape[2] = sliding_.output[0];
  for (const int axis : padded_) shape[axis + 2] = sliding_.covered(axis);
  Operand image = prepared_image(input, shape, dtype, reader.name + "/windows", places);
  // The CPU copies a line at a time along the innermost axis that has a table, so the width always has one.
  std::set<int> tabled(padded_.begin(), padded_.end());
  tabled.insert(static_cast<int>(sliding_.size.size()) - 1);
  if (gathers_) tabled.insert(0);
  for (int64_t tap = 0; tap < taps; ++tap) {
    Layer layer{.name = fmt::format("{}/{}", reader.name, gathers_ ? fmt::format("tap_{}", tap) : "padding"),
                .why = gathers_
                           ? fmt::format("{} reads its taps along the depth as channels", quote(reader.name))
                           : fmt::format("the padding of {} depends on a free size", quote(reader.name)),
                .inputs = {by_groups(input, groups, channels, channels)},
                .outputs = {by_groups(image, groups, channels, channels * taps)}};
    layer.outputs[0].offset = layer.outputs[0].offset + tap * channels;
    Resample resample;
    for (const int axis : tabled) {
      resample.axes.push_back({axis + (groups > 1 ? 3 : 2), 1, static_cast<int>(layer.inputs.size())});
      layer.inputs.push_back(positions_along(axis, tap, shape[axis + 2], plan));
    }
    layer.main = std::move(resample);
    layer.precision = precision_of_data(layer);
    plan.layers.push_back(std::move(layer));
  }
  return image;
}

Operand Windowing::pool_planes(const Operand& image, const Layer& reader, Places& places, Plan& plan) const {
  const auto* whole = reader.as<Pool>();
  if (whole == nullptr || whole->global || !along_depth_ || (is_flat(1) && is_flat(2))) return image;
  Pool pool = *whole;
  pool.window = window_from(1);
  Shape shape = image.shape;
  std::copy_n(sliding_.output.begin() + 1, 2, shape.begin() + 3);
  // An average stays unrounded between the passes.
  Operand pooled = prepared_image(image, shape, pool.average ? DType::kFloat32 : image.dtype,
                                  reader.name + "/planes", places);
  Layer layer{.name = pooled.name,
              .nodes = reader.nodes,
              .why = fmt::format("{} pools each plane first, and then along the depth", quote(reader.name)),
              .main = pool,
              .inputs = {image},
              .outputs = {pooled}};
  layer.precision = precision_of_data(layer);
  fold_volumes(layer, false);
  plan.layers.push_back(std::move(layer));
  return pooled;
}

void Windowing::fold(Layer& layer) const {
  if (input_.size() == kVolumeRank) fold_volumes(layer, along_depth_);
}

}  // namespace octavo
