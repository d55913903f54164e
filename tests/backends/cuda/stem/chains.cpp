#include "chains.h"

#include <gmock/gmock.h>

#include "backends/cuda/backend.h"
#include "plan/chain.h"

namespace octavo::testing {
namespace {

int extent_of(const Layer& layer, int axis) { return static_cast<int>(layer.outputs[0].shape[axis].value()); }

}  // namespace

Backend& any_gpu() {
  static const std::shared_ptr<Backend> present = why_no_gpu(0).empty() ? make_cuda_backend(0) : nullptr;
  return present ? *present : chip_of(90);
}

Bindings at_batch(int64_t batch) { return {{"batch", batch}, {"width", 75}}; }

std::vector<std::string> tactics_of(const Layer& layer, int64_t batch, const Backend& backend) {
  return backend.candidates(layer, at_batch(batch)).tactics;
}

Layer chain_of(std::vector<Layer> links, bool keep_inner) {
  const Shape first = links[0].inputs[0].shape;
  for (int i = 0; i < std::ssize(links); ++i) {
    links[i].inputs[0].storage = i;
    links[i].outputs[0].storage = i + 1;
    if (links[i].inputs.size() > 1 && links[i].inputs[1].shape == first) links[i].inputs[1].storage = 0;
  }
  const std::optional<Layer> chain = make_chain(std::move(links), [&](size_t, size_t) { return keep_inner; });
  if (!chain) internal_error("the links do not fit each other");
  return *chain;
}

std::vector<Layer> links_of(const PooledStemSpec& spec) {
  const Layer stem = make_product(spec.stem, any_gpu());
  Pool pool{.window = spec.pool};
  // Windows may overhang their padding, which gives one more where a column is left over.
  for (int& after : pool.window.pad_after) after += spec.ceil_mode ? 1 : 0;
  const Format codes = spec.stem.outputs[0];
  Layer pooling =
      make_pool(pool, extent_of(stem, 2), extent_of(stem, 3), spec.stem.filters, codes, {codes}, any_gpu());
  std::get<Pool>(pooling.main).window = spec.pool;
  return {stem, pooling};
}

std::vector<Layer> links_of(const SeparableSpec& spec) {
  std::vector<Layer> links;
  const auto add = [&](ProductSpec link) {
    link.height = links.empty() ? spec.height : extent_of(links.back(), 2);
    link.width = links.empty() ? spec.width : extent_of(links.back(), 3);
    link.seed = links.size() + 1;
    // Inner codes are smaller than random ones, and a larger gain keeps every one of them visible.
    const float gain = links.empty() ? 1 : 3;
    for (float& scale : std::get<Product>(links.emplace_back(make_product(link, any_gpu())).main).scale)
      scale *= gain;
  };
  if (spec.channels > 0) {
    add({.channels = spec.channels,
         .filters = spec.wide,
         .window = spec.expansion,
         .packed = spec.expansion != Window2D{},
         .input = spec.narrow,
         .outputs = {spec.inner},
         .low = 0,
         .high = 6.1f});
  }
  add({.channels = spec.wide,
       .filters = spec.wide,
       .window = spec.window,
       .groups = spec.wide,
       .input = spec.inner,
       .outputs = {spec.inner},
       .low = 0,
       .high = 6.1f});
  if (spec.filters > 0) {
    add({.channels = spec.wide,
         .filters = spec.filters,
         .input = spec.inner,
         .outputs = {spec.narrow},
         .residual = spec.residual ? std::optional(spec.narrow) : std::nullopt});
  }
  return links;
}

std::vector<Layer> with_free_width(std::vector<Layer> links) {
  Dim width = Dim::symbol("width");
  const auto resize = [&](Operand& operand) {
    operand.shape[3] = width;
    const Format format{operand.dtype};
    operand.strides = (operand.external ? make_operand(operand.shape, format)
                                        : make_image(operand.shape, format, any_gpu()))
                          .strides;
  };
  for (Layer& link : links) {
    const Window2D& window =
        link.as<Pool>() != nullptr ? link.as<Pool>()->window : link.as<Product>()->window;
    resize(link.inputs[0]);
    width = floor_div(width + (window.pad_before[1] + window.pad_after[1] - window.size[1]),
                      Dim(window.stride[1])) +
            1;
    resize(link.outputs[0]);
  }
  return links;
}

void expect_to_compile(Backend& backend, std::span<const ChainCase> cases,
                       const std::vector<std::string>& names) {
  std::vector<Layer> layers;
  layers.reserve(cases.size());
  std::vector<Choice> choices;
  for (const ChainCase& given : cases) {
    if (std::ranges::count(names, given.name) == 0) continue;
    const Layer& layer = layers.emplace_back(chain_of(given.links));
    choices.push_back({&layer, tactics_of(layer, given.typical_batch, backend).at(0)});
  }
  const Binaries binaries = backend.compile(choices);
  EXPECT_EQ(binaries.size(), names.size());
  for (const auto& [key, cubin] : binaries) EXPECT_THAT(cubin, ::testing::StartsWith("\177ELF"));
}

}  // namespace octavo::testing
