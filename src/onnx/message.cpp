#include "onnx/message.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"

namespace octavo {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's numbers are used as they lie in the file");

[[noreturn]] void broken() {
  refuse("it is cut short, damaged or not an ONNX model", "download or export the model again");
}

}  // namespace

Message::Message(std::string_view bytes) {
  using enum Field::Kind;
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    while (reader.next()) {
      if (fields_.size() == limits::kMessageFields)
        refuse(fmt::format("one of its messages is past the limit of {} fields", limits::kMessageFields),
               "store large tensors as raw_data");
      const uint32_t tag = reader.tag();
      if (reader.wire_type() == protozero::pbf_wire_type::varint) {
        fields_.push_back({tag, kInteger, reader.get_uint64()});
      } else if (reader.wire_type() == protozero::pbf_wire_type::fixed32) {
        fields_.push_back({tag, kFixed32, reader.get_fixed32()});
      } else if (reader.wire_type() == protozero::pbf_wire_type::fixed64) {
        fields_.push_back({tag, kFixed64, reader.get_fixed64()});
      } else {
        const protozero::data_view view = reader.get_view();
        fields_.push_back({tag, kBytes, 0, {view.data(), view.size()}});
      }
    }
  } catch (const protozero::exception&) {
    broken();
  }
}

bool Message::has(uint32_t tag) const {
  return std::ranges::any_of(fields_, [&](const Field& field) { return field.tag == tag; });
}

std::optional<std::string_view> Message::bytes(uint32_t tag) const {
  const std::vector<std::string_view> all = list(tag);
  if (all.empty()) return {};
  return all.back();
}

int64_t Message::integer(uint32_t tag, int64_t otherwise) const {
  for (const Field& field : fields_) {
    if (field.tag == tag && field.kind == Field::Kind::kInteger)
      otherwise = static_cast<int64_t>(field.number);
  }
  return otherwise;
}

std::vector<std::string_view> Message::list(uint32_t tag) const {
  std::vector<std::string_view> all;
  for (const Field& field : fields_) {
    if (field.tag == tag && field.kind == Field::Kind::kBytes) all.push_back(field.bytes);
  }
  return all;
}

std::vector<int64_t> Message::integers(uint32_t tag) const {
  std::vector<int64_t> all;
  try {
    for (const Field& field : fields_) {
      if (field.tag != tag) continue;
      if (field.kind == Field::Kind::kInteger) all.push_back(static_cast<int64_t>(field.number));
      const char* end = field.bytes.data() + field.bytes.size();
      for (const char* at = field.bytes.data(); at != end;) {
        all.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
      }
    }
  } catch (const protozero::exception&) {
    broken();
  }
  return all;
}

std::vector<float> Message::floats(uint32_t tag) const {
  const std::string bytes = fixed(tag, sizeof(float));
  std::vector<float> all(bytes.size() / sizeof(float));
  if (!all.empty()) std::memcpy(all.data(), bytes.data(), bytes.size());
  return all;
}

std::string Message::fixed(uint32_t tag, size_t width) const {
  const Field::Kind single = width == sizeof(float) ? Field::Kind::kFixed32 : Field::Kind::kFixed64;
  std::string all;
  for (const Field& field : fields_) {
    if (field.tag != tag) continue;
    if (field.kind == single) all.append(reinterpret_cast<const char*>(&field.number), width);
    if (field.bytes.size() % width != 0) broken();
    all += field.bytes;
  }
  return all;
}

}  // namespace octavo
