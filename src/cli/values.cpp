#include "cli/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/check.h"
#include "base/text.h"

namespace octavo::cli {
namespace {

// Takes what follows the last colon off `text`. Empty if there is no colon, or nothing before it.
std::string_view take_last(std::string_view& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return {};
  const std::string_view last = text.substr(colon + 1);
  text = text.substr(0, colon);
  return last;
}

std::optional<Precision> precision_named(std::string_view text) {
  for (const Precision precision : {Precision::kFp32, Precision::kFp16, Precision::kInt8})
    if (text == name_of(precision)) return precision;
  return {};
}

template <class Entry>
void add_once(std::map<std::string, Entry>& entries, std::string_view flag, std::string_view name,
              Entry entry) {
  if (!entries.emplace(name, std::move(entry)).second)
    refuse(fmt::format("{} is given twice for {}", flag, quote(name)), "give it once for each tensor");
}

std::vector<float> parse_channels(std::string_view flag, std::string_view text) {
  std::vector<float> numbers = parse_numbers<float>(text, ',');
  if (numbers.empty()) reject(flag, text, "one number, or one for each channel, as in 0.485,0.456,0.406");
  return numbers;
}

}  // namespace

void reject(std::string_view flag, std::string_view text, std::string_view form) {
  refuse(fmt::format("{} cannot be {}", flag, quote(text)), fmt::format("write {}", form));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

Precision parse_precision(std::string_view flag, std::string_view text) {
  const std::optional<Precision> precision = precision_named(text);
  if (!precision) reject(flag, text, "fp32, fp16 or int8");
  return *precision;
}

std::vector<PrecisionRule> parse_rules(std::string_view flag, const std::vector<std::string>& texts) {
  std::vector<PrecisionRule> rules;
  for (const std::string& text : texts) {
    std::string_view pattern = text;
    const std::optional<Precision> precision = precision_named(take_last(pattern));
    if (!precision) reject(flag, text, "GLOB:PRECISION, as in '/head/*:fp32'");
    rules.push_back({std::string(pattern), *precision});
  }
  return rules;
}

std::map<std::string, ShapeRange> parse_shapes(const std::vector<std::string>& texts) {
  std::map<std::string, ShapeRange> ranges;
  for (const std::string& text : texts) {
    std::string_view name = text;
    std::vector<Extents> shapes;
    for (const std::string_view part : split(take_last(name), ','))
      shapes.push_back(parse_numbers<int64_t>(part, 'x'));
    if (shapes.size() == 1) shapes.resize(3, Extents(shapes[0]));
    if (shapes.size() != 3 || std::ranges::any_of(shapes, [](const Extents& shape) {
          return shape.empty() || std::ranges::min(shape) < 0;
        }))
      reject("--shape", text, "NAME:1x3x224x224, or NAME:MIN,OPT,MAX with three such shapes");
    add_once(ranges, "--shape", name, {shapes[0], shapes[1], shapes[2]});
  }
  return ranges;
}

std::map<std::string, IoFormat> parse_io_formats(const std::vector<std::string>& texts) {
  std::map<std::string, IoFormat> formats;
  for (const std::string& text : texts) {
    std::string_view name = text;
    std::string_view type = take_last(name);
    IoFormat format{.channels_last = type == "nhwc"};
    if (type == "nhwc" || type == "nchw") type = take_last(name);
    if (type == "int8") format.dtype = DType::kInt8;
    if (type == "uint8") format.dtype = DType::kUInt8;
    if (type == "fp16") format.dtype = DType::kFloat16;
    if (!format.dtype && type != "same")
      reject("--io-format", text, "NAME:TYPE[:LAYOUT], with int8, uint8, fp16 or same, and nchw or nhwc");
    add_once(formats, "--io-format", name, format);
  }
  return formats;
}

size_t parse_size(std::string_view flag, std::string_view text) {
  double number = -1;
  std::string unit(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (unit.ends_with('B')) unit.resize(unit.size() - (unit.size() == 3 && unit[1] == 'I' ? 2 : 1));
  const size_t prefix = unit.size() == 1 ? std::string_view("KMG").find(unit[0]) + 1 : 0;
  const double bytes = std::ldexp(number, static_cast<int>(10 * prefix));
  const bool in_range = bytes >= 0 && bytes < 0x1p62;
  if (!in_range || (prefix == 0 && !unit.empty())) reject(flag, text, "a size such as 0, 4096, 64M or 1.5G");
  return static_cast<size_t>(bytes);
}

double parse_decibels(std::string_view flag, std::string_view text) {
  const std::vector<double> numbers = parse_numbers<double>(text, ',');
  if (numbers.size() != 1) reject(flag, text, "a number of decibels, such as 25");
  return numbers[0];
}

std::optional<Preprocessing> parse_preprocessing(const PictureFlags& flags) {
  const std::string& named = flags.preprocess;
  if (named.empty() && flags.mean.empty() && flags.deviation.empty()) {
    if (flags.bgr)
      refuse("--bgr does not say how pixels are scaled", "add --preprocess, or --mean and --std");
    return {};
  }
  if (!named.empty() && named != "imagenet" && named != "unit" && named != "raw")
    reject("--preprocess", named, "imagenet, unit (0 to 1) or raw (0 to 255)");
  Preprocessing how = named == "imagenet" ? Preprocessing::imagenet() : Preprocessing{};
  how.bgr = flags.bgr;
  if (!flags.mean.empty()) how.mean = parse_channels("--mean", flags.mean);
  if (!flags.deviation.empty()) how.deviation = parse_channels("--std", flags.deviation);
  // Both conventions are common, and pixels from 0 to 1 have no mean or deviation above 2.
  const bool in_levels = std::max(std::ranges::max(how.mean), std::ranges::max(how.deviation)) > 2;
  if (named == "raw" || (named.empty() && in_levels)) how.white = 255;
  return how;
}

}  // namespace octavo::cli
