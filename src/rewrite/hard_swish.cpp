// Before ONNX had HardSwish, exporters spelled it in up to four nodes. As one it is a single step of a
// kernel.
#include <cmath>

#include "graph/operator.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

// A constant, Clip(x + 3, 0, 6) and other factors, in whatever order the nodes multiply them.
class Spelling {
 public:
  explicit Spelling(const Graph& graph) : graph_(graph) {}

  bool read(const Node& node) {
    constexpr size_t kMostNodes = 5;
    nodes.push_back(&node);
    if (nodes.size() > kMostNodes || node.notes.no_fuse || node.op->elementwise == nullptr) return false;
    const std::optional<Elementwise> function = node.op->elementwise(graph_, node);
    if (!function) return false;
    const ValueId a = function->arguments[0];
    if (function->fn == Fn::kMul) return read_factor(a) && read_factor(function->arguments[1]);
    if (function->fn == Fn::kDiv) {
      factor_ /= scalar(function->arguments[1]);
      return read_factor(a);
    }
    if (ramp_of_ != kNone) return false;
    if (function->fn == Fn::kHardSigmoid) {
      factor_ /= 6;
      ramp_of_ = a;
      return close(function->alpha * 6, 1) && function->beta == 0.5f;
    }
    const Node* shift = graph_.producer(a, "Add");
    if (function->fn != Fn::kClip || function->alpha != 0 || function->beta != 6) return false;
    if (shift == nullptr || shift->notes.no_fuse || graph_.only_reader(a) == nullptr) return false;
    nodes.push_back(shift);
    for (int side = 0; side < 2; ++side)
      if (scalar(shift->input(side)) == 3) ramp_of_ = shift->input(1 - side);
    return ramp_of_ != kNone;
  }

  // The x of which it is the hard swish, or kNone.
  ValueId argument() const {
    return others_ == std::vector{ramp_of_} && close(factor_ * 6, 1) ? ramp_of_ : kNone;
  }

  std::vector<const Node*> nodes;

 private:
  static bool close(float a, float b) { return std::abs(a - b) < 1e-6f; }

  float scalar(ValueId id) const { return scalar_of(graph_, id).value_or(NAN); }

  bool read_factor(ValueId id) {
    const Value& value = graph_.value(id);
    if (value.constant) {
      factor_ *= scalar(id);
      return true;
    }
    // x itself has two readers, so whatever has one is part of the spelling.
    if (value.producer != kNone && graph_.only_reader(id) != nullptr)
      return read(graph_.node(value.producer));
    others_.push_back(id);
    return true;
  }

  const Graph& graph_;
  float factor_ = 1;
  ValueId ramp_of_ = kNone;
  std::vector<ValueId> others_;
};

}  // namespace

std::optional<Patch> recognize_hard_swish(const Site& site) {
  Spelling spelling(site.graph);
  if ((!site.node.is("Mul") && !site.node.is("Div")) || !spelling.read(site.node)) return {};
  const ValueId x = spelling.argument();
  if (x == kNone || site.graph.value(x).shape != site.output().shape) return {};
  Node whole = make_node("HardSwish", site.node.name, {x});
  for (const Node* node : spelling.nodes) merge_notes(whole.notes, node->notes);
  Patch patch(site.graph);
  patch.replace(site.node.output(), patch.add_node(whole));
  return patch;
}

}  // namespace octavo
