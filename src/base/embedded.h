// Text files that the build puts into a library: see octavo_embed() in cmake/modules.cmake.
#pragma once

#include <span>
#include <string_view>

namespace octavo {

// Both end in a null character that they do not count.
struct EmbeddedFile {
  std::string_view path, text;
};

}  // namespace octavo
