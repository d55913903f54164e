#include "cli/trtexec/log.h"

#include <array>
#include <ctime>

#include "base/text.h"
#include "cli/console.h"
#include "cli/values.h"

namespace octavo::cli::trtexec {
namespace {

// With no newline after the last.
std::string stamped(std::string_view level, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> time{};
  (void)std::strftime(time.data(), time.size(), "%m/%d/%Y-%H:%M:%S", &local);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n'))
    lines.push_back(fmt::format("[{}] {} {}", time.data(), level, printable(line)));
  return join(lines, "\n");
}

}  // namespace

void log_info(std::string_view text) { print_result(stamped("[I]", text) + "\n"); }

void log_warning(std::string_view text) { print_message("", stamped("[W]", text)); }

void log_error(std::string_view text) { print_message("", stamped("[E]", text)); }

void log_block(std::string_view title, const std::vector<std::string>& lines) {
  std::string text = fmt::format("=== {} ===\n", title);
  for (const std::string& line : lines) text += printable(line) + "\n";
  log_info(text);
}

Observer log_observer(bool verbose) {
  Observer observer;
  observer.warning = [](const std::string& text) { print_message("", stamped("[W] [TRT]", text)); };
  if (verbose)
    observer.detail = [](const std::string& text) {
      print_result(stamped("[V] [TRT]", printable(text)) + "\n");
    };
  return observer;
}

}  // namespace octavo::cli::trtexec
