// Applies rules until none matches, and logs what they did and what they declined.
#include "base/text.h"
#include "rewrite/lost_sizes.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

class Driver {
 public:
  Driver(Graph& graph, std::span<const Rule> rules, const Observer& observer)
      : graph_(graph), rules_(rules), observer_(observer) {}

  // New nodes are visited at once, so that a node that travels far needs no pass for each step.
  bool pass() {
    bool changed = false;
    declines_.clear();
    std::vector<NodeId> pending = graph_.order();
    std::ranges::reverse(pending);
    while (!pending.empty()) {
      const NodeId id = pending.back(), first_new = graph_.node_count();
      pending.pop_back();
      if (graph_.node(id).op == nullptr || !visit(id)) continue;
      changed = true;
      for (NodeId added = graph_.node_count(); added-- > first_new;) pending.push_back(added);
    }
    return changed;
  }

  void report_declines() const {
    for (const std::string& line : declines_) detail(observer_, line);
  }

 private:
  bool visit(NodeId id) {
    for (const Rule& rule : rules_) {
      std::string declined;
      const Node& node = graph_.node(id);
      const std::optional<Patch> patch = rule.apply({graph_, id, node, declined});
      if (!declined.empty())
        declines_.push_back(fmt::format("declined to {} at {}: {}", rule.name, node.label(), declined));
      if (!patch) continue;
      if (observer_.detail) detail(observer_, fmt::format("rewrite: {} at {}", rule.name, node.label()));
      patch->apply(graph_);
      return true;
    }
    return false;
  }

  Graph& graph_;
  std::span<const Rule> rules_;
  const Observer& observer_;
  std::vector<std::string> declines_;
};

}  // namespace

void apply_rules(Graph& graph, std::span<const Rule> rules, const Observer& observer) {
  for (ValueId id = graph.value_count(); id-- > 0;) graph.prune(id);
  Driver driver(graph, rules, observer);
  for (bool again = true; again;) {
    std::set<std::string> found = names_found_in(graph);
    for (int passes = 0; driver.pass(); ++passes) check(passes < 1000, "rewrites undo each other");
    again = replace_lost_sizes(graph, std::move(found));
  }
  driver.report_declines();
}

}  // namespace octavo
