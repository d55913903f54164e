// The members of a zip archive, stored or deflated. Debian 12's minizip writes our archives but cannot read
// these: it fails on the 64-bit sizes that NumPy uses from 2 GB on.
#pragma once

#include <vector>

#include "data/streams.h"

namespace octavo {

struct ZipMember {
  std::string name;
  bool deflated = false, readable = true;  // It is not if it is encrypted, or compressed in another way.
  uint32_t checksum = 0;
  uint64_t size = 0, stored_size = 0, header_offset = 0;
};

// Without folders, and without what macOS adds. Of members with one name, the last counts, as in NumPy.
std::vector<ZipMember> zip_members(const std::filesystem::path& archive);

// The checksum is compared when the last byte has been read.
std::unique_ptr<Stream> open_zip_member(const FileStream& archive, const ZipMember& member);

}  // namespace octavo
