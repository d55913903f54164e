// A server sees new shapes for as long as it runs, so nothing may be kept for each of them.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "backends/cuda/device.h"
#include "ops/control_flow.h"
#include "ops/evaluate.h"
#include "ops/fused.h"
#include "runtime/devices.h"
#include "runtime/runner.h"
#include "support/graphs.h"

namespace octavo::testing {
namespace {

constexpr int kChannels = 16;

// Each turn multiplies the rows that it carries, and puts the product below them.
Subgraph piling_turn() {
  GraphBuilder turn;
  turn.graph.add_input("number", DType::kInt64, {});
  turn.graph.add_input("condition", DType::kBool, {});
  const ValueId pile = turn.input("pile", {Dim::symbol("found(loop/carried)"), kChannels});
  const ValueId product = turn.op("MatMul", "cell", {pile, turn.weights({kChannels, kChannels}, 1)});
  return std::make_shared<const Graph>(
      turn.finish({turn.graph.add_constant("again", integer_tensor({}, {1}, DType::kBool)),
                   turn.op("Concat", "append", {pile, product}, {{{"axis", int64_t{0}}}})}));
}

// An INT8 convolution of a picture of any size, then a Loop on as many of its rows as an input says.
Graph ever_changing_graph() {
  GraphBuilder g;
  g.quantized = true;
  const ValueId x = g.input("x", {1, kChannels, Dim::symbol("height"), Dim::symbol("width")});
  const ValueId count = g.graph.add_input("count", DType::kInt64, {1});
  const ValueId trips = g.graph.add_input("trips", DType::kInt64, {});
  const ValueId rows =
      g.op("Reshape", "rows", {g.conv("conv", g.round(x), kChannels), g.integers({-1, kChannels})});
  const ValueId kept = g.op(kTrim, "trim", {rows, count}, {{{"axis", int64_t{0}}}});
  const ValueId start = g.graph.add_constant("start", integer_tensor({}, {1}, DType::kBool));
  const NodeId loop = g.graph.add_node(make_loop("loop", {trips, start, kept}, piling_turn(), 1), {"pile"});
  return g.finish({g.op("Relu", "relu", {g.graph.node(loop).output()})});
}

// glibc keeps up to seven freed blocks of each small size for the thread, and counts them as in use. Once
// that cache is full it is the same in every measurement.
int64_t heap_in_use() {
  for (size_t bytes = 24; bytes <= 1032; bytes += 16) {
    const std::vector<std::string> blocks(16, std::string(bytes - 1, ' '));
  }
  const auto heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

int64_t resident_bytes() {
  int64_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

// By all processes, and with what the driver keeps for CUDA graphs.
int64_t gpu_bytes_in_use() {
  const cuda::ContextScope scope(cuda::Device::open(0, cuda::query_chip(0)));
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  size_t free = 0, total = 0;
  EXPECT_EQ(reinterpret_cast<int (*)(size_t*, size_t*)>(dlsym(driver, "cuMemGetInfo_v2"))(&free, &total), 0);
  dlclose(driver);
  return static_cast<int64_t>(total - free);
}

// OCTAVO_TEST_ROUNDS=50 makes it 100,000 runs, and --gtest_output=json has the figures. It takes a GPU if
// there is one.
TEST(Memory, DoesNotGrowAsShapesChange) {
  constexpr int kLargestSide = 24, kMostRows = 200, kMostTrips = 2, kSettlingRuns = 500;
  if (heap_in_use() == 0) GTEST_SKIP() << "a sanitizer has its own heap";
  const char* rounds = std::getenv("OCTAVO_TEST_ROUNDS");
  const int runs = 2000 * (rounds != nullptr ? std::stoi(rounds) : 1);
  const Graph graph = ever_changing_graph();
  const std::shared_ptr<Backend> backend = open_backend("auto", 1);
  Runner runner(make_executable(backend, std::make_shared<const Plan>(make_plan(graph, *backend, {}))));

  GraphBuilder values;
  const Tensor pixels = values.graph.constant(values.floats({kChannels, kLargestSide, kLargestSide}));
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): a failure should repeat.
  const auto up_to = [&](int most) { return static_cast<int64_t>(random() % (most + 1)); };
  const auto inputs = [&](int64_t height, int64_t width, int64_t count, int64_t trips) {
    return Batch{{"x", Tensor(DType::kFloat32, {1, kChannels, height, width}, pixels.data())},
                 {"count", integer_tensor({1}, {count})},
                 {"trips", integer_tensor({}, {trips})}};
  };
  const auto run_at_random = [&](int times) {
    for (int i = 0; i < times; ++i)
      runner.run(inputs(1 + up_to(kLargestSide - 1), 1 + up_to(kLargestSide - 1), up_to(kMostRows),
                        up_to(kMostTrips)));
  };
  const auto measure = [&] {
    return std::map<std::string, int64_t>{{"heap", heap_in_use()},
                                          {"resident", resident_bytes()},
                                          {"runner", runner.memory_bytes()},
                                          {"gpu", backend->traits().host_memory ? 0 : gpu_bytes_in_use()}};
  };

  runner.run(inputs(kLargestSide, kLargestSide, kMostRows, kMostTrips));
  run_at_random(kSettlingRuns);
  auto before = measure();
  run_at_random(runs);
  auto after = measure();
  RecordProperty("device", backend->traits().name);
  for (const auto& [name, bytes] : before)
    RecordProperty(name + "_bytes", std::to_string(bytes) + " to " + std::to_string(after[name]));
  // A leak of the smallest block in each run would pass this.
  EXPECT_LT(after["heap"] - before["heap"], 48 << 10);
  EXPECT_EQ(after["runner"], before["runner"]);

  // By now every recording has been made from one for other sizes.
  const Batch last = inputs(3, 5, 9, kMostTrips);
  EXPECT_GT(sqnr_db(evaluate_graph(graph, last), runner.run(last)), 100);
}

}  // namespace
}  // namespace octavo::testing
