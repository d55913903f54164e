// Mutates protobuf field by field, and mends the lengths of the messages around. Plain mutations of a model's
// bytes rarely get past the wire format, and never make a number longer.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>

#include "fuzz/targets.h"
#include "ops/registry.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace octavo::fuzz {
namespace {

using protozero::pbf_wire_type;

struct WireField {
  uint32_t tag;
  pbf_wire_type type;
  uint64_t number = 0;
  std::string bytes;
  std::vector<WireField> fields;  // If the bytes can be read as a message, which a name rarely can.
};

std::vector<WireField> parse(std::string_view bytes, int depth = 0) try {
  constexpr int kDeepest = 16;
  std::vector<WireField> fields;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); depth < kDeepest && reader.next();) {
    WireField& field = fields.emplace_back(WireField{reader.tag(), reader.wire_type()});
    if (field.type == pbf_wire_type::varint) field.number = reader.get_uint64();
    if (field.type == pbf_wire_type::fixed32) field.number = reader.get_fixed32();
    if (field.type == pbf_wire_type::fixed64) return {};
    if (field.type != pbf_wire_type::length_delimited) continue;
    field.bytes = reader.get_bytes();
    field.fields = parse(field.bytes, depth + 1);
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string encode(const std::vector<WireField>& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const WireField& field : fields) {
    if (field.type == pbf_wire_type::varint) writer.add_uint64(field.tag, field.number);
    if (field.type == pbf_wire_type::fixed32) writer.add_fixed32(field.tag, field.number);
    if (field.type == pbf_wire_type::length_delimited)
      writer.add_bytes(field.tag, field.fields.empty() ? field.bytes : encode(field.fields));
  }
  return bytes;
}

std::string mutated_bytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  std::string mutated(std::string_view bytes) {
    std::vector<WireField> message = parse(bytes);
    if (message.empty() || below(10) == 0) return mutated_bytes(std::string(bytes));
    do {
      places_.clear();
      list_places(message);
      if (!places_.empty()) change(places_[below(places_.size())]);
    } while (below(2) == 0);
    return encode(message);
  }

 private:
  using Place = std::pair<std::vector<WireField>*, size_t>;

  void list_places(std::vector<WireField>& fields) {
    for (size_t i = 0; i < fields.size(); ++i) {
      places_.emplace_back(&fields, i);
      list_places(fields[i].fields);
    }
  }

  int64_t integer() {
    if (below(3) > 0) return static_cast<int64_t>(below(4) > 0 ? below(7) : below(32)) - 1;
    constexpr std::array kBits{1, 2, 8, 12, 16, 24, 30, 31, 32, 40, 62, 63};
    const uint64_t edge = (uint64_t{1} << kBits[below(kBits.size())]) - below(2);
    return static_cast<int64_t>(below(3) == 0 ? -edge : edge);
  }

  float real() {
    constexpr std::array kEdges{NAN, INFINITY, -INFINITY, 3e38F, 1e-44F, 0.5F};
    return below(2) == 0 ? kEdges[below(kEdges.size())] : static_cast<float>(integer());
  }

  template <class Number>
  void overwrite(std::string& bytes, Number number) {
    if (bytes.size() < sizeof number) return;
    std::memcpy(&bytes[below(bytes.size() / sizeof number) * sizeof number], &number, sizeof number);
  }

  // Fields of one tag are mostly of one kind: names of values, nodes, attributes.
  WireField field_like(const WireField& field) {
    for (int tries = 0; tries < 20; ++tries) {
      const auto [fields, index] = places_[below(places_.size())];
      const WireField& other = (*fields)[index];
      if (other.tag == field.tag && other.fields.empty() == field.fields.empty()) return other;
    }
    return field;
  }

  void change_bytes(WireField& field) {
    static const std::vector<const Operator*> kOperators = all_operators();
    const size_t choice = below(4);
    if (find_operator(field.bytes) != nullptr) {
      field.bytes = kOperators[below(kOperators.size())]->name;
    } else if (choice == 0) {
      field.bytes = below(2) == 0 ? "" : mutated_bytes(field.bytes);
    } else if (choice == 1) {
      const float number = real();
      overwrite(field.bytes, number);
    } else {
      field.bytes.size() % 8 == 0 ? overwrite(field.bytes, integer())
                                  : overwrite(field.bytes, static_cast<int32_t>(integer()));
    }
  }

  void change(Place place) {
    const auto [fields, index] = place;
    WireField& field = (*fields)[index];
    const size_t choice = below(10);
    if (choice == 0) {
      fields->erase(fields->begin() + index);
    } else if (choice == 1) {
      fields->insert(fields->begin() + index, field_like(field));
    } else if (choice == 2) {
      field = field_like(field);
    } else if (field.type == pbf_wire_type::varint) {
      field.number = integer();
    } else if (field.type == pbf_wire_type::fixed32) {
      field.number = std::bit_cast<uint32_t>(real());
    } else if (field.fields.empty()) {
      change_bytes(field);
    }
  }

  std::minstd_rand random_;
  std::vector<Place> places_;
};

}  // namespace
}  // namespace octavo::fuzz

// A model is one section. Of an engine's, the first two are its manifest and its model.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace octavo::fuzz;
  Mutator mutator(seed);
  const std::string whole(data, data + size);
  const std::vector<std::string_view> sections = sections_in(whole);
  const size_t choices = mutator.below(8) == 0 ? sections.size() : std::min<size_t>(sections.size(), 2);
  const std::string_view section = sections[mutator.below(choices)];
  std::string result = whole;
  result.replace(section.data() - whole.data(), section.size(), mutator.mutated(section));
  if (result.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(result, data);
  return result.size();
}
