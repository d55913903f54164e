#include "support/reference_backend.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "plan/reference.h"

namespace octavo::testing {
namespace {

constexpr int kAlignment = 16;

void expect_image(const Layer& layer, const View& view) {
  const Image image = image_of(layer, view);
  const auto bytes = static_cast<int64_t>(size_of(view.dtype));
  EXPECT_EQ(view.strides[channel_axis(layer)], 1) << layer.name;
  EXPECT_GE(image.pitch, image.channels) << layer.name;
  EXPECT_EQ(image.pitch * bytes % kAlignment, 0) << layer.name;
  EXPECT_EQ(reinterpret_cast<uintptr_t>(view.data) % kAlignment, 0U) << layer.name;
  if (channel_axis(layer) != 1 || view.shape.size() != 4) return;
  const int64_t row = image.width * image.pitch;
  EXPECT_EQ(view.strides, (Extents{image.height * row, 1, row, image.pitch})) << layer.name;
}

void expect_aligned_rows(const Layer& layer, const Call& call) {
  std::vector<View> views = call.outputs;
  views.insert(views.end(), call.inputs.begin(), call.inputs.begin() + 3);
  for (const View& view : views) {
    EXPECT_EQ(view.strides[3], 1) << layer.name;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(view.data) % kAlignment, 0U) << layer.name;
    for (int axis = 0; axis < 3; ++axis)
      EXPECT_EQ(view.strides[axis] * static_cast<int64_t>(size_of(view.dtype)) % kAlignment, 0) << layer.name;
  }
}

// A real kernel interleaves its links, so it must not store over what another of them needs.
void expect_safe_overwrites(const Layer& layer, const Chain& chain) {
  for (const Operand& output : layer.outputs) {
    const auto starts_there = [&](const Operand& other) {
      return other.storage == output.storage && other.offset == output.offset;
    };
    int readers = 0;
    for (const std::vector<Chain::Feed>& feeds : chain.feeds)
      for (const Chain::Feed& feed : feeds)
        readers += feed.input != kNone && starts_there(layer.inputs[feed.input]) ? 1 : 0;
    EXPECT_LE(readers, 1) << layer.name;
    EXPECT_EQ(std::ranges::count_if(layer.outputs, starts_there), 1) << layer.name;
  }
}

// Kernels may write there, so this one does.
void spoil_padding(const Layer& layer, const View& view) {
  const Image image = image_of(layer, view);
  const auto bytes = static_cast<int64_t>(size_of(view.dtype)), used = image.channels * bytes;
  for (int64_t pixel = 0; pixel < image.pixels(); ++pixel)
    std::memset(static_cast<char*>(view.data) + pixel * image.pitch * bytes + used, 0xff,
                round_up(used, kAlignment) - used);
}

struct ReferenceKernel : Kernel {
  explicit ReferenceKernel(const Layer& of) : layer(of) {}

  // Only so that a limit can rule chains out.
  size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> /*outputs*/) const override {
    return layer.as<Chain>() != nullptr ? 1 : 0;
  }

  void run(const Call& call) const {
    if (const auto* chain = layer.as<Chain>()) expect_safe_overwrites(layer, *chain);
    const auto* product = layer.as<Product>();
    run_reference(layer, call.inputs, call.outputs, call.fault, call.bindings);
    if (layer.as<Attention>() != nullptr) return expect_aligned_rows(layer, call);
    if (product == nullptr && layer.as<Pool>() == nullptr) return;
    if (product == nullptr || !product->packed) expect_image(layer, call.inputs[0]);
    for (const Step& step : layer.steps)
      if (step.input != kNone && spread_of(layer, layer.inputs[step.input]) == Spread::kImage)
        expect_image(layer, call.inputs[step.input]);
    for (const View& output : call.outputs) {
      expect_image(layer, output);
      spoil_padding(layer, output);
    }
  }

  const Layer& layer;
};

// Calls visit(address) for the first byte of each element.
void visit_elements(const View& view, size_t axis, const char* at,
                    const std::function<void(const char*)>& visit) {
  if (axis == view.shape.size()) return visit(at);
  const int64_t step = view.strides[axis] * static_cast<int64_t>(size_of(view.dtype));
  for (int64_t i = 0; i < view.shape[axis] && (i == 0 || step != 0); ++i)
    visit_elements(view, axis + 1, at + i * step, visit);
}

// One order of running finds few races, so this looks at all pairs of calls that may run at once.
void expect_no_race(std::span<const Call> calls) {
  std::vector<std::set<size_t>> follows(calls.size());
  std::map<int, size_t> last_in_lane;
  for (size_t i = 0; i < calls.size(); ++i) {
    std::vector<size_t> awaited = calls[i].after;
    if (last_in_lane.contains(calls[i].lane)) awaited.push_back(last_in_lane[calls[i].lane]);
    for (const size_t earlier : awaited) follows[i].insert(follows[earlier].begin(), follows[earlier].end());
    follows[i].insert(awaited.begin(), awaited.end());
    last_in_lane[calls[i].lane] = i;
  }
  const auto name = [&](size_t i) {
    return static_cast<const ReferenceKernel*>(calls[i].kernel)->layer.name;
  };
  for (size_t writer = 0; writer < calls.size(); ++writer) {
    std::unordered_set<const char*> written;
    for (size_t other = 0; other < calls.size(); ++other) {
      if (other == writer || follows[other].contains(writer) || follows[writer].contains(other)) continue;
      if (written.empty())
        for (const View& view : calls[writer].outputs)
          visit_elements(view, 0, static_cast<char*>(view.data), [&](const char* at) { written.insert(at); });
      bool races = false;
      for (const auto* views : {&calls[other].inputs, &calls[other].outputs})
        for (const View& view : *views)
          visit_elements(view, 0, static_cast<char*>(view.data),
                         [&](const char* at) { races = races || written.contains(at); });
      EXPECT_FALSE(races) << name(writer) << " writes what " << name(other) << " may be using";
    }
  }
}

struct ReferenceSequence : Sequence {
  explicit ReferenceSequence(double& queue_clock) : clock(queue_clock) {}

  void update(std::span<const Call> given) override {
    expect_no_race(given);
    calls.assign(given.begin(), given.end());
  }

  // Each call runs as early as it may, and of those that could start together the last one first.
  void launch() override {
    std::map<int, int> lanes;
    std::vector<int> ends;
    std::set<std::pair<int, int>> order;
    for (const Call& call : calls) {
      int start = lanes[call.lane];
      for (const size_t earlier : call.after) start = std::max(start, ends.at(earlier));
      order.emplace(start, -static_cast<int>(ends.size()));
      ends.push_back(lanes[call.lane] = start + 1);
    }
    for (const auto& [start, minus_index] : order)
      static_cast<const ReferenceKernel*>(calls[-minus_index].kernel)->run(calls[-minus_index]);
    clock += std::ranges::max(ends);
  }

  double& clock;
  std::vector<Call> calls;
};

// Every layer takes the same time, so merging and overlapping always pay.
struct ReferenceQueue : Queue {
  std::unique_ptr<Sequence> record(std::span<const Call> calls) override {
    auto sequence = std::make_unique<ReferenceSequence>(clock);
    sequence->update(calls);
    return sequence;
  }
  void upload(void* device, const void* host, size_t bytes) override {
    std::copy_n(static_cast<const char*>(host), bytes, static_cast<char*>(device));
  }
  void download(void* host, const void* device, size_t bytes) override { upload(host, device, bytes); }
  void wait() override {}
  std::vector<double> time(const std::function<void()>& enqueue, int samples) override {
    clock = 0;
    enqueue();
    return std::vector<double>(samples, clock);
  }
  std::vector<double> profile(std::span<const Call> calls) override {
    return std::vector<double>(calls.size(), 1);
  }

  double clock = 0;
};

struct ReferenceBackend : Backend {
  explicit ReferenceBackend(bool takes_chains) : fuses(takes_chains) {}

  const BackendTraits& traits() const override { return like_a_gpu; }
  bool packs_input(const Layer& layer) const override { return layer.as<Product>()->channels() <= 4; }
  Candidates candidates(const Layer& layer, const Bindings& /*typical*/) const override {
    if ((layer.as<Chain>() != nullptr && !fuses) || layer.as<NodeCall>() != nullptr) return {};
    return {{"reference"}};
  }
  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& /*tactic*/) override {
    return std::make_unique<ReferenceKernel>(layer);
  }
  std::shared_ptr<void> allocate(size_t bytes) override {
    const size_t whole = round_up(static_cast<int64_t>(bytes) + 1, 256);
    return {std::memset(std::aligned_alloc(256, whole), 0xff, whole), std::free};
  }
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<ReferenceQueue>(); }

  bool fuses;
  BackendTraits like_a_gpu{.name = "reference",
                           .fingerprint = "reference",
                           .host_memory = false,
                           .fp16 = true,
                           .alignment = kAlignment,
                           .lanes = 3};
};

}  // namespace

std::shared_ptr<Backend> make_reference_backend(bool fuses) {
  return std::make_shared<ReferenceBackend>(fuses);
}

}  // namespace octavo::testing
