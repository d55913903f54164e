#include "data/streams.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <cstdio>
#include <system_error>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

[[noreturn]] void damaged(const std::filesystem::path& path) {
  refuse(fmt::format("data file {} is cut short or damaged", quote(path.string())),
         "save it again with numpy.save or numpy.savez");
}

class FileStream : public Stream {
 public:
  explicit FileStream(std::filesystem::path path)
      : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), &std::fclose) {
    std::error_code error(file_ ? 0 : errno, std::generic_category());
    if (file_) size_ = std::filesystem::file_size(path_, error);
    if (error)
      refuse(fmt::format("cannot read data file {}: {}", quote(path_.string()), error.message()),
             "check the path and its permissions");
  }

  uint64_t size() const override { return size_; }

  void read(void* destination, size_t bytes) override {
    if (bytes > 0 && std::fread(destination, 1, bytes, file_.get()) != bytes) damaged(path_);
  }

  void rewind() override {
    if (std::fseek(file_.get(), 0, SEEK_SET) != 0) damaged(path_);
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  uint64_t size_ = 0;
};

// Stands at one member of an archive, starting with the first.
class ZipCursor {
 public:
  explicit ZipCursor(std::filesystem::path archive)
      : path(std::move(archive)), zip_(unzOpen64(path.c_str()), &unzClose) {
    if (!zip_) damaged(path);
  }

  unzFile handle() const { return zip_.get(); }

  bool advance() const {
    const int status = unzGoToNextFile(handle());
    if (status != UNZ_OK && status != UNZ_END_OF_LIST_OF_FILE) damaged(path);
    return status == UNZ_OK;
  }

  unz_file_info64 info(std::string& name) const {
    unz_file_info64 info;
    if (unzGetCurrentFileInfo64(handle(), &info, name.data(), name.size(), nullptr, 0, nullptr, 0) != UNZ_OK)
      damaged(path);
    name.resize(info.size_filename);
    return info;
  }

  std::filesystem::path path;

 private:
  std::unique_ptr<void, int (*)(unzFile)> zip_;
};

class ZipStream : public Stream {
 public:
  ZipStream(const std::filesystem::path& archive, size_t index) : cursor_(archive) {
    for (size_t i = 0; i < index; ++i)
      if (!cursor_.advance()) damaged(archive);
    std::string name;
    size_ = cursor_.info(name).uncompressed_size;
    // Deflate shrinks by at most 1032 times, so a larger size is false, and must not be allocated.
    if (size_ / 1032 > std::filesystem::file_size(archive)) damaged(archive);
    ZipStream::rewind();
  }

  uint64_t size() const override { return size_; }

  void read(void* destination, size_t bytes) override {
    constexpr size_t kLargestRead = 1 << 30;
    for (size_t done = 0; done < bytes;) {
      const int count = unzReadCurrentFile(cursor_.handle(), static_cast<char*>(destination) + done,
                                           std::min(bytes - done, kLargestRead));
      if (count <= 0) damaged(cursor_.path);
      done += count;
    }
    position_ += bytes;
    // Closing is what compares the checksum.
    if (bytes > 0 && position_ == size_ && unzCloseCurrentFile(cursor_.handle()) != UNZ_OK)
      damaged(cursor_.path);
  }

  void rewind() override {
    if (unzOpenCurrentFile(cursor_.handle()) != UNZ_OK) damaged(cursor_.path);
    position_ = 0;
  }

 private:
  ZipCursor cursor_;
  uint64_t size_ = 0, position_ = 0;
};

}  // namespace

std::unique_ptr<Stream> open_file_stream(const std::filesystem::path& path) {
  return std::make_unique<FileStream>(path);
}

std::vector<std::string> zip_members(const std::filesystem::path& archive) {
  constexpr size_t kLongestName = 65535;
  const ZipCursor cursor(archive);
  std::vector<std::string> names;
  for (bool more = true; more; more = cursor.advance()) {
    std::string name(kLongestName, '\0');
    cursor.info(name);
    names.push_back(name);
  }
  return names;
}

std::unique_ptr<Stream> open_zip_stream(const std::filesystem::path& archive, size_t index) {
  return std::make_unique<ZipStream>(archive, index);
}

}  // namespace octavo
