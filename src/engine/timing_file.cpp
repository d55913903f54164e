#include "engine/timing_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "engine/container.h"

namespace octavo {
namespace {

constexpr FileKind kTimings{.magic = "OCTAVO-T",
                            .version = 1,
                            .sections = 1,
                            .what = "timing cache",
                            .remedy = "name a new file for the timing cache"};

// The lock is on the folder because the file itself is replaced. Where locks do not work, the worst outcome
// is that one build's timings are lost.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& file) {
    std::error_code ignored;
    const std::filesystem::path real =
        std::filesystem::weakly_canonical(std::filesystem::absolute(file), ignored);
    descriptor_ = open(real.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  int descriptor_;
};

}  // namespace

TimingCache read_timing_file(const std::filesystem::path& path, const Observer& observer) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return {};
  const Blob file = read_file(path, kTimings.what);
  if (file.bytes.empty()) return {};
  try {
    return decode_table(read_container(file, kTimings, path.string())[0].bytes);
  } catch (const InputError& error) {
    if (!kTimings.magic.starts_with(file.bytes.substr(0, kTimings.magic.size()))) throw;
    warn(observer, error.cause() + "; starting it afresh");
    return {};
  }
}

void extend_timing_file(const std::filesystem::path& path, const TimingCache& cache,
                        const Observer& observer) {
  namespace fs = std::filesystem;
  try {
    // A rename asks only the folder, and would replace a file that its owner has frozen.
    constexpr fs::perms kWritable = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
    if (std::error_code ignored; (fs::status(path, ignored).permissions() & kWritable) == fs::perms::none)
      throw Error(fmt::format("the timing cache {} is read-only", quote(path.string())));
    const FolderLock lock(path);
    TimingCache merged = cache;
    merged.merge(read_timing_file(path));
    write_container(path, kTimings, {encode_table(merged)});
  } catch (const Error& error) {
    warn(observer, error.cause() + "; the timings are kept only in the engine");
  }
}

}  // namespace octavo
