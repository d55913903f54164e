#include "engine/container.h"

#include <bit>
#include <cstring>
#include <functional>

#include "base/arrays.h"
#include "base/text.h"

namespace octavo {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and weights are stored as they lie");

constexpr size_t kAlignment = 64;
constexpr size_t kFixedHeadBytes = 16;
constexpr size_t kChecksumBytes = 32;

size_t padded(size_t bytes) { return divide_up(static_cast<int64_t>(bytes), kAlignment) * kAlignment; }

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class Number>
Number number_at(std::string_view bytes, size_t offset) {
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

// A hash of hashes, so that the parts need not lie side by side.
std::string checksum(const std::vector<std::string_view>& parts) {
  std::string hashes;
  for (const std::string_view part : parts) hashes += content_hash(part);
  return content_hash(hashes);
}

std::string take_string(std::string_view& bytes) {
  constexpr size_t kPrefix = sizeof(uint64_t);
  if (bytes.size() < kPrefix || number_at<uint64_t>(bytes, 0) > bytes.size() - kPrefix)
    refuse("a table of tactics or kernels is malformed", "build the engine again");
  std::string text(bytes.substr(kPrefix, number_at<uint64_t>(bytes, 0)));
  bytes.remove_prefix(kPrefix + text.size());
  return text;
}

void emit(const FileKind& kind, const std::vector<std::string_view>& sections,
          const std::function<void(std::string_view)>& write) {
  std::string head(kind.magic);
  append_number(head, kind.version);
  append_number(head, static_cast<uint32_t>(sections.size()));
  for (const std::string_view section : sections) append_number(head, uint64_t{section.size()});
  std::vector<std::string_view> parts{head};
  parts.insert(parts.end(), sections.begin(), sections.end());

  for (const std::string_view part : parts) {
    write(part);
    write(std::string(padded(part.size()) - part.size(), '\0'));
  }
  write(checksum(parts));
}

}  // namespace

size_t container_bytes(const std::vector<std::string_view>& sections) {
  size_t bytes = padded(kFixedHeadBytes + sections.size() * sizeof(uint64_t)) + kChecksumBytes;
  for (const std::string_view section : sections) bytes += padded(section.size());
  return bytes;
}

void write_container(const std::filesystem::path& path, const FileKind& kind,
                     const std::vector<std::string_view>& sections) {
  FileWriter file(path, kind.what);
  emit(kind, sections, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

std::string encode_container(const FileKind& kind, const std::vector<std::string_view>& sections) {
  std::string whole;
  whole.reserve(container_bytes(sections));
  emit(kind, sections, [&](std::string_view bytes) { whole += bytes; });
  return whole;
}

std::vector<Blob> read_container(const Blob& file, const FileKind& kind, const std::string& name) {
  const auto reject = [&](std::string_view fault) {
    refuse(fmt::format("{} {} {}", kind.what, quote(name), fault), kind.remedy);
  };
  std::string_view rest = file.bytes;
  if (rest.empty()) reject("is empty");
  if (!kind.magic.starts_with(rest.substr(0, kind.magic.size())))
    reject(fmt::format("is not an Octavo {}", kind.what));
  if (rest.size() < kFixedHeadBytes) reject("is cut short");
  if (const auto version = number_at<uint32_t>(rest, 8); version > kind.version)
    refuse(fmt::format("{} {} has format {}, and this Octavo reads up to {}", kind.what, quote(name), version,
                       kind.version),
           fmt::format("use a later Octavo, or {}", kind.remedy));

  std::vector<std::string_view> parts;
  const auto take = [&](size_t bytes) {
    if (bytes > rest.size() || padded(bytes) > rest.size()) reject("is cut short or damaged");
    if (rest.substr(bytes, padded(bytes) - bytes).find_first_not_of('\0') != std::string_view::npos)
      reject("is damaged");
    parts.push_back(rest.substr(0, bytes));
    rest.remove_prefix(padded(bytes));
  };
  const size_t count = number_at<uint32_t>(rest, 12);
  take(kFixedHeadBytes + count * sizeof(uint64_t));
  std::vector<Blob> sections;
  for (size_t i = 0; i < count; ++i) {
    take(number_at<uint64_t>(parts[0], kFixedHeadBytes + i * sizeof(uint64_t)));
    sections.push_back({parts.back(), file.owner});
  }
  if (rest.size() < kChecksumBytes) reject("is cut short");
  if (rest != checksum(parts)) reject("is damaged: its checksum does not match");
  if (count < kind.sections) reject("lacks a section");
  return sections;
}

std::string encode_table(const Table& table) {
  std::string bytes;
  for (const auto& [key, value] : table) {
    append_number(bytes, uint64_t{key.size()});
    bytes += key;
    append_number(bytes, uint64_t{value.size()});
    bytes += value;
  }
  return bytes;
}

Table decode_table(std::string_view bytes) {
  Table table;
  while (!bytes.empty()) {
    const std::string key = take_string(bytes);
    table[key] = take_string(bytes);
  }
  return table;
}

}  // namespace octavo
