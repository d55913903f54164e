#include "rewrite/found_sizes.h"

#include "graph/found.h"
#include "ops/found_views.h"

namespace octavo {

// The weights say how many there must be. The Reshape moves nothing, and refuses any other number.
std::optional<Patch> fix_found_channels(const Site& site) {
  const Node& node = site.node;
  if (!is_any(node, {"Conv", "ConvTranspose", "MatMul", "Gemm"})) return {};
  const Shape &data = site.input(0).shape, &weights = site.input(1).shape;
  if (!is_constant(weights) || weights.size() < 2 || !is_from_data(data)) return {};
  size_t axis = 1;
  int64_t channels = weights[0].value();
  if (node.is("Conv")) channels = weights[1].value() * node.attributes.integer("group", 1);
  if (node.is("MatMul")) {
    axis = data.size() - 1;
    channels = weights[weights.size() - 2].value();
  } else if (node.is("Gemm")) {
    axis = node.attributes.integer("transA", 0) != 0 ? 0 : 1;
    channels = weights[node.attributes.integer("transB", 0) != 0 ? 1 : 0].value();
  }
  if (channels == 0 || !is_from_data(data[axis])) return {};
  Extents sizes(data.size());  // A 0 keeps the input's.
  sizes[axis] = channels;
  Patch patch(site.graph);
  const ValueId fixed =
      patch.add_node(make_node("Reshape", node.name + "/channels",
                               {node.input(0), add_integers(patch, node.name + "_channels", sizes)}));
  patch.replace(node.output(), patch.add_node(with_input(node, 0, fixed)));
  return patch;
}

// Once one node has found the sizes, they are free dimensions like any other, which a kernel can resize to.
std::optional<Patch> measure_before_resizing(const Site& site) {
  const Node& node = site.node;
  if (node.op->name != "Resize" || node.found.empty() || node.input(3) == kNone ||
      node.attributes.has(kOnlyMeasures) || (node.input(1) != kNone && !site.input(1).constant) ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return {};
  Patch patch(site.graph);
  Node finder = node;
  finder.name = node.name + "/sizes";
  finder.notes = {};
  finder.attributes.values[kOnlyMeasures] = int64_t{1};
  ValueId sizes = patch.add_node(make_node("Shape", node.name + "/Shape", {patch.add_node(finder)}));
  if (node.attributes.has("axes")) {
    const ValueId axes = add_integers(patch, node.name + "_axes", node.attributes.integers("axes"));
    sizes = patch.add_node(make_node("Gather", node.name + "/Gather", {sizes, axes}));
  }
  Node resize = with_input(node, 3, sizes);
  resize.late = false;
  patch.replace(node.output(), patch.add_node(resize));
  return patch;
}

}  // namespace octavo
