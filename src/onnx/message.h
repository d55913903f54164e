// A protobuf message, split into its fields without a copy. Broken bytes raise InputError. As in protobuf,
// the last of a single field wins, and a field with an unexpected wire type is not seen.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

class Message {
 public:
  explicit Message(std::string_view bytes);

  bool has(uint32_t tag) const;
  std::optional<std::string_view> bytes(uint32_t tag) const;
  std::string text(uint32_t tag) const { return std::string(bytes(tag).value_or("")); }
  // Empty if it is absent.
  Message message(uint32_t tag) const { return Message(bytes(tag).value_or("")); }
  int64_t integer(uint32_t tag, int64_t otherwise = 0) const;

  // Repeated fields. Numbers may be packed or not.
  std::vector<std::string_view> list(uint32_t tag) const;
  std::vector<int64_t> integers(uint32_t tag) const;
  std::vector<float> floats(uint32_t tag) const;
  // The bytes of floats or doubles, one after another.
  std::string fixed(uint32_t tag, size_t width) const;

 private:
  struct Field {
    uint32_t tag;
    enum class Kind : uint8_t { kInteger, kFixed32, kFixed64, kBytes } kind;
    uint64_t number;
    std::string_view bytes;
  };

  std::vector<Field> fields_;
};

}  // namespace octavo
