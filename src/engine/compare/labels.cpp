// Files of class numbers.
#include <charconv>

#include "base/arrays.h"
#include "base/files.h"
#include "base/text.h"
#include "data/npy.h"
#include "octavo/compare.h"

namespace octavo {
namespace {

constexpr const char* kRemedy =
    "give an .npy file of integers, or a text file with one class number on each line";

std::vector<int64_t> read_array(const std::filesystem::path& path) {
  const std::string name = quote(path.string());
  const Tensor array = NpyReader(std::make_unique<FileStream>(path), name).read_all();
  if (is_float(array.dtype()) || (array.rank() > 0 && array.size() != array.shape()[0]))
    refuse(fmt::format("the labels in {} are {} of shape {}", name, name_of(array.dtype()),
                       shape_text(array.shape())),
           kRemedy);
  return to_integers(array);
}

}  // namespace

std::vector<int64_t> read_labels(const std::filesystem::path& path) {
  constexpr std::string_view kBlanks = " \t\r\n,", kByteOrderMark = "\xef\xbb\xbf";
  constexpr size_t kShown = 20;
  const Blob file = read_file(path, "labels file");
  std::string_view text = file.bytes;
  if (text.starts_with(kNpyMagic)) return read_array(path);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::vector<int64_t> labels;
  for (size_t start = text.find_first_not_of(kBlanks); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(kBlanks, start);
    const std::string_view word = text.substr(start, end - start);
    const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), labels.emplace_back());
    if (error != std::errc() || rest != word.data() + word.size())
      refuse(fmt::format("{} has {} where a class number should be", quote(path.string()),
                         quote(word.substr(0, kShown))),
             kRemedy);
    start = text.find_first_not_of(kBlanks, end);
  }
  return labels;
}

}  // namespace octavo
