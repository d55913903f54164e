// The loop nest for any Product. A thread gathers the windows of up to 60 output pixels into a block of rows,
// once, and then multiplies it by 64 filters at a time.
//
// A multiplier sums (x - centre) * w, for the centre that suits it. What remains of (x - zx) * (w - zw) is
// (centre - zx) * sum(w - zw), an offset for each filter, less zw * sum(x - centre), which a filter of ones
// finds.
#include "backends/cpu/dense/epilogue.h"
#include "backends/cpu/dense/lattice.h"
#include "backends/cpu/dense/source.h"
#include "backends/cpu/dense/split.h"
#include "backends/cpu/dense/subpixels.h"
#include "backends/cpu/dense/weights.h"

namespace octavo::cpu::dense {
namespace {

constexpr int kBlockRows = kMaxRows / kTileRows * kTileRows;

// An ordinary convolution: the whole Product, or one of those that make up a transposed one.
struct Part {
  Lattice y, x;
  int depth = 0;  // Rounded up for the multiplier.
  Panels weights, ones;
  std::vector<int32_t> weight_sums;  // Empty if the centre is always the zero point.
};

// Groups that would leave most of a panel empty share one. Not floats: zero times another group's infinity is
// NaN.
int groups_to_merge(const Product& product) {
  if (product.weights.dtype() != DType::kInt8) return 1;
  int merged = std::max(1, kPanel / (product.filters() / product.groups));
  while (product.groups % merged != 0) --merged;
  return merged;
}

// True if the input's pixels can serve as the rows of a block.
bool reads_in_place(const Product& product, const Operand& input, const Multiplier& multiplier) {
  const Window2D& window = product.window;
  constexpr std::array kOnes{1, 1}, kZeros{0, 0};
  const bool pointwise = !product.transposed && window.size == kOnes && window.stride == kOnes &&
                         window.pad_before == kZeros && window.pad_after == kZeros;
  return pointwise && !multiplier.guard && multiplier.format != WeightFormat::kInt16 &&
         flip_of(input) == multiplier.centre;
}

// The gather reads whole vectors, and a multiplier whole lanes.
bool overruns(const Layer& layer, const Multiplier& multiplier) {
  const Product& product = *layer.as<Product>();
  return !reads_in_place(product, multiplied_input(layer), multiplier) ||
         product.group_channels() * bytes_of(multiplier.format) % 4 != 0;
}

class GatheringKernel : public SourcedKernel {
 public:
  GatheringKernel(const Layer& layer, const Tactic& tactic)
      : SourcedKernel(layer, *tactic.input, overruns(layer, *tactic.multiplier)),
        subpixel_product_(subpixel_product(layer)),
        product_(subpixel_product_ ? *subpixel_product_ : *layer.as<Product>()),
        multiplier_(*tactic.multiplier),

        finishers_(*tactic.finishers),
        groups_(product_.groups / groups_to_merge(product_)),
        group_filters_(product_.filters() / groups_),
        group_bytes_(product_.channels() / groups_ *
                     static_cast<ptrdiff_t>(size_of(multiplied_input(layer).dtype))),
        centred_(multiplier_.format != WeightFormat::kInt8),
        shifted_(!centred_ && (flipped_zero(multiplied_input(layer)) != multiplier_.centre ||
                               product_.zero_point_input != kNone)),
        in_place_(reads_in_place(product_, multiplied_input(layer), multiplier_)),
        weight_zeros_(product_.weight_zero),

        epilogue_(layer, product_, tactic, shifted_) {
    if (!weight_zeros_.empty()) weight_zeros_.resize(product_.filters() + kMaxColumns);
    for (const Lattice& y : lattices_of(product_, 0))
      for (const Lattice& x : lattices_of(product_, 1)) parts_.push_back(make_part(y, x));
  }

 private:
  void compute(const Call& call, const Activations& input, Worker& worker) const override {
    const Job job{call, input, subpixel_product_ ? input.image : image_of(layer_, call.outputs[0]),
                  epilogue_.bind(call)};
    for (const Part& part : parts_) run_part(job, part, worker);
  }

  struct Job {
    const Call& call;
    Activations input;
    Image output;
    Finish finish;
  };

  using Multiply = void (*)(const Multiplication&);

  Part make_part(const Lattice& y, const Lattice& x) const {
    const Tensor weights = select_weights(product_, {{y.taps, x.taps}, product_.groups / groups_});
    const int64_t used = weights.size() / product_.filters();
    // A guard may choose only a run that divides the depth, and longer runs are worth a little padding.
    const int multiple = multiplier_.guard && used > 64 ? 16 : multiplier_.depth_multiple;
    Part part{y, x, static_cast<int>(round_up(used, multiple))};
    part.weights = Panels(weights, groups_, multiplier_, part.depth);
    if (shifted_) part.weight_sums = weight_sums(weights, product_.weight_zero);
    if (!weight_zeros_.empty()) {
      const Tensor ones(DType::kInt8, {1, used});
      std::ranges::fill(ones.values<int8_t>(), 1);
      part.ones = Panels(ones, 1, multiplier_, part.depth);
    }
    return part;
  }

  void run_part(const Job& job, const Part& part, Worker& worker) const {
    const Image& input = job.input.image;
    Windows windows{.pitch = job.input.pitch_bytes,
                    .tap_bytes = group_bytes_,
                    .y = part.y.windows(input.height, job.output.height),
                    .x = part.x.windows(input.width, job.output.width),
                    .flip = static_cast<uint8_t>(job.input.flip ^ multiplier_.centre),
                    .zero = static_cast<uint8_t>(job.input.zero ^ multiplier_.centre)};
    const auto copies = [](const WindowAxis& a) {
      return a.taps == 1 && a.stride == 1 && a.origin == 0 && a.positions == a.input_size;
    };
    windows.pointwise = copies(windows.y) && copies(windows.x);
    const int64_t group_pieces = divide_up(group_filters_, kMaxColumns);
    const Share share =
        grid_of(worker, input.batch * windows.y.positions * windows.x.positions, groups_, group_filters_)
            .share(worker.index);
    if (share.rows.empty() || share.pieces.empty()) return;

    const int64_t most_rows = std::min<int64_t>(share.rows.size(), kBlockRows);
    // Bytes may have to be widened.
    const int64_t longest_row = int64_t{part.depth} * std::max(2, bytes_of(multiplier_.format));
    const int64_t block_bytes = in_place_ ? 0 : most_rows * row_pitch(longest_row);
    const int64_t spills = multiplier_.guard ? spill_limit(most_rows, part.depth) + part.depth : 0;
    uint8_t* scratch = worker.scratch(block_bytes + spills * sizeof(Spill));
    alignas(64) int32_t starts[kMaxRows * kPanel];
    int32_t pixels[kMaxRows];

    const int64_t first_group = share.pieces.begin / group_pieces;
    for (Range rows{0, share.rows.begin}; rows.end < share.rows.end;) {
      rows = next_block(rows.end, share.rows.end, kBlockRows);
      Sums sums{.rows = static_cast<int>(rows.size()), .first_pixel = rows.begin};
      if (product_.transposed)
        sums.first_pixel = list_pixels(part, windows, job.output, rows, pixels), sums.pixels = pixels;
      for (int64_t group = first_group, piece = share.pieces.begin; piece < share.pieces.end; ++group) {
        const int64_t base = group * group_pieces, end = std::min(base + group_pieces, share.pieces.end);
        const Range columns{(piece - base) * kMaxColumns,
                            std::min((end - base) * kMaxColumns, group_filters_)};
        Block block{.data = scratch,
                    .rows = sums.rows,
                    .depth = part.depth,
                    .centre = centred_ ? job.input.zero : multiplier_.centre,
                    .columns = static_cast<int>(columns.size()),
                    .limits = part.weights.limits(group),
                    .starts = starts,
                    .spills = reinterpret_cast<Spill*>(scratch + block_bytes)};
        windows.input = job.input.data + group * group_bytes_;
        const Multiply multiply = fill(block, windows, rows.begin);
        multiply_block(job, part, block, multiply, group, columns, sums);
        piece = end;
      }
    }
  }

  // Returns the function that can multiply the block.
  Multiply fill(Block& block, const Windows& windows, int64_t first) const {
    if (in_place_) {
      // Reading on into the next pixel does no harm: those weights are zero.
      block.pitch = windows.pitch;
      block.data = const_cast<uint8_t*>(windows.input) + first * block.pitch;
      return multiplier_.multiply;
    }
    if (multiplier_.format != WeightFormat::kInt16) {
      // A centred guard appends up to a byte for each step.
      const int64_t appended = multiplier_.format == WeightFormat::kInt8Plus128 ? block.depth / 4 : 0;
      block.pitch = row_pitch(int64_t{block.depth} * bytes_of(multiplier_.format) + appended);
      routines_.gather(windows, first, block);
      if (!multiplier_.guard || multiplier_.guard(block)) return multiplier_.multiply;
    }
    block.pitch = row_pitch(int64_t{block.depth} * 2);
    routines_.gather_widened(windows, first, block);
    return multiplier_.guard ? multiplier_.multiply_widened : multiplier_.multiply;
  }

  void multiply_block(const Job& job, const Part& part, const Block& block, Multiply multiply, int64_t group,
                      Range columns, Sums sums) const {
    alignas(64) int32_t values[kMaxSums], totals[kMaxRows * kPanel], offsets[kMaxColumns];
    sums.values = values;
    if (!weight_zeros_.empty()) multiply(part.ones.multiplication(block, 0, 0, 1, totals));
    for (int64_t first = columns.begin; first < columns.end; first += kMaxColumns) {
      sums.columns = static_cast<int>(std::min<int64_t>(kMaxColumns, columns.end - first));
      sums.first_column = group * group_filters_ + first;
      multiply(part.weights.multiplication(block, group, first, sums.columns, values));
      if (!weight_zeros_.empty())
        finishers_.remove_weight_zeros(values, sums.rows, sums.columns, totals,
                                       &weight_zeros_[sums.first_column]);
      if (shifted_) {
        const uint32_t shift = block.centre - job.input.zero;
        for (int i = 0; i < kMaxColumns; ++i)
          offsets[i] = static_cast<int32_t>(shift * part.weight_sums[sums.first_column + i]);
        sums.offsets = offsets;
      }
      epilogue_.finish(job.call, job.finish, sums);
    }
  }

  // Where the rows of a transposed convolution's part go. Returns the pixel from which `pixels` counts.
  static int64_t list_pixels(const Part& part, const Windows& windows, const Image& output, Range rows,
                             int32_t* pixels) {
    const int64_t base =
        rows.begin / windows.x.positions / windows.y.positions * output.height * output.width;
    int64_t x = rows.begin % windows.x.positions;
    for (int64_t row = rows.begin, line = rows.begin / windows.x.positions; row < rows.end; ++line, x = 0) {
      const int64_t y = line / windows.y.positions * output.height +
                        line % windows.y.positions * part.y.step + part.y.first;
      for (; x < windows.x.positions && row < rows.end; ++x, ++row)
        *pixels++ = static_cast<int32_t>(y * output.width + x * part.x.step + part.x.first - base);
    }
    return base;
  }

  std::optional<Product> subpixel_product_;
  const Product& product_;
  const Multiplier& multiplier_;

  const Finishers& finishers_;
  int groups_;  // After merging.
  int64_t group_filters_;
  ptrdiff_t group_bytes_;
  bool centred_;  // The centre is the zero point. Otherwise it is the multiplier's.
  bool shifted_;  // The two may differ.
  bool in_place_;
  std::vector<int32_t> weight_zeros_;

  Epilogue epilogue_;
  std::vector<Part> parts_;
};

}  // namespace

std::unique_ptr<CpuKernel> make_gathering_kernel(const Layer& layer, const Tactic& tactic) {
  return std::make_unique<GatheringKernel>(layer, tactic);
}

}  // namespace octavo::cpu::dense
