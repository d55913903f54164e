// The back end around the kernels: errors, caches, sequences and timing.
#include "backends/cuda/backend.h"

#include <gmock/gmock.h>

#include <thread>

#include "backends/cuda/nvrtc.h"
#include "backends/cuda/steps.h"
#include "base/files.h"
#include "cases.h"

namespace octavo::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int64_t kLength = 1 << 20;

Layer add_layer(float addend) {
  Layer layer{
      .name = "add", .inputs = {make_operand({kLength}, kF32)}, .outputs = {make_operand({kLength}, kF32)}};
  add_apply(layer, Fn::kAdd, {0, add_constant(layer, addend)});
  return layer;
}

Binaries compile(Backend& backend, const Layer& layer) {
  return backend.compile(all_choices(backend, {&layer, 1}, {}));
}

TEST(GpuBackend, RefusesWhatItCannotUse) {
  EXPECT_THAT([] { make_cuda_backend(999); }, ThrowsMessage<InputError>(HasSubstr("--device cpu")));
  EXPECT_THAT([] { make_cuda_backend_for(61); }, ThrowsMessage<InputError>(HasSubstr("cuda:sm_75")));
  const Layer layer = add_layer(2);
  for (const char* tactic : {"", "map", "map x3", "pool window", "simt 64x64", "depthwise 1x1", "none x4"}) {
    const Choice choice{&layer, tactic};
    EXPECT_THAT(
        [&] {
          gpu().compile({&choice, 1});
        },
        ThrowsMessage<InputError>(HasSubstr("'add'")))
        << tactic;
  }
  if (!gpu().traits().runnable) {
    EXPECT_THAT([] { gpu().make_queue(); }, ThrowsMessage<InputError>(HasSubstr("no sm_90 GPU")));
  }
}

TEST(GpuBackend, LayersThatDifferInConstantsShareCode) {
  const cuda::StepCode two = cuda::generate_steps(add_layer(2)), three = cuda::generate_steps(add_layer(3));
  EXPECT_EQ(two.text, three.text);
  EXPECT_EQ(three.constants.values[0], 3);
}

TEST(GpuBackend, DividesByMultiplying) {
  for (const uint64_t value : {1, 2, 3, 7, 49, 1 << 16, 1000003, INT32_MAX}) {
    const auto divisor = cuda::Divisor::of(static_cast<int64_t>(value));
    for (const uint64_t n :
         {uint64_t{0}, value - 1, value, INT32_MAX / value * value - 1, uint64_t{INT32_MAX}})
      EXPECT_EQ(static_cast<uint32_t>((n * divisor.multiplier >> 32) + n) >> divisor.shift, n / value);
  }
}

// In a new process, since NVRTC is looked for only once.
TEST(GpuBackend, NeedsNvrtcOnlyToCompile) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto without_nvrtc = [] {
    setenv("OCTAVO_NVRTC", "/nowhere/libnvrtc.so", 1);
    const Layer layer = add_layer(2);
    const auto backend = make_cuda_backend_for(90);
    fprintf(stderr, "listed %zu; ", backend->candidates(layer, {}).tactics.size());
    try {
      compile(*backend, layer);
    } catch (const InputError& error) {
      fputs(error.what(), stderr);
      _exit(2);
    }
  };
  EXPECT_EXIT(without_nvrtc(), ::testing::ExitedWithCode(2),
              "listed 1; .*/nowhere/libnvrtc.so.*OCTAVO_NVRTC");
}

class GpuCompiler : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
    if (const char* value = getenv("OCTAVO_CACHE_DIR")) previous_ = value;
    setenv("OCTAVO_CACHE_DIR", folder_.c_str(), 1);
  }
  void TearDown() override {
    setenv("OCTAVO_CACHE_DIR", previous_.c_str(), 1);
    fs::remove_all(folder_);
  }

  const fs::path folder_ = fs::temp_directory_path() / ("octavo-kernels-" + std::to_string(getpid()));
  const Layer layer_ = add_layer(2);

 private:
  std::string previous_;
};

TEST_F(GpuCompiler, UsesItsCacheAndMendsDamage) {
  const Binaries first = compile(*make_cuda_backend_for(90), layer_);
  const fs::path entry = fs::directory_iterator(folder_ / "kernels")->path();
  const std::string good(read_file(entry, "entry").bytes);
  const auto written = fs::last_write_time(entry);
  EXPECT_EQ(compile(*make_cuda_backend_for(90), layer_), first);
  EXPECT_EQ(fs::last_write_time(entry), written);
  for (const std::string& damaged : {good.substr(0, 5), good.substr(0, good.size() - 1) + "?"}) {
    write_file(entry, damaged, "entry");
    EXPECT_EQ(compile(*make_cuda_backend_for(90), layer_), first);
    EXPECT_EQ(read_file(entry, "entry").bytes, good);
  }
}

TEST_F(GpuCompiler, WorksWhereNoCacheCanBeWritten) {
  write_file(folder_, "not a folder", "obstacle");
  EXPECT_EQ(compile(*make_cuda_backend_for(90), layer_).size(), 1);
}

TEST_F(GpuCompiler, CompilesNothingThatItAdopted) {
  const Binaries binaries = compile(*make_cuda_backend_for(90), layer_);
  fs::remove_all(folder_);
  const auto same = make_cuda_backend_for(90), other = make_cuda_backend_for(80);
  same->adopt(binaries);
  EXPECT_EQ(compile(*same, layer_), binaries);
  EXPECT_FALSE(fs::exists(folder_));
  other->adopt(binaries);
  EXPECT_NE(compile(*other, layer_), binaries);
}

TEST(GpuBackend, CompilesForTheOldestChip) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const auto backend = make_cuda_backend_for(75);
  const Layer layers[] = {
      make_pool({.window = square_window(2)}, 8, 8, 16, kS8, {kF16}, *backend),
      make_product({.height = 8, .width = 8, .window = square_window(3), .groups = 16, .low = 1, .high = 2},
                   *backend)};
  std::vector<Choice> choices;
  for (const Layer& layer : layers)
    choices.push_back({&layer, backend->candidates(layer, {{"batch", 1}}).tactics.at(0)});
  EXPECT_EQ(backend->compile(choices).size(), 2);
}

// A chain of kernels that each add 2, back and forth between two buffers.
class GpuQueue : public ::testing::Test {
 protected:
  static constexpr int kCalls = 50;

  void SetUp() override {
    if (!gpu().traits().runnable) GTEST_SKIP() << why_no_gpu(0);
    kernel_ = gpu().prepare(layer_, gpu().candidates(layer_, {}).tactics.at(0));
    queue_ = gpu().make_queue();
  }

  std::vector<Call> chain() {
    const std::vector<float> ones(2 * kLength, 1);
    auto* data = static_cast<float*>(buffers_.emplace_back(gpu().allocate(8 * kLength)).get());
    queue_->upload(data, ones.data(), 8 * kLength);
    const auto half = [&](int i) { return View{data + i % 2 * kLength, DType::kFloat32, {kLength}, {1}}; };
    std::vector<Call> calls;
    for (int i = 0; i < kCalls; ++i) calls.push_back({kernel_.get(), {half(i)}, {half(i + 1)}});
    return calls;
  }

  void expect_runs(const std::vector<Call>& calls, int runs) {
    std::vector<float> values(kLength);
    queue_->download(values.data(), calls.back().outputs[0].data, 4 * kLength);
    EXPECT_EQ(std::ranges::count(values, 1 + 2 * kCalls * runs), kLength);
  }

  const Layer layer_ = add_layer(2);
  std::unique_ptr<Kernel> kernel_;
  std::unique_ptr<Queue> queue_;
  std::vector<std::shared_ptr<void>> buffers_;
};

TEST_F(GpuQueue, KeepsOrderMovesAndServesAnyThread) {
  const std::vector<Call> first = chain(), second = chain();
  const auto sequence = queue_->record(first);
  sequence->launch();
  sequence->update(second);
  std::thread([&] {
    sequence->launch();
    sequence->launch();
  }).join();
  expect_runs(first, 1);
  expect_runs(second, 2);
}

TEST_F(GpuQueue, TimesEverySampleAndCall) {
  const std::vector<Call> calls = chain();
  const auto sequence = queue_->record(calls);
  const auto positive = ::testing::Each(::testing::Gt(0));
  EXPECT_THAT(queue_->time([&] { sequence->launch(); }, 3), ::testing::AllOf(::testing::SizeIs(3), positive));
  expect_runs(calls, 3);
  EXPECT_THAT(queue_->profile(calls), ::testing::AllOf(::testing::SizeIs(kCalls), positive));
}

TEST_F(GpuQueue, ReportsALackOfMemoryAndGoesOn) {
  EXPECT_THAT([] { gpu().allocate(size_t{1} << 46); }, ThrowsMessage<Error>(HasSubstr("smaller batch")));
  const std::vector<Call> calls = chain();
  queue_->record(calls)->launch();
  expect_runs(calls, 1);
}

}  // namespace
}  // namespace octavo::testing
