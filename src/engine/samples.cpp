#include "engine/samples.h"

#include "base/arrays.h"
#include "base/text.h"
#include "engine/sample_axes.h"
#include "graph/found.h"
#include "ops/registry.h"
#include "rewrite/rewrite.h"

namespace octavo {
namespace {

Dim batch_of(const Graph& graph, const std::set<std::string>& inputs) {
  return graph.value(graph.find_value(*inputs.begin())).shape[0];
}

// Copies a graph node by node, and corrects the operands that repeat the batch.
class Shrinker {
 public:
  Shrinker(const Graph& graph, const SampleAxes& axes, Dim batch)
      : graph_(graph), axes_(axes), batch_(std::move(batch)), copies_(graph.value_count(), kNone) {}

  // Refuses a graph that holds its batch in some other way.
  Graph shrink() {
    for (const ValueId id : graph_.inputs())
      copies_[id] = small_.add_input(graph_.value(id).name, graph_.value(id).dtype, small_shape(id));
    for (const NodeId id : graph_.order()) add(graph_.node(id));
    for (const ValueId id : graph_.outputs()) small_.add_output(copy_of(id));
    simplify(small_, {});
    return std::move(small_);
  }

 private:
  Shape small_shape(ValueId id) const {
    Shape shape = graph_.value(id).shape;
    if (const int axis = axes_.of(id); axis != kNone) shape[axis] = floor_div(shape[axis], batch_);
    return shape;
  }

  ValueId copy_of(ValueId id) {
    if (id == kNone) return kNone;
    if (copies_[id] == kNone) copies_[id] = small_.add_constant(graph_.value(id).name, graph_.constant(id));
    return copies_[id];
  }

  ValueId integers(const Extents& values) {
    return small_.add_constant("octavo:sizes", integer_tensor({std::ssize(values)}, values));
  }

  ValueId operand(const Node& node, size_t index) {
    const ValueId id = node.inputs[index];
    const int axis = axes_.of(node.output());
    if (id == kNone || axis == kNone || axes_.of(id) != kNone) return copy_of(id);
    const Shape shape = small_shape(node.output());
    if (!shape[axis].is_constant()) return copy_of(id);

    const bool gives_sizes = node.is("Resize") ? index == 3 : node.is("Reshape") || node.is("Expand");
    if (gives_sizes && graph_.constant(id).size() == std::ssize(shape)) {
      Extents sizes = to_integers(graph_.constant(id));
      sizes[axis] = shape[axis].value();
      return integers(sizes);
    }
    const int beside = axes_.beside_samples(node, index);
    if (beside == kNone || graph_.value(id).shape[beside] == Dim(1)) return copy_of(id);
    Node slice = make_node("Slice", "octavo:share",
                           {copy_of(id), integers({0}), integers({shape[axis].value()}), integers({beside})});
    return small_.node(small_.add_node(std::move(slice), {"octavo:share"})).output();
  }

  void add(const Node& node) {
    Node copy{.name = node.name, .op = node.op, .attributes = node.attributes};
    copy.notes = node.notes;
    for (size_t i = 0; i < node.inputs.size(); ++i) copy.inputs.push_back(operand(node, i));
    std::vector<std::string> names;
    names.reserve(node.outputs.size());
    for (const ValueId id : node.outputs) names.push_back(graph_.value(id).name);
    const Node& added = small_.node(small_.add_node(std::move(copy), names));
    for (size_t i = 0; i < names.size(); ++i) copies_[node.outputs[i]] = added.outputs[i];
    if (axes_.of(node.output()) != kNone && small_.value(added.output()).shape != small_shape(node.output()))
      refuse(node.label() + " repeats the batch", "run whole batches");
  }

  const Graph& graph_;
  const SampleAxes& axes_;
  Dim batch_;
  Graph small_;
  std::vector<ValueId> copies_;
};

}  // namespace

std::string why_inseparable(const Graph& graph, const std::set<std::string>& inputs) {
  const SampleAxes axes(graph, inputs);
  // With a batch of 1, no run ever holds a second sample.
  const bool alone = batch_of(graph, inputs) == Dim(1);
  for (const ValueId id : graph.outputs()) {
    const Value& output = graph.value(id);
    if (alone && output.rank() > 0 && is_from_data(output.shape[0])) continue;  // Its rows are counted.
    const bool elsewhere = !alone && axes.mixer() == nullptr && axes.of(id) != 0;
    if (output.rank() == 0 || !axes.is_batch(output.shape[0]) || elsewhere)
      return fmt::format("output {} cannot be joined from pieces: its axis 0 is not the batch",
                         quote(output.name));
  }
  if (alone || axes.mixer() == nullptr) return "";
  return axes.mixer()->label() + " may not treat them as independent samples";
}

std::optional<Graph> for_one_sample(const Graph& graph, const std::set<std::string>& inputs) {
  const SampleAxes axes(graph, inputs);
  if (axes.mixer() != nullptr) return {};
  try {
    return Shrinker(graph, axes, batch_of(graph, inputs)).shrink();
  } catch (const InputError&) {
    return {};
  }
}

Graph again_for_one_sample(const Graph& graph, const std::set<std::string>& inputs) {
  std::optional<Graph> small = for_one_sample(graph, inputs);
  if (!small) internal_error("the graph no longer takes single samples");
  return std::move(*small);
}

}  // namespace octavo
