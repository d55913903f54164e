// An exported ranges file may list who reads each tensor rounded. Those roundings are not placed anew.
#pragma once

#include "quantize/ranges_file.h"

namespace octavo {

// Rounds the tensors of file.readers for just the listed readers, and warns of readers that it cannot find.
// Returns those tensors.
std::set<ValueId> round_as_listed(Graph& graph, const RangesFile& file, bool symmetric,
                                  const Observer& observer);

// If simplifying has folded away tensors of file.readers, makes `graph` anew from `as_read` with those
// rounded.
void restore_listed(Graph& graph, const Graph& as_read, const RangesFile& file, bool symmetric,
                    const Observer& observer);

}  // namespace octavo
