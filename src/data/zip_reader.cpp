// The records and their offsets are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "data/zip_reader.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr uint64_t kSeeZip64 = 0xffffffff;

struct Record {
  uint64_t number(size_t offset, size_t width) const {
    file.require(offset + width <= bytes.size());
    uint64_t value = 0;
    std::memcpy(&value, bytes.data() + offset, width);
    return value;
  }

  const FileStream& file;
  std::string_view bytes;
};

// The archive ends with a record that points to its directory, and with a comment of up to 64 KB.
std::string read_directory(FileStream& file) {
  constexpr size_t kEndBytes = 22, kLocatorBytes = 20, kEnd64Bytes = 56;
  const uint64_t tail_bytes = std::min<uint64_t>(file.size(), kLocatorBytes + kEndBytes + 0xffff);
  file.require(tail_bytes >= kEndBytes);
  const std::string bytes = file.read_at(file.size() - tail_bytes, tail_bytes);
  const size_t end = bytes.rfind("PK\5\6", tail_bytes - kEndBytes);
  file.require(end != std::string::npos);
  const Record tail{file, bytes};
  if (end < kLocatorBytes || bytes.compare(end - kLocatorBytes, 4, "PK\6\7") != 0)
    return file.read_at(tail.number(end + 16, 4), tail.number(end + 12, 4));
  const std::string wide = file.read_at(tail.number(end - kLocatorBytes + 8, 8), kEnd64Bytes);
  return file.read_at(Record{file, wide}.number(48, 8), Record{file, wide}.number(40, 8));
}

// Field 1 holds, in this order, those of the three numbers that did not fit.
void read_zip64_field(const Record& fields, ZipMember& member) {
  for (size_t at = 0; at + 4 <= fields.bytes.size(); at += 4 + fields.number(at + 2, 2)) {
    if (fields.number(at, 2) != 1) continue;
    size_t next = at + 4;
    for (uint64_t* number : {&member.size, &member.stored_size, &member.header_offset}) {
      if (*number != kSeeZip64) continue;
      *number = fields.number(next, 8);
      next += 8;
    }
  }
}

class MemberStream : public Stream {
 public:
  MemberStream(FileStream archive, ZipMember member) : file_(std::move(archive)), member_(std::move(member)) {
    constexpr uint64_t kHeaderBytes = 30, kBestRatio = 1032;  // No deflated data grows by more.
    file_.require(member_.stored_size <= file_.size() &&
                  member_.size <= member_.stored_size * (member_.deflated ? kBestRatio : 1));
    const std::string bytes = file_.read_at(member_.header_offset, kHeaderBytes);
    const Record header{file_, bytes};
    start_ = member_.header_offset + kHeaderBytes + header.number(26, 2) + header.number(28, 2);
    file_.seek(start_);
    if (inflateInit2(&inflater_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  MemberStream(const MemberStream&) = delete;
  MemberStream& operator=(const MemberStream&) = delete;
  ~MemberStream() override { inflateEnd(&inflater_); }

  uint64_t size() const override { return member_.size; }

  void read(void* destination, size_t bytes) override {
    if (bytes == 0) return;
    file_.require(bytes <= member_.size - given_);
    if (member_.deflated)
      inflate_into(static_cast<Bytef*>(destination), bytes);
    else
      file_.read(destination, bytes);
    checksum_ = crc32_z(checksum_, static_cast<const Bytef*>(destination), bytes);
    given_ += bytes;
    file_.require(given_ < member_.size || checksum_ == member_.checksum);
  }

  void rewind() override {
    file_.seek(start_);
    inflateReset(&inflater_);
    inflater_.avail_in = 0;
    given_ = consumed_ = checksum_ = 0;
  }

 private:
  void inflate_into(Bytef* destination, size_t bytes) {
    constexpr uint64_t kInputBytes = 1 << 16, kLargestStep = 1 << 30;
    inflater_.next_out = destination;
    while (const size_t wanted = destination + bytes - inflater_.next_out) {
      if (inflater_.avail_in == 0) {
        input_.resize(std::min(kInputBytes, member_.stored_size - consumed_));
        file_.read(input_.data(), input_.size());
        consumed_ += input_.size();
        inflater_.next_in = input_.data();
        inflater_.avail_in = input_.size();
      }
      inflater_.avail_out = std::min<uint64_t>(wanted, kLargestStep);
      const int status = inflate(&inflater_, Z_NO_FLUSH);
      file_.require(status == Z_OK || (status == Z_STREAM_END && inflater_.next_out == destination + bytes));
    }
  }

  FileStream file_;
  ZipMember member_;
  z_stream inflater_{};
  std::vector<Bytef> input_;
  uint64_t start_ = 0, given_ = 0, consumed_ = 0, checksum_ = 0;
};

}  // namespace

std::vector<ZipMember> zip_members(const std::filesystem::path& archive) {
  constexpr size_t kEntryBytes = 46, kEncrypted = 1;
  FileStream file(archive);
  const std::string directory = read_directory(file);
  std::vector<ZipMember> members;
  std::map<std::string, size_t> places;
  for (std::string_view rest = directory; !rest.empty();) {
    const Record entry{file, rest};
    const size_t name_bytes = entry.number(28, 2), field_bytes = entry.number(30, 2);
    const size_t bytes = kEntryBytes + name_bytes + field_bytes + entry.number(32, 2);
    const uint64_t method = entry.number(10, 2);
    file.require(rest.starts_with("PK\1\2") && bytes <= rest.size());
    ZipMember member{
        .name = std::string(rest.substr(kEntryBytes, name_bytes)),
        .deflated = method == Z_DEFLATED,
        .readable = (method == 0 || method == Z_DEFLATED) && (entry.number(8, 2) & kEncrypted) == 0,
        .checksum = static_cast<uint32_t>(entry.number(16, 4)),
        .size = entry.number(24, 4),
        .stored_size = entry.number(20, 4),
        .header_offset = entry.number(42, 4)};
    read_zip64_field({file, rest.substr(kEntryBytes + name_bytes, field_bytes)}, member);
    rest.remove_prefix(bytes);
    if (member.name.ends_with('/') || member.name.starts_with("__MACOSX/") ||
        member.name.ends_with(".DS_Store"))
      continue;
    const auto [place, added] = places.emplace(member.name, members.size());
    (added ? members.emplace_back() : members[place->second]) = std::move(member);
  }
  return members;
}

std::unique_ptr<Stream> open_zip_member(const FileStream& archive, const ZipMember& member) {
  if (!member.readable)
    refuse(fmt::format("{} in {} is encrypted, or compressed with another method than deflate",
                       quote(member.name), quote(archive.path().string())),
           "save it with numpy.savez or numpy.savez_compressed");
  return std::make_unique<MemberStream>(archive, member);
}

}  // namespace octavo
