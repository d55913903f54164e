// Ranges as JSON: Octavo's own forms, and both of ONNX Runtime's.
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/check.h"
#include "base/limits.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "quantize/ranges_file.h"

namespace octavo {
namespace {

using Json = nlohmann::json;

constexpr const char* kForms = R"(write "tensor": amax, "tensor": [min, max] or "weight": {"amax": [...]})";

// Python writes Infinity and NaN, which JSON lacks. As strings, all numbers go through parse_number().
std::string quote_numbers(std::string_view text) {
  std::string result;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    if (text[at] == '"') {
      for (end = at + 1; end < text.size() && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else {
      end = std::max(at + 1, std::min(text.find_first_of("{}[],:\" \t\r\n", at), text.size()));
    }
    const std::string_view token = text.substr(at, end - at);
    const char* mark = parse_number(token) ? "\"" : "";
    result.append(mark).append(token).append(mark);
  }
  return result;
}

Json parse_document(std::string_view text) {
  limits::check_json_depth(text);
  std::set<std::string> names;
  // It keeps nothing, since a parser that watches takes quadratic time over what it has kept.
  const auto watch = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth == 1 && event == Json::parse_event_t::key && !names.insert(parsed.get<std::string>()).second)
      refuse(fmt::format("it lists {} twice", quote(parsed.get<std::string>())), "keep one of them");
    return depth == 0;
  };
  const std::string quoted = quote_numbers(text);
  try {
    std::ignore = Json::parse(quoted, watch);
    return Json::parse(quoted);
  } catch (const Json::parse_error& error) {
    const auto line =
        1 + std::count(quoted.begin(), quoted.begin() + std::min(error.byte, quoted.size()), '\n');
    refuse(fmt::format("it is not valid JSON, from line {}", line), kForms);
  } catch (const Json::out_of_range&) {  // A huge number with other characters after it, as in 1e999x.
    refuse("it is not valid JSON", kForms);
  }
}

[[noreturn]] void refuse_entry(const std::string& name) {
  refuse(fmt::format("the value of {} is not a range", quote(name)), kForms);
}

// Takes arrays of any rank, since frameworks keep an amax in the shape that broadcasts.
void collect_numbers(const std::string& name, const Json& value, std::vector<double>& numbers) {
  if (value.is_array()) {
    for (const Json& element : value) collect_numbers(name, element, numbers);
  } else if (value.contains("data")) {  // ONNX Runtime's spelling of a NumPy array
    collect_numbers(name, value["data"], numbers);
  } else {
    const auto number = value.is_string() ? parse_number(value.get<std::string>()) : std::nullopt;
    if (!number) refuse_entry(name);
    numbers.push_back(*number);
  }
}

std::vector<double> numbers_of(const std::string& name, const Json& value) {
  std::vector<double> numbers;
  collect_numbers(name, value, numbers);
  if (numbers.empty()) refuse_entry(name);
  return numbers;
}

Range ordered_range(const std::string& name, double low, double high) {
  if (low > high)
    refuse(fmt::format("the minimum of {}, {}, is above its maximum, {}", quote(name), low, high), kForms);
  return {low, high};
}

RangeEntry parse_entry(const std::string& name, const Json& value) {
  for (const auto& [low, high] : {std::pair{"min", "max"}, std::pair{"lowest", "highest"}}) {
    if (value.contains(low) && value.contains(high)) {
      return {ordered_range(name, std::ranges::min(numbers_of(name, value[low])),
                            std::ranges::max(numbers_of(name, value[high])))};
    }
  }
  if (value.contains("amax")) {
    RangeEntry entry{{}, numbers_of(name, value["amax"])};
    for (const double amax : entry.channel_amax)
      entry.range = symmetric_range(name, amax).joined(entry.range);
    if (value.contains("layer") && value["layer"].is_string()) entry.layer = value["layer"];
    entry.folded = value.contains("folded") && value["folded"] == true;
    return entry;
  }
  const std::vector<double> numbers = numbers_of(name, value);
  if (numbers.size() > 2) refuse_entry(name);
  return {numbers.size() == 1 ? symmetric_range(name, numbers[0])
                              : ordered_range(name, numbers[0], numbers[1])};
}

std::string one_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

RangesFile parse_json_ranges(std::string_view text) {
  const Json document = parse_document(text);
  const bool wrapped =
      document.contains("CLS") && document["CLS"] == "TensorsData" && document.contains("data");
  RangesFile file;
  for (const auto& [name, value] : (wrapped ? document["data"] : document).items()) {
    if (name == kReadersKey) {
      try {
        value.get_to(file.readers);
      } catch (const Json::type_error&) {
        refuse(fmt::format("{} is not a list of node names for each tensor", kReadersKey), "export it again");
      }
    } else if (!value.is_null()) {
      file.entries[name] = parse_entry(name, value);
    }
  }
  return file;
}

std::string to_json(const RangesFile& file) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& name, const Json& value) {
    lines.push_back(fmt::format("  {}: {}", one_line(name), one_line(value)));
  };
  for (const auto& [name, entry] : file.entries) {
    if (!entry.channel_amax.empty()) {
      add(name, {{"amax", entry.channel_amax}, {"layer", entry.layer}, {"folded", entry.folded}});
    } else if (entry.range.low == -entry.range.high) {
      add(name, entry.range.high);
    } else {
      add(name, Json::array({entry.range.low, entry.range.high}));
    }
  }
  if (!file.readers.empty()) add(kReadersKey, file.readers);
  return "{\n" + join(lines, ",\n") + "\n}\n";
}

}  // namespace octavo
