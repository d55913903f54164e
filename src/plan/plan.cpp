#include "plan/plan.h"

#include "base/text.h"
#include "graph/found.h"
#include "plan/bodies.h"
#include "plan/candidates.h"
#include "plan/draft.h"
#include "plan/lowering.h"
#include "plan/memory.h"
#include "plan/padded_results.h"
#include "plan/padding.h"
#include "plan/ports.h"
#include "plan/reasons.h"
#include "plan/siblings.h"
#include "plan/sparsity.h"
#include "plan/stages.h"
#include "rewrite/rewrite.h"

namespace octavo {
namespace {

// Shape needs no elements. Pointed at a stand-in, it no longer counts as a reader that wants the tensor
// stored. But a size that the data decides has to be found, so the nodes that lead to it must stay.
void detach_shape_readers(Graph& graph) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if ((!node.is("Shape") && !node.is("Size")) || !graph.value(node.output()).symbolic) continue;
    if (is_from_data(*graph.value(node.output()).symbolic)) continue;
    const ValueId measured = node.input(0);
    graph.set_input(id, 0, graph.add_input("", graph.value(measured).dtype, graph.value(measured).shape));
    graph.prune(measured);
  }
}

void collect_assumptions(const Graph& graph, NodeId first, Plan& plan) {
  for (const NodeId id : graph.order()) {
    if (id < first) continue;
    for (const Assumption& assumption : graph.node(id).assumptions) assume(plan, graph.node(id), assumption);
  }
}

}  // namespace

void assume(Plan& plan, const Node& node, const Assumption& assumption) {
  const auto same = [&](const auto& known) { return known.second.size == assumption.size; };
  if (std::ranges::none_of(plan.assumptions, same)) plan.assumptions.emplace_back(node.label(), assumption);
}

Plan make_plan(Graph graph, const Backend& backend, const PlanOptions& options, const Observer& observer) {
  Plan plan;
  const std::vector<ValueId> input_values = attach_ports(graph, options, plan);
  // Nodes that are fused away leave theirs behind.
  collect_assumptions(graph, 0, plan);
  const NodeId first_new = graph.node_count();
  detach_shape_readers(graph);
  fuse_for_kernels(graph, observer);
  detach_shape_readers(graph);
  propagate_quantization(graph, observer);
  lower_to_layers(graph, observer);
  if (!backend.traits().host_memory) pad_found_results(graph, plan.typical);
  mark_rounded_floats(graph);
  collect_assumptions(graph, first_new, plan);
  guess_found_sizes(graph, plan);

  std::vector<Draft> drafts = draft_layers(graph, backend, options, plan, observer);
  const std::vector<DType> float_types =
      backend.traits().fp16 ? choose_float_types(graph, drafts, plan, options.float_type == Precision::kFp16)
                            : std::vector<DType>(graph.value_count(), DType::kFloat32);
  lay_out(graph, std::move(drafts), input_values, float_types, backend, plan);
  list_nodes_with_main_work(plan);
  mark_last_uses(plan);
  if (options.sparsity) mark_sparse_products(plan);
  if (options.skip_padding) skip_padding(plan, backend, observer);
  assign_stages(plan);
  overwrite_residuals(plan);
  merge_projections(plan, backend);
  take_first_tactics(plan, backend);
  plan_bodies(plan, backend, options, observer);
  return plan;
}

void take_first_tactics(Plan& plan, const Backend& backend) {
  const std::vector<Candidates> all = candidates_by_layer(plan, backend);
  for (Layer& layer : plan.layers) {
    if (!needs_kernel(layer)) continue;
    const Candidates& candidates = all[&layer - plan.layers.data()];
    if (candidates.tactics.empty()) {
      refuse(fmt::format("{} has no kernel for the layer {}: {}", backend.traits().name, quote(layer.name),
                         candidates.why_none),
             "build for another device, or change the layer's precision with --layer-precision");
    }
    layer.tactic = candidates.tactics[0];
  }
}

bool needs_kernel(const Layer& layer) { return layer.as<Alias>() == nullptr && !runs_on_host(layer); }

std::vector<Choice> choices_of(const Plan& plan) {
  std::vector<Choice> choices;
  for (const Layer& layer : plan.layers)
    if (needs_kernel(layer)) choices.push_back({&layer, layer.tactic});
  return choices;
}

}  // namespace octavo
