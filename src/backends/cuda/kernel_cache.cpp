#include "backends/cuda/kernel_cache.h"

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>
#include <utility>

#include "base/check.h"
#include "base/files.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

std::filesystem::path cache_folder() {
  const auto named_by = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (const auto given = named_by("OCTAVO_CACHE_DIR"); !given.empty()) return given / "kernels";
  if (const auto xdg = named_by("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "octavo/kernels";
  if (const auto home = named_by("HOME"); home.is_absolute()) return home / ".cache/octavo/kernels";
  return {};
}

// Keeps the latest, and returns the one before.
std::string exchange_trouble(std::string latest) {
  static std::mutex mutex;
  static std::string trouble;
  const std::lock_guard lock(mutex);
  return std::exchange(trouble, std::move(latest));
}

// An entry is a checksum, then the code. The checksum covers the entry's name too, so a misplaced one fails.
std::string entry_checksum(const std::filesystem::path& entry, std::string_view cubin) {
  return content_hash(entry.filename().string() + content_hash(cubin));
}

std::optional<std::string> read_entry(const std::filesystem::path& entry) {
  constexpr size_t kChecksumBytes = 32;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(entry, ignored)) return {};
  try {
    const Blob file = read_file(entry, "cached kernel");
    if (file.bytes.size() > kChecksumBytes) {
      const std::string_view cubin = file.bytes.substr(kChecksumBytes);
      if (file.bytes.starts_with(entry_checksum(entry, cubin))) return std::string(cubin);
    }
    exchange_trouble(fmt::format("the kernel cache {} had damaged entries, which were compiled again",
                                 quote(entry.parent_path().string())));
  } catch (const Error& error) {
    exchange_trouble(error.cause() + "; it was compiled again");
  }
  return {};
}

void write_entry(const std::filesystem::path& entry, const std::string& cubin) {
  std::error_code ignored;
  std::filesystem::create_directories(entry.parent_path(), ignored);
  try {
    write_file(entry, entry_checksum(entry, cubin) + cubin, "cached kernel");
  } catch (const Error& error) {
    exchange_trouble(error.cause() +
                     "; each build compiles it again until OCTAVO_CACHE_DIR names a folder that can be "
                     "written");
  }
}

}  // namespace

std::string cached_kernel(const std::string& name, const std::function<std::string()>& compile) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return compile();
  if (std::optional<std::string> cached = read_entry(folder / name)) return std::move(*cached);
  std::string cubin = compile();
  write_entry(folder / name, cubin);
  return cubin;
}

void warn_of_kernel_cache(const Observer& observer) {
  if (const std::string trouble = exchange_trouble({}); !trouble.empty()) warn(observer, trouble);
}

}  // namespace octavo::cuda
