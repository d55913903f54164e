// Writes the families' factors and shifts into the graph, which computes the same outputs afterwards.
#pragma once

#include "quantize/families.h"
#include "quantize/rescaling.h"

namespace octavo {

// Every family has factors. Ids stay valid, and a member's takers may now read a new tensor in its place.
Rescalings equalize_channels(Graph& graph, const std::vector<Family>& families);

}  // namespace octavo
