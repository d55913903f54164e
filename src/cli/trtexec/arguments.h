// trtexec's flags, in the spellings of releases 8.6, 10 and 11.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octavo::cli::trtexec {

struct Argument {
  std::string name;  // In its newest spelling, with the dashes.
  std::string value;
  bool builds = false;  // It means nothing to an engine that is loaded.
};

class Arguments {
 public:
  // Refuses a flag that is unknown or would change the result, and logs a note for one that has no meaning.
  explicit Arguments(std::span<char* const> words);

  const std::vector<Argument>& all() const { return given_; }
  bool has(std::string_view name) const;
  // The last value, or `otherwise`.
  std::string text(std::string_view name, std::string_view otherwise = {}) const;
  // All its values, joined by commas.
  std::string list(std::string_view name) const;
  // The first of `choices` is the default.
  std::string choice(std::string_view name, const std::vector<std::string>& choices) const;
  double number(std::string_view name, double otherwise, double least, double most) const;
  int integer(std::string_view name, int otherwise, int least, int most) const;

 private:
  std::vector<Argument> given_;
};

std::string help_text();

}  // namespace octavo::cli::trtexec
