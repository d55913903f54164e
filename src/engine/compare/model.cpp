#include "engine/compare/model.h"

#include <algorithm>
#include <ranges>

#include "base/check.h"
#include "base/text.h"
#include "engine/model_file.h"
#include "engine/trials.h"
#include "ops/control_flow.h"
#include "plan/node_kinds.h"
#include "quantize/originals.h"
#include "rewrite/rewrite.h"
#include "rewrite/rounding.h"

namespace octavo {
namespace {

[[noreturn]] void reject(const std::string& evidence) {
  refuse("the engine was not built from this model: " + evidence,
         "give the model that it was built from, or build an engine from this one");
}

// Free dimensions may go by other names in a float original.
std::set<std::string> signatures(const Graph& graph, const std::vector<ValueId>& ports) {
  std::set<std::string> texts;
  for (const ValueId id : ports) {
    const Value& value = graph.value(id);
    std::vector<std::string> sizes;
    for (const Dim& size : value.shape) sizes.push_back(size.is_constant() ? size.text() : "?");
    texts.insert(fmt::format("{} ({} [{}])", quote(value.name), name_of(value.dtype), join(sizes, ", ")));
  }
  return texts;
}

void check_ports(std::string_view what, const std::set<std::string>& model,
                 const std::set<std::string>& engine) {
  const auto only_in = [](const std::set<std::string>& these, const std::set<std::string>& others) {
    std::vector<std::string> texts;
    std::ranges::set_difference(these, others, std::back_inserter(texts));
    return texts.empty() ? "nothing" : texts[0];
  };
  if (model != engine)
    reject(fmt::format("among its {} it has {} where the model has {}", what, only_in(engine, model),
                       only_in(model, engine)));
}

// Empty if they are the same.
std::string difference_in_nodes(const std::vector<std::string>& model,
                                const std::vector<std::string>& engine) {
  const std::set<std::string> in_model(model.begin(), model.end()), in_engine(engine.begin(), engine.end());
  for (const std::string& name : model)
    if (!in_engine.contains(name)) return "it lacks the model's node " + quote(name);
  for (const std::string& name : engine)
    if (!in_model.contains(name)) return "the model lacks its node " + quote(name);
  return "";
}

bool came_quantized(const Graph& stored) {
  return std::ranges::any_of(stored.order(), [&](NodeId id) {
    const Node& node = stored.node(id);
    return (node.op->role == QuantRole::kQuantizer && !node.notes.origins.empty()) ||
           std::ranges::any_of(bodies_of(node),
                               [](const HeldGraph& body) { return came_quantized(*body.graph); });
  });
}

std::multiset<int64_t> weight_counts(const Graph& graph) {
  std::multiset<int64_t> counts;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.op->role == QuantRole::kProduct && is_weight(graph, node.input(1)))
      counts.insert(product(graph.value(node.input(1)).shape).value());
  }
  return counts;
}

// Of the engine's --shape flags, without the sizes that it was only tuned for.
Profile given_shapes(const Manifest& manifest) {
  Profile profile = manifest.options.shapes;
  std::erase_if(profile, [](const auto& entry) { return entry.second.max.empty(); });
  return profile;
}

Model read_for_engine(const ModelReader& read, const Profile& profile) {
  Model model = read({});
  try {
    return profile.empty() ? model : read_with_profile(read, profile);
  } catch (const InputError& error) {
    reject("the model does not take its shapes: " + error.cause());
  }
}

// Exporters number their constants, so a product's weights are also looked for under other names.
void check_weights(const Graph& model, const std::map<std::string, std::string>& engine) {
  if (engine.empty()) return;
  std::set<std::string> multiplied;
  for (const NodeId id : model.order())
    if (const Node& node = model.node(id); node.op->role == QuantRole::kProduct)
      multiplied.insert(model.value(node.input(1)).name);
  for (const auto& [name, hash] : hash_weights(model)) {
    const auto known = engine.find(name);
    if (known != engine.end()
            ? known->second != hash
            : multiplied.contains(name) && std::ranges::count(std::views::values(engine), hash) == 0)
      reject(fmt::format("its weights {} have other values", quote(name)));
  }
}

Graph simplified_float(Graph graph) {
  if (has_quantized_nodes(graph)) return float_model(std::move(graph));
  simplify(graph);
  return graph;
}

bool lacks_weights(const Originals& originals, const Graph& stored) {
  return std::ranges::any_of(stored.order(), [&](NodeId id) {
    const Node& node = stored.node(id);
    return holds_quantized_nodes(node) || (has_rounded_weights(stored, node) && !originals.contains(id));
  });
}

Originals read_originals(const ModelReader& read, const Manifest& manifest, const Graph& stored,
                         const Graph& model) {
  Originals originals = recover_originals(stored, model, manifest.rescalings);
  if (!lacks_weights(originals, stored)) return originals;
  // BatchNormalization folds into float weights but not into rounded ones, and into none whose sums are read.
  Graph unfolded = read_for_engine(read, given_shapes(manifest)).graph;
  for (const NodeId id : unfolded.order()) {
    const Node& node = unfolded.node(id);
    if (node.op->role == QuantRole::kProduct && !unfolded.is_output(node.output()))
      unfolded.add_output(node.output());
  }
  originals.merge(recover_originals(stored, simplified_float(std::move(unfolded)), manifest.rescalings));
  return originals;
}

}  // namespace

FloatModel read_float_model(const ModelReader& read, const Manifest& manifest, const Graph& stored) {
  Model model = read_for_engine(read, given_shapes(manifest));
  check_ports("inputs", signatures(model.graph, model.graph.inputs()), signatures(stored, stored.inputs()));

  const bool is_quantized = has_quantized_nodes(model.graph);
  const std::string other_nodes = difference_in_nodes(model.node_names, manifest.user_nodes);
  if (!other_nodes.empty() && (is_quantized || !came_quantized(stored))) reject(other_nodes);
  if (other_nodes.empty()) check_weights(model.graph, manifest.weight_hashes);
  Graph graph = simplified_float(std::move(model.graph));
  check_ports("outputs", signatures(graph, graph.outputs()), signatures(stored, stored.outputs()));
  if (!other_nodes.empty() && weight_counts(graph) != weight_counts(stored))
    reject(other_nodes + ", and its weights have other sizes");

  Originals originals = read_originals(read, manifest, stored, graph);
  const bool exact = other_nodes.empty() && !is_quantized && !lacks_weights(originals, stored);
  return {std::move(graph), std::move(originals), exact};
}

void check_same_function(const Sqnrs& unrounded, bool exact, const Observer& observer) {
  // Training with quantization moves a model, and unrelated ones are near 0 dB. Where nothing has moved,
  // only FP16 and the order of sums may differ.
  constexpr double kRelatedDb = 6, kUnmovedDb = 35, kSameDb = 50;
  const double db = worst_db(unrounded);
  if (db >= kSameDb) return;
  const std::string fact = fmt::format("with no rounding at all, its outputs have {:.1f} dB", db);
  if (db < (exact ? kUnmovedDb : kRelatedDb)) reject(fact);
  warn(
      observer,
      fmt::format("the engine is not quite this model: {}. No layer is charged with that. It may come from "
                  "training, from float layers that keep a Q/DQ model's rounded weights, or from the rounded "
                  "weights in an If or a Loop",
                  fact));
}

}  // namespace octavo
