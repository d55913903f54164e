// Errors. `refuse` is for the user's faults, `check` for our own.
#pragma once

#include "octavo/error.h"

namespace octavo {

[[noreturn]] void refuse(const std::string& cause, const std::string& remedy);
[[noreturn]] void internal_error(const std::string& what);

// Throws rather than aborts: the caller may be a server.
inline void check(bool condition, const char* what) {
  if (!condition) internal_error(what);
}

}  // namespace octavo
