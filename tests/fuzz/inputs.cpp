#include <fstream>

#include "data/scratch_folder.h"
#include "engine/container.h"
#include "fuzz/targets.h"

namespace octavo::fuzz {

std::filesystem::path scratch_file(const std::string& name, std::string_view bytes) {
  static const ScratchFolder folder;
  std::filesystem::remove(folder / name);  // A file that is overwritten is flushed to the disk.
  std::ofstream(folder / name, std::ios::binary) << bytes;
  return folder / name;
}

std::vector<std::string_view> sections_in(std::string_view bytes) {
  std::vector<std::string_view> sections;
  for (size_t end = 0; (end = bytes.find(kSectionBreak)) != std::string_view::npos;) {
    sections.push_back(bytes.substr(0, end));
    bytes.remove_prefix(end + kSectionBreak.size());
  }
  sections.push_back(bytes);
  return sections;
}

std::string sealed(std::string_view bytes, std::string_view magic) {
  if (bytes.starts_with("OCT")) return std::string(bytes);
  return encode_container({.magic = magic, .version = 1}, sections_in(bytes));
}

}  // namespace octavo::fuzz
