#include "ops/window.h"

#include "ops/geometry.h"
#include "ops/rules.h"

namespace octavo {
namespace {

constexpr int64_t kMaxReach = 1 << 24;

void check_list(const std::string& name, const Extents& list, size_t length, int64_t lowest) {
  if (list.size() != length) invalid(fmt::format("{} needs {} entries, not {}", name, length, list.size()));
  for (const int64_t entry : list) {
    if (entry < lowest || entry > kMaxReach) invalid(fmt::format("{} holds {}", name, entry));
  }
}

Extents read_list(const Attributes& attributes, const std::string& name, size_t length, int64_t lowest) {
  Extents list = attributes.integers(name, Extents(length, lowest));
  check_list(name, list, length, lowest);
  return list;
}

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(const Attributes& attributes) {
  const std::string mode = attributes.text("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty()) return AutoPad::kNotSet;
  if (mode == "VALID") return AutoPad::kValid;
  if (mode == "SAME_UPPER") return AutoPad::kSameUpper;
  if (mode == "SAME_LOWER") return AutoPad::kSameLower;
  invalid("there is no auto_pad " + quote(mode));
}

bool is_same(AutoPad mode) { return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower; }

// The window with its explicit pads, and no output yet.
Sliding read_window(const Attributes& attributes, const Shape& input, const Extents& size) {
  const size_t rank = input.size() - 2;
  check_list("the kernel's shape", size, rank, 1);
  if (element_count(size) > kMaxReach) invalid("its kernel has the shape " + shape_text(size));
  Extents pads = read_list(attributes, "pads", 2 * rank, 0);
  if (auto_pad_of(attributes) != AutoPad::kNotSet) std::ranges::fill(pads, 0);
  const auto middle = pads.begin() + static_cast<ptrdiff_t>(rank);
  return {size, read_list(attributes, "strides", rank, 1), read_list(attributes, "dilations", rank, 1),
          to_shape({pads.begin(), middle}), to_shape({middle, pads.end()})};
}

Dim ceil_div(const Dim& size, int64_t divisor) { return floor_div(size + (divisor - 1), Dim(divisor)); }

// How much of `total` padding goes before the data.
Dim leading_share(const Dim& total, AutoPad mode) {
  return mode == AutoPad::kSameUpper ? floor_div(total, Dim(2)) : ceil_div(total, 2);
}

Extents kernel_size(const Attributes& attributes, const Shape& weights) {
  if (!is_constant(weights)) unsupported("weights with a free size");
  Extents size = evaluate(Shape(weights.begin() + 2, weights.end()));
  if (attributes.integers("kernel_shape", size) != size) {
    invalid("kernel_shape does not match the weights, which are " + shape_text(weights));
  }
  return size;
}

Sliding slide_forward(const Attributes& attributes, const Shape& input, const Extents& size) {
  Sliding sliding = read_window(attributes, input, size);
  const AutoPad mode = auto_pad_of(attributes);
  const bool round_up = attributes.integer("ceil_mode", 0) != 0;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const Dim& length = input[axis + 2];
    const int64_t stride = sliding.strides[axis];
    Dim& before = sliding.pad_before[axis];
    Dim& after = sliding.pad_after[axis];
    Dim output;
    if (is_same(mode)) {
      output = ceil_div(length, stride);
      Dim total = max_of((output - 1) * stride + sliding.reach(axis) - length, Dim(0));
      // Where none can go before the data, the most that it may take gives the same windows, and is constant.
      if (!total.is_constant() && leading_share(sliding.reach(axis) - 1, mode) == 0)
        total = sliding.reach(axis) - 1;
      before = leading_share(total, mode);
      after = total - before;
    } else {
      const Dim room = length + before + after - sliding.reach(axis);
      output = (round_up ? ceil_div(room, stride) : floor_div(room, Dim(stride))) + 1;
      // Rounding up may not add a window that starts beyond the data.
      if (round_up && after.value() + stride > sliding.reach(axis)) {
        output = min_of(output, ceil_div(length + before, stride));
      }
    }
    sliding.output.push_back(output);
  }
  return sliding;
}

}  // namespace

Sliding slide_pool(const Attributes& attributes, const Shape& input) {
  return slide_forward(attributes, input, attributes.integers("kernel_shape"));
}

Sliding slide_convolution(const Attributes& attributes, const Shape& input, const Shape& weights) {
  return slide_forward(attributes, input, kernel_size(attributes, weights));
}

Sliding slide_transposed(const Attributes& attributes, const Shape& input, const Shape& weights) {
  Sliding sliding = read_window(attributes, input, kernel_size(attributes, weights));
  const size_t rank = sliding.size.size();
  const AutoPad mode = auto_pad_of(attributes);
  const Extents extra = read_list(attributes, "output_padding", rank, 0);
  const bool given = attributes.has("output_shape");
  const Extents wanted = read_list(attributes, "output_shape", rank, 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim& length = input[axis + 2];
    const Dim written = (length - 1) * sliding.strides[axis] + sliding.reach(axis);
    Dim& before = sliding.pad_before[axis];
    Dim output = written + extra[axis] - before - sliding.pad_after[axis];
    if (given || is_same(mode)) {
      output = given ? Dim(wanted[axis]) : length * sliding.strides[axis];
      before = leading_share(max_of(written + extra[axis] - output, Dim(0)), mode);
    }
    sliding.pad_after[axis] = written - before - output;
    sliding.output.push_back(output);
  }
  return sliding;
}

Shape slid_shape(const Sliding& sliding, const Shape& input, const Dim& channels,
                 std::vector<Assumption>& assumptions) {
  Shape shape{input[0], channels};
  for (const Dim& size : sliding.output) {
    if (size != input[shape.size()]) {
      assume_not_negative(size - 1, assumptions,
                          fmt::format("an input large enough for its window along axis {}", shape.size()));
    }
    shape.push_back(size);
  }
  return shape;
}

Extents tap_offsets(const Sliding& sliding, const Extents& tap, const Extents& positions,
                    const Extents& image) {
  Extents offsets{0};
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const int64_t length = image[axis + 2];
    const int64_t first = tap[axis] * sliding.dilations[axis] - sliding.pad_before[axis].value();
    const int64_t padded_length = length + sliding.pad_after[axis].value();
    Extents deeper;
    deeper.reserve(offsets.size() * positions[axis + 2]);
    for (const int64_t outer : offsets) {
      for (int64_t position = 0; position < positions[axis + 2]; ++position) {
        const int64_t at = first + position * sliding.strides[axis];
        if (outer >= 0 && at >= 0 && at < length) {
          deeper.push_back(outer * length + at);
        } else {
          deeper.push_back(outer == kBeyondPadding || at >= padded_length ? kBeyondPadding : kPadding);
        }
      }
    }
    offsets = std::move(deeper);
  }
  return offsets;
}

Sliding sliding_of(const Graph& graph, const Node& node) {
  const Shape& input = graph.value(node.input(0)).shape;
  const Value* weights = optional_input(graph, node, 1);
  if (weights == nullptr) return slide_pool(node.attributes, input);
  const auto slide = node.is("ConvTranspose") ? slide_transposed : slide_convolution;
  return slide(node.attributes, input, weights->shape);
}

std::optional<Window> window_of(const Graph& graph, const Node& node) {
  const Sliding sliding = sliding_of(graph, node);
  if (!is_constant(sliding.pad_before) || !is_constant(sliding.pad_after)) return {};
  return Window{sliding.size, sliding.strides, sliding.dilations, evaluate(sliding.pad_before),
                evaluate(sliding.pad_after)};
}

}  // namespace octavo
