// Commits the bug that its argument names, so that scripts/test_sanitizers.sh can tell clean tests from a
// sanitizer that sees nothing.
#include <pthread.h>

#include <climits>
#include <cstring>

namespace {

int* volatile numbers = nullptr;

void* count(void* /*unused*/) {
  for (int i = 0; i < 1000; ++i) ++numbers[0];
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  const auto wanted = [&](const char* bug) { return argc > 1 && std::strcmp(argv[1], bug) == 0; };
  numbers = new int[argc]();
  if (wanted("overrun")) numbers[argc] = 1;
  if (wanted("overflow")) numbers[0] = INT_MAX - 1 + argc;
  // Several, since a stale pointer on the stack can hide one.
  for (int i = 0; i < 10 && wanted("leak"); ++i) numbers = new int[argc];
  if (wanted("race")) {
    pthread_t other;
    pthread_create(&other, nullptr, count, nullptr);
    count(nullptr);
    pthread_join(other, nullptr);
  }
  delete[] numbers;
}
