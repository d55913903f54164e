#include "plan/padded_results.h"

#include "ops/fused.h"
#include "ops/padded.h"
#include "rewrite/rule.h"

namespace octavo {

void pad_found_results(Graph& graph) {
  for (const NodeId id : graph.order()) {
    const bool suppresses = graph.node(id).is("NonMaxSuppression");
    if (!suppresses && !graph.node(id).is("NonZero")) continue;
    const Node node = graph.node(id);
    const std::string result = graph.value(node.output()).name;
    // A patch cannot add a node with two outputs.
    const NodeId padded = graph.add_node({.name = node.name,
                                          .op = suppresses ? &padded_suppression() : &padded_non_zero(),
                                          .attributes = node.attributes,
                                          .inputs = node.inputs,
                                          .notes = node.notes},
                                         {result + "/padded", result + "/count"});
    Node trim = make_node(kTrim, node.name + "/trim", graph.node(padded).outputs,
                          {{{"axis", int64_t{suppresses ? 0 : 1}}}});
    trim.found = node.found;
    Patch patch(graph);
    patch.replace(node.output(), patch.add_node(trim));
    patch.apply(graph);
    graph.rename_node(padded, node.name);
  }
}

}  // namespace octavo
