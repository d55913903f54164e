// What a plan says about a layer: its name, the user's nodes in it, its precision and the reason for that.
#pragma once

#include "plan/draft.h"

namespace octavo {

void describe_nodes(const Graph& graph, Draft& draft);

// Where a node was split into pieces, it is listed with the product, attention or pool among them alone.
void list_nodes_with_main_work(Plan& plan);

// Of a layer whose operands have their stored types.
Precision precision_of_data(const Layer& layer);
// A product has settled its own. Refuses a layer that is constrained to INT8 and is not.
void settle_precision(const Graph& graph, Draft& draft);

}  // namespace octavo
