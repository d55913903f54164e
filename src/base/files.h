// Whole files: mapped when read, and replaced in one step when written.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace octavo {

// Bytes, and what keeps them alive.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

Blob make_blob(std::string bytes);

// `what` names the file's role in messages: "model", "engine".
Blob read_file(const std::filesystem::path& path, std::string_view what);
// Stops a mapped file's pages from counting towards this process's memory. They come back if they are read.
void release_pages(const Blob& blob);

// Written beside its destination and renamed in by commit(). Until then the old file is untouched.
class FileWriter {
 public:
  FileWriter(std::filesystem::path path, std::string_view what);
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();

  void write(std::string_view bytes);
  // For libraries that open the file themselves.
  const std::filesystem::path& temporary_path() const { return temporary_; }
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_, temporary_;
  std::string what_;
  int descriptor_ = -1;
};

void write_file(const std::filesystem::path& path, std::string_view bytes, std::string_view what);

// 32 hexadecimal digits of XXH3.
std::string content_hash(std::string_view bytes);

}  // namespace octavo
