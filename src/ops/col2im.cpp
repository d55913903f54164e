// Col2Im, which adds the taps of sliding windows back into an image.
#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/late.h"
#include "ops/rules.h"
#include "ops/window.h"

namespace octavo {
namespace {

Sliding slide_blocks(Attributes attributes, const Extents& block, const Shape& image) {
  attributes.values["kernel_shape"] = block;
  return slide_pool(attributes, image);
}

void infer_col2im(Inference& node) {
  const Value& input = *node.inputs[0];
  require_number(input);
  require_rank(input, 3, 3);
  Shape shape = required_sizes(*node.inputs[1]);
  if (shape.empty()) invalid("its image has no axes");
  shape.insert(shape.begin(), {input.shape[0], 0});
  const Sliding sliding = slide_blocks(node.attributes, required_integers(*node.inputs[2]), shape);
  const int64_t taps = element_count(sliding.size);
  shape[1] = floor_div(input.shape[1], taps);
  agree(input.shape[1], shape[1] * taps, node.assumptions, "a row for each tap of each channel");
  slid_shape(sliding, shape, shape[1], node.assumptions);
  agree(input.shape[2], product(sliding.output), node.assumptions, "a column for each block of its image");
  set_output(node, input.dtype, shape);
}

void infer_late_col2im(Inference& node) {
  const Value& input = *node.inputs[0];
  require_rank(input, 3, 3);
  const std::optional<Shape> block = known_elements(*node.inputs[2]);
  const bool known = block && is_constant(*block) && product(*block).value() > 0;
  Shape shape{input.shape[0], known ? floor_div(input.shape[1], product(*block)) : node.found_size()};
  for (const std::optional<Dim>& size : partly_known_integers(node, 1))
    shape.push_back(size ? *size : node.found_size());
  set_output(node, input.dtype, shape);
}

void reference_col2im(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents& image = outputs[0].shape();
  const Sliding sliding = slide_blocks(attributes, to_integers(inputs[2]), to_shape(image));
  Extents blocks = evaluate(sliding.output);
  blocks.insert(blocks.begin(), {image[0], image[1]});
  const Lanes to = lanes_of(image, 0, 2), from{to.length, element_count(sliding.size), inputs[0].shape()[2]};
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> sums(outputs[0].size());
  Extents tap(sliding.size.size(), 0);
  for (int64_t t = 0; t < from.length; ++t, next_index(tap, sliding.size)) {
    const Extents offsets = tap_offsets(sliding, tap, blocks, image);
    for (int64_t channel = 0; channel < from.outer; ++channel)
      for (int64_t p = 0; p < from.inner; ++p)
        if (offsets[p] >= 0) sums[to.at(0, channel, offsets[p])] += x[from.at(channel, t, p)];
  }
  store(std::move(sums), outputs[0]);
}

}  // namespace

void define_col2im(Catalog& catalog) {
  catalog.push_back(with_late_form(
      {{"Col2Im", 3, 3, QuantRole::kFloat, infer_col2im, reference_col2im}, "dilations pads strides"}, {1, 2},
      infer_late_col2im));
}

}  // namespace octavo
