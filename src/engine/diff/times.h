// Times two engines in turns, so that both meet the same load on the machine, and tells change from noise.
#pragma once

#include "engine/diff/match.h"

namespace octavo {

// The milliseconds of the same work in each engine, one figure for each round.
struct Rounds {
  std::vector<double> a, b;
};

// Load only ever adds time, so this takes the best of each. They differ if that is by more than `least_share`
// and `least_ms`, the slower engine lost nearly every round, and its best is behind most of the other's.
TimePair judge_rounds(const Rounds& rounds, double least_share, double least_ms);

// Fills in each group's time, and returns that of an inference. If it cannot, a note says why. Only work
// whose plan has changed can differ: the same kernel on the same sizes is as fast, whatever a clock says.
std::optional<TimePair> take_times(Match& match, const std::vector<Change>& general,
                                   const DiffOptions& options, DiffNotes& notes);

}  // namespace octavo
