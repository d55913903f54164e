#include "quantize/ranges_file.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr const char* kFormats =
    "give JSON, a TensorRT calibration cache, one of ONNX Runtime's calibration tables, or lines of "
    "name:amax";

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) refuse("it is UTF-16 that ends within a character", "write the file again");
  const auto unit = [&](size_t i) {
    const auto first = static_cast<uint8_t>(bytes[i]), second = static_cast<uint8_t>(bytes[i + 1]);
    return static_cast<char32_t>(big_endian ? first << 8 | second : second << 8 | first);
  };
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    char32_t point = unit(i);
    if (point >> 10 == 0x36 && i + 2 < bytes.size() && unit(i + 2) >> 10 == 0x37) {
      i += 2;
      point = 0x10000 + ((point & 0x3ff) << 10 | (unit(i) & 0x3ff));
    }
    const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | point >> 6 * more);
    for (int k = more - 1; k >= 0; --k) text += static_cast<char>(0x80 | (point >> 6 * k & 0x3f));
  }
  return text;
}

// Without its byte-order mark. UTF-16 that has none shows by the zero half of its first characters.
std::string to_utf8(std::string_view bytes) {
  const auto zero_halves = [&](size_t at) {
    return bytes.size() >= 4 && bytes[at] == 0 && bytes[at + 2] == 0 && bytes[1 - at] != 0 &&
           bytes[3 - at] != 0;
  };
  const bool big_endian = bytes.starts_with("\xfe\xff") || zero_halves(0);
  const bool wide = big_endian || bytes.starts_with("\xff\xfe") || zero_halves(1);
  const std::string text = wide ? from_utf16(bytes, big_endian) : std::string(bytes);
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

void add_amax(RangesFile& file, std::string_view name_view, double amax) {
  const std::string name(name_view);
  const auto [entry, added] = file.entries.emplace(name, RangeEntry{symmetric_range(name, amax)});
  if (!added && entry->second.range.high != amax && !std::isnan(amax))
    refuse(fmt::format("it gives {} two different ranges", quote(name)), "keep one of them");
}

// ONNX Runtime writes the highest value where it means the largest magnitude. A negative one says nothing.
void add_table_entry(RangesFile& file, std::string_view name, double highest) {
  if (!(highest < 0)) add_amax(file, name, highest);
}

// The little of FlatBuffers that ONNX Runtime's table needs, with every read checked.
class FlatBuffer {
 public:
  explicit FlatBuffer(std::string_view bytes) : bytes_(bytes) {}

  template <class T>
  T read(int64_t at) const {
    T value;
    const std::string_view bytes = slice(at, sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }
  int64_t follow(int64_t at) const { return at + read<uint32_t>(at); }
  // What a table's field points to.
  int64_t field(int64_t table, int index) const {
    const int64_t layout = table - read<int32_t>(table), slot = 4 + 2 * index;
    if (slot >= read<uint16_t>(layout) || read<uint16_t>(layout + slot) == 0) fail();
    return follow(table + read<uint16_t>(layout + slot));
  }
  std::string_view text(int64_t at) const { return slice(at + 4, read<uint32_t>(at)); }
  [[noreturn]] static void fail() { refuse("it is neither text nor a whole FlatBuffers table", kFormats); }

 private:
  std::string_view slice(int64_t at, int64_t size) const {
    if (at < 0 || at + size > std::ssize(bytes_)) fail();
    return bytes_.substr(at, size);
  }

  std::string_view bytes_;
};

RangesFile parse_flatbuffer(std::string_view bytes) {
  const FlatBuffer buffer(bytes);
  const int64_t list = buffer.field(buffer.follow(0), 0);
  RangesFile file;
  size_t text_bytes = 0;
  for (int64_t i = 0; i < buffer.read<uint32_t>(list); ++i) {
    const int64_t pair = buffer.follow(list + 4 + 4 * i);
    const std::string_view name = buffer.text(buffer.field(pair, 0)),
                           value = buffer.text(buffer.field(pair, 1));
    text_bytes += name.size();  // Names that overlap could take far more memory than the file.
    const std::optional<double> amax = parse_number(value);
    if (!amax || text_bytes > bytes.size()) FlatBuffer::fail();
    add_table_entry(file, name, *amax);
  }
  return file;
}

struct Line {
  int number;
  std::string_view text;

  // Names may hold the separator, and values never do.
  std::string_view before(char separator) const { return trimmed(text.substr(0, text.rfind(separator))); }
  std::string_view after(char separator) const {
    const size_t at = text.rfind(separator);
    return at == std::string_view::npos || at == 0 ? "" : trimmed(text.substr(at + 1));
  }
  [[noreturn]] void fail(std::string_view form) const {
    refuse(fmt::format("line {}, {}, is not {}", number, quote(text.substr(0, 80)), form), kFormats);
  }
};

std::optional<float> parse_float_bits(std::string_view digits) {
  uint32_t bits = 0;
  const char *first = digits.data(), *end = first + digits.size();
  if (digits.empty() || digits.size() > 8 || std::from_chars(first, end, bits, 16).ptr != end) return {};
  return std::bit_cast<float>(bits);
}

RangesFile parse_lines(std::string_view text) {
  std::vector<Line> lines;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (!trimmed(text.substr(0, end)).empty()) lines.push_back({number, trimmed(text.substr(0, end))});
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  if (lines.empty()) return {};
  const auto has_bits = [](const Line& line) {
    return line.after(':').size() == 8 && parse_float_bits(line.after(':'));
  };
  const bool rest_has_bits = std::all_of(lines.begin() + 1, lines.end(), has_bits);
  const bool header = lines[0].after(':').empty() &&
                      (lines[0].text.starts_with("TRT-") || (lines.size() > 1 && rest_has_bits));
  const bool cache = header || (rest_has_bits && has_bits(lines[0]));

  RangesFile file;
  for (const Line& line : std::span(lines).subspan(header ? 1 : 0)) {
    if (cache) {
      const std::optional<float> scale = parse_float_bits(line.after(':'));
      if (!scale) line.fail("a name, a colon and a scale as 8 hexadecimal digits");
      add_amax(file, line.before(':'), 127.0 * *scale);
    } else if (const std::optional<double> amax = parse_number(line.after(':'))) {
      add_amax(file, line.before(':'), *amax);
    } else if (const std::optional<double> highest = parse_number(line.after(' '))) {
      add_table_entry(file, line.before(' '), *highest);
    } else {
      line.fail("a name and a number");
    }
  }
  return file;
}

RangesFile parse_any(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  if (text.find('\0') != std::string::npos) return parse_flatbuffer(bytes);
  return trimmed(text).starts_with('{') ? parse_json_ranges(text) : parse_lines(text);
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const char *first = text.data(), *end = first + text.size();
  const auto [stop, error] = std::from_chars(first, end, value);
  if (stop != end || error == std::errc::invalid_argument) return {};
  if (error != std::errc::result_out_of_range) return value;
  const bool tiny = text.find('-', 1) != std::string_view::npos;
  return tiny ? 0 : text.starts_with('-') ? -INFINITY : INFINITY;
}

Range symmetric_range(const std::string& name, double amax) {
  if (amax < 0) {
    refuse(fmt::format("the amax of {} is negative ({})", quote(name), amax),
           "give the largest magnitude, or [min, max] in JSON");
  }
  return {-amax, amax};
}

RangesFile parse_ranges(std::string_view bytes, const std::string& source) {
  try {
    RangesFile file = parse_any(bytes);
    if (file.entries.empty()) refuse("it holds no ranges", kFormats);
    return file;
  } catch (const InputError& error) {
    refuse(fmt::format("cannot read the ranges in {}: {}", quote(source), error.cause()), error.remedy());
  }
}

}  // namespace octavo
