// Runs two engines on the same samples, and compares their outputs and the results of their layers.
#pragma once

#include "engine/diff/match.h"

namespace octavo {

// Also fills in the groups' sqnr_db and added_db. Refuses data that A cannot take. If only B cannot, a note
// says why.
std::optional<ValueDiff> compare_values(Match& match, const DiffOptions& options, DiffNotes& notes);

}  // namespace octavo
