#include "onnx/external_data.h"

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

// Empty if the path cannot be followed.
std::filesystem::path resolved(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return std::filesystem::weakly_canonical(absolute, error);
}

bool lies_in(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const std::filesystem::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

Blob read_external_data(const std::filesystem::path& model, const std::string& location) {
  const std::filesystem::path folder = resolved(model.has_parent_path() ? model.parent_path() : ".");
  // Normal first: links after a part that does not exist are not resolved, as in "absent/../link".
  const std::filesystem::path named = (folder / location).lexically_normal(), file = resolved(named);
  // A model hub's cache links both the model and its data into one other folder.
  const bool inside =
      lies_in(named, folder) && (lies_in(file, folder) || lies_in(file, resolved(model).parent_path()));
  if (!inside || location.find('\0') != std::string::npos) {
    refuse(fmt::format("its external data {} lies outside the model's folder", quote(location)),
           "save the model with its external data beside it");
  }
  // Opening a pipe would wait for ever.
  if (std::error_code ignored; std::filesystem::is_other(file, ignored))
    refuse(fmt::format("its external data {} is not a file", quote(location)), "save the model again");
  return read_file(file, "external data");
}

}  // namespace octavo
