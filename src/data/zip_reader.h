// The members of a zip archive, stored or deflated. Debian 12's minizip writes our archives but cannot read
// these: it fails on the 64-bit sizes that NumPy uses from 2 GB on.
#pragma once

#include <vector>

#include "data/streams.h"

namespace octavo {

struct ZipMember {
  std::string name;
  bool deflated = false;
  uint32_t checksum = 0;
  uint64_t size = 0, stored_size = 0, header_offset = 0;
};

std::vector<ZipMember> zip_members(const std::filesystem::path& archive);

// The checksum is compared when the last byte has been read.
std::unique_ptr<Stream> open_zip_member(const std::filesystem::path& archive, const ZipMember& member);

}  // namespace octavo
