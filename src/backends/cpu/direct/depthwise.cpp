// Cuts a depthwise convolution into blocks of pixels and panels of channels; depthwise_loops.h does each.
#include <cstring>

#include "backends/cpu/direct/depthwise_loops.h"
#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/direct/families.h"
#include "backends/cpu/memory.h"

namespace octavo::cpu {
namespace {

// A block's spread input. It shares the first-level cache with the lines of the input and output.
constexpr int64_t kBufferBytes = 16 << 10;

struct Tactic {
  Isa isa;
  // Threads that divide the rows find their input in their own cache, but few rows divide unevenly.
  bool divides_channels;

  std::string name() const {
    return std::string("depthwise_") + isa_name(isa) + (divides_channels ? "_channels" : "_rows");
  }
};

std::vector<Tactic> all_tactics(const Layer& layer, Isa highest) {
  const int channels = layer.as<Product>()->channels();
  std::vector<Isa> levels = {highest};
  if (highest >= Isa::kAvx512 && channels % 32 != 0)
    levels.insert(levels.begin() + (channels > 16 ? 1 : 0), Isa::kAvx2);
  std::vector<Tactic> tactics;
  for (const Isa isa : levels) {
    tactics.push_back({isa, false});
    if (channels > 64) tactics.push_back({isa, true});
  }
  return tactics;
}

// Where the taps of one row of the window find their entries.
struct RowOfTaps {
  struct Place {
    int64_t phase, entry;
  };
  std::vector<int64_t> phases;
  std::vector<Place> places;

  RowOfTaps(const Window2D& window, int taps_per_entry) {
    for (int64_t tap = 0; tap < window.size[1]; tap += taps_per_entry) {
      const int64_t x = tap * window.dilation[1], phase = x % window.stride[1];
      if (std::ranges::count(phases, phase) == 0) phases.push_back(phase);
      places.push_back({std::ranges::find(phases, phase) - phases.begin(), x / window.stride[1]});
    }
  }
};

// Whether every result, in steps of the output, is sure to be a number that fits INT32.
bool results_are_tame(const Product& product, float inverse_scale) {
  const double largest_sum = 255.0 * 255 * product.window.size[0] * product.window.size[1];
  for (int k = 0; k < product.filters(); ++k) {
    if (!((largest_sum * std::abs(product.scale[k]) + std::abs(product.bias[k])) * inverse_scale < 1e9))
      return false;
  }
  return inverse_scale > 0;
}

// The steps and store, if the loops can do them.
std::optional<Convolution> fused_finish(const Layer& layer, bool codes) {
  const Operand& output = layer.outputs[0];
  if (output.dtype == DType::kInt32) return Convolution{.finish = Finish::kSums};
  if (layer.outputs.size() > 1) return {};
  const Program program = translate_steps(layer);
  Convolution result{.finish = Finish::kFloats, .encoding = program.encodings[0]};
  for (const Operation& operation : program.operations) {
    result.hard_swish = operation.kind == Operation::Kind::kApply && operation.fn == Fn::kHardSwish &&
                        operation.arguments[0].kind == Source::Kind::kMain && program.operations.size() == 1 && program.result.kind == Source::Kind::kSlot;
    if (!result.hard_swish) return {};
  }
  if (output.dtype == DType::kFloat32) return result;
  if (!codes || !is_8bit(output.dtype) || !results_are_tame(*layer.as<Product>(), output.inverse_scale))
    return {};
  const auto offset = static_cast<float>(output.zero_point + (output.dtype == DType::kInt8 ? 128 : 0));
  result.finish = Finish::kCodes;
  result.encoding.low = rintf(result.encoding.low) + offset;
  result.encoding.high = rintf(result.encoding.high) + offset;
  return result;
}

class DepthwiseKernel final : public CpuKernel {
 public:
  DepthwiseKernel(const Layer& layer, const Tactic& tactic)
      : layer_(layer),
        product_(*layer.as<Product>()),
        window_(product_.window),
        tactic_(tactic),
        loops_(depthwise_loops_for(tactic.isa)),
        codes_(product_.weights.dtype() == DType::kInt8),
        panel_(2 * loops_.lanes),
        entry_bytes_(4 * panel_),
        row_(window_, codes_ ? 2 : 1),
        taps_(window_.size[0] * std::ssize(row_.places)) {
    check(codes_ || layer.inputs[0].dtype == DType::kFloat32, "a float product reads another type");
    if (const auto fused = fused_finish(layer, codes_)) {
      finish_ = *fused;
    } else {
      finish_ = {.finish = Finish::kFloats, .encoding = {DType::kFloat32, 1, 0, -INFINITY, INFINITY}};
      evaluator_.emplace(layer, tactic.isa);
    }
    pack_constants();
  }

  void run(const Call& call, Worker& worker) const override {
    const Image in = image_of(layer_, call.inputs[0]), out = image_of(layer_, call.outputs[0]);
    // Threads that divide channels take whole cache lines of them.
    const int64_t lines = out.batch * out.height, groups = divide_up(out.channels, 64);
    int64_t across =
        tactic_.divides_channels || lines < worker.count ? std::min<int64_t>(worker.count, groups) : 1;
    while (worker.count % across != 0) --across;
    const Range channels = Range{0, out.channels}.part(worker.index % across, across, 64);
    const Range share = Range{0, lines}.part(worker.index / across, worker.count / across);
    if (channels.empty() || share.empty()) return;

    const Job job = make_job(call, in, out, std::min(share.size(), out.height), worker);
    for (int64_t line = share.begin; line < share.end;) {
      const int64_t image = line / out.height, y = line % out.height;
      const int64_t rows = std::min({job.block.rows, out.height - y, share.end - line});
      for (int64_t x = 0; x < out.width; x += job.block.columns) {
        run_block(job, image, {y, x, {rows, std::min(job.block.columns, out.width - x)}}, channels);
      }
      line += rows;
    }
  }

 private:
  // What one thread's blocks have in common.
  struct Job {
    const Call& call;
    Image in, out;
    int zero;
    Extent block;
    int64_t entries;  // In each phase of a line.
    char *buffer, *results;
    int64_t* tap_offsets;
    int32_t* pixels;  // Of a block, from its first.
  };

  int64_t lines_for(int64_t rows) const {
    return (rows - 1) * window_.stride[0] + (window_.size[0] - 1) * int64_t{window_.dilation[0]} + 1;
  }

  // As large as the buffer allows, but never mostly margin, and dividing the image evenly.
  Extent block_size(int64_t rows, int64_t columns) const {
    const auto even = [](int64_t total, int64_t most) { return divide_up(total, divide_up(total, most)); };
    const int64_t margin = row_.places.back().entry,
                  entries = kBufferBytes / entry_bytes_ / std::ssize(row_.phases);
    const int64_t widest =
        std::max({entries / lines_for(std::min<int64_t>(rows, 4)) - margin, 2 * margin, int64_t{4}});
    const int64_t width = std::min(columns, round_up(even(columns, widest), 4));
    const int64_t tallest = (entries / (width + margin) - lines_for(1)) / window_.stride[0] + 1;
    return {even(rows, std::max(tallest, lines_for(1) / window_.stride[0] + 1)), width};
  }

  Job make_job(const Call& call, const Image& in, const Image& out, int64_t rows, Worker& worker) const {
    Job job{call, in, out, codes_ ? layer_.inputs[0].zero_point : 0, block_size(rows, out.width)};
    if (product_.zero_point_input != kNone) {
      const void* zero = call.inputs[product_.zero_point_input].data;
      job.zero = call.inputs[0].dtype == DType::kInt8 ? *static_cast<const int8_t*>(zero)
                                                      : *static_cast<const uint8_t*>(zero);
    }
    job.entries = job.block.columns + row_.places.back().entry;
    const int64_t line = std::ssize(row_.phases) * job.entries, area = job.block.rows * job.block.columns;
    const int64_t buffer_bytes = lines_for(job.block.rows) * line * entry_bytes_,
                  result_bytes = area * entry_bytes_;
    job.buffer = reinterpret_cast<char*>(
        worker.scratch(buffer_bytes + result_bytes + taps_ * sizeof(int64_t) + area * sizeof(int32_t)));
    job.results = job.buffer + buffer_bytes;
    job.tap_offsets = reinterpret_cast<int64_t*>(job.results + result_bytes);
    job.pixels = reinterpret_cast<int32_t*>(job.tap_offsets + taps_);
    int64_t* offset = job.tap_offsets;
    for (int64_t y = 0; y < window_.size[0]; ++y) {
      for (const auto [phase, entry] : row_.places) {
        *offset++ = (y * window_.dilation[0] * line + phase * job.entries + entry) * entry_bytes_;
      }
    }
    return job;
  }

  void run_block(const Job& job, int64_t image, const Piece& block, Range channels) const {
    const Image &in = job.in, &out = job.out;
    const View& input = job.call.inputs[0];
    Spreading spreading{.dtype = input.dtype,
                        .height = in.height,
                        .width = in.width,
                        .pixel_bytes = in.pitch * element_bytes(input.dtype),
                        .padding = job.zero,
                        .top = block.row * window_.stride[0] - window_.pad_before[0],
                        .left = block.column * window_.stride[1] - window_.pad_before[1],
                        .lines = lines_for(block.extent.rows),
                        .entries = job.entries,
                        .phases = row_.phases.data(),
                        .phase_count = std::ssize(row_.phases),
                        .stride = window_.stride[1],
                        .dilation = window_.dilation[1],
                        .buffer = job.buffer};
    Convolution convolution = finish_;
    convolution.buffer = job.buffer;
    convolution.line_bytes = window_.stride[0] * spreading.phase_count * job.entries * entry_bytes_;
    convolution.tap_offsets = job.tap_offsets;
    convolution.taps = taps_;
    convolution.zero = job.zero;
    convolution.extent = block.extent;
    const int64_t first_pixel = (image * out.height + block.row) * out.width + block.column;
    const int32_t* pixels = evaluator_ ? list_pixels(job, block.extent) : nullptr;
    // A panel that has too few channels reads on past the block's last pixel.
    const int64_t lines_after = (in.batch - image) * in.height - std::min(in.height, spreading.top + spreading.lines);
    const bool ends_memory = layer_.inputs[0].external && lines_after * in.width * in.pitch < panel_;

    for (int64_t channel = channels.begin; channel < channels.end; channel += panel_) {
      convolution.channels = std::min(panel_, channels.end - channel);
      convolution.constants = constants_of(channel);
      spreading.image = address_of(input, image * in.height * in.width * in.pitch + channel);
      spreading.readable = ends_memory && convolution.channels < panel_ ? convolution.channels : 0;
      loops_.spread(spreading);
      convolve_panel(job, convolution, first_pixel, channel, pixels);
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

  void convolve_panel(const Job& job, Convolution& convolution, int64_t first_pixel, int64_t channel,
                      const int32_t* pixels) const {
    const auto convolve = [&](char* output, int64_t pixel_bytes, int64_t width) {
      convolution.output = output;
      convolution.pixel_bytes = pixel_bytes;
      convolution.row_bytes = width * pixel_bytes;
      (codes_ ? loops_.convolve_codes : loops_.convolve_floats)(convolution);
    };
    if (evaluator_) {
      const auto [rows, columns] = convolution.extent;
      convolve(job.results, convolution.channels * int64_t{sizeof(float)}, columns);
      const ImageBlock block(1, {rows * columns, convolution.channels}, first_pixel, channel, pixels);
      return evaluator_->run(job.call, block, {}, dense_plane(job.results, convolution.channels));
    }
    for (const View& output : job.call.outputs) {
      const int64_t pitch = image_of(layer_, output).pitch;
      convolve(address_of(output, first_pixel * pitch + channel), pitch * element_bytes(output.dtype),
               job.out.width);
    }
  }

  char* constants_of(int64_t channel) const {
    return static_cast<char*>(constants_.get()) + channel / panel_ * (taps_ + 3) * entry_bytes_;
  }

  void pack_constants() {
    const int64_t bytes = divide_up(product_.channels(), panel_) * (taps_ + 3) * entry_bytes_;
    constants_ = allocate_memory(bytes);
    std::memset(constants_.get(), 0, bytes);
    const auto [height, width] = window_.size;
    const int64_t run = codes_ ? loops_.run : loops_.lanes;
    for (int64_t k = 0; k < product_.channels(); ++k) {
      const int64_t c = k % panel_, lane = c / run % 2 * loops_.lanes + c / (2 * run) * run + c % run;
      const auto put = [&](int64_t entry, auto value, int64_t byte = 0) {
        std::memcpy(constants_of(k) + entry * entry_bytes_ + 4 * lane + byte, &value, sizeof(value));
      };
      int32_t sum = 0;
      for (int64_t tap = 0; tap < height * width; ++tap) {
        if (!codes_) {
          put(tap, product_.weights.values<float>()[k * height * width + tap]);
          continue;
        }
        const int zero = product_.weight_zero.empty() ? 0 : product_.weight_zero[k];
        const auto weight =
            static_cast<int16_t>(product_.weights.values<int8_t>()[k * height * width + tap] - zero);
        put(tap / width * std::ssize(row_.places) + tap % width / 2, weight, tap % width % 2 * 2);
        sum += weight;
      }
      if (finish_.finish != Finish::kSums) {
        put(taps_, codes_ ? product_.scale[k] : 1.0f);
        put(taps_ + 1, product_.bias[k]);
      }
      put(taps_ + 2, sum);
    }
  }

  const Layer& layer_;
  const Product& product_;
  const Window2D& window_;
  Tactic tactic_;
  const DepthwiseLoops& loops_;
  bool codes_;
  int64_t panel_, entry_bytes_;
  RowOfTaps row_;
  int64_t taps_;  // Entries that each result reads.
  Convolution finish_{};
  std::optional<Evaluator> evaluator_;  // For steps that the loops cannot do.
  std::shared_ptr<void> constants_;
};

}  // namespace

Tactics depthwise_tactics(const Layer& layer, Isa isa) {
  Tactics names;
  for (const Tactic& tactic : all_tactics(layer, isa)) names.push_back(tactic.name());
  return names;
}

std::unique_ptr<CpuKernel> prepare_depthwise(const Layer& layer, const std::string& name, Isa isa) {
  for (const Tactic& tactic : all_tactics(layer, isa)) {
    if (tactic.name() == name) return std::make_unique<DepthwiseKernel>(layer, tactic);
  }
  internal_error("unknown depthwise tactic " + name);
}

}  // namespace octavo::cpu
