#include "base/check.h"

namespace octavo {

Error::Error(const std::string& cause, const std::string& remedy)
    : std::runtime_error(remedy.empty() ? cause : cause + "\n  try: " + remedy),
      cause_(cause),
      remedy_(remedy) {}

void refuse(const std::string& cause, const std::string& remedy) { throw InputError(cause, remedy); }

void internal_error(const std::string& what) {
  throw Error("internal error: " + what, "report this to Octavo's maintainers, with the model if you can");
}

}  // namespace octavo
