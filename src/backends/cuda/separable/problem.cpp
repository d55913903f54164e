#include "backends/cuda/separable/problem.h"

namespace octavo::cuda::separable {
namespace {

// An expansion's weights for one group stay in registers, and a projection's loop is unrolled.
constexpr int kMostExpansionSlices = 12, kMostGroups = 128;

bool is_pointwise(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  return product.window == Window2D{} && product.groups == 1 && !product.packed;
}

bool is_small_depthwise(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const Window2D& window = product.window;
  for (int axis = 0; axis < 2; ++axis)
    if (window.size[axis] < 2 || window.size[axis] > 5 || window.stride[axis] > 2 ||
        window.dilation[axis] != 1 || window.pad_before[axis] < 0)
      return false;
  return product.depthwise() && !product.packed && layer.outputs.size() == 1 &&
         is_8bit(layer.outputs[0].dtype);
}

// Other kernels approximate the transcendental functions each in their own way, so no bits would be the same.
bool has_exact_steps(const Layer& layer) {
  return std::ranges::none_of(
      layer.steps, [](const Step& step) { return step.kind == Step::Kind::kApply && step.fn > Fn::kWhere; });
}

// Its steps may read one image of codes from outside the chain.
bool can_project(const Chain& chain) {
  const Layer& layer = chain.links.back();
  const auto is_stored = [](const Operand& output) {
    return is_8bit(output.dtype) || is_float(output.dtype);
  };
  if (!is_pointwise(layer) || !std::ranges::all_of(layer.outputs, is_stored)) return false;
  return layer.inputs.size() == 1 ||
         (layer.inputs.size() == 2 && chain.feeds.back()[1].link == kNone && is_8bit(layer.inputs[1].dtype) &&
          spread_of(layer, layer.inputs[1]) == Spread::kImage);
}

bool reads_first_input_in_steps(const Layer& layer) {
  return std::ranges::count(layer.steps, 0, &Step::input) > 0;
}

}  // namespace

std::optional<Problem> problem_of(const Layer& layer) {
  const auto* chain = layer.as<Chain>();
  if (chain == nullptr || !std::ranges::all_of(chain->links, stem::is_plain_convolution)) return {};
  const std::vector<Layer>& links = chain->links;
  const size_t middle = std::ranges::find_if(links, is_small_depthwise) - links.begin();
  if (middle > 1 || links.size() < 2 || links.size() > middle + 2) return {};
  for (size_t link = 0; link < links.size(); ++link) {
    if (!has_exact_steps(links[link]) || reads_first_input_in_steps(links[link]) ||
        (link > 0 && !stem::follows_directly(*chain, link)) ||
        (link <= middle && links[link].inputs.size() > 1))
      return {};
  }
  Problem problem{.chain = *chain, .depthwise = &links[middle]};
  if (middle > 0) {
    problem.expansion = links.data();
    if (!is_pointwise(links[0])) {
      problem.cells = stem::cells_of(links[0]);
      if (!problem.cells) return {};
    }
  }
  if (middle + 1 < links.size()) {
    if (!can_project(*chain)) return {};
    problem.projection = &links.back();
  }
  if (problem.expansion_slices() > kMostExpansionSlices || problem.groups() > kMostGroups) return {};
  return problem;
}

}  // namespace octavo::cuda::separable
