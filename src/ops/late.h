// What the shape rules of late nodes are made of; see Node::late. They keep every size that is still known,
// since kernels need fixed channels.
#pragma once

#include "ops/catalog.h"

namespace octavo {

// `inputs` are those whose values the shape rule reads. Without a `rule`, every size of input 0 is found.
Definition with_late_form(Definition definition, std::initializer_list<int> inputs,
                          void (*rule)(Inference&) = nullptr);

using PartlyKnown = std::vector<std::optional<Dim>>;

// The elements of an input that is a scalar or a vector, as far as they are known: exporters join sizes with
// a Concat, and often only some of them come from the data. Refuses a length that is not fixed.
PartlyKnown partly_known(const Inference& node, size_t input);
// The same for any value for which fits_symbolic() holds.
PartlyKnown partly_known(const Graph& graph, const Value& value);
// The same for an input that must hold INT32 or INT64.
PartlyKnown partly_known_integers(const Inference& node, size_t input);
// The axes that an optional input lists, or else the first `count`. Empty if they are not known.
std::optional<std::vector<int>> known_axes(const Inference& node, size_t input, size_t count);

Shape found_shape(const Inference& node, size_t rank);
// Gives the output the type and the shape of input 0, but for the axes that may change.
void find_sizes_along(Inference& node, const std::vector<bool>& changes);

}  // namespace octavo
