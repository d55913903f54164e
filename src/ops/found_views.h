// Nodes whose result is a view of input 0 once the data has decided its sizes: a trim, and most late nodes
// that only re-index. The host then needs the elements of their other inputs alone.
#pragma once

#include <span>

#include "ops/geometry.h"

namespace octavo {

// With this attribute, a late node only finds its sizes, and each element of its result is the input's first.
constexpr const char* kOnlyMeasures = "octavo.only_measures";

bool is_found_view(const Graph& graph, const Node& node);

// Of such a view that is a Slice or a trim. A start that the data decides is one more found size.
std::optional<Slicing> found_slicing(const Graph& graph, const Node& node);

// The names that running the node binds.
std::vector<std::string> names_bound_by(const Node& node);

// For a late node, and not a trim. `inputs[0]` need have no elements.
void bind_found_view(const Node& node, const Shape& output, std::span<const Tensor> inputs,
                     Bindings& bindings);

}  // namespace octavo
