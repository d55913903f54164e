#include "engine/compare/model.h"

#include <algorithm>

#include "base/check.h"
#include "base/text.h"
#include "engine/model_file.h"
#include "plan/node_kinds.h"
#include "quantize/quantize.h"
#include "quantize/sensitivity_originals.h"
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
    return node.op->role == QuantRole::kQuantizer && !node.notes.origins.empty();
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

void make_float(Graph& graph) {
  // Before simplify(), which would round the weights that the model holds as floats.
  if (has_quantized_nodes(graph)) remove_quantization(graph, /*everything=*/true);
  simplify(graph);
  if (!has_quantized_nodes(graph)) return;
  remove_quantization(graph, /*everything=*/true);
  simplify(graph);
}

}  // namespace

Graph read_float_model(const ModelReader& read, const Manifest& manifest, const Graph& stored) {
  Model model = read_for_engine(read, given_shapes(manifest));
  Graph& graph = model.graph;
  check_ports("inputs", signatures(graph, graph.inputs()), signatures(stored, stored.inputs()));

  const std::string other_nodes = difference_in_nodes(model.node_names, manifest.user_nodes);
  if (!other_nodes.empty() && (has_quantized_nodes(graph) || !came_quantized(stored))) reject(other_nodes);
  if (other_nodes.empty()) {
    for (const auto& [name, hash] : hash_weights(graph)) {
      const auto known = manifest.weight_hashes.find(name);
      if (known != manifest.weight_hashes.end() && known->second != hash)
        reject(fmt::format("its weights {} have other values", quote(name)));
    }
  }
  make_float(graph);
  check_ports("outputs", signatures(graph, graph.outputs()), signatures(stored, stored.outputs()));
  if (!other_nodes.empty() && weight_counts(graph) != weight_counts(stored))
    reject(other_nodes + ", and its weights have other sizes");
  return std::move(graph);
}

Originals read_originals(const ModelReader& read, const Manifest& manifest, const Graph& stored,
                         const Graph& model) {
  Originals originals = recover_originals(stored, model, manifest.rescalings);
  const auto is_missing = [&](NodeId id) {
    return has_rounded_weights(stored, stored.node(id)) && !originals.contains(id);
  };
  if (std::ranges::none_of(stored.order(), is_missing)) return originals;
  // BatchNormalization folds into float weights but not into rounded ones, and into none whose sums are read.
  Graph unfolded = read_for_engine(read, given_shapes(manifest)).graph;
  for (const NodeId id : unfolded.order()) {
    const Node& node = unfolded.node(id);
    if (node.op->role == QuantRole::kProduct && !unfolded.is_output(node.output()))
      unfolded.add_output(node.output());
  }
  make_float(unfolded);
  originals.merge(recover_originals(stored, unfolded, manifest.rescalings));
  return originals;
}

void check_same_function(const Sqnrs& unrounded, const Observer& observer) {
  // Training with quantization moves a model, and unrelated ones are near 0 dB.
  constexpr double kRelatedDb = 6, kSameDb = 50;
  const double db = worst_db(unrounded);
  if (db >= kSameDb) return;
  const std::string fact = fmt::format("with no rounding at all, its outputs have {:.1f} dB", db);
  if (db < kRelatedDb) reject(fact);
  warn(observer,
       fmt::format("the engine is not quite this model: {}. No layer is charged with that. It may come from "
                   "training, or from float layers that keep a Q/DQ model's rounded weights",
                   fact));
}

}  // namespace octavo
