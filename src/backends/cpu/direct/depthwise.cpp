// The two methods of depthwise_loops.h, and the tactics that choose among them.
#include <cstring>

#include "backends/cpu/direct/depthwise_kernel.h"
#include "backends/cpu/direct/families.h"

namespace octavo::cpu {
namespace {

// The size of the fewest equal parts of `total` that are at most `most`.
int64_t even_part(int64_t total, int64_t most) { return divide_up(total, divide_up(total, most)); }

// The scratch memory is the buffer, then the taps' offsets.
class SpreadingKernel final : public DepthwiseKernel {
 public:
  SpreadingKernel(const Layer& layer, const DepthwiseTactic& tactic) : DepthwiseKernel(layer, tactic) {
    const int paired = codes_ ? 2 : 1;
    for (int64_t tap = 0; tap < window_.size[1]; tap += paired) {
      const int64_t x = tap * window_.dilation[1], phase = x % window_.stride[1];
      if (std::ranges::count(phases_, phase) == 0) phases_.push_back(phase);
      places_.push_back({std::ranges::find(phases_, phase) - phases_.begin(), x / window_.stride[1]});
    }
    std::vector<Seat> seats;
    for (int y = 0; y < window_.size[0]; ++y) {
      for (int x = 0; x < window_.size[1]; ++x)
        seats.push_back({y * std::ssize(places_) + x / paired, x % paired});
    }
    pack_constants(taps(), seats);
  }

 private:
  // The buffer shares the first-level cache with the lines of the input and output.
  static constexpr int64_t kBufferBytes = 16 << 10;

  // Where a tap finds its entry in a line.
  struct Place {
    int64_t phase, entry;
  };

  int64_t taps() const { return window_.size[0] * std::ssize(places_); }
  int64_t entries_for(int64_t columns) const { return columns + places_.back().entry; }
  int64_t lines_for(int64_t rows) const {
    return (rows - 1) * window_.stride[0] + (window_.size[0] - 1) * int64_t{window_.dilation[0]} + 1;
  }
  int64_t buffer_bytes(Extent block) const {
    return lines_for(block.rows) * std::ssize(phases_) * entries_for(block.columns) * entry_bytes_;
  }

  // As large as the buffer allows, but never mostly margin.
  Extent block_size(Extent all) const override {
    const int64_t margin = entries_for(0), entries = kBufferBytes / entry_bytes_ / std::ssize(phases_);
    const int64_t widest = entries / lines_for(std::min<int64_t>(all.rows, 8)) - margin;
    const int64_t width =
        std::min(all.columns, round_up(even_part(all.columns, std::max(widest, 2 * margin + 4)), 4));
    const int64_t spare_lines = std::max(entries / entries_for(width) - lines_for(1), lines_for(1));
    return {even_part(all.rows, spare_lines / window_.stride[0] + 1), width};
  }

  int64_t scratch_bytes(const Job& job) const override {
    return buffer_bytes(job.block) + taps() * int64_t{sizeof(int64_t)};
  }

  int64_t* tap_offsets(const Job& job) const {
    return reinterpret_cast<int64_t*>(job.scratch + buffer_bytes(job.block));
  }

  void fill_scratch(const Job& job) const override {
    int64_t* offset = tap_offsets(job);
    for (int64_t y = 0; y < window_.size[0]; ++y) {
      for (const auto [phase, entry] : places_) {
        const int64_t line = y * window_.dilation[0] * std::ssize(phases_) + phase;
        *offset++ = (line * entries_for(job.block.columns) + entry) * entry_bytes_;
      }
    }
  }

  void convolve(const Job& job, const PanelInput& input, const PanelOutput& output) const override {
    const int64_t lines = lines_for(output.extent.rows), row_bytes = input.width * input.pixel_bytes;
    // A panel that has too few channels reads on past the block's last pixel.
    const char* last_read =
        input.image + std::min(input.height, input.top + lines) * row_bytes - input.pixel_bytes;
    const char* end = address_of(job.call.inputs[0], (job.in.pixels() - 1) * job.in.pitch + job.in.channels);
    const bool ends_memory = layer_.inputs[0].external && end - last_read < entry_bytes_;
    loops_.spread(input,
                  {job.scratch, lines, std::ssize(phases_), entries_for(job.block.columns), phases_.data(),
                   tap_offsets(job), taps(), ends_memory},
                  output);
  }

  std::vector<int64_t> phases_;
  std::vector<Place> places_;
};

// The scratch memory is a row of padding.
class SlidingKernel final : public DepthwiseKernel {
 public:
  static bool suits(const Layer& layer) {
    const Product& product = *layer.as<Product>();
    const Window2D& window = product.window;
    // It reads whole panels.
    const bool readable = !layer.inputs[0].external || product.channels() % (2 * kMaxLanes) == 0;
    return product.weights.dtype() == DType::kInt8 && layer.outputs[0].dtype != DType::kInt32 && readable &&
           window.size == std::array{3, 3} && window.dilation[1] == 1 && window.stride[1] <= 2;
  }

  static bool suits_quads(const Layer& layer) {
    const Product& product = *layer.as<Product>();
    if (!suits(layer) || !product.weight_zero.empty() || fusable_gains(layer) != kNone) return false;
    const std::optional<PanelOutput> fused = fused_finish(layer, true);
    return fused && fused->finish == Finish::kCodes &&
           (!layer.inputs[0].external || product.channels() % (4 * kMaxLanes) == 0);
  }

  SlidingKernel(const Layer& layer, const DepthwiseTactic& tactic) : DepthwiseKernel(layer, tactic) {
    if (quads_) {
      pack_constants(3, {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {2, 1}, {0, 2}, {1, 2}, {2, 2}});
      return;
    }
    pack_constants(
        kSlidingEntries,
        {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {2, 1}, {4, window_.stride[1] - 1}, {3, 0}, {3, 1}});
  }

 private:
  // A panel uses part of one cache line of each input pixel. So few lines are still there for the next panel.
  static constexpr int64_t kBlockPixels = 256;

  Extent block_size(Extent all) const override {
    const int64_t pixels = kBlockPixels / window_.stride[1];
    const int64_t width = std::min(all.columns, round_up(even_part(all.columns, pixels / 2), 2));
    return {even_part(all.rows, std::max<int64_t>(1, pixels / width / window_.stride[0])), width};
  }

  int64_t scratch_bytes(const Job& job) const override { return job.in.width * job.in.pitch + panel_; }

  void fill_scratch(const Job& job) const override { std::memset(job.scratch, job.zero, scratch_bytes(job)); }

  void convolve(const Job& job, const PanelInput& input, const PanelOutput& output) const override {
    (quads_ ? loops_.slide_quads : loops_.slide)(input, job.scratch, output);
  }
};

std::vector<DepthwiseTactic> all_tactics(const Layer& layer, Isa highest) {
  const int channels = layer.as<Product>()->channels();
  highest = std::min(highest, Isa::kVnni);  // Tiles are of no use here.
  std::vector<DepthwiseTactic> methods = {{.isa = highest}};
  if (highest >= Isa::kAvx512 && channels % 32 != 0)
    methods.insert(methods.begin() + (channels > 16 ? 1 : 0), {.isa = Isa::kAvx2});
  const DepthwiseLoops& loops = depthwise_loops_for(highest);
  // A panel of quads takes about 1.3 times as long as one of half its width.
  if (loops.slide_quads != nullptr && channels > 2 * loops.lanes && SlidingKernel::suits_quads(layer))
    methods.insert(methods.begin(), {.isa = highest, .quads = true});
  std::vector<DepthwiseTactic> tactics;
  for (const DepthwiseTactic& method : methods) {
    tactics.push_back(method);
    if (channels > 64) tactics.push_back({method.isa, true, method.quads});
  }
  return tactics;
}

}  // namespace

Tactics depthwise_tactics(const Layer& layer, Isa isa) {
  Tactics names;
  for (const DepthwiseTactic& tactic : all_tactics(layer, isa)) names.push_back(tactic.name());
  return names;
}

std::unique_ptr<CpuKernel> prepare_depthwise(const Layer& layer, const std::string& name, Isa isa) {
  for (const DepthwiseTactic& tactic : all_tactics(layer, isa)) {
    if (tactic.name() != name) continue;
    if (SlidingKernel::suits(layer)) return std::make_unique<SlidingKernel>(layer, tactic);
    return std::make_unique<SpreadingKernel>(layer, tactic);
  }
  internal_error("unknown depthwise tactic " + name);
}

}  // namespace octavo::cpu
