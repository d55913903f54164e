// A size's formula as words, for files. A word is a whole number, `$` and a free dimension's name, or an
// operation on the two values before it: `+`, `*`, `/` (rounded down), `min`, `max` or `broadcast`.
#pragma once

#include "graph/dim.h"

namespace octavo {

std::vector<std::string> to_postfix(const Dim& size);
// Empty if the words are no formula.
std::optional<Dim> from_postfix(const std::vector<std::string>& words);

}  // namespace octavo
