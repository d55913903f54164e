// Decides what kind of data a path holds.
#include <algorithm>
#include <cctype>
#include <fstream>
#include <set>

#include "base/check.h"
#include "base/text.h"
#include "data/npy.h"
#include "data/sources.h"
#include "data/zip_reader.h"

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
                  {".arw", ".avif", ".bmp", ".cr2", ".cr3", ".dcm", ".dng", ".exr", ".gif",  ".heic", ".heif",
                   ".jp2", ".jxl",  ".nef", ".pgm", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"});
}

bool is_array(const fs::path& path) { return is_among(extension_of(path), {".npy", ".npz"}); }

enum class FileContent { kPicture, kArray, kArchive, kUnknown };

FileContent content_of(const fs::path& path) {
  // Reading would take the bytes out of a pipe, or wait for them.
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return FileContent::kUnknown;
  std::string start(kNpyMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (start.starts_with("\xff\xd8\xff") || start.starts_with("\x89PNG")) return FileContent::kPicture;
  if (start.starts_with("PK\3\4")) return FileContent::kArchive;
  return start == kNpyMagic ? FileContent::kArray : FileContent::kUnknown;
}

struct DataFiles {
  Paths pictures, skipped_pictures, arrays;
};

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

// Pictures that were saved from the web may have no extension. One under another name, such as a.jpg.bak, may
// be a sample or a copy of one, so it is left out and the user is told.
DataFiles data_in_folder(const fs::path& folder) {
  DataFiles found;
  for (fs::path& file : files_under(folder)) {
    if (is_picture(file)) {
      found.pictures.push_back(std::move(file));
    } else if (is_array(file)) {
      found.arrays.push_back(std::move(file));
    } else if (is_other_picture(file)) {
      found.skipped_pictures.push_back(file);
    } else if (content_of(file) == FileContent::kPicture) {
      (file.has_extension() ? found.skipped_pictures : found.pictures).push_back(file);
    }
  }
  return found;
}

// The user has named this very file, so its content counts for more than its extension.
DataFiles data_in_file(const fs::path& file) {
  const FileContent content = content_of(file);
  if (content == FileContent::kArchive) {
    const std::vector<ZipMember> members = zip_members(file);
    if (std::ranges::any_of(members, is_picture, &ZipMember::name) &&
        std::ranges::none_of(members, is_array, &ZipMember::name))
      refuse(fmt::format("{} is an archive of pictures", quote(file.string())),
             "unpack it, and name the folder");
  }
  const bool by_name = content == FileContent::kUnknown;
  if (content == FileContent::kPicture || (by_name && is_picture(file))) return {.pictures = {file}};
  if (by_name && is_other_picture(file)) return {.skipped_pictures = {file}};
  return {.arrays = {file}};
}

std::shared_ptr<DataSource> open_path(const fs::path& path,
                                      const std::optional<Preprocessing>& preprocessing) {
  if (!fs::exists(path))
    refuse(fmt::format("data {} does not exist", quote(path.string())),
           "name an .npz or .npy file, or a folder of those or of pictures");
  if (fs::is_fifo(path))
    refuse(fmt::format("data {} is a pipe, and Octavo needs to seek in it", quote(path.string())),
           "save it as a file first");
  auto [pictures, skipped, arrays] = fs::is_directory(path) ? data_in_folder(path) : data_in_file(path);
  if (!pictures.empty() && (preprocessing || arrays.empty()))
    return open_pictures(std::move(pictures), preprocessing, skipped);
  if (arrays.empty() && !skipped.empty())
    refuse(
        fmt::format("picture {} is neither a .jpg nor a .png file", quote(skipped[0].string())),
        is_other_picture(skipped[0]) ? "convert the pictures to PNG" : "give the pictures those extensions");
  if (arrays.empty())
    refuse(fmt::format("folder {} has no .npz, .npy, JPEG or PNG file", quote(path.string())),
           "name the folder that holds the samples");
  if (preprocessing)
    refuse(fmt::format("{} holds no JPEG or PNG file, and preprocessing is only for pictures",
                       quote(path.string())),
           "name a folder of pictures; for arrays, leave out --preprocess, --mean, --std and --bgr");
  return open_arrays(std::move(arrays));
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
