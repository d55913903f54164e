#include "plan/bodies.h"

#include "graph/found.h"
#include "ops/control_flow.h"

namespace octavo {
namespace {

// A carried size is taken as it is in the second turn, where that can be told: a decoder's first turn reads
// the whole prompt, and all others one token.
Bindings typical_in_body(const Plan& plan, const Layer& layer, const HeldGraph& held) {
  const Graph& body = *held.graph;
  std::vector<Extents> shapes;
  for (size_t i = 0; i < body.inputs().size(); ++i)
    shapes.push_back(
        evaluate(layer.inputs[layer.as<NodeCall>()->inputs[held.first_input + i]].shape, plan.typical));
  const Bindings first = bind_body(body, shapes);
  for (size_t i = kFirstCarried; i < held.parameters; ++i) {
    const Extents next = unscanned_shape(body.value(body.outputs()[i - 1]).shape, first);
    for (size_t axis = 0; axis < shapes[i].size(); ++axis)
      if (next[axis + 1] > 0) shapes[i][axis] = next[axis + 1];
  }
  Bindings typical = bind_body(body, shapes);
  for (auto& [name, size] : typical)
    if (is_found_name(name)) size = std::max<int64_t>(size, 1);
  return typical;
}

Plan plan_body(const Plan& outer, const Layer& layer, const HeldGraph& held, const Backend& backend,
               const PlanOptions& options, const Observer& observer) {
  const Graph& body = *held.graph;
  PlanOptions own{.float_type = options.float_type,
                  .workspace_limit = options.workspace_limit,
                  .sparsity = options.sparsity};
  const Bindings typical = typical_in_body(outer, layer, held);
  for (const ValueId id : body.inputs())
    own.shapes[body.value(id).name].opt = evaluate(body.value(id).shape, typical);
  Plan plan = make_plan(body, backend, own, observer);
  if (held.parameters == 0 || !never_breaks(body)) return plan;
  // Nobody reads that condition.
  std::erase_if(plan.layers, [&](const Layer& inner) {
    const Storage& storage = plan.storages[inner.outputs[0].storage];
    return storage.kind == Storage::Kind::kOutput && storage.port == 0;
  });
  return plan;
}

// That of the layer that does the most arithmetic.
Precision main_precision(const NodeCall& call) {
  std::pair<int64_t, Precision> most{0, Precision::kFp32};
  for (const auto& body : call.bodies)
    for (const Plan* plan : with_bodies(*body))
      for (const Layer& layer : plan->layers)
        if (const int64_t work = multiply_adds(layer, plan->typical); work > most.first)
          most = {work, layer.precision};
  return most.second;
}

}  // namespace

bool steers(const Layer& layer) {
  return layer.as<NodeCall>() != nullptr && has_bodies(layer.as<NodeCall>()->node);
}

std::optional<DType> type_for_bodies(const Layer& layer, size_t input) {
  const NodeCall& call = *layer.as<NodeCall>();
  for (const HeldGraph& held : bodies_of(call.node)) {
    const Graph& body = *held.graph;
    for (size_t i = std::min(held.parameters, kFirstCarried); i < body.inputs().size(); ++i) {
      if (call.inputs[held.first_input + i] != static_cast<int>(input)) continue;
      if (i < held.parameters || reads_elements(body, i)) return body.value(body.inputs()[i]).dtype;
    }
  }
  return {};
}

void plan_bodies(Plan& plan, const Backend& backend, const PlanOptions& options, const Observer& observer) {
  for (Layer& layer : plan.layers) {
    if (!steers(layer)) continue;
    auto& call = std::get<NodeCall>(layer.main);
    for (const HeldGraph& held : bodies_of(call.node))
      call.bodies.push_back(std::make_shared<Plan>(plan_body(plan, layer, held, backend, options, observer)));
    layer.precision = main_precision(call);
    layer.why = "the layers inside it have their own precisions, and the host only steers them";
  }
}

void edit_body_plans(Plan& plan, const std::function<void(Plan&)>& edit) {
  for (Layer& layer : plan.layers) {
    if (!steers(layer)) continue;
    for (std::shared_ptr<const Plan>& body : std::get<NodeCall>(layer.main).bodies) {
      const auto copy = std::make_shared<Plan>(*body);
      edit(*copy);
      body = copy;
    }
  }
}

std::vector<const Plan*> with_bodies(const Plan& plan) {
  std::vector<const Plan*> plans{&plan};
  for (size_t i = 0; i < plans.size(); ++i)
    for (const Layer& layer : plans[i]->layers)
      if (const auto* call = layer.as<NodeCall>())
        for (const auto& body : call->bodies) plans.push_back(body.get());
  return plans;
}

std::vector<Choice> all_choices(const Plan& plan) {
  std::vector<Choice> choices;
  for (const Plan* part : with_bodies(plan))
    std::ranges::move(choices_of(*part), std::back_inserter(choices));
  return choices;
}

double typical_runs(const Plan& plan, const Layer& layer) {
  constexpr int64_t kMostCounted = 1 << 20;
  const NodeCall& call = *layer.as<NodeCall>();
  if (call.node.is("If")) return 0.5;
  const Operand& trips = layer.inputs[call.inputs[0]];
  const Storage& storage = plan.storages[trips.storage];
  const Tensor known =
      storage.kind == Storage::Kind::kBound ? storage.compute(plan.typical) : storage.constant;
  if (!known || !never_breaks(*bodies_of(call.node)[0].graph)) return 1;
  return static_cast<double>(
      std::clamp<int64_t>(to_integers(known)[trips.offset.evaluate(plan.typical)], 1, kMostCounted));
}

}  // namespace octavo
