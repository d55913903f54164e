// Bytes that are read from first to last.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>

namespace octavo {

class Stream {
 public:
  virtual ~Stream() = default;
  virtual uint64_t size() const = 0;
  // Refuses bytes that are missing or damaged.
  virtual void read(void* destination, size_t bytes) = 0;
  virtual void rewind() = 0;
};

// Not mapped, because pages that have been read would count as the process's memory. Copies share one
// descriptor, since an archive may have more members than a process may open files, and each has its own
// place.
class FileStream : public Stream {
 public:
  explicit FileStream(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const override { return size_; }
  void read(void* destination, size_t bytes) override;
  void rewind() override { seek(0); }

  void seek(uint64_t offset);
  std::string read_at(uint64_t offset, uint64_t bytes);
  // Refuses the file as damaged unless `sound`.
  void require(bool sound) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<std::FILE> file_;
  uint64_t size_ = 0, place_ = 0;
};

}  // namespace octavo
