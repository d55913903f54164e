// The kernels' headers, which the build puts into the library: see embed.cmake.
#pragma once

#include <span>
#include <string_view>

namespace octavo::cuda {

// Both end in a null character that they do not count.
struct EmbeddedFile {
  std::string_view path, text;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace octavo::cuda
