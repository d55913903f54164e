// What differs between matched engines without running them.
#pragma once

#include "engine/diff/match.h"

namespace octavo {

// From the plans: precisions, fusions, reformats and tactics. Those of no layer go to `general`.
void find_plan_changes(Match& match, std::vector<Change>& general);
// From the graphs: nodes, scales and weights. It follows the above, and leaves out what that implies.
void find_graph_changes(Match& match, std::vector<Change>& general);

bool has_change(const std::vector<Change>& changes, std::initializer_list<Change::Kind> kinds);

}  // namespace octavo
