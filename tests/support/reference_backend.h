// A back end with a GPU's traits that runs plan/reference.h on the host, and fails the test where a layer
// breaks the promises of plan/layer.h. With it, GPU plans are checked on any machine.
#pragma once

#include "plan/backend.h"

namespace octavo::testing {

// With `fuses` it takes every chain.
std::shared_ptr<Backend> make_reference_backend(bool fuses = false);

}  // namespace octavo::testing
