// Cuts a depthwise convolution into blocks of pixels and panels of channels; depthwise_loops.h does each.
#include <cstring>

#include "backends/cpu/direct/depthwise_loops.h"
#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/steps.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/tasks.h"

namespace octavo::cpu {
namespace {

struct Tactic {
  Isa isa;
  // Threads that divide the rows find their input in their own cache, but few rows divide unevenly.
  bool divides_channels;
  bool quads = false;

  std::string name() const {
    return std::string("depthwise_") + isa_name(isa) + (quads ? "_quads" : "") +
           (divides_channels ? "_channels" : "_rows");
  }
};

// By what factor the results could grow, and in steps of the output still be numbers that fit INT32.
float headroom(const Product& product, float inverse_scale) {
  const double largest_sum = 255.0 * 255 * product.window.size[0] * product.window.size[1];
  double most = 1;
  for (int k = 0; k < product.filters(); ++k) {
    const double largest =
        (largest_sum * std::abs(product.scale[k]) + std::abs(product.bias[k])) * inverse_scale;
    if (!(largest < 1e9)) return 0;
    most = std::max(most, largest);
  }
  return inverse_scale > 0 ? static_cast<float>(1e9 / most) : 0;
}

// The input that holds the gains, if the steps are HardSwish and those, and give codes.
int fusable_gains(const Layer& layer) {
  const std::optional<GainedStep> found = densely_gained_step(layer);
  return found && found->step->fn == Fn::kHardSwish && is_8bit(layer.outputs[0].dtype) ? found->gains : kNone;
}

// The steps and store, if the loops can do them.
std::optional<PanelOutput> fused_finish(const Layer& layer, bool codes) {
  const Operand& output = layer.outputs[0];
  if (output.dtype == DType::kInt32) return PanelOutput{.finish = Finish::kSums};
  if (layer.outputs.size() > 1) return {};
  const Program program = translate_steps(layer);
  PanelOutput result{.finish = Finish::kFloats, .encoding = program.encodings[0]};
  result.hard_swish = fusable_gains(layer) != kNone;
  if (!result.hard_swish && !program.operations.empty()) {
    const Operation& operation = program.operations[0];
    result.hard_swish = operation.kind == Operation::Kind::kApply && operation.fn == Fn::kHardSwish &&
                        operation.arguments[0].kind == Source::Kind::kMain &&
                        program.operations.size() == 1 && program.results[0].kind == Source::Kind::kSlot;
    if (!result.hard_swish) return {};
  }
  if (output.dtype == DType::kFloat32) return result;
  if (!codes || !is_8bit(output.dtype) || headroom(*layer.as<Product>(), output.inverse_scale) < 1) return {};
  const auto offset = static_cast<float>(output.zero_point + (output.dtype == DType::kInt8 ? 128 : 0));
  result.finish = Finish::kCodes;
  result.encoding.low = rintf(result.encoding.low) + offset;
  result.encoding.high = rintf(result.encoding.high) + offset;
  return result;
}

// The size of the fewest equal parts of `total` that are at most `most`.
int64_t even_part(int64_t total, int64_t most) { return divide_up(total, divide_up(total, most)); }

class DepthwiseKernel : public CpuKernel {
 public:
  DepthwiseKernel(const Layer& layer, const Tactic& tactic)
      : layer_(layer),
        product_(*layer.as<Product>()),
        window_(product_.window),
        loops_(depthwise_loops_for(tactic.isa)),
        codes_(product_.weights.dtype() == DType::kInt8),
        quads_(tactic.quads),
        panel_((quads_ ? 4 : 2) * int64_t{loops_.lanes}),
        entry_bytes_(4 * panel_),
        divides_channels_(tactic.divides_channels) {
    check(codes_ || layer.inputs[0].dtype == DType::kFloat32, "a float product reads another type");
    const int64_t run = codes_ ? loops_.run : loops_.lanes, vectors = panel_ / loops_.lanes;
    for (int64_t c = 0; c < panel_; ++c)
      lanes_[c] = c / run % vectors * loops_.lanes + c / (vectors * run) * run + c % run;
    fused_ = fused_finish(layer, codes_);
    gains_ = fused_ ? fusable_gains(layer) : kNone;
    if (gains_ != kNone) largest_gain_ = headroom(product_, layer.outputs[0].inverse_scale);
    if (!fused_ || gains_ != kNone) evaluator_.emplace(layer, tactic.isa);
  }

  void run(const Call& call, Worker& worker) const override {
    Job job{call, image_of(layer_, call.inputs[0]), image_of(layer_, call.outputs[0]), zero_of(call)};
    const Image& out = job.out;
    // Threads that divide channels take whole cache lines of them.
    const int64_t lines = out.batch * out.height, groups = divide_up(out.channels, 64);
    int64_t across = divides_channels_ || lines < worker.count ? std::min<int64_t>(worker.count, groups) : 1;
    while (worker.count % across != 0) --across;
    const int64_t down = worker.count / across, most_lines = divide_up(lines, down);
    const double outputs = static_cast<double>(out.pixels() * out.channels) / worker.count;
    const int64_t count = std::min(Tasks::count_for(worker, 0.2 * outputs), divide_up(most_lines, 4));

    job.block = block_size({std::min(divide_up(most_lines, count), out.height), out.width});
    job.by_steps =
        !fused_ || (gains_ != kNone && !gains_within(call.inputs[gains_], product_.filters(), largest_gain_));
    const int64_t area = job.by_steps ? job.block.rows * job.block.columns : 0;
    const int64_t own_bytes = round_up(area * (entry_bytes_ + int64_t{sizeof(int32_t)}), 256);
    job.results = reinterpret_cast<char*>(worker.scratch(own_bytes + scratch_bytes(job)));
    job.pixels = reinterpret_cast<int32_t*>(job.results + area * entry_bytes_);
    job.scratch = job.results + own_bytes;
    fill_scratch(job);
    Tasks tasks(worker, count);
    while (const std::optional<Task> task = tasks.take()) {
      const Range channels = Range{0, out.channels}.part(task->share % across, across, 64);
      if (!channels.empty())
        run_lines(job, Range{0, lines}.part(task->share / across, down).part(task->index, count), channels);
    }
  }

 protected:
  // What one thread's blocks have in common.
  struct Job {
    const Call& call;
    Image in, out;
    int zero;
    Extent block;
    char* scratch;  // The method's own.
    bool by_steps;  // The evaluator finishes the results.
    // For the evaluator: a block's results, and its pixels counted from the first.
    char* results;
    int32_t* pixels;
  };

  // Which entry of weights holds a tap, and in INT8 which half of the lane, or which byte of a quad.
  struct Seat {
    int64_t entry, half;
  };

  virtual Extent block_size(Extent all) const = 0;
  virtual int64_t scratch_bytes(const Job& job) const = 0;
  virtual void fill_scratch(const Job& job) const = 0;
  virtual void convolve(const Job& job, const PanelInput& input, const PanelOutput& output) const = 0;

  // `seats` has the taps in the weights' order.
  void pack_constants(int64_t entries, const std::vector<Seat>& seats) {
    constant_bytes_ = (kFirstWeightEntry + entries) * entry_bytes_;
    const int64_t bytes = divide_up(product_.channels(), panel_) * constant_bytes_;
    constants_ = allocate_memory(bytes);
    std::memset(constants_.get(), 0, bytes);
    for (int64_t k = 0, tap = 0; k < product_.channels(); ++k) {
      char* first =
          static_cast<char*>(constants_.get()) + k / panel_ * constant_bytes_ + 4 * lanes_[k % panel_];
      const auto put = [&](int64_t entry, auto value, int64_t half = 0) {
        const int64_t words =
            loops_.pairs_apart && sizeof(value) == 2 ? half * loops_.lanes - k % loops_.lanes : half;
        std::memcpy(first + entry * entry_bytes_ + 2 * words, &value, sizeof(value));
      };
      const int zero = product_.weight_zero.empty() ? 0 : product_.weight_zero[k];
      int32_t sum = 0;
      for (const auto [entry, half] : seats) {
        if (codes_) {
          const auto weight = static_cast<int16_t>(product_.weights.values<int8_t>()[tap++] - zero);
          if (quads_) {
            first[(kFirstWeightEntry + entry) * entry_bytes_ + half] = static_cast<char>(weight);
          } else {
            put(kFirstWeightEntry + entry, weight, half);
          }
          sum += weight;
        } else {
          put(kFirstWeightEntry + entry, product_.weights.values<float>()[tap++]);
        }
      }
      put(kWeightSumEntry, sum);
      if (fused_ && fused_->finish == Finish::kSums) continue;
      put(kScaleEntry, codes_ ? product_.scale[k] : 1.0f);
      put(kBiasEntry, product_.bias[k]);
    }
  }

  const Layer& layer_;
  const Product& product_;
  const Window2D& window_;
  const DepthwiseLoops& loops_;
  bool codes_, quads_;
  int64_t panel_, entry_bytes_;

 private:
  int zero_of(const Call& call) const {
    if (product_.zero_point_input == kNone) return codes_ ? layer_.inputs[0].zero_point : 0;
    const void* zero = call.inputs[product_.zero_point_input].data;
    return call.inputs[0].dtype == DType::kInt8 ? *static_cast<const int8_t*>(zero)
                                                : *static_cast<const uint8_t*>(zero);
  }

  void run_lines(const Job& job, Range share, Range channels) const {
    const Image& out = job.out;
    for (int64_t line = share.begin; line < share.end;) {
      const int64_t image = line / out.height, y = line % out.height;
      const int64_t rows = std::min({job.block.rows, out.height - y, share.end - line});
      for (int64_t x = 0; x < out.width; x += job.block.columns) {
        run_block(job, image, {y, x, {rows, std::min(job.block.columns, out.width - x)}}, channels);
      }
      line += rows;
    }
  }

  void run_block(const Job& job, int64_t image, const Piece& block, Range channels) const {
    const Image &in = job.in, &out = job.out;
    const View& view = job.call.inputs[0];
    PanelInput input{
        .dtype = view.dtype,
        .height = in.height,
        .width = in.width,
        .pixel_bytes = in.pitch * element_bytes(view.dtype),
        .top = block.row * window_.stride[0] - window_.pad_before[0],
        .left = block.column * window_.stride[1] - window_.pad_before[1],
        .row_stride = window_.stride[0],
        .stride = window_.stride[1],
        .row_dilation = window_.dilation[0],
        .dilation = window_.dilation[1],
        .zero = job.zero,
        .constants = static_cast<char*>(constants_.get()) + channels.begin / panel_ * constant_bytes_};
    constexpr PanelOutput kToFloats{.finish = Finish::kFloats,
                                    .encoding = {DType::kFloat32, 1, 0, -INFINITY, INFINITY}};
    PanelOutput output = job.by_steps ? kToFloats : *fused_;
    alignas(64) float gains[2 * kMaxLanes] = {};
    output.extent = block.extent;
    const auto convolve_into = [&](char* data, int64_t pixel_bytes, int64_t width) {
      output.data = data;
      output.pixel_bytes = pixel_bytes;
      output.row_bytes = width * pixel_bytes;
      convolve(job, input, output);
    };
    const int64_t first_pixel = (image * out.height + block.row) * out.width + block.column;
    const int32_t* pixels = job.by_steps ? list_pixels(job, block.extent) : nullptr;

    for (int64_t c = channels.begin; c < channels.end; c += panel_, input.constants += constant_bytes_) {
      input.image = address_of(view, image * in.height * in.width * in.pitch + c);
      output.channels = std::min(panel_, channels.end - c);
      if (job.by_steps) {
        convolve_into(job.results, output.channels * int64_t{sizeof(float)}, block.extent.columns);
        evaluator_->run(job.call, ImageBlock(1, {block.size(), output.channels}, first_pixel, c, pixels), {},
                        dense_plane(job.results, output.channels));
        continue;
      }
      if (gains_ != kNone) {
        const float* from = static_cast<const float*>(job.call.inputs[gains_].data) + c;
        for (int64_t i = 0; i < output.channels; ++i) gains[lanes_[i]] = from[i];
        output.gains = reinterpret_cast<const char*>(gains);
      }
      for (const View& to : job.call.outputs) {
        const int64_t pitch = image_of(layer_, to).pitch;
        convolve_into(address_of(to, first_pixel * pitch + c), pitch * element_bytes(to.dtype), out.width);
      }
    }
  }

  // Null where the block's pixels follow one another.
  static const int32_t* list_pixels(const Job& job, Extent extent) {
    if (extent.columns == job.out.width) return nullptr;
    int32_t* pixel = job.pixels;
    for (int64_t y = 0; y < extent.rows; ++y) {
      for (int64_t x = 0; x < extent.columns; ++x) *pixel++ = static_cast<int32_t>(y * job.out.width + x);
    }
    return job.pixels;
  }

  bool divides_channels_;
  std::array<uint8_t, 4 * kMaxLanes> lanes_{};  // The place of each of a panel's channels in an entry.
  int gains_ = kNone;
  float largest_gain_ = 0;
  std::optional<PanelOutput> fused_;
  std::optional<Evaluator> evaluator_;  // For steps that the loops cannot do.
  std::shared_ptr<void> constants_;
  int64_t constant_bytes_ = 0;  // Of one panel.
};

// The scratch memory is the buffer, then the taps' offsets.
class SpreadingKernel final : public DepthwiseKernel {
 public:
  SpreadingKernel(const Layer& layer, const Tactic& tactic) : DepthwiseKernel(layer, tactic) {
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

  SlidingKernel(const Layer& layer, const Tactic& tactic) : DepthwiseKernel(layer, tactic) {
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

std::vector<Tactic> all_tactics(const Layer& layer, Isa highest) {
  const int channels = layer.as<Product>()->channels();
  highest = std::min(highest, Isa::kVnni);  // Tiles are of no use here.
  std::vector<Tactic> methods = {{.isa = highest}};
  if (highest >= Isa::kAvx512 && channels % 32 != 0)
    methods.insert(methods.begin() + (channels > 16 ? 1 : 0), {.isa = Isa::kAvx2});
  const DepthwiseLoops& loops = depthwise_loops_for(highest);
  // A panel of quads takes about 1.3 times as long as one of half its width.
  if (loops.slide_quads != nullptr && channels > 2 * loops.lanes && SlidingKernel::suits_quads(layer))
    methods.insert(methods.begin(), {.isa = highest, .quads = true});
  std::vector<Tactic> tactics;
  for (const Tactic& method : methods) {
    tactics.push_back(method);
    if (channels > 64) tactics.push_back({method.isa, true, method.quads});
  }
  return tactics;
}

}  // namespace

Tactics depthwise_tactics(const Layer& layer, Isa isa) {
  Tactics names;
  for (const Tactic& tactic : all_tactics(layer, isa)) names.push_back(tactic.name());
  return names;
}

std::unique_ptr<CpuKernel> prepare_depthwise(const Layer& layer, const std::string& name, Isa isa) {
  for (const Tactic& tactic : all_tactics(layer, isa)) {
    if (tactic.name() != name) continue;
    if (SlidingKernel::suits(layer)) return std::make_unique<SlidingKernel>(layer, tactic);
    return std::make_unique<SpreadingKernel>(layer, tactic);
  }
  internal_error("unknown depthwise tactic " + name);
}

}  // namespace octavo::cpu
