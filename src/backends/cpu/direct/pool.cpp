// Pools reduce the stored elements as they are, and leave scales, divisors and types to the evaluator.
#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/direct/families.h"
#include "backends/cpu/tasks.h"
#include "plan/reference.h"

namespace octavo::cpu {
namespace {

// The taps of a window, along one axis, that fall on the image.
struct Taps {
  int64_t first, count;  // `first` is an input position.
  int64_t divisor;
};

Taps taps_at(const Pool& pool, int axis, int64_t position, int64_t extent) {
  const Window2D& window = pool.window;
  const int64_t start = position * window.stride[axis] - window.pad_before[axis];
  const int64_t dilation = window.dilation[axis], size = window.size[axis];
  if (start >= 0 && start + (size - 1) * dilation < extent) return {start, size, size};
  const auto taps_before = [&](int64_t limit) {
    return limit <= start ? 0 : std::min(size, divide_up(limit - start, dilation));
  };
  const int64_t skipped = taps_before(0), count = taps_before(extent) - skipped;
  return {start + skipped * dilation, count,
          pool.count_padding ? taps_before(extent + window.pad_after[axis]) : count};
}

class PoolKernel : public CpuKernel {
 public:
  PoolKernel(const Layer& layer, Isa isa)
      : layer_(layer),
        pool_(*layer.as<Pool>()),
        evaluator_(layer, isa),
        input_(decoding_of(layer.inputs[0])),
        reduced_(pool_.average && is_8bit(input_.dtype) ? DType::kInt32 : input_.dtype) {}

 protected:
  void reduce(DType dtype, const WindowRun& run) const {
    (pool_.average ? evaluator_.loops().window_sum : evaluator_.loops().window_maximum)(dtype, run);
  }

  // Stores dense reductions, each of `taps` elements.
  void finish(const Call& call, const ImageBlock& block, const char* reductions, int64_t taps,
              int64_t divisor) const {
    Decoding decoding = input_;
    Plane plane = dense_plane(reductions, block.extent.columns);
    float nothing = -INFINITY;
    if (pool_.average) {
      decoding = {reduced_, input_.scale / static_cast<float>(divisor), static_cast<int>(input_.zero * taps)};
    } else if (taps == 0) {
      decoding = {};
      plane = {reinterpret_cast<char*>(&nothing), 0, 0};
    }
    evaluator_.run(call, block, decoding, plane);
  }

  const Layer& layer_;
  const Pool& pool_;
  Evaluator evaluator_;
  Decoding input_;
  DType reduced_;
};

class WindowKernel final : public PoolKernel {
 public:
  WindowKernel(const Layer& layer, Isa isa)
      : PoolKernel(layer, isa), in_place_(copies_bits(layer) && layer.outputs.size() == 1) {}

  void run(const Call& call, Worker& worker) const override {
    const Image out = image_of(layer_, call.outputs[0]);
    const int64_t reads = out.channels * pool_.window.size[0] * pool_.window.size[1];
    share_out(worker, out.pixels(), 0.06 * static_cast<double>(reads),
              [&](Range share) { run_pixels(call, share, worker); });
  }

 private:
  void run_pixels(const Call& call, Range share, Worker& worker) const {
    const Image in = image_of(layer_, call.inputs[0]), out = image_of(layer_, call.outputs[0]);
    const Window2D& window = pool_.window;
    const int64_t pixel_bytes = in.pitch * element_bytes(input_.dtype);
    const int64_t reduced_bytes = (in_place_ ? out.pitch : in.channels) * element_bytes(reduced_);
    const int64_t longest = in_place_ ? out.width : divide_up(kPieceElements, in.channels);
    char* scratch = in_place_ ? nullptr : reinterpret_cast<char*>(worker.scratch(longest * reduced_bytes));
    // Windows that start before this position end on the image.
    const int64_t room = in.width + window.pad_before[1] - (window.size[1] - 1) * int64_t{window.dilation[1]};
    const int64_t inner_end = std::min(out.width, divide_up(room, window.stride[1]));

    for (int64_t line = share.begin / out.width; line * out.width < share.end; ++line) {
      const Taps rows = taps_at(pool_, 0, line % out.height, in.height);
      const int64_t top = (line / out.height * in.height + rows.first) * in.width;
      const int64_t end = std::min(out.width, share.end - line * out.width);
      for (int64_t x = std::max<int64_t>(0, share.begin - line * out.width); x < end;) {
        const Taps columns = taps_at(pool_, 1, x, in.width);
        const bool inner = columns.count == window.size[1];
        const int64_t pixels = inner ? std::min({inner_end - x, end - x, longest}) : 1;
        const int64_t first = line * out.width + x;
        reduce(input_.dtype,
               {address_of(call.inputs[0], (top + columns.first) * in.pitch), pixels,
                window.stride[1] * pixel_bytes, rows.count, window.dilation[0] * in.width * pixel_bytes,
                columns.count, window.dilation[1] * pixel_bytes, in.channels,
                in_place_ ? address_of(call.outputs[0], first * out.pitch) : scratch, reduced_bytes});
        if (!in_place_) {
          finish(call, {1, {pixels, in.channels}, first, 0}, scratch, rows.count * columns.count,
                 rows.divisor * columns.divisor);
        }
        x += pixels;
      }
    }
  }

  bool in_place_;  // The reductions are the output's elements.
};

// First each chunk of pixels, by the thread that is likely to have written it, and then the chunks. They do
// not depend on the number of threads, so neither do float sums.
class GlobalKernel final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  int phases() const override { return 2; }

  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> /*outputs*/) const override {
    const Image in = image_of(layer_, inputs[0]);
    return in.batch * chunks_of(in) * in.channels * element_bytes(reduced_);
  }

  void run(const Call& call, Worker& worker) const override {
    const Image in = image_of(layer_, call.inputs[0]);
    worker.phase == 0 ? reduce_chunks(call, in, worker) : join_chunks(call, in, worker);
  }

 private:
  static constexpr int64_t kChunkPixels = 128, kChunkChannels = 256;

  static int64_t chunks_of(const Image& in) { return divide_up(in.height * in.width, kChunkPixels); }

  void reduce_chunks(const Call& call, const Image& in, const Worker& worker) const {
    const int64_t area = in.height * in.width, chunks = chunks_of(in);
    const int64_t groups = divide_up(in.channels, kChunkChannels);
    const Range share = worker.share(in.batch * chunks * groups);
    for (int64_t i = share.begin; i < share.end; ++i) {
      const int64_t chunk = i / groups, channel = i % groups * kChunkChannels;
      const int64_t pixel = chunk % chunks * kChunkPixels;
      reduce(input_.dtype,
             {.input = address_of(call.inputs[0], (chunk / chunks * area + pixel) * in.pitch + channel),
              .pixels = 1,
              .rows = 1,
              .columns = std::min(kChunkPixels, area - pixel),
              .column_step = in.pitch * element_bytes(input_.dtype),
              .channels = std::min(kChunkChannels, in.channels - channel),
              .output = static_cast<char*>(call.workspace) +
                        (chunk * in.channels + channel) * element_bytes(reduced_)});
    }
  }

  void join_chunks(const Call& call, const Image& in, Worker& worker) const {
    const Range images = worker.share(in.batch);
    if (images.empty()) return;
    const int64_t area = in.height * in.width, chunks = chunks_of(in);
    const int64_t bytes = in.channels * element_bytes(reduced_);
    char* reductions = static_cast<char*>(call.workspace) + images.begin * chunks * bytes;
    if (chunks != 1) {
      char* joined = reinterpret_cast<char*>(worker.scratch(images.size() * bytes));
      reduce(reduced_,
             {reductions, images.size(), chunks * bytes, 1, 0, chunks, bytes, in.channels, joined, bytes});
      reductions = joined;
    }
    finish(call, {1, {images.size(), in.channels}, images.begin, 0}, reductions, area, area);
  }
};

// For the types that only a model's own input can have, and for scales that reverse the codes' order.
class ReferenceKernel final : public CpuKernel {
 public:
  explicit ReferenceKernel(const Layer& layer) : layer_(layer) {}

  void run(const Call& call, Worker& worker) const override {
    if (worker.index == 0) run_reference(layer_, call.inputs, call.outputs);
  }

 private:
  const Layer& layer_;
};

}  // namespace

std::unique_ptr<CpuKernel> prepare_pool(const Layer& layer, Isa isa) {
  const Operand& input = layer.inputs[0];
  if (is_8bit(input.dtype) ? input.scale < 0 : input.dtype != DType::kFloat32) {
    return std::make_unique<ReferenceKernel>(layer);
  }
  if (layer.as<Pool>()->global) return std::make_unique<GlobalKernel>(layer, isa);
  return std::make_unique<WindowKernel>(layer, isa);
}

}  // namespace octavo::cpu
