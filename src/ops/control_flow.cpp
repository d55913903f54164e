#include "ops/control_flow.h"

#include <cstring>

#include "octavo/interruption.h"
#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace octavo {
namespace {

constexpr const char *kThen = "then_branch", *kElse = "else_branch", *kBody = "body";
// ONNX counts a Loop's carried values by its inputs, among which the captured ones stand here.
constexpr const char* kCarried = "carried";

bool is_true(const Tensor& condition) { return condition.size() == 1 && to_integers(condition)[0] != 0; }

// Turns the sizes of a node's bodies into those of its outputs.
class OuterSizes {
 public:
  explicit OuterSizes(Inference& node) : node_(node) {
    for (const Value* input : node.inputs)
      for (const Dim& size : input->shape) size.collect_symbols(known_);
  }

  void check_names(const Graph& body) const {
    for (NodeId id = 0; id < body.node_count(); ++id)
      for (const std::string& name : body.node(id).found)
        if (known_.contains(name)) unsupported("two sizes that are both called " + quote(name));
  }

  // A size that is `a` on one path and `b` on another. Outputs that are alike in that stay alike.
  Dim either(const Dim& a, const Dim& b) {
    std::set<std::string> names;
    a.collect_symbols(names);
    if (a == b && std::ranges::includes(known_, names)) return a;
    const auto [entry, added] = found_.try_emplace({a.text(), b.text()});
    if (added) entry->second = node_.found_size();
    return entry->second;
  }

 private:
  Inference& node_;
  std::set<std::string> known_;
  std::map<std::pair<std::string, std::string>, Dim> found_;
};

const Value& result_of(const Graph& body, size_t index) { return body.value(body.outputs()[index]); }

void require_condition(const Value& value) {
  require_type(value, DType::kBool);
  require_scalar(value);
}

void infer_if(Inference& node) {
  require_condition(*node.inputs[0]);
  const Subgraph yes = node.attributes.graph(kThen), no = node.attributes.graph(kElse);
  OuterSizes sizes(node);
  sizes.check_names(*yes);
  sizes.check_names(*no);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Value &a = result_of(*yes, i), &b = result_of(*no, i);
    require_type(b, a.dtype);
    require_rank(b, a.rank(), a.rank());
    node.outputs[i].dtype = a.dtype;
    for (int axis = 0; axis < a.rank(); ++axis)
      node.outputs[i].shape.push_back(sizes.either(a.shape[axis], b.shape[axis]));
  }
}

// Empty if the data decides it.
std::optional<Dim> turns_of(const Inference& node, const Graph& body) {
  const std::optional<Shape> trips = known_elements(*node.inputs[0]);
  if (!trips || !is_true(known_tensor(*node.inputs[1])) || !never_breaks(body)) return {};
  const Dim& count = trips->front();
  if (count.is_constant() && count.value() > kMaxExtent) return {};
  return max_of(count, 0);
}

void infer_loop(Inference& node) {
  const Subgraph body = node.attributes.graph(kBody);
  const size_t carried = node.attributes.integer(kCarried);
  require_type(*node.inputs[0], DType::kInt64);
  require_scalar(*node.inputs[0]);
  require_condition(*node.inputs[1]);
  require_condition(result_of(*body, 0));
  // A size that the turns change is not the same in the last of them as after it.
  OuterSizes after(node), during(node);
  after.check_names(*body);
  std::optional<Dim> turns = turns_of(node, *body);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Value& inner =
        i < carried ? body->value(body->inputs()[kFirstCarried + i]) : result_of(*body, 1 + i);
    Value& output = node.outputs[i];
    output.dtype = inner.dtype;
    if (i >= carried) {
      if (!turns) turns = node.found_size();
      output.shape.push_back(*turns);
    }
    for (const Dim& size : inner.shape)
      output.shape.push_back((i < carried ? after : during).either(size, size));
  }
}

std::vector<Tensor> evaluate_body(const Graph& body, Inputs inputs) {
  Batch named;
  for (size_t i = 0; i < body.inputs().size(); ++i) named[body.value(body.inputs()[i]).name] = inputs[i];
  const Batch outputs = evaluate_graph(body, named);
  std::vector<Tensor> results;
  for (const ValueId id : body.outputs()) results.push_back(outputs.at(body.value(id).name));
  return results;
}

void reference_if(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Subgraph yes = attributes.graph(kThen);
  const std::vector<Tensor> results =
      is_true(inputs[0]) ? evaluate_body(*yes, inputs.subspan(1))
                         : evaluate_body(*attributes.graph(kElse), inputs.subspan(1 + yes->inputs().size()));
  std::ranges::copy(results, outputs.begin());
}

Tensor stack_rows(const std::vector<Tensor>& rows) {
  Extents shape = rows[0].shape();
  shape.insert(shape.begin(), std::ssize(rows));
  Tensor whole(rows[0].dtype(), shape);
  for (size_t i = 0; i < rows.size() && whole.size() > 0; ++i)
    std::memcpy(static_cast<char*>(whole.data()) + i * rows[i].bytes(), rows[i].data(), rows[i].bytes());
  return whole;
}

void reference_loop(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Subgraph body = attributes.graph(kBody);
  const size_t carried = attributes.integer(kCarried);
  const int64_t trips = to_integers(inputs[0])[0];
  std::vector<Tensor> state(inputs.begin(), inputs.end());
  std::vector<std::vector<Tensor>> scanned(outputs.size());
  for (int64_t turn = 0; turn < trips && is_true(state[1]); ++turn) {
    InterruptionScope::poll();
    state[0] = integer_tensor({}, {turn});
    const std::vector<Tensor> results = evaluate_body(*body, state);
    state[1] = results[0];
    for (size_t i = 0; i < carried; ++i) state[kFirstCarried + i] = results[1 + i];
    for (size_t i = carried; i < outputs.size(); ++i) {
      scanned[i].push_back(results[1 + i]);
      check_scanned(result_of(*body, 1 + i).name, scanned[i][0].shape(), results[1 + i].shape());
    }
  }
  std::vector<Extents> shapes;
  shapes.reserve(state.size());
  for (const Tensor& tensor : state) shapes.push_back(tensor.shape());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& row = result_of(*body, 1 + i);
    outputs[i] = i < carried ? state[kFirstCarried + i]
                 : scanned[i].empty()
                     ? Tensor(row.dtype, unscanned_shape(row.shape, bind_body(*body, shapes)))
                     : stack_rows(scanned[i]);
  }
}

// The reader resolves these itself, since they take graphs, sequences or optionals.
Definition resolved_in_file(std::string_view name, int min_inputs, int max_inputs,
                            std::string_view attributes = {}) {
  return {{.name = name, .min_inputs = min_inputs, .max_inputs = max_inputs}, attributes};
}

}  // namespace

Node make_if(std::string name, std::vector<ValueId> inputs, Subgraph then_branch, Subgraph else_branch) {
  return make_node("If", std::move(name), std::move(inputs),
                   {{{kThen, std::move(then_branch)}, {kElse, std::move(else_branch)}}});
}

Node make_loop(std::string name, std::vector<ValueId> inputs, Subgraph body, size_t carried) {
  return make_node("Loop", std::move(name), std::move(inputs),
                   {{{kBody, std::move(body)}, {kCarried, static_cast<int64_t>(carried)}}});
}

bool has_bodies(const Node& node) { return node.is("If") || node.is("Loop"); }

std::vector<HeldGraph> bodies_of(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.is("Loop"))
    return {{kBody, attributes.graph(kBody), 0, kFirstCarried + attributes.integer(kCarried)}};
  if (!node.is("If")) return {};
  const Subgraph yes = attributes.graph(kThen);
  return {{kThen, yes, 1}, {kElse, attributes.graph(kElse), 1 + yes->inputs().size()}};
}

void edit_bodies(Graph& graph, const std::function<void(Graph&, const Node&, size_t)>& edit) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const std::vector<HeldGraph> bodies = bodies_of(graph.node(id));
    for (size_t i = 0; i < bodies.size(); ++i) {
      const auto body = std::make_shared<Graph>(*bodies[i].graph);
      edit(*body, graph.node(id), i);
      graph.set_attribute(id, bodies[i].attribute, Subgraph(body));
    }
  }
}

void visit_graphs(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id)
    for (const HeldGraph& body : bodies_of(graph.node(id))) visit_graphs(*body.graph, visit);
}

void edit_graphs(Graph& graph, const std::function<void(Graph&)>& edit) {
  edit(graph);
  edit_bodies(graph, [&](Graph& body, const Node&, size_t) { edit_graphs(body, edit); });
}

bool reads_elements(const Graph& body, size_t input) {
  return std::ranges::any_of(body.value(body.inputs()[input]).readers,
                             [&](NodeId id) { return !body.node(id).is("Shape"); });
}

bool never_breaks(const Graph& body) { return is_true(known_tensor(result_of(body, 0))); }

Bindings bind_body(const Graph& body, std::span<const Extents> inputs) {
  Bindings bindings;
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const Shape& shape = body.value(body.inputs()[i]).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (const auto name = shape[axis].symbol_name()) bindings.emplace(*name, inputs[i][axis]);
  }
  return bindings;
}

Extents unscanned_shape(const Shape& row, const Bindings& bindings) {
  Extents shape{0};
  for (const Dim& size : row)
    shape.push_back(is_bound(size, bindings) ? std::max<int64_t>(size.evaluate(bindings), 0) : 0);
  return shape;
}

void check_scanned(const std::string& name, const Extents& first, const Extents& now) {
  if (first == now) return;
  refuse(fmt::format("it stacks {}, which has shape {} in the first turn and {} in a later one", quote(name),
                     shape_text(first), shape_text(now)),
         "carry the tensor from turn to turn, and extend it with Concat");
}

void define_control_flow(Catalog& catalog) {
  catalog.insert(
      catalog.end(),
      {
          {{"If", 1, kAnyNumber, QuantRole::kFloat, infer_if, reference_if}, "else_branch then_branch"},
          {{"Loop", 0, kAnyNumber, QuantRole::kFloat, infer_loop, reference_loop}, "body"},
          resolved_in_file("Scan", 0, kAnyNumber,
                           "body directions num_scan_inputs scan_input_axes scan_input_directions "
                           "scan_output_axes scan_output_directions"),
          resolved_in_file("ConcatFromSequence", 1, 1, "axis new_axis"),
          resolved_in_file("SequenceAt", 2, 2),
          resolved_in_file("SequenceConstruct", 1, kAnyNumber),
          resolved_in_file("SequenceEmpty", 0, 0, "dtype"),
          resolved_in_file("SequenceErase", 1, 2),
          resolved_in_file("SequenceInsert", 2, 3),
          resolved_in_file("SequenceLength", 1, 1),
          resolved_in_file("SequenceMap", 1, kAnyNumber, "body"),
          resolved_in_file("SplitToSequence", 1, 2, "axis keepdims"),
          resolved_in_file("Optional", 0, 1, "type"),
          resolved_in_file("OptionalGetElement", 1, 1),
          resolved_in_file("OptionalHasElement", 0, 1),
      });
}

}  // namespace octavo
