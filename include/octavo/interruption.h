// Stopping long work, such as a build.
#pragma once

#include <functional>

namespace octavo {

// While it lives, this thread calls `check` between the small steps of Octavo's work, far more often than an
// Observer's `progress`. Whatever either throws stops that work and reaches its caller.
class InterruptionScope {
 public:
  explicit InterruptionScope(std::function<void()> check);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

  // Calls the check of this thread's innermost scope, if there is one.
  static void poll();

 private:
  std::function<void()> check_;
  const InterruptionScope* outer_;
};

}  // namespace octavo
