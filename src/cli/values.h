// The values of flags. Names may hold colons, so each NAME:VALUE is read from the right.
#pragma once

#include <charconv>

#include "octavo/build.h"

namespace octavo::cli {

// `form` says what to write instead.
[[noreturn]] void reject(std::string_view flag, std::string_view text, std::string_view form);

std::vector<std::string_view> split(std::string_view text, char separator);

// Empty if any part is not a number.
template <class Number>
std::vector<Number> parse_numbers(std::string_view text, char separator) {
  std::vector<Number> numbers;
  for (std::string_view part : split(text, separator)) {
    while (part.starts_with(' ')) part.remove_prefix(1);
    const auto [end, error] = std::from_chars(part.begin(), part.end(), numbers.emplace_back());
    if (error != std::errc() || end != part.end()) return {};
  }
  return numbers;
}

Precision parse_precision(std::string_view flag, std::string_view text);
// GLOB:PRECISION
std::vector<PrecisionRule> parse_rules(std::string_view flag, const std::vector<std::string>& texts);
// NAME:DIMS or NAME:MIN,OPT,MAX
std::map<std::string, ShapeRange> parse_shapes(const std::vector<std::string>& texts);
// NAME:TYPE[:LAYOUT]
std::map<std::string, IoFormat> parse_io_formats(const std::vector<std::string>& texts);
// Bytes, or a number with K, M or G for powers of 1024.
size_t parse_size(std::string_view flag, std::string_view text);
double parse_decibels(std::string_view flag, std::string_view text);

struct PictureFlags {
  std::string preprocess, mean, deviation;
  bool bgr = false;
};
// Empty if none was given.
std::optional<Preprocessing> parse_preprocessing(const PictureFlags& flags);

}  // namespace octavo::cli
