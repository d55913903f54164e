#include "quantize/ranges_file.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/check.h"
#include "base/plain_text.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr const char* kFormats =
    "give JSON, a TensorRT calibration cache, one of ONNX Runtime's calibration tables, or lines of "
    "name:amax";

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

std::string_view without_quotes(std::string_view field) {
  field = trim_blanks(field);
  const bool quoted = field.size() > 1 && field.starts_with('"') && field.ends_with('"');
  return quoted ? field.substr(1, field.size() - 2) : field;
}

struct Line : NumberedLine {
  // Names may hold the separator, and values never do.
  std::string_view before(const char* separators) const {
    return without_quotes(text.substr(0, text.find_last_of(separators)));
  }
  std::string_view after(const char* separators) const {
    const size_t at = text.find_last_of(separators);
    return at == std::string_view::npos || at == 0 ? "" : without_quotes(text.substr(at + 1));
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
  for (const NumberedLine& line : filled_lines(text)) lines.push_back({line});
  if (lines.empty()) return {};
  const auto has_bits = [](const Line& line) {
    return line.after(":").size() == 8 && parse_float_bits(line.after(":"));
  };
  const bool rest_has_bits = std::all_of(lines.begin() + 1, lines.end(), has_bits);
  const bool header = lines[0].after(":").empty() &&
                      (lines[0].text.starts_with("TRT-") || (lines.size() > 1 && rest_has_bits));
  const bool cache = header || (rest_has_bits && has_bits(lines[0]));
  const auto has_only_digits = [](const Line& line) {
    return line.after(":").find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (cache && !header && std::ranges::all_of(lines, has_only_digits))
    refuse(fmt::format("{} in line {} may be an amax, or a scale's hexadecimal digits",
                       quote(lines[0].after(":")), lines[0].number),
           "end an amax in .0, or begin a cache with the line TRT-8601-EntropyCalibration2");

  RangesFile file;
  for (const Line& line : std::span(lines).subspan(header ? 1 : 0)) {
    if (cache) {
      const std::optional<float> scale = parse_float_bits(line.after(":"));
      if (!scale) line.fail("a name, a colon and a scale as 8 hexadecimal digits");
      add_amax(file, line.before(":"), 127.0 * *scale);
    } else if (const std::optional<double> amax = parse_number(line.after(":"))) {
      add_amax(file, line.before(":"), *amax);
    } else if (const std::optional<double> highest = parse_number(line.after(" \t"));
               highest &&
               line.before(" \t").find(": ") == std::string_view::npos) {  // "x: -1 3" names no "x: -1".
      add_table_entry(file, line.before(" \t"), *highest);
    } else {
      line.fail("a name and a number");
    }
  }
  return file;
}

RangesFile parse_any(std::string_view bytes) {
  const std::string text = decode_text(bytes);
  if (text.find('\0') != std::string::npos) return parse_flatbuffer(bytes);
  return trim_blanks(text).starts_with('{') ? parse_json_ranges(text) : parse_lines(text);
}

}  // namespace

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
