#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "base/check.h"
#include "base/text.h"

namespace octavo::cli {
namespace {

// Standard error, whose last line may be a progress bar that the next text must replace.
class StatusLine {
 public:
  void show(const std::string& line, const std::string& bar) {
    const std::lock_guard lock(mutex_);
    if (line.empty() && bar == bar_) return;
    const std::string text = (bar_.empty() ? "" : "\r\x1b[K") + line + bar;
    bar_ = bar;
    (void)std::fwrite(text.data(), 1, text.size(), stderr);  // There is nowhere to report a failure.
  }

 private:
  std::mutex mutex_;
  std::string bar_;
};

StatusLine& status_line() {
  static StatusLine line;
  return line;
}

std::string progress_bar(const std::string& task, int64_t done, int64_t total) {
  constexpr int64_t kWidth = 30;
  if (done == total) return {};
  if (total <= 0) return fmt::format("{} {}", task, done);
  const std::string filled(std::clamp<int64_t>(kWidth * done / total, 0, kWidth), '#');
  return fmt::format("{} [{:<{}}] {}/{}", task, filled, kWidth, done, total);
}

}  // namespace

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
}

void print_message(std::string_view label, std::string_view text) {
  status_line().show(fmt::format("{}{}\n", label, text), "");
}

int exit_status_of(const std::function<void()>& work, const std::function<void(std::string_view)>& report) {
  try {
    work();
    return 0;
  } catch (const InputError& error) {
    report(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    report("out of memory\n  try: a smaller batch or shape, or a machine with more memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return 1;
}

Observer console_observer(bool verbose) {
  Observer observer;
  observer.warning = [](const std::string& text) { print_message("warning: ", text); };
  if (verbose) observer.detail = [](const std::string& text) { print_message("", printable(text)); };
  if (isatty(STDERR_FILENO) != 0)
    observer.progress = [](const std::string& task, int64_t done, int64_t total) {
      status_line().show("", progress_bar(task, done, total));
    };
  return observer;
}

}  // namespace octavo::cli
