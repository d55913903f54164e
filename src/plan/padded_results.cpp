#include "plan/padded_results.h"

#include "ops/fused.h"
#include "ops/padded.h"
#include "plan/padded_tail.h"
#include "rewrite/lost_sizes.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

void pad_found_result(Graph& graph, NodeId id, const Bindings& typical) {
  const Node node = graph.node(id);
  const bool suppresses = node.is("NonMaxSuppression");
  const std::string result = graph.value(node.output()).name;
  const NodeId padded = graph.add_node({.name = node.name,
                                        .op = suppresses ? &padded_suppression() : &padded_non_zero(),
                                        .attributes = node.attributes,
                                        .inputs = node.inputs,
                                        .notes = node.notes},
                                       {result + "/padded", result + "/count"});
  Node trim = make_node(kTrim, node.name + "/trim", graph.node(padded).outputs,
                        {{{"axis", int64_t{suppresses ? 0 : 1}}}});
  trim.found = node.found;
  const ValueId trimmed = graph.node(graph.add_node(trim, {""})).output();
  // Nothing then reads the trim, which is there to find the size.
  if (suppresses && move_tail_to_padded_rows(graph, node.output(), trim.input(0),
                                             product(graph.value(node.input(1)).shape), typical)) {
    graph.set_attribute(padded, kClearsPadding, int64_t{1});
  } else {
    redirect_readers(graph, node.output(), trimmed);
  }
  graph.swap_names(node.output(), trimmed);
  graph.prune(node.output());
  graph.rename_node(padded, node.name);
}

}  // namespace

void pad_found_results(Graph& graph, const Bindings& typical) {
  for (const NodeId id : graph.order())
    if (graph.node(id).is("NonMaxSuppression") || graph.node(id).is("NonZero"))
      pad_found_result(graph, id, typical);
}

}  // namespace octavo
