// The loop nest for tile registers. They load 16 rows at any constant pitch, and multiply so fast that
// gathering every window can cost as much as its product. So there are two ways to lay out a block of
// windows:
//
//   by rows    as gathering.cpp does. A pointwise layer's pixels are such rows already.
//   by lines   the input's lines are copied once, with their padding. The windows of one output line are then
//              at a constant pitch, and each *run* of neighbouring taps is at a constant offset in them.
#include <cstring>

#include "backends/cpu/dense/lattice.h"
#include "backends/cpu/dense/source.h"
#include "backends/cpu/dense/split.h"
#include "backends/cpu/dense/tile_pipeline.h"
#include "backends/cpu/dense/weights.h"
#include "backends/cpu/tasks.h"

namespace octavo::cpu::dense {
namespace {

bool is_pointwise(const Window2D& window) { return window == Window2D{.dilation = window.dilation}; }

// How a window's bytes are cut into chunks. Each run starts a new one.
struct Chunks {
  int64_t runs, run_bytes;  // The bytes are padded.

  Chunks(const Product& product, Tiling tiling) {
    const Window2D& window = product.window;
    runs = tiling == Tiling::kByRows ? 1 : window.size[0] * (window.dilation[1] == 1 ? 1 : window.size[1]);
    const int64_t used = product.weights.size() / product.filters() / runs;
    run_bytes = round_up(used, used < kChunkBytes ? 4 : kChunkBytes);
  }

  int64_t bytes() const { return std::min<int64_t>(run_bytes, kChunkBytes); }
  int64_t count() const { return depth() / bytes(); }
  int64_t depth() const { return runs * run_bytes; }
};

bool overruns(const Product& product, Tiling tiling) {
  return tiling == Tiling::kByRows &&
         (!is_pointwise(product.window) || Chunks(product, tiling).depth() != product.channels());
}

Tensor padded_weights(const Product& product, const Chunks& chunks) {
  const int64_t runs = product.filters() * chunks.runs, used = product.weights.size() / runs;
  if (chunks.runs == 1 || used == chunks.run_bytes) return product.weights;
  Tensor padded(DType::kInt8, {product.filters(), chunks.depth()});
  for (int64_t run = 0; run < runs; ++run)
    std::memcpy(&padded.values<int8_t>()[run * chunks.run_bytes],
                &product.weights.values<int8_t>()[run * used], used);
  return padded;
}

// How many input positions so many windows cover.
int64_t span_of(const WindowAxis& axis, int64_t windows) {
  return (windows - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

// The lines that the windows of `lines` read, all of one image, with no gap between the pixels.
void copy_lines(const Windows& w, Range lines, uint8_t* to) {
  const uint8_t* image = w.input + lines.begin / w.y.positions * w.y.input_size * w.x.input_size * w.pitch;
  const int64_t top = lines.begin % w.y.positions * w.y.stride + w.y.origin,
                width = span_of(w.x, w.x.positions);
  const int64_t left = std::min(-w.x.origin, width), inside = std::min(w.x.input_size, width - left);
  const int64_t run = w.pitch == w.tap_bytes ? inside : 1;
  for (int64_t y = top; y < top + span_of(w.y, lines.size()); ++y, to += width * w.tap_bytes) {
    if (y < 0 || y >= w.y.input_size) {
      std::memset(to, w.zero, width * w.tap_bytes);
      continue;
    }
    std::memset(to, w.zero, left * w.tap_bytes);
    for (int64_t x = 0; x < inside; x += run)
      std::memcpy(to + (left + x) * w.tap_bytes, image + (y * w.x.input_size + x) * w.pitch,
                  run * w.tap_bytes);
    std::memset(to + (left + inside) * w.tap_bytes, w.zero, (width - left - inside) * w.tap_bytes);
  }
}

// A share's tasks: its rows in blocks, and each block's pieces in groups. Rows count in *units*, which are
// output lines or else pixels.
struct Cut {
  struct Part {
    Range units, columns;
  };

  Grid grid;
  int64_t blocks, groups, multiple, filters;

  int64_t largest_block() const {
    return divide_up(divide_up(divide_up(grid.rows, grid.down), multiple), blocks) * multiple;
  }

  Part part(Task task) const {
    const Share share = grid.share(task.share);
    const Range pieces = share.pieces.part(task.index % groups, groups);
    return {share.rows.part(task.index / groups, blocks, multiple),
            {pieces.begin * kMaxColumns, std::min(pieces.end * kMaxColumns, filters)}};
  }
};

class TilingKernel : public SourcedKernel {
 public:
  TilingKernel(const Layer& layer, const Tactic& tactic)
      : SourcedKernel(layer, *tactic.input, overruns(*layer.as<Product>(), tactic.tiling)),
        product_(*layer.as<Product>()),
        tiles_(*tactic.tiles),
        y_(lattices_of(product_, 0)[0]),
        x_(lattices_of(product_, 1)[0]),
        by_lines_(tactic.tiling == Tiling::kByLines),
        in_place_(is_pointwise(product_.window)),
        chunks_(product_, tactic.tiling),
        weights_(padded_weights(product_, chunks_), 1, *tactic.multiplier, chunks_.depth()),
        weight_sums_(multiplied_input(layer).zero_point != 0 || product_.zero_point_input != kNone
                         ? weight_sums(product_.weights, {})
                         : std::vector<int32_t>()),
        epilogue_(layer, product_, tactic, !weight_sums_.empty()) {}

 private:
  void compute(const Call& call, const Activations& input, Worker& worker) const override {
    const Image output = image_of(layer_, call.outputs[0]);
    const Windows windows{.input = input.data,
                          .pitch = input.pitch_bytes,
                          .tap_bytes = product_.channels(),
                          .y = y_.windows(input.image.height, output.height),
                          .x = x_.windows(input.image.width, output.width),
                          .zero = static_cast<uint8_t>(input.zero ^ input.flip)};
    const Cut cut = cut_for(worker, output);
    const int64_t offset_bytes = round_up(chunks_.count() * int64_t{sizeof(ptrdiff_t)}, 64);
    uint8_t* scratch = worker.scratch(offset_bytes + buffer_bytes(windows, cut.largest_block()));
    const std::span offsets(reinterpret_cast<ptrdiff_t*>(scratch), chunks_.count());
    list_offsets(windows, offsets);
    TilePipeline pipeline(
        tiles_, {call, epilogue_, weights_.data(), weight_sums_.empty() ? nullptr : weight_sums_.data(),
                 input.zero - input.flip, input.flip != 0, offsets, static_cast<int>(chunks_.bytes())});

    Tasks tasks(worker, cut.blocks * cut.groups);
    Sheet sheet{};
    Range laid_out;
    while (const std::optional<Task> task = tasks.take()) {
      const auto [units, columns] = cut.part(*task);
      if (columns.empty()) continue;
      const std::optional<Task> likely = tasks.likely_after(*task);
      const Cut::Part after = likely ? cut.part(*likely) : Cut::Part{};
      for (Range left = units; !left.empty();) {
        const Range block = within_image(left, output);
        left.begin = block.end;
        if (block != laid_out) sheet = lay_out(windows, block, scratch + offset_bytes);
        laid_out = block;
        const Range next = within_image(left.empty() ? after.units : left, output);
        pipeline.add(sheet, columns, input_of(input, next == block ? Range{} : next, cut.grid.rows),
                     left.empty() ? after.columns : columns);
      }
    }
    pipeline.drain();
  }

  Cut cut_for(const Worker& worker, const Image& output) const {
    // In multiplications. An input byte that several threads read is dearer than a weight, since its line
    // must be taken back from them all before a later layer can write there.
    constexpr int64_t kSharedByte = 400, kWeight = 140, kCopiedByte = 50, kFinish = 256,
                      kPerNanosecond = 1000;
    const int64_t unit = by_lines_ ? output.width : 1, depth = chunks_.depth();
    const Costs costs{
        .gather = kSharedByte * product_.channels() / depth + (by_lines_ || in_place_ ? 0 : kCopiedByte),
        .fetch = kWeight / unit};
    const Grid grid = grid_of(worker, output.pixels() / unit, 1, product_.filters(), costs);
    const int64_t units = divide_up(grid.rows, grid.down), pieces = divide_up(grid.pieces, grid.across);
    const int64_t columns = std::min<int64_t>(pieces * kMaxColumns, product_.filters());

    // Many weights need many rows to repay their fetching. With few, a small gathered block stays in the
    // first-level cache.
    constexpr int64_t kMostBytes = 768 << 10, kMostPixels = 512, kLeastLines = 4;
    const int64_t pixels =
        in_place_ || by_lines_ ? kMostPixels : std::clamp<int64_t>(columns * depth / 1024, 64, kMostPixels);
    const int64_t multiple = by_lines_ ? 2 - output.height % 2 : 2 * kTileHeight;
    const int64_t blocks =
        by_lines_
            ? divide_up(units * divide_up(output.height, std::max(pixels / unit, kLeastLines)), output.height)
            : divide_up(units, round_up(std::min(pixels, divide_up(kMostBytes, depth)), multiple));
    const int64_t wanted =
        Tasks::count_for(worker, static_cast<double>(units * unit * columns) *
                                     static_cast<double>(depth + kFinish) / kPerNanosecond);
    const int64_t groups = std::min(pieces, divide_up(wanted, blocks));
    return {grid, std::max(blocks, std::min(wanted / groups, units / (2 * multiple))), groups, multiple,
            product_.filters()};
  }

  // The first units, as far as one sheet can hold them.
  Range within_image(Range units, const Image& output) const {
    return by_lines_ ? Range{units.begin, std::min(units.end, round_up(units.begin + 1, output.height))}
                     : units;
  }

  ptrdiff_t gathered_pitch() const { return (divide_up(chunks_.depth() + kOverrun, 64) | 1) * 64; }
  static ptrdiff_t line_bytes(const Windows& w) { return span_of(w.x, w.x.positions) * w.tap_bytes; }

  int64_t buffer_bytes(const Windows& w, int64_t units) const {
    return in_place_ ? 0 : by_lines_ ? span_of(w.y, units) * line_bytes(w) : units * gathered_pitch();
  }

  void list_offsets(const Windows& w, std::span<ptrdiff_t> offsets) const {
    const int64_t line_runs = by_lines_ ? chunks_.runs / w.y.taps : 1;
    auto offset = offsets.begin();
    for (int64_t run = 0; run < chunks_.runs; ++run) {
      const ptrdiff_t start =
          run / line_runs * w.y.dilation * line_bytes(w) + run % line_runs * w.x.dilation * w.tap_bytes;
      for (int64_t byte = 0; byte < chunks_.run_bytes; byte += kChunkBytes) *offset++ = start + byte;
    }
  }

  Sheet lay_out(const Windows& w, Range block, uint8_t* buffer) const {
    if (in_place_) return {w.input + block.begin * w.pitch, w.pitch, 0, 1, block.size(), block.begin};
    if (by_lines_) {
      copy_lines(w, block, buffer);
      return {buffer,        w.x.stride * w.tap_bytes,   w.y.stride * line_bytes(w), block.size(),
              w.x.positions, block.begin * w.x.positions};
    }
    routines_.gather(w, block.begin,
                     {.data = buffer, .pitch = gathered_pitch(), .rows = static_cast<int>(block.size())});
    return {buffer, gathered_pitch(), 0, 1, block.size(), block.begin};
  }

  // Roughly what a block of all the `units` reads. Nothing, if it skips most of that.
  std::span<const uint8_t> input_of(const Activations& input, Range block, int64_t units) const {
    const Window2D& window = product_.window;
    if (block.empty() || window.stride[0] > window.size[0] || input.image.pitch > 2 * input.image.channels)
      return {};
    const double unit_bytes =
        static_cast<double>(input.image.pixels() * input.pitch_bytes) / static_cast<double>(units);
    return {input.data + static_cast<int64_t>(unit_bytes * static_cast<double>(block.begin)),
            static_cast<size_t>(unit_bytes * static_cast<double>(block.size()))};
  }

  const Product& product_;
  const TileRoutines& tiles_;
  Lattice y_, x_;
  bool by_lines_, in_place_;
  Chunks chunks_;
  Panels weights_;
  std::vector<int32_t> weight_sums_;  // Empty if the zero point is always 0.
  Epilogue epilogue_;
};

}  // namespace

bool suits_tiling(const Product& product, Tiling tiling) {
  if (product.transposed || product.groups != 1 || !product.weight_zero.empty()) return false;
  if (tiling == Tiling::kByRows) return true;
  // Beyond this a block's lines are mostly ones that it does not read.
  constexpr int64_t kLongestReach = 64;
  const Window2D& window = product.window;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t reach = int64_t{window.size[axis] - 1} * window.dilation[axis] + window.stride[axis];
    if (reach > kLongestReach || window.pad_before[axis] < 0) return false;
  }
  return window.size != std::array{1, 1};
}

int64_t count_chunks(const Product& product, Tiling tiling) { return Chunks(product, tiling).count(); }

std::unique_ptr<CpuKernel> make_tiling_kernel(const Layer& layer, const Tactic& tactic) {
  return std::make_unique<TilingKernel>(layer, tactic);
}

}  // namespace octavo::cpu::dense
