#include "engine/constraints.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/check.h"
#include "base/text.h"
#include "ops/control_flow.h"
#include "plan/bodies.h"
#include "plan/node_kinds.h"
#include "quantize/remove.h"

namespace octavo {
namespace {

// A name such as "split[0]" also matches itself.
bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool writes_match(const Graph& graph, const Node& node, const std::string& pattern) {
  return std::ranges::any_of(node.outputs, [&](ValueId id) {
    const Value& value = graph.value(id);
    return matches(pattern, value.name) || std::ranges::any_of(value.aliases, [&](const std::string& name) {
             return matches(pattern, name);
           });
  });
}

// Real names to show beside a pattern that found none: those that contain it, or else the first few.
std::string example_names(const Model& model, const std::string& pattern) {
  constexpr size_t kShown = 4;
  std::vector<std::string> names;
  for (const std::string& wider : {"*" + pattern + "*", std::string("*")}) {
    for (const std::string& name : model.node_names)
      if (names.size() < kShown && fnmatch(wider.c_str(), name.c_str(), FNM_CASEFOLD) == 0)
        names.push_back(quote(name));
    if (!names.empty()) break;
  }
  return join(names, ", ");
}

// One of the user's nodes may have been read as several, and a match takes them all. With `reaches_inside`,
// that of an If or a Loop takes all that it holds.
void constrain(Model& model, const std::string& pattern, std::string_view flag, bool reaches_inside,
               const std::function<void(Notes&)>& set) {
  std::unordered_set<std::string> chosen;
  for (const std::string& name : model.node_names)
    if (matches(pattern, name)) chosen.insert(name);
  visit_graphs(model.graph, [&](const Graph& graph) {
    for (const NodeId id : graph.order())
      if (const Node& node = graph.node(id); writes_match(graph, node, pattern))
        chosen.insert(node.notes.origins.begin(), node.notes.origins.end());
  });
  if (chosen.empty())
    refuse(fmt::format("{} {} matches no node and no node's output", flag, quote(pattern)),
           fmt::format("a pattern must match a whole name, such as {}; * stands for any text",
                       example_names(model, pattern)));

  const auto is_chosen = [&](const Node& node) {
    return std::ranges::any_of(node.notes.origins,
                               [&](const std::string& origin) { return chosen.contains(origin); });
  };
  const std::function<void(Graph&, bool)> apply = [&](Graph& graph, bool all) {
    for (const NodeId id : graph.order())
      if (all || is_chosen(graph.node(id))) set(graph.notes(id));
    edit_bodies(graph, [&](Graph& body, const Node& holder, size_t) {
      apply(body, all || (reaches_inside && is_chosen(holder)));
    });
  };
  apply(model.graph, false);
}

// Takes off the constraints that could fail a build. Without one, a product runs in INT8 wherever it can.
void soften(Graph& graph, Wishes& wishes) {
  for (const NodeId id : graph.order()) {
    Notes& notes = graph.notes(id);
    if (!notes.precision || (notes.precision != Precision::kInt8 && !is_integer_product(graph.node(id))))
      continue;
    for (const std::string& origin : notes.origins) wishes[origin] = *notes.precision;
    notes.precision.reset();
  }
}

}  // namespace

Wishes apply_constraints(Model& model, const BuildOptions& options) {
  for (const PrecisionRule& rule : options.layer_precision)
    constrain(model, rule.pattern, "--layer-precision", rule.precision != Precision::kInt8,
              [&](Notes& notes) { notes.precision = rule.precision; });
  Wishes wishes;
  if (options.soft_precision) edit_graphs(model.graph, [&](Graph& graph) { soften(graph, wishes); });
  for (const PrecisionRule& rule : options.output_precision) {
    if (rule.precision == Precision::kInt8)
      refuse(fmt::format("--output-precision {} asks for int8", quote(rule.pattern)), "use fp32 or fp16");
    constrain(model, rule.pattern, "--output-precision", false,
              [&](Notes& notes) { notes.output_precision = rule.precision; });
  }
  for (const std::string& pattern : options.no_fuse)
    constrain(model, pattern, "--no-fuse", true, [](Notes& notes) { notes.no_fuse = true; });
  return wishes;
}

void release_coded_outputs(Graph& graph, const BuildOptions& options) {
  for (const ValueId output : graph.outputs()) {
    const std::string& name = graph.value(output).name;
    const auto format = options.io_formats.find(name);
    const bool asked =
        format != options.io_formats.end() && is_8bit(format->second.dtype.value_or(DType::kFloat32));
    if (!asked && graph.producer(output, "QuantizeLinear") == nullptr) continue;
    // Each of a layer's nodes may have a rule, and the last hides the others.
    std::vector<std::string> released;
    for (auto kept = constrained_results(graph); kept.contains(output); kept = constrained_results(graph)) {
      graph.notes(kept.at(output)).output_precision.reset();
      released.push_back(graph.node(kept.at(output)).label());
    }
    if (!released.empty())
      warn(options.observer,
           fmt::format("the preferred output type of {} is not met: {} is given out as 8-bit codes",
                       join(released, ", "), quote(name)));
  }
}

void warn_of_unmet_wishes(const Plan& plan, const Wishes& wishes, const Observer& observer) {
  std::vector<std::string> unmet;
  for (const Plan* part : with_bodies(plan)) {
    for (const Layer& layer : part->layers) {
      const auto disappointed = [&](const std::string& node) {
        return wishes.contains(node) && wishes.at(node) != layer.precision;
      };
      if (std::ranges::any_of(layer.nodes, disappointed))
        unmet.push_back(fmt::format("{}, runs in {}: {}", quote(layer.name), name_of(layer.precision),
                                    printable(layer.why)));
    }
  }
  if (unmet.empty()) return;
  warn(observer, fmt::format("a preferred precision is not met in {} of the layers; the first, {}",
                             unmet.size(), unmet[0]));
}

}  // namespace octavo
