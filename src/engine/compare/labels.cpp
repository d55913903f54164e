// Files of class numbers.
#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/files.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "data/npy.h"
#include "data/zip_reader.h"
#include "octavo/compare.h"

namespace octavo {
namespace {

constexpr const char* kLabelForms =
    "give an .npy file of whole numbers, an .npz file with such an array named labels, or a text file with "
    "one class number on each line";

// numpy.savetxt writes 3 as 3.000000000000000000e+00.
bool is_class_number(double value) { return std::abs(value) < 0x1p53 && value == std::floor(value); }

std::vector<int64_t> labels_in_array(std::unique_ptr<Stream> stream) {
  const Tensor array = NpyReader(std::move(stream), "it").read_all();
  const Tensor reals = cast(array, DType::kFloat64);
  if ((array.rank() > 0 && array.size() != array.shape()[0]) ||
      !std::ranges::all_of(reals.values<double>(), is_class_number))
    refuse(fmt::format("they are {} of shape {}", name_of(array.dtype()), shape_text(array.shape())),
           kLabelForms);
  return to_integers(cast(reals, DType::kInt64));
}

std::vector<int64_t> labels_in_archive(const std::filesystem::path& path) {
  const std::vector<ZipMember> members = zip_members(path);
  const auto found =
      members.size() == 1 ? members.begin() : std::ranges::find(members, "labels.npy", &ZipMember::name);
  if (found == members.end()) refuse("it has no array named 'labels'", kLabelForms);
  return labels_in_array(open_zip_member(FileStream(path), *found));
}

std::vector<int64_t> labels_in_text(std::string_view text) {
  constexpr std::string_view kSeparators = " \t,;\"[]";  // Those of a table, and of a list in JSON.
  constexpr size_t kShown = 20;
  std::vector<int64_t> labels;
  for (const auto& [number, line] : filled_lines(text)) {
    for (size_t end = 0, start = 0; (start = line.find_first_not_of(kSeparators, end)) != line.npos;) {
      end = line.find_first_of(kSeparators, start);
      const std::string_view word = line.substr(start, end - start);
      const double value = parse_number(word).value_or(NAN);
      if (!is_class_number(value))
        refuse(fmt::format("line {} has {} where a class number should be", number,
                           quote(word.substr(0, kShown))),
               kLabelForms);
      labels.push_back(static_cast<int64_t>(value));
    }
  }
  return labels;
}

}  // namespace

std::vector<int64_t> read_labels(const std::filesystem::path& path) {
  const Blob file = read_file(path, "labels file");
  try {
    if (file.bytes.starts_with(kNpyMagic)) return labels_in_array(std::make_unique<FileStream>(path));
    return file.bytes.starts_with("PK\3\4") ? labels_in_archive(path)
                                            : labels_in_text(decode_text(file.bytes));
  } catch (const InputError& error) {
    refuse(fmt::format("cannot read the labels in {}: {}", quote(path.string()), error.cause()),
           error.remedy());
  }
}

}  // namespace octavo
