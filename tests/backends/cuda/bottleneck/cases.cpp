#include "cases.h"

#include "plan/chain.h"
#include "plan/sampling.h"

namespace octavo::testing {
namespace {

enum Storage { kInput, kSide, kNarrow, kResidual, kWide, kReduced };

void free_width(Operand& image) {
  const Dim width = Dim::symbol("width"), pitch = image.strides[3];
  image.shape[3] = width;
  image.strides = {image.shape[2] * width * pitch, 1, width * pitch, pitch};
}

}  // namespace

std::vector<Layer> make_links(const ChainSpec& spec, const Backend& backend) {
  std::vector<Layer> links;
  const auto add = [&](ProductSpec product, Storage from, Storage to) {
    const bool activated = to != kResidual;
    const int stride = product.window.stride[0];
    product.height = spec.height * stride - stride / 2, product.width = spec.width * stride;
    product.input = spec.format;
    product.outputs = {activated ? spec.format : spec.shortcut_format};
    product.low = activated && !spec.leaky ? 0 : -INFINITY;
    product.folded = !spec.leaky;
    product.weights = spec.fill;
    product.seed = to;
    Layer& link = links.emplace_back(make_product(product, backend));
    if (activated && spec.leaky) add_apply(link, Fn::kLeakyRelu, {static_cast<int>(link.steps.size())}, 0.1f);
    link.inputs[0].storage = from, link.outputs[0].storage = to;
    link.inputs[0].last_use = from != kWide;
    if (product.residual) link.inputs[1].storage = kResidual;
    if (!spec.free_width) return;
    for (Operand& input : link.inputs) free_width(input);
    free_width(link.outputs[0]);
  };
  if (spec.head)
    add({.channels = spec.channels, .filters = spec.narrow, .window = *spec.head}, kInput, kNarrow);
  if (spec.shortcut > 0) {
    add({.channels = spec.shortcut, .filters = spec.wide, .window = square_window(1, spec.shortcut_stride)},
        kSide, kResidual);
  }
  if (spec.shortcut_first) std::swap(links[0], links[1]);
  ProductSpec expand{.channels = spec.narrow, .filters = spec.wide};
  if (spec.residual) expand.residual = spec.shortcut > 0 ? spec.shortcut_format : spec.format;
  add(expand, kNarrow, kWide);
  if (spec.reduced > 0) add({.channels = spec.wide, .filters = spec.reduced}, kWide, kReduced);
  return links;
}

Layer make_bottleneck(const ChainSpec& spec, const Backend& backend) {
  std::vector<Layer> links = make_links(spec, backend);
  if (spec.sample != std::array{1, 1}) {
    Layer reader = links.back();
    std::get<Product>(reader.main).window.stride = spec.sample;
    links.push_back(make_sampler(reader.inputs[0], reader).value());
  }
  const auto needed = [&](size_t link, size_t /*output*/) {
    return spec.stores == ChainSpec::Stores::kAll ||
           (spec.stores == ChainSpec::Stores::kWideAndLast && links[link].outputs[0].storage == kWide);
  };
  return make_chain(links, needed).value();
}

const std::vector<ChainCase>& chain_cases() {
  using Stores = ChainSpec::Stores;
  const Window2D three = square_window(3);
  const Window2D skewed{.size = {2, 3}, .dilation = {3, 2}, .pad_before = {0, 3}, .pad_after = {3, 1}};
  const Format signed_codes{DType::kInt8}, shifted{DType::kInt8, -101}, slice{DType::kUInt8, 0, 48};
  // The last three give each team several tiles, and leave some teams out of the last round.
  static const std::vector<ChainCase> cases = {
      {"ExpandReduce", {}},
      {"HeadExpand", {.reduced = 0, .head = three}},
      {"Rotated", {.height = 5, .width = 56, .head = three}},
      {"OneTeam", {.head = three}, {1, 3}, 1},
      {"OnePixel", {.height = 1, .width = 1, .head = three}},
      {"WideImage", {.height = 3, .width = 131, .reduced = 128, .head = three}},
      {"FreeWidth", {.height = 4, .head = three, .shortcut = 32, .free_width = true}},
      {"Projection", {.head = three, .shortcut = 64}},
      {"ProjectionFirst", {.reduced = 0, .head = three, .shortcut = 64, .shortcut_first = true}},
      {"StridedProjection",
       {.narrow = 128,
        .wide = 512,
        .reduced = 128,
        .shortcut = 256,
        .shortcut_stride = 2,
        .shortcut_format = signed_codes}},
      {"LargeResidentWeights", {.narrow = 128, .wide = 512, .reduced = 256}},
      {"Streamed", {.channels = 128, .narrow = 128, .wide = 512, .reduced = 128, .head = three}},
      {"SignedExtremes", {.head = three, .format = signed_codes, .fill = Fill::kExtremes}},
      {"ZeroPoints", {.head = three, .shortcut = 64, .leaky = true, .format = shifted}},
      {"RaggedSlices",
       {.channels = 150, .narrow = 40, .wide = 100, .reduced = 70, .head = skewed, .format = slice}},
      {"RaggedAndAllStored",
       {.channels = 24,
        .narrow = 72,
        .wide = 130,
        .reduced = 9,
        .head = square_window(5),
        .shortcut = 70,
        .stores = Stores::kAll}},
      {"NoResidual", {.narrow = 200, .wide = 48, .reduced = 144, .residual = false, .stores = Stores::kLast}},
      {"Sampled", {.width = 12, .reduced = 128, .head = three, .stores = Stores::kLast, .sample = {2, 2}}},
      {"SampledUnevenly", {.wide = 80, .stores = Stores::kLast, .sample = {1, 3}}},
      {"PointwiseHead", {.channels = 256, .head = square_window(1)}},
      {"ManyTiles",
       {.height = 57, .width = 61, .channels = 8, .narrow = 8, .wide = 72, .reduced = 8, .head = three},
       {11}},
      {"ManyTilesWithProjection",
       {.height = 57,
        .width = 61,
        .narrow = 8,
        .wide = 16,
        .reduced = 8,
        .shortcut = 8,
        .shortcut_stride = 2},
       {11}},
      {"ManyStreamedTiles",
       {.height = 57,
        .width = 61,
        .channels = 4,
        .narrow = 4,
        .wide = 8,
        .reduced = 4,
        .head = square_window(7)},
       {11}},
  };
  return cases;
}

}  // namespace octavo::testing
