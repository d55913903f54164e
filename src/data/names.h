// Which of a user's arrays is for which input.
#pragma once

#include "octavo/data.h"

namespace octavo {

// For each input, its array among `names`. A lone array with no name, or with the one that NumPy makes up,
// serves a lone input. Other arrays, such as labels, are left alone. Refuses if an input has none.
std::vector<std::string> arrays_for_inputs(const std::vector<std::string>& names,
                                           const std::vector<ExpectedInput>& inputs,
                                           const std::string& origin);

}  // namespace octavo
