#include "ops/import.h"

#include "base/limits.h"
#include "graph/inference.h"
#include "ops/evaluate.h"
#include "ops/folding.h"
#include "ops/random.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// Larger constants are weights, which no shape depends on; folding them is left to the rewrites.
constexpr int64_t kMaxFolded = 1 << 14;

void check_form(const Node& node) {
  for (int index = 0; index < node.op->min_inputs; ++index) {
    if (node.input(index) == kNone) invalid(fmt::format("input {} is missing", index));
  }
  for (const auto& [name, attribute] : node.attributes.values) check_attribute(*node.op, name);
}

bool is_small(const Value& value) {
  return is_constant(value.shape) && product(value.shape).value() <= kMaxFolded;
}

// The node's results, if they are already known, and small or of a size that would otherwise stay open.
std::vector<Tensor> fold(ImportScope& scope, const Node& node, const std::vector<Value>& results,
                         bool from_constants) {
  const Graph& graph = scope.graph;
  // Q and DQ say where values are rounded, so they stay even on constants.
  if (node.op->role == QuantRole::kQuantizer) return {};
  if (const Tensor known = known_tensor(results[0]); known && results.size() == 1) return {known};
  if (!from_constants || draws_numbers(node)) return {};
  const bool finds = !node.found.empty();
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (const ValueId input : node.inputs) {
    if (input != kNone && !finds && !is_small(graph.value(input))) return {};
    inputs.push_back(graph.constant(input));
  }
  for (const Value& output : results) {
    const bool found = has_found_size(node, output.shape);
    if (!found && !(finds ? is_constant(output.shape) : is_small(output))) return {};
    outputs.push_back(found ? Tensor() : Tensor(output.dtype, evaluate(output.shape)));
  }
  if (reference_work(graph, node, results[0]) > limits::kFoldedNodeWork) return {};
  evaluate_unnamed(node, inputs, outputs);
  return outputs;
}

}  // namespace

std::string fresh_name(const std::string& stem, std::unordered_set<std::string>& taken) {
  std::string name = stem;
  // After a few clashes the number leaps, so that thousands on one stem do not take quadratic time.
  for (size_t number = 2; !taken.insert(name).second; number += number == 64 ? taken.size() : 1)
    name = fmt::format("{}_{}", stem, number);
  return name;
}

Import::Import(ImportScope& scope, int64_t opset, Node node, std::vector<std::string> output_names)
    : inputs(std::move(node.inputs)),
      attributes(std::move(node.attributes)),
      scope_(scope),
      opset_(opset),
      name_(std::move(node.name)),
      op_(node.op),
      output_names_(std::move(output_names)) {}

void Import::run() {
  while (!inputs.empty() && inputs.back() == kNone) inputs.pop_back();
  if (inputs.size() > op_->max_inputs) {
    invalid(fmt::format("it has {} inputs, but takes at most {}", inputs.size(), op_->max_inputs));
  }
  if (output_names_.empty()) invalid("it has no output");
  if (op_->import && !(scope_.canonical && op_->infer)) {
    op_->import(*this);
  } else {
    keep();
  }
  for (size_t index = 0; index < output_names_.size(); ++index) {
    const std::string& name = output_names_[index];
    if (wants(index) && !scope_.values.contains(name)) {
      unsupported(fmt::format("output {} of {}, here {}", index, op_->name, quote(name)));
    }
  }
}

bool Import::wants(size_t output) const {
  return output < output_names_.size() && scope_.wanted.contains(output_names_[output]);
}

ValueId Import::input(size_t index) const {
  if (!has_input(index)) invalid(fmt::format("input {} is missing", index));
  return inputs[index];
}

void Import::set_input(size_t index, ValueId id) {
  if (inputs.size() <= index) inputs.resize(index + 1, kNone);
  inputs[index] = id;
}

int64_t Import::take_integer(const std::string& name, int64_t otherwise) {
  const int64_t taken = attributes.integer(name, otherwise);
  attributes.values.erase(name);
  return taken;
}

float Import::take_real(const std::string& name, float otherwise) {
  const float taken = attributes.real(name, otherwise);
  attributes.values.erase(name);
  return taken;
}

std::string Import::take_text(const std::string& name, const std::string& otherwise) {
  std::string taken = attributes.text(name, otherwise);
  attributes.values.erase(name);
  return taken;
}

void Import::move_to_input(const std::string& name, size_t index) {
  if (!attributes.has(name)) return;
  if (has_input(index)) invalid(fmt::format("it has {} both as an attribute and as an input", name));
  set_input(index, integers(name, attributes.integers(name)));
  attributes.values.erase(name);
}

ValueId Import::constant(const std::string& role, Tensor tensor) {
  return scope_.graph.add_constant(fresh_value_name(role), std::move(tensor));
}

ValueId Import::integers(const std::string& role, const Extents& values) {
  return constant(role, integer_tensor({static_cast<int64_t>(values.size())}, values));
}

ValueId Import::scalar(float number, ValueId like) {
  return constant("constant", cast(float_tensor({}, {number}), scope_.graph.value(like).dtype));
}

ValueId Import::before_narrowing(ValueId id) const {
  const Node* cast = scope_.graph.producer(id, "Cast");
  const bool narrows =
      cast && value(id).dtype == DType::kInt32 && value(cast->input(0)).dtype == DType::kInt64;
  return narrows ? cast->input(0) : id;
}

ValueId Import::cast_to(ValueId id, DType dtype) {
  return value(id).dtype == dtype ? id : step("Cast", {id}, {{{"to", static_cast<int64_t>(dtype)}}});
}

ValueId Import::step(std::string_view op, std::vector<ValueId> arguments, Attributes with) {
  return step_with_outputs(op, std::move(arguments), std::move(with))[0];
}

std::vector<ValueId> Import::step_with_outputs(std::string_view op, std::vector<ValueId> arguments,
                                               Attributes with) {
  std::string name = fresh_name(fmt::format("{}/{}", name_, op), scope_.node_names);
  std::vector<std::string> outputs(find_definition(op)->outputs);
  for (std::string& output : outputs) output = fresh_value_name(fmt::format("{}_output", op));
  return add(make_node(op, std::move(name), std::move(arguments), std::move(with)), outputs);
}

ValueId Import::main_step(std::string_view op, std::vector<ValueId> arguments, Attributes with) {
  return add(make_node(op, claim_name(op), std::move(arguments), std::move(with)),
             {fresh_value_name("output")})[0];
}

void Import::finish(std::string_view op, std::vector<ValueId> arguments, Attributes with, size_t output) {
  std::vector<std::string> names(find_definition(op)->outputs);
  if (op == "MaxPool" && wants(output + 1))
    names.emplace_back();  // It has its indices only if they are read.
  for (size_t index = 0; index < names.size(); ++index) names[index] = output_name(output + index);
  const std::vector<ValueId> results =
      add(make_node(op, claim_name(op), std::move(arguments), std::move(with)), names);
  for (size_t index = 0; index < names.size(); ++index) scope_.values[names[index]] = results[index];
}

void Import::finish(Tensor result) {
  const std::string name = output_name(0);
  scope_.values[name] = scope_.graph.add_constant(name, std::move(result));
}

void Import::keep() { finish(op_->name, inputs, attributes); }

std::string Import::claim_name(std::string_view op) {
  if (name_claimed_) return fresh_name(fmt::format("{}/{}", name_, op), scope_.node_names);
  name_claimed_ = true;
  return name_;
}

std::string Import::fresh_value_name(std::string_view role) {
  return fresh_name(fmt::format("{}/{}", name_, role), scope_.value_names);
}

std::string Import::output_name(size_t output) {
  const bool named = output < output_names_.size() && !output_names_[output].empty();
  return named ? output_names_[output] : fresh_value_name("unused");
}

std::vector<ValueId> Import::add(Node node, const std::vector<std::string>& outputs) {
  Graph& graph = scope_.graph;
  while (!node.inputs.empty() && node.inputs.back() == kNone) node.inputs.pop_back();
  check_form(node);

  const bool from_constants =
      std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kNone || graph.constant(id); });
  const std::vector<Value> results = infer_outputs(graph, node, outputs.size());
  for (const Value& result : results) check_result_size(result, from_constants);

  const std::vector<Tensor> folded =
      scope_.canonical ? std::vector<Tensor>() : fold(scope_, node, results, from_constants);
  if (folded.empty()) {
    node.notes.origins = {name_};
    return graph.node(graph.add_node(std::move(node), outputs)).outputs;
  }
  std::vector<ValueId> constants(folded.size());
  for (size_t i = 0; i < folded.size(); ++i) constants[i] = graph.add_constant(outputs[i], folded[i]);
  return constants;
}

}  // namespace octavo
