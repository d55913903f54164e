// A diff in words. `names` are what the user calls the two engines, such as their files.
#pragma once

#include <array>

#include "octavo/diff.h"

namespace octavo {

using EngineNames = std::array<std::string, 2>;

// Whether they compute the same, with no known difference in time.
bool same_engines(const Difference& difference);
// The sentences that answer "why is B slower, or less accurate?". One, if the engines are the same.
std::vector<std::string> diff_findings(const Difference& difference);
// A list of nodes, each without the path that it shares with the one before:
// "/encoder/layer.0/MatMul+.../Add".
std::string brief(std::string_view names);
// "0.02 uint8 -> 0.04 uint8 (+100%)"
std::string change_text(const Change& change);

std::string diff_text(const Difference& difference, const EngineNames& names = {"A", "B"});

}  // namespace octavo
