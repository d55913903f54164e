#include "engine/assumptions.h"

#include "base/text.h"
#include "graph/found.h"
#include "graph/postfix.h"
#include "ops/control_flow.h"

namespace octavo {
namespace {

using Formulas = std::set<std::vector<std::string>>;

void gather_assumptions(const Graph& graph, const std::string& prefix, Assumptions& assumptions) {
  Formulas seen;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    for (const Assumption& assumption : node.assumptions)
      if (!is_from_data(assumption.size) && seen.insert(to_postfix(assumption.size)).second)
        assumptions[prefix].emplace_back(node.label(), assumption);
    const std::vector<HeldGraph> bodies = bodies_of(node);
    for (size_t i = 0; i < bodies.size(); ++i)
      gather_assumptions(*bodies[i].graph, body_prefix(prefix, node, i), assumptions);
  }
}

void add_assumptions_under(Plan& plan, const std::string& prefix, const Assumptions& assumptions) {
  std::vector<std::string> bodies;
  for (Layer& layer : plan.layers) {
    auto* call = std::get_if<NodeCall>(&layer.main);
    for (size_t i = 0; call != nullptr && i < call->bodies.size(); ++i) {
      const auto body = std::make_shared<Plan>(*call->bodies[i]);
      add_assumptions_under(*body, bodies.emplace_back(body_prefix(prefix, call->node, i)), assumptions);
      call->bodies[i] = body;
    }
  }
  // Its own, and those of bodies that are gone because only their results' shapes were read.
  for (auto at = assumptions.lower_bound(prefix); at != assumptions.end() && at->first.starts_with(prefix);
       ++at)
    if (std::ranges::none_of(bodies, [&](const std::string& body) { return at->first.starts_with(body); }))
      std::ranges::copy(at->second, std::back_inserter(plan.assumptions));
}

}  // namespace

std::string body_prefix(const std::string& prefix, const Node& holder, size_t index) {
  return fmt::format("{}{}\n{}\n", prefix, holder.name, index);
}

Assumptions assumptions_in(const Graph& graph) {
  Assumptions assumptions;
  gather_assumptions(graph, "", assumptions);
  return assumptions;
}

Assumptions lost_from(const Graph& graph, Assumptions assumptions) {
  for (const auto& [prefix, made] : assumptions_in(graph)) {
    Formulas kept;
    for (const auto& [label, assumption] : made) kept.insert(to_postfix(assumption.size));
    std::erase_if(assumptions[prefix],
                  [&](const auto& entry) { return kept.contains(to_postfix(entry.second.size)); });
  }
  std::erase_if(assumptions, [](const auto& entry) { return entry.second.empty(); });
  return assumptions;
}

void add_assumptions(Plan& plan, const Assumptions& assumptions) {
  if (!assumptions.empty()) add_assumptions_under(plan, "", assumptions);
}

}  // namespace octavo
