// What a detector's inference costs when it keeps a number of boxes that its context has not met, and when it
// meets that number again. Prints one line of JSON.
//
//     new_counts ENGINE DEVICE BATCH.npz
#include <algorithm>
#include <chrono>
#include <set>

#include "base/check.h"
#include "base/text.h"
#include "octavo/octavo.h"

namespace octavo {
namespace {

double launch_and_wait_ms(Context& context) {
  const auto start = std::chrono::steady_clock::now();
  context.launch();
  context.wait();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void measure_counts(const char* path, const char* device, const char* data) {
  constexpr int kPictures = 120;
  const Engine engine = load(path, {.device = device});
  const std::string input = engine.inputs()[0].name, output = engine.outputs()[0].name;
  const std::shared_ptr<DataSource> source = open_data(data);
  source->expect({{engine.inputs()[0], /*has_samples=*/false}});
  const Tensor pictures = source->next().value_or(Batch{}).at(input).clone();
  Context context(engine);
  std::set<int64_t> counts;
  std::vector<double> fresh, repeated;
  for (int turn = 0; turn < kPictures; ++turn) {
    // Moving the pictures by some pixels changes what is found in them.
    std::ranges::rotate(pictures.values<float>(), pictures.values<float>().begin() + 37);
    context.stage_inputs({{input, pictures}});
    const double first = launch_and_wait_ms(context);
    if (counts.insert(context.output(output).shape[0]).second) fresh.push_back(first);
    repeated.push_back(launch_and_wait_ms(context));
  }
  std::ranges::sort(fresh);
  std::ranges::sort(repeated);
  fmt::print(R"({{"fewest": {}, "most": {}, "new_ms": {}, "repeated_ms": {}}})"
             "\n",
             *counts.begin(), *counts.rbegin(), fresh[fresh.size() / 2], repeated[repeated.size() / 2]);
}

}  // namespace
}  // namespace octavo

int main(int count, char** arguments) {
  try {
    if (count != 4) octavo::refuse("it takes three arguments", "run new_counts ENGINE DEVICE BATCH.npz");
    octavo::measure_counts(arguments[1], arguments[2], arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
