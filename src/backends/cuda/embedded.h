// The kernels' headers, which the build puts into the library.
#pragma once

#include "base/embedded.h"

namespace octavo::cuda {

std::span<const EmbeddedFile> embedded_files();

}  // namespace octavo::cuda
