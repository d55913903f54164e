// Decides what kind of data a path holds.
#include <algorithm>
#include <cctype>
#include <set>

#include "base/check.h"
#include "base/text.h"
#include "data/sources.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

bool is_picture(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

bool is_array(const fs::path& path) { return extension_of(path) == ".npy" || extension_of(path) == ".npz"; }

// Follows links, but enters no folder twice. Hidden files are a system's own, such as "._001.jpg".
Paths files_under(const fs::path& root) {
  Paths files, folders{root};
  std::set<fs::path> entered;
  while (!folders.empty()) {
    const fs::path folder = folders.back();
    folders.pop_back();
    if (!entered.insert(fs::canonical(folder)).second) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::error_code ignored;
      if (!entry.path().filename().string().starts_with('.'))
        (entry.is_directory(ignored) ? folders : files).push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::shared_ptr<DataSource> open_path(const fs::path& path,
                                      const std::optional<Preprocessing>& preprocessing) {
  if (!fs::exists(path))
    refuse(fmt::format("data {} does not exist", quote(path.string())),
           "name an .npz or .npy file, or a folder of those or of pictures");
  Paths pictures, arrays;
  if (fs::is_directory(path)) {
    const Paths files = files_under(path);
    std::ranges::copy_if(files, std::back_inserter(pictures), is_picture);
    std::ranges::copy_if(files, std::back_inserter(arrays), is_array);
  } else {
    (is_picture(path) ? pictures : arrays).push_back(path);
  }
  if (!pictures.empty() && (preprocessing || arrays.empty())) return open_pictures(pictures, preprocessing);
  if (arrays.empty())
    refuse(fmt::format("folder {} has no .npz, .npy, JPEG or PNG file", quote(path.string())),
           "name the folder that holds the samples");
  if (preprocessing)
    refuse(fmt::format("{} holds arrays, and preprocessing is only for pictures", quote(path.string())),
           "leave out --preprocess, --mean, --std and --bgr");
  return open_arrays(arrays);
}

class MemorySource : public DataSource {
 public:
  explicit MemorySource(std::vector<Batch> batches) : batches_(std::move(batches)) {}

  std::optional<Batch> next() override {
    if (read_ == batches_.size()) return {};
    return batches_[read_++];
  }

  std::string origin() const override { return fmt::format("batch {}", read_ > 0 ? read_ - 1 : 0); }

 private:
  std::vector<Batch> batches_;
  size_t read_ = 0;
};

}  // namespace

std::shared_ptr<DataSource> open_data(const fs::path& path,
                                      const std::optional<Preprocessing>& preprocessing) {
  try {
    return open_path(path, preprocessing);
  } catch (const fs::filesystem_error& error) {
    refuse(fmt::format("cannot read data {}: {}", quote(error.path1().string()), error.code().message()),
           "check the path and its permissions");
  }
}

std::shared_ptr<DataSource> make_data(std::vector<Batch> batches) {
  return std::make_shared<MemorySource>(std::move(batches));
}

}  // namespace octavo
