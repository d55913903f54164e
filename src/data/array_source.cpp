#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"
#include "data/names.h"
#include "data/npy.h"
#include "data/sources.h"
#include "data/zip_reader.h"

namespace octavo {
namespace {

using Inputs = std::optional<std::vector<ExpectedInput>>;

bool is_archive(const std::filesystem::path& path) {
  FileStream file(path);
  const std::string start = file.read_at(0, std::min<uint64_t>(file.size(), kNpyMagic.size()));
  if (start != kNpyMagic && !start.starts_with("PK"))
    refuse(fmt::format("data file {} is neither an .npy nor an .npz file", quote(path.string())),
           "save the inputs with numpy.savez, or give a folder of JPEG or PNG pictures");
  return start != kNpyMagic;
}

// A zip tool puts the name of the folder that it packed before each member's. Inputs may have slashes of
// their own, so that is dropped only where it leaves one array for an input that had none.
std::vector<std::string> array_names(const std::vector<ZipMember>& members, const Inputs& inputs) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const ZipMember& member : members) names.push_back(member.name.substr(0, member.name.rfind(".npy")));
  if (!inputs) return names;
  const std::set<std::string> present(names.begin(), names.end());
  for (const ExpectedInput& input : *inputs) {
    const auto in_folder = [&](const std::string& name) {
      return name.ends_with("/" + input.tensor.name) &&
             std::ranges::none_of(*inputs,
                                  [&](const ExpectedInput& other) { return other.tensor.name == name; });
    };
    if (!present.contains(input.tensor.name) && std::ranges::count_if(names, in_folder) == 1)
      *std::ranges::find_if(names, in_folder) = input.tensor.name;
  }
  return names;
}

// The arrays of one file that the model wants, or all of them if there is no model.
class ArrayFile {
 public:
  ArrayFile(const std::filesystem::path& path, const Inputs& inputs) {
    const std::string origin = quote(path.string());
    const bool archive = is_archive(path);
    const std::vector<ZipMember> members = archive ? zip_members(path) : std::vector<ZipMember>(1);
    if (!members.empty() && members[0].name.ends_with("/data.pkl"))
      refuse(fmt::format("data file {} was written by torch.save", origin),
             "save tensor.numpy() with numpy.save or numpy.savez");
    const std::vector<std::string> names = array_names(members, inputs);
    const std::vector<std::string> wanted = inputs ? arrays_for_inputs(names, *inputs, origin) : names;
    const FileStream file(path);
    std::map<std::string_view, size_t> places;
    for (size_t i = 0; i < names.size(); ++i) places.emplace(names[i], i);
    for (size_t i = 0; i < wanted.size(); ++i) {
      const ZipMember& member = members[places.at(wanted[i])];
      NpyReader reader = archive
                             ? NpyReader(open_zip_member(file, member), quote(wanted[i]) + " in " + origin)
                             : NpyReader(std::make_unique<FileStream>(file), origin);
      arrays_.push_back({wanted[i], std::move(reader), !inputs || (*inputs)[i].has_samples,
                         inputs ? (*inputs)[i].tensor.shape.size() : 0, member.deflated});
    }
    rows_ = shared_rows();
    for (const Array& array : arrays_) check_unpacked_size(array, origin);
  }

  int64_t samples() const { return rows_.value_or(1); }
  bool ended() const { return ended_; }
  bool has_column_major_array() const {
    return std::ranges::any_of(arrays_, [](const Array& array) { return array.reader.is_column_major(); });
  }

  Batch read(size_t batch_bytes) {
    const int64_t rows = rows_.value_or(0);
    size_t row_bytes = 1;
    for (const Array& array : arrays_)
      if (array.has_samples && rows > 0) row_bytes += array.reader.bytes() / rows;
    const int64_t count = std::min(rows - done_, static_cast<int64_t>(batch_bytes / row_bytes) + 1);
    Batch batch;
    for (Array& array : arrays_) {
      const bool cut = rows_ && array.has_samples;
      if (!cut && !array.whole) array.whole = array.reader.read_all();
      batch[array.name] = cut ? array.reader.read_rows(count) : array.whole;
    }
    done_ += count;
    ended_ = done_ == rows;
    return batch;
  }

 private:
  struct Array {
    std::string name;
    NpyReader reader;
    bool has_samples;
    size_t least_rank;  // With fewer axes it is one sample that lacks its batch axis.
    bool compressed;
    Tensor whole;
  };

  void check_unpacked_size(const Array& array, const std::string& origin) const {
    const size_t bytes = array.reader.bytes() / (array.has_samples && rows_ > 0 ? *rows_ : 1);
    if (array.compressed && bytes > limits::kUnpackedBytes)
      refuse(fmt::format("one sample of {} in {} unpacks to {} bytes, and the limit is {}", quote(array.name),
                         origin, bytes, limits::kUnpackedBytes),
             "check the file, or save it with numpy.savez, which does not compress");
  }

  // Empty if the arrays cannot be cut alike.
  std::optional<int64_t> shared_rows() const {
    std::optional<int64_t> rows;
    for (const Array& array : arrays_) {
      if (!array.has_samples) continue;
      const Extents& shape = array.reader.shape();
      if (shape.empty() || shape.size() < array.least_rank || rows.value_or(shape[0]) != shape[0]) return {};
      rows = shape[0];
    }
    return rows;
  }

  std::vector<Array> arrays_;
  std::optional<int64_t> rows_;
  int64_t done_ = 0;
  bool ended_ = false;
};

class ArraySource : public DataSource {
 public:
  ArraySource(Paths files, size_t batch_bytes) : files_(std::move(files)), batch_bytes_(batch_bytes) {}

  // Reading every header now finds a wrong file before the long work starts.
  void expect(const std::vector<ExpectedInput>& inputs) override {
    inputs_ = inputs;
    samples_ = 0;
    for (const std::filesystem::path& path : files_) samples_ += ArrayFile(path, inputs_).samples();
  }

  std::optional<Batch> next() override {
    if (!file_ || file_->ended()) {
      if (opened_ == files_.size()) return {};
      file_ = std::make_unique<ArrayFile>(files_[opened_++], inputs_);
    }
    // Each batch of a column-major array takes a pass over all of it.
    constexpr size_t kSmallBatchBytes = 1 << 19;
    const bool small = reads_little_ && !file_->has_column_major_array();
    return file_->read(small ? kSmallBatchBytes : batch_bytes_);
  }

  void read_little() { reads_little_ = true; }

  int64_t samples() const override { return samples_; }
  std::string origin() const override { return quote(files_[opened_ > 0 ? opened_ - 1 : 0].string()); }

 private:
  Paths files_;
  size_t batch_bytes_;
  bool reads_little_ = false;
  Inputs inputs_;
  int64_t samples_ = 0;
  size_t opened_ = 0;
  std::unique_ptr<ArrayFile> file_;
};

}  // namespace

std::shared_ptr<DataSource> open_arrays(Paths files, size_t batch_bytes) {
  return std::make_shared<ArraySource>(std::move(files), batch_bytes);
}

void read_in_small_batches(DataSource& data) {
  if (auto* arrays = dynamic_cast<ArraySource*>(&data)) arrays->read_little();
}

}  // namespace octavo
