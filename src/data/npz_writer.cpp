// An archive's members follow one another, and each starts with its final shape. So the pieces of each array
// first collect in a file of their own beside the destination.
#include <minizip/zip.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/check.h"
#include "base/files.h"
#include "base/text.h"
#include "data/npy.h"
#include "octavo/data.h"

namespace octavo {
namespace {

constexpr const char* kWhat = "outputs";

struct GrowingArray {
  GrowingArray(const std::filesystem::path& beside, const Tensor& first)
      : dtype(first.dtype()), piece_shape(first.shape()), elements(beside, kWhat) {}

  void append(const std::string& name, const Tensor& piece) {
    if (piece.dtype() != dtype || piece.shape().size() != piece_shape.size() ||
        (piece.rank() > 0 &&
         !std::equal(piece_shape.begin() + 1, piece_shape.end(), piece.shape().begin() + 1)))
      refuse(fmt::format("output {} is {} {} for some samples and {} {} for others, which cannot be joined",
                         quote(name), name_of(dtype), shape_text(piece_shape), name_of(piece.dtype()),
                         shape_text(piece.shape())),
             "run samples of different shapes separately");
    elements.write({static_cast<const char*>(piece.data()), piece.bytes()});
    rows += piece.rank() > 0 ? piece.shape()[0] : 1;
  }

  // Several scalars make a vector.
  Extents shape() const {
    if (piece_shape.empty()) return rows == 1 ? Extents{} : Extents{rows};
    Extents whole = piece_shape;
    whole[0] = rows;
    return whole;
  }

  DType dtype;
  Extents piece_shape;
  FileWriter elements;  // Never committed.
  int64_t rows = 0;
};

bool add_member(zipFile zip, const std::string& name, const GrowingArray& array) {
  constexpr unsigned long kUtf8Name = 1 << 11;
  constexpr uint64_t kBlockBytes = 1 << 20, kZip32Limit = 0xf0000000;
  FileStream elements(array.elements.temporary_path());
  const bool is_utf8 = printable(name) == name;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  if (zipOpenNewFileInZip4_64(zip, (name + ".npy").c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                              /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, is_utf8 ? kUtf8Name : 0,
                              elements.size() > kZip32Limit) != ZIP_OK)
    return false;
  std::string block = npy_header(array.dtype, array.shape());
  for (uint64_t left = elements.size(); !block.empty(); left -= block.size()) {
    if (zipWriteInFileInZip(zip, block.data(), block.size()) != ZIP_OK) return false;
    block.resize(std::min(left, kBlockBytes));
    elements.read(block.data(), block.size());
  }
  return zipCloseFileInZip(zip) == ZIP_OK;
}

}  // namespace

struct NpzWriter::State {
  explicit State(const std::filesystem::path& destination) : path(destination), archive(destination, kWhat) {}

  std::filesystem::path path;
  FileWriter archive;
  std::map<std::string, GrowingArray> arrays;
};

NpzWriter::NpzWriter(const std::filesystem::path& path) : state_(std::make_unique<State>(path)) {}

NpzWriter::~NpzWriter() = default;

void NpzWriter::append(const Batch& piece) {
  for (const auto& [name, array] : piece)
    state_->arrays.try_emplace(name, state_->path, array).first->second.append(name, array);
}

void NpzWriter::commit() {
  const auto close = [](zipFile zip) { return zipClose(zip, nullptr); };
  std::unique_ptr<void, decltype(close)> zip(zipOpen64(state_->archive.temporary_path().c_str(), 0));
  const bool written = zip && std::ranges::all_of(state_->arrays, [&](const auto& entry) {
                         return add_member(zip.get(), entry.first, entry.second);
                       });
  if (!written || close(zip.release()) != ZIP_OK)
    throw Error(fmt::format("cannot write the {} {}: {}", kWhat, quote(state_->path.string()),
                            std::generic_category().message(errno)),
                "make room, or write elsewhere; any earlier file of that name is unchanged");
  state_->archive.commit();
}

}  // namespace octavo
