// The bytes of a file, or of a member of a zip archive, from first to last.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

namespace octavo {

class Stream {
 public:
  virtual ~Stream() = default;
  virtual uint64_t size() const = 0;
  // Refuses bytes that are missing or damaged.
  virtual void read(void* destination, size_t bytes) = 0;
  virtual void rewind() = 0;
};

std::unique_ptr<Stream> open_file_stream(const std::filesystem::path& path);

std::vector<std::string> zip_members(const std::filesystem::path& archive);
// `index` counts as in zip_members().
std::unique_ptr<Stream> open_zip_stream(const std::filesystem::path& archive, size_t index);

}  // namespace octavo
