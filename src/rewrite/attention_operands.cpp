// Lets attention read Q, K and V where their products wrote them, and write where the next product reads.
#include <cmath>

#include "ops/fused.h"
#include "rewrite/rules.h"
#include "rewrite/view_chain.h"

namespace octavo {
namespace {

void offer_sizes(ShapedPatch& patch, std::span<const Node* const> views) {
  for (const Node* view : views) patch.offer_inputs_of(*view);
}

// The heads of `value` without their repeats, if an Expand made those.
std::optional<Shaped> add_distinct_heads(ShapedPatch& patch, const Graph& graph, ValueId value) {
  const std::vector<const Node*> views = views_before(graph, value);
  const ValueId stretched = views.empty() ? value : views[0]->input(0);
  const Node* expand = graph.producer(stretched, "Expand");
  std::optional<ViewChain> chain = expand != nullptr ? ViewChain::of(graph, stretched, views) : std::nullopt;
  if (!chain || chain->axes()[1].empty()) return {};
  const ViewChain::Part repeats = chain->axes()[1].back();
  const Shaped source = shaped(graph, expand->input(0));
  Shape distinct = graph.value(stretched).shape;
  if (distinct[repeats.source_axis] != repeats.size ||
      at_rank(source.shape, distinct.size())[repeats.source_axis] != 1)
    return {};
  distinct[repeats.source_axis] = 1;
  chain->drop_last_part(1);
  patch.offer_inputs_of(*expand);
  offer_sizes(patch, views);
  return chain->add(patch, stretches(source.shape, distinct) ? patch.expand(source, distinct) : source);
}

// The number by which the node multiplies its one computed input, if it is positive.
std::optional<float> factor_of(const Graph& graph, const Node& node) {
  std::optional<float> factor = is_any(node, {"Mul", "Div"}) ? scalar_of(graph, node.input(1)) : std::nullopt;
  if (factor && node.is("Div")) factor = 1 / *factor;
  if (!factor && node.is("Mul")) factor = scalar_of(graph, node.input(0));
  return factor > 0.0f && std::isfinite(*factor) ? factor : std::nullopt;
}

}  // namespace

std::optional<Patch> untangle_views(const Site& site) {
  const Graph& graph = site.graph;
  if (!only_rearranges(site.node)) return {};
  const Node* reader = sole_reader(graph, site.node.output());
  if (reader != nullptr && only_rearranges(*reader)) return {};
  const std::vector<const Node*> views = views_before(graph, site.node.output());
  const ValueId source = views[0]->input(0);
  if ((reader == nullptr || !reader->is(kAttention)) && graph.producer(source, kAttention) == nullptr)
    return {};
  const std::optional<ViewChain> chain = ViewChain::of(graph, source, views);
  if (!chain || !chain->tangled()) return {};
  ShapedPatch patch(graph, site.node.name);
  offer_sizes(patch, views);
  return patch.replacing(site.node.output(), chain->add(patch, shaped(graph, source)).id);
}

std::optional<Patch> share_repeated_heads(const Site& site) {
  if (!site.node.is(kAttention)) return {};
  ShapedPatch patch(site.graph, site.node.name);
  const std::optional<Shaped> k = add_distinct_heads(patch, site.graph, site.node.input(1));
  const std::optional<Shaped> v = add_distinct_heads(patch, site.graph, site.node.input(2));
  if (!k || !v || k->shape[1] != v->shape[1]) return {};
  return patch.replacing(site.node.output(),
                         patch.add_node(with_input(with_input(site.node, 1, k->id), 2, v->id)));
}

// The arithmetic that Masking adds, which has no origins, then joins the layer that makes the model's mask.
std::optional<Patch> raise_mask(const Site& site) {
  return site.node.notes.origins.empty() && site.node.is("Where") ? sink_view(site) : std::nullopt;
}

// Left where it is, a scale would be a step of one product and not of its siblings, or a layer of its own.
std::optional<Patch> absorb_scale(const Site& site) {
  const Graph& graph = site.graph;
  for (size_t index = 0; site.node.is(kAttention) && index < 2; ++index) {
    std::vector<const Node*> path{&site.node};
    ValueId value = site.node.input(index);
    if (std::ranges::count(site.node.inputs, value) > 1) continue;
    while (graph.value(value).producer != kNone && sole_reader(graph, value) != nullptr) {
      const Node& node = graph.node(graph.value(value).producer);
      if (only_rearranges(node) || node.is("Expand")) {
        path.push_back(&node);
        value = node.input(0);
        continue;
      }
      const std::optional<float> factor = factor_of(graph, node);
      if (!factor) break;
      ValueId unscaled = node.input(graph.constant(node.input(1)) ? 0 : 1);
      if (graph.value(unscaled).shape != graph.value(value).shape) break;
      if (std::string why = why_not_merged(site.node, node); !why.empty())
        return site.decline(std::move(why));
      Patch patch(graph);
      for (size_t i = path.size(); i-- > 1;) unscaled = patch.add_node(with_input(*path[i], 0, unscaled));
      Node attention = with_input(site.node, index, unscaled);
      attention.attributes.values["scale"] = site.node.attributes.real("scale", 1) * *factor;
      merge_notes(attention.notes, node.notes);
      attention.notes.output_precision = site.node.notes.output_precision;
      patch.replace(site.node.output(), patch.add_node(attention));
      return patch;
    }
  }
  return {};
}

}  // namespace octavo
