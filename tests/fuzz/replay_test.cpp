// Gives each file of corpus/ to the target that its folder is named for.
#include <gtest/gtest.h>

#include "base/files.h"
#include "fuzz/targets.h"

namespace octavo::fuzz {
namespace {

// A seed is a sound file. If it were refused, its mutations would test little.
void replay(const char* folder, void (*target)(std::string_view)) {
  int seeds = 0;
  for (const auto& entry : std::filesystem::directory_iterator(std::filesystem::path(CORPUS) / folder)) {
    SCOPED_TRACE(entry.path());
    const Blob file = read_file(entry.path(), "input");
    // On the heap, where AddressSanitizer sees a read past the end.
    const std::vector<char> bytes(file.bytes.begin(), file.bytes.end());
    const auto run = [&] { target({bytes.data(), bytes.size()}); };
    if (entry.path().filename().string().starts_with("seed-")) {
      EXPECT_NO_THROW(run());
      ++seeds;
    } else {
      EXPECT_NO_THROW(accepts(run));
    }
  }
  EXPECT_GT(seeds, 0);
}

TEST(Corpus, Arrays) { replay("arrays", fuzz_arrays); }
TEST(Corpus, Engine) { replay("engine", fuzz_engine); }
TEST(Corpus, Onnx) { replay("onnx", fuzz_onnx); }
TEST(Corpus, Options) { replay("options", fuzz_options); }
TEST(Corpus, Ranges) { replay("ranges", fuzz_ranges); }
TEST(Corpus, Timings) { replay("timings", fuzz_timings); }

}  // namespace
}  // namespace octavo::fuzz
