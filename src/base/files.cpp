#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

struct Unmap {
  size_t size;

  void operator()(void* mapped) const { munmap(mapped, size); }
};

constexpr std::string_view kPartPrefix = ".octavo-", kPartSuffix = ".part";

std::string last_error() { return std::generic_category().message(errno); }

std::filesystem::path path_of_descriptor(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

std::filesystem::path unused_name_in(const std::filesystem::path& folder) {
  static std::atomic<int> counter = 0;
  return folder / fmt::format("{}{}-{}{}", kPartPrefix, getpid(), counter++, kPartSuffix);
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

// A device such as /dev/null, or a pipe. A rename would replace it, so the finished file is copied into it.
bool is_stream(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_character_file(path, ignored) || std::filesystem::is_fifo(path, ignored);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

// A writer holds a lock on its file for as long as it lives, so one that can be locked was left by a kill.
void remove_leftovers(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(kPartPrefix) || !name.ends_with(kPartSuffix)) continue;
    const Descriptor file{open(entry->path().c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    if (file.number >= 0 && flock(file.number, LOCK_EX | LOCK_NB) == 0) unlink(entry->path().c_str());
  }
}

}  // namespace

Blob make_blob(std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

Blob read_file(const std::filesystem::path& path, std::string_view what) {
  const auto fail = [&](const std::string& reason) {
    refuse(fmt::format("cannot read the {} {}: {}", what, quote(path.string()), reason),
           "check the path and its permissions");
  };
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail(last_error());
  if (S_ISDIR(status.st_mode)) fail("it is a folder");
  if (S_ISFIFO(status.st_mode)) {
    std::string bytes, piece(1 << 16, 0);
    for (ssize_t count = 0; (count = read(file.number, piece.data(), piece.size())) != 0;) {
      if (count < 0 && errno != EINTR) fail(last_error());
      if (count > 0) bytes.append(piece, 0, count);
    }
    return make_blob(std::move(bytes));
  }
  const size_t size = status.st_size;
  if (size == 0) return make_blob({});
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail(last_error());
  return {{static_cast<const char*>(address), size}, std::shared_ptr<void>(address, Unmap{size})};
}

void release_pages(const Blob& blob) {
  if (const Unmap* mapping = std::get_deleter<Unmap>(blob.owner))
    madvise(const_cast<void*>(blob.owner.get()), mapping->size, MADV_DONTNEED);
}

FileWriter::FileWriter(std::filesystem::path path, std::string_view what)
    : path_(std::move(path)), what_(what) {
  const auto reject = [&](const std::string& reason, const char* remedy) {
    refuse(fmt::format("cannot write the {} {}: {}", what_, quote(path_.string()), reason), remedy);
  };
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path_, error);
  const bool replaces = std::filesystem::is_regular_file(status), streams = is_stream(path_);
  if (std::filesystem::exists(status) && !replaces && !streams)
    reject(std::filesystem::is_directory(status) ? "it is a folder" : "it is not a regular file",
           "give the name of a file");
  // A rename would replace a link, where the user meant what is behind it.
  if (replaces && std::filesystem::is_symlink(path_, error)) path_ = std::filesystem::canonical(path_);
  const std::filesystem::path folder =
      streams ? std::filesystem::temp_directory_path(error) : path_.parent_path() / ".";
  remove_leftovers(folder);

  // A file with no name vanishes with the process, however that ends. Not every file system has them.
  descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  temporary_ = path_of_descriptor(descriptor_);
  if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  // Until a file with a name is locked, another writer may take it for a leftover.
  while (descriptor_ < 0 || access(temporary_.c_str(), F_OK) != 0) {
    if (descriptor_ >= 0) close(descriptor_);
    temporary_ = unused_name_in(folder);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ >= 0) {
      flock(descriptor_, LOCK_EX);
    } else if (errno == ENOSPC || errno == EDQUOT) {
      fail();
    } else if (errno != EEXIST) {
      reject(last_error(), "check that its folder exists and may be written");
    }
  }
  // Whoever could not read the old file must not read the new one. Our own libraries open it again.
  if (replaces) fchmod(descriptor_, (static_cast<mode_t>(status.permissions()) & 0777) | S_IRUSR | S_IWUSR);
}

FileWriter::~FileWriter() {
  if (descriptor_ < 0) return;
  if (temporary_ != path_of_descriptor(descriptor_)) unlink(temporary_.c_str());
  close(descriptor_);
}

void FileWriter::write(std::string_view bytes) {
  if (!write_all(descriptor_, bytes)) fail();
}

void FileWriter::commit() {
  if (is_stream(path_)) {
    const Blob finished = read_file(temporary_, what_);
    const Descriptor stream{open(path_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC)};
    if (stream.number < 0 || !write_all(stream.number, finished.bytes)) fail();
    return;
  }
  if (fsync(descriptor_) != 0) fail();
  // Only rename replaces a file in one step, and it needs a name to move.
  while (temporary_ == path_of_descriptor(descriptor_)) {
    const std::filesystem::path name = unused_name_in(path_.parent_path());
    if (linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      temporary_ = name;
    } else if (errno != EEXIST) {
      fail();
    }
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  close(descriptor_);
  descriptor_ = -1;
}

void FileWriter::fail() const {
  throw Error(fmt::format("cannot write the {} {}: {}", what_, quote(path_.string()), last_error()),
              "make room, or write elsewhere; any earlier file of that name is unchanged");
}

void write_file(const std::filesystem::path& path, std::string_view bytes, std::string_view what) {
  FileWriter writer(path, what);
  writer.write(bytes);
  writer.commit();
}

std::string content_hash(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace octavo
