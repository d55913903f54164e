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

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_picture(const fs::path& path) {
  return is_among(extension_of(path), {".jpg", ".jpeg", ".jpe", ".jfif", ".png"});
}

bool is_other_picture(const fs::path& path) {
  return is_among(extension_of(path),
                  {".avif", ".bmp", ".gif", ".heic", ".pgm", ".ppm", ".tif", ".tiff", ".webp"});
}

bool is_array(const fs::path& path) { return is_among(extension_of(path), {".npy", ".npz"}); }

// A system's own files, such as "._001.jpg", and its folders of thumbnails and of deleted files.
bool is_litter(const std::string& name) {
  return name.starts_with('.') ||
         is_among(name, {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found"});
}

// Follows links, but enters a folder only under the first of its names.
Paths files_under(const fs::path& root) {
  Paths files;
  std::set<fs::path> folders{root}, entered;
  while (!folders.empty()) {
    const fs::path folder = folders.extract(folders.begin()).value();
    if (!entered.insert(fs::canonical(folder)).second) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (is_litter(entry.path().filename().string())) continue;
      if (std::error_code ignored; entry.is_directory(ignored)) {
        folders.insert(entry.path());
      } else {
        files.push_back(entry.path());
      }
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
  const bool is_folder = fs::is_directory(path);
  Paths pictures, unreadable, arrays;
  for (fs::path& file : is_folder ? files_under(path) : Paths{path}) {
    if (is_picture(file)) {
      pictures.push_back(std::move(file));
    } else if (is_other_picture(file)) {
      unreadable.push_back(std::move(file));
    } else if (is_array(file) || !is_folder) {
      arrays.push_back(std::move(file));
    }
  }
  if (!pictures.empty() && (preprocessing || arrays.empty()))
    return open_pictures(std::move(pictures), preprocessing, std::move(unreadable));
  if (arrays.empty() && !unreadable.empty())
    refuse(fmt::format("picture {} is neither a JPEG nor a PNG file", quote(unreadable[0].string())),
           "convert the pictures to PNG");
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
