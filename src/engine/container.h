// The envelope of engine and timing-cache files: a magic word, a version, sections aligned to 64 bytes, and a
// checksum that covers them all. docs/engine-format.md gives the bytes.
#pragma once

#include <map>
#include <vector>

#include "base/files.h"

namespace octavo {

struct FileKind {
  std::string_view magic;  // 8 bytes
  uint32_t version;        // The one that is written, and the newest that is read.
  size_t sections;         // A file may have more, which a later release has added.
  const char* what;        // "engine"
  const char* remedy;      // For a file that is not of this kind, or is damaged.
};

size_t container_bytes(const std::vector<std::string_view>& sections);
void write_container(const std::filesystem::path& path, const FileKind& kind,
                     const std::vector<std::string_view>& sections);
std::string encode_container(const FileKind& kind, const std::vector<std::string_view>& sections);
// The sections lie in `file`. Refuses it if any byte has changed. `name` is for messages.
std::vector<Blob> read_container(const Blob& file, const FileKind& kind, const std::string& name);

// A section that holds pairs of byte strings.
using Table = std::map<std::string, std::string>;
std::string encode_table(const Table& table);
Table decode_table(std::string_view bytes);

}  // namespace octavo
