#include "report/model_files.h"

#include <filesystem>
#include <system_error>

#include "engine/model_file.h"
#include "octavo/error.h"

namespace octavo {

std::vector<std::string> model_files(const std::string& model) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(model, ignored)) return {model};  // A pipe can be read only once.
  Paths sources;
  try {
    read_model_file(model, {}, sources);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
    // It may only lack its inputs' shapes. If it is at fault, whatever needs it will say so.
  }
  return {sources.begin(), sources.end()};
}

}  // namespace octavo
