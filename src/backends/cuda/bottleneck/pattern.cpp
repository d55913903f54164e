#include "backends/cuda/bottleneck/pattern.h"

#include <algorithm>

#include "backends/cuda/hopper/lowering.h"
#include "plan/sampling.h"

namespace octavo::cuda::bottleneck {
namespace {

// From codes to codes, with one MMA for each block, and with steps that read at most one other image of
// codes.
bool is_plain_convolution(const Layer& link) {
  const auto* product = link.as<Product>();
  if (product == nullptr || link.precision != Precision::kInt8 || product->matrix || product->transposed ||
      product->groups != 1 || product->packed || product->zero_point_input != kNone ||
      product->weights.size() == 0 ||
      std::ranges::any_of(product->weight_zero, [](int zero) { return zero != 0; }))
    return false;
  if (link.outputs.size() != 1 || !is_8bit(link.outputs[0].dtype) || link.inputs.size() > 2) return false;
  if (std::ranges::count(link.steps, 0, &Step::input) > 0) return false;
  return link.inputs.size() == 1 ||
         (is_8bit(link.inputs[1].dtype) && spread_of(link, link.inputs[1]) == Spread::kImage &&
          std::ranges::count(link.steps, 1, &Step::input) > 0);
}

bool has_one_tap(const Window2D& window) {
  return window == Window2D{.stride = window.stride, .dilation = window.dilation};
}

bool keeps_size(const Window2D& window) {
  const auto keeps = [&](int axis) {
    const int before = window.pad_before[axis], after = window.pad_after[axis];
    return window.stride[axis] == 1 && before >= 0 && after >= 0 &&
           int64_t{before} + after == int64_t{window.size[axis] - 1} * window.dilation[axis];
  };
  return keeps(0) && keeps(1);
}

// Whether a link's inputs that come from earlier links are the whole of their outputs.
bool takes_whole_outputs(const Chain& chain, int link) {
  for (size_t i = 0; i < chain.feeds[link].size(); ++i) {
    const Chain::Feed& feed = chain.feeds[link][i];
    if (feed.link == kNone) continue;
    const Operand &read = chain.links[link].inputs[i], &written = chain.links[feed.link].outputs[0];
    if (feed.offset != 0 || read.shape != written.shape || read.strides != written.strides) return false;
  }
  return true;
}

bool suits(const Pattern& pattern, Role role) {
  const Window2D& window = pattern.product(role).window;
  if (role != kExpand && pattern.link(role).inputs.size() > 1) return false;
  if (role == kHead) return keeps_size(window) && pattern.input(role) != kNone;
  if (role == kShortcut) return has_one_tap(window) && pattern.input(role) != kNone;
  return has_one_tap(window) && keeps_size(window);
}

std::optional<Pattern> match_around(const Layer& layer, const Chain& chain, int convolutions, int expand) {
  Pattern pattern{layer, chain};
  const std::vector<Chain::Feed>& feeds = chain.feeds[expand];
  pattern.links[kHead] = feeds[0].link;
  pattern.links[kExpand] = expand;
  if (feeds.size() > 1) pattern.links[kShortcut] = feeds[1].link, pattern.residual = feeds[1].input;
  if (expand + 1 < convolutions && chain.feeds[expand + 1][0].link == expand)
    pattern.links[kReduce] = expand + 1;
  for (int link = 0; link < convolutions; ++link)
    if (std::ranges::count(pattern.links, link) != 1 || !takes_whole_outputs(chain, link)) return {};
  for (const Role role : kAllRoles)
    if (pattern.has(role) && !suits(pattern, role)) return {};
  // Alone, such a link has a quicker form of GELU, which gives other bits.
  for (int link = 0; link < convolutions; ++link)
    if (hopper::lower(chain.links[link]).gelu_codes != hopper::GeluCodes::kNo) return {};
  if (const auto sample = sampling_of(chain)) {
    if (chain.feeds.back()[0].link != expand || pattern.output(kExpand) != kNone) return {};
    pattern.sample = *sample;
  }
  return pattern;
}

}  // namespace

int64_t Pattern::head_steps() const {
  if (!has(kHead)) return 0;
  const Window2D& window = product(kHead).window;
  return int64_t{depth(kHead)} * window.size[0] * window.size[1];
}

StepCode steps_of(const Layer& link) {
  Layer centred = link;
  if (centred.inputs.size() > 1) centred.inputs[1].zero_point = 0;
  return hopper::lower(centred).steps;
}

std::optional<Pattern> match(const Layer& layer) {
  const auto* chain = layer.as<Chain>();
  if (chain == nullptr) return {};
  const int convolutions = static_cast<int>(chain->links.size()) - (sampling_of(*chain) ? 1 : 0);
  if (convolutions < 2 ||
      !std::all_of(chain->links.begin(), chain->links.begin() + convolutions, is_plain_convolution))
    return {};
  for (const int expand : {convolutions - 2, convolutions - 1})
    if (std::optional<Pattern> pattern = match_around(layer, *chain, convolutions, expand)) return pattern;
  return {};
}

}  // namespace octavo::cuda::bottleneck
