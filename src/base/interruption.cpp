#include "octavo/interruption.h"

#include <utility>

namespace octavo {
namespace {

thread_local const InterruptionScope* innermost = nullptr;

}  // namespace

InterruptionScope::InterruptionScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

InterruptionScope::~InterruptionScope() { innermost = outer_; }

void InterruptionScope::poll() {
  if (innermost != nullptr && innermost->check_) innermost->check_();
}

}  // namespace octavo
