#include "data/streams.h"

#include <system_error>

#include "base/check.h"
#include "base/text.h"

namespace octavo {

FileStream::FileStream(std::filesystem::path path) : path_(std::move(path)) {
  if (std::FILE* file = std::fopen(path_.c_str(), "rbe")) file_.reset(file, &std::fclose);
  std::error_code error(file_ ? 0 : errno, std::generic_category());
  if (file_) size_ = std::filesystem::file_size(path_, error);
  if (error)
    refuse(fmt::format("cannot read the data file {}: {}", quote(path_.string()), error.message()),
           "check the path and its permissions");
}

void FileStream::read(void* destination, size_t bytes) {
  const auto place = static_cast<long>(place_);
  require(std::ftell(file_.get()) == place || std::fseek(file_.get(), place, SEEK_SET) == 0);
  require(bytes == 0 || std::fread(destination, 1, bytes, file_.get()) == bytes);
  place_ += bytes;
}

void FileStream::seek(uint64_t offset) {
  require(offset <= size_);
  place_ = offset;
}

std::string FileStream::read_at(uint64_t offset, uint64_t bytes) {
  seek(offset);
  require(bytes <= size_ - offset);
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

void FileStream::require(bool sound) const {
  if (!sound)
    refuse(fmt::format("data file {} is cut short or damaged", quote(path_.string())),
           "save it again with numpy.save or numpy.savez");
}

}  // namespace octavo
