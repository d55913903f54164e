// Exact integer Winograd F(2,3) and F(4,3) for 3x3 convolutions of stride 1: 2.25 and 4 times fewer
// multiplications, on int16 operands.
//
// The weight transform is scaled to whole numbers, so the result is 4 or 576 times the sum. Everything after
// the int16 operands is arithmetic modulo 2^32, so overflow on the way does not matter. 576 is 9 * 64, and 9
// has an inverse modulo 2^32, so only the final shift by 2 or 6 costs range.
//
//              operands, for x - 128 and any int8 w     exact if, for each filter    always true up to
//   F(2,3)     |x'| <= 512      |w'| <= 1152            sum |w| < 2^22               3640 channels
//   F(4,3)     |x'| <= 12800    |w'| <= 18432           sum |w| < 2^18               227 channels
#include "backends/cpu/dense/simd/winograd.h"

#include "backends/cpu/dense/epilogue.h"
#include "backends/cpu/dense/source.h"
#include "backends/cpu/dense/split.h"
#include "backends/cpu/dense/weights.h"
#include "backends/cpu/memory.h"

namespace octavo::cpu::dense {
namespace {

constexpr int kCentre = 128;

// From one panel with the nine taps one after another, to one for each point, `point_bytes` apart.
template <int Side>
void transform_panel(const uint8_t* taps, ptrdiff_t panel_bytes, uint8_t* points, ptrdiff_t point_bytes) {
  using Words = VectorTypes<16>::Words;
  constexpr int kIn = Side + 2;
  // One point's cache line is finished before the next is begun, since they may all fall into one set.
  constexpr int kPerStep = kStepBytes / sizeof(Words);
  for (ptrdiff_t step = 0; step < panel_bytes; step += kStepBytes) {
    Words lines[kIn * kIn][kPerStep];
    for (ptrdiff_t i = 0; i < kPerStep; ++i) {
      Words half[kIn * 3];
      OCTAVO_UNROLL for (ptrdiff_t x = 0; x < 3; ++x) {
        Words column[3];
        OCTAVO_UNROLL for (ptrdiff_t y = 0; y < 3; ++y) column[y] =
            load<Words>(taps + (y * 3 + x) * panel_bytes + step + i * sizeof(Words));
        transform_weights<Side>(column, half + x, 3);
      }
      OCTAVO_UNROLL for (ptrdiff_t y = 0; y < kIn; ++y)
          transform_weights<Side>(half + y * 3, &lines[y * kIn][i], kPerStep);
    }
    for (int point = 0; point < kIn * kIn; ++point)
      std::memcpy(points + point * point_bytes + step, lines[point], kStepBytes);
  }
}

class WinogradKernel : public SourcedKernel {
 public:
  WinogradKernel(const Layer& layer, const Tactic& tactic)
      : SourcedKernel(layer, *tactic.input, true),
        product_(*layer.as<Product>()),
        multiplier_(*tactic.multiplier),
        transforms_(tactic.winograd == 2 ? tactic.input->winograd2 : tactic.input->winograd4),
        side_(tactic.winograd),
        points_((side_ + 2) * (side_ + 2)),
        block_tiles_(side_ == 4 ? 18 : 30),
        depth_(static_cast<int>(round_up(product_.channels(), multiplier_.depth_multiple))),
        width_(std::max(multiplier_.columns, 2 * kPanel)),
        panel_bytes_(ptrdiff_t{depth_} * 2 * kPanel),
        padding_(depth_ + kOverrun, multiplied_input(layer).zero_point),

        epilogue_(layer, product_, tactic, flipped_zero(multiplied_input(layer)) != kCentre) {
    offsets_ = weight_sums(product_.weights, {});
    for (int32_t& offset : offsets_) offset *= kCentre - flipped_zero(multiplied_input(layer));
    pack_weights();
  }

 private:
  void compute(const Call& call, const Activations& input, Worker& worker) const override {
    const Image output = image_of(layer_, call.outputs[0]);
    const Finish finish = epilogue_.bind(call);
    const int64_t filters = product_.filters();
    const Share share =
        grid_of(worker, output.batch * divide_up(output.height, side_) * divide_up(output.width, side_), 1,
                filters)
            .share(worker.index);
    if (share.rows.empty() || share.pieces.empty()) return;

    const ptrdiff_t pitch = row_pitch(int64_t{depth_} * 2),
                    point_bytes = (divide_up(block_tiles_ * pitch, 64) | 1) * 64;
    uint8_t* rows = worker.scratch(points_ * (point_bytes + point_sums() * sizeof(int32_t)));
    auto* products = reinterpret_cast<int32_t*>(rows + points_ * point_bytes);
    Place places[kMaxRows];
    const int64_t end = std::min(share.pieces.end * kMaxColumns, filters);
    for (Range tiles{0, share.rows.begin}; tiles.end < share.rows.end;) {
      tiles = next_block(tiles.end, share.rows.end, block_tiles_);
      for (int64_t n = 0; n < tiles.size(); ++n)
        places[n] = transform_input(input, output, tiles.begin + n, rows + n * pitch, point_bytes);
      Block block{.pitch = pitch, .rows = static_cast<int>(tiles.size()), .depth = depth_};
      for (int64_t first = share.pieces.begin * kMaxColumns; first < end; first += width_) {
        const auto columns = static_cast<int>(std::min(width_, end - first));
        const uint8_t* weights = weights_at(first);
        for (ptrdiff_t point = 0; point < points_;
             ++point, weights += divide_up(columns, kPanel) * panel_bytes_) {
          block.data = rows + point * point_bytes;
          multiplier_.multiply(
              {&block, weights, panel_bytes_, columns, products + point * point_sums(), panel_sums()});
        }
        finish_tiles(call, finish, {places, places + block.rows}, output.width, products, first, columns);
      }
    }
  }

  // The part of a tile's outputs that lies inside the image.
  struct Place {
    int64_t first_pixel;
    int height, width;
  };

  ptrdiff_t panel_sums() const { return ptrdiff_t{block_tiles_} * kPanel; }
  ptrdiff_t point_sums() const { return width_ / kPanel * panel_sums() + kPanel; }

  // Weights are laid out [width_ filters][point][panel], in the order of their use.
  uint8_t* weights_at(int64_t first) const {
    return static_cast<uint8_t*>(weights_.get()) + first / kPanel * points_ * panel_bytes_;
  }

  void pack_weights() {
    Selection selection = every_tap(product_);
    selection.channel_multiple = multiplier_.depth_multiple;
    const Tensor weights = select_weights(product_, selection);
    const int64_t filters = product_.filters();
    weights_ = allocate_memory(divide_up(filters, kPanel) * points_ * panel_bytes_);
    std::vector<uint8_t> taps(9 * panel_bytes_);
    for (int64_t filter = 0; filter < filters; filter += kPanel) {
      pack_panel(weights, filter, std::min<int64_t>(kPanel, filters - filter), WeightFormat::kInt16,
                 int64_t{9} * depth_, taps.data());
      const int64_t first = filter / width_ * width_,
                    panels = divide_up(std::min(width_, filters - first), kPanel);
      uint8_t* points = weights_at(first) + (filter - first) / kPanel * panel_bytes_;
      (side_ == 2 ? transform_panel<2> : transform_panel<4>)(taps.data(), panel_bytes_, points,
                                                             panels * panel_bytes_);
    }
  }

  Place transform_input(const Activations& input, const Image& output, int64_t tile, uint8_t* to,
                        ptrdiff_t point_bytes) const {
    const int64_t across = divide_up(output.width, side_), down = divide_up(output.height, side_);
    const int64_t image = tile / across / down, out_y = tile / across % down * side_,
                  out_x = tile % across * side_;
    const int64_t top = out_y - product_.window.pad_before[0], left = out_x - product_.window.pad_before[1];
    const int64_t height = input.image.height, width = input.image.width;
    const uint8_t *pixels[6 * 6], **next = pixels;
    for (int64_t y = top; y < top + side_ + 2; ++y) {
      const int64_t inside = y >= 0 && y < height ? width : 0, line = (image * height + y) * width;
      for (int64_t x = left; x < left + side_ + 2; ++x)
        *next++ = x >= 0 && x < inside ? input.data + (line + x) * input.pitch_bytes : padding_.data();
    }
    transforms_.input(pixels, depth_, input.flip, to, point_bytes);
    return {(image * output.height + out_y) * output.width + out_x,
            static_cast<int>(std::min<int64_t>(side_, output.height - out_y)),
            static_cast<int>(std::min<int64_t>(side_, output.width - out_x))};
  }

  // A few tiles at a time, so that their sums stay in the first-level cache.
  void finish_tiles(const Call& call, const Finish& finish, std::span<const Place> places, int64_t line,
                    const int32_t* products, int64_t first, int columns) const {
    alignas(64) int32_t values[kMaxSums];
    int32_t pixels[kMaxRows];
    Sums sums{values, 0, columns, first, 0, pixels, &offsets_[first]};
    for (const Place& place : places) {
      if (sums.rows == 0) sums.first_pixel = place.first_pixel;
      for (int column = 0; column < columns; column += kPanel)
        transforms_.output(products + sums_offset(column, panel_sums()), point_sums(),
                           std::min(kPanel, columns - column), place.height, place.width,
                           values + sums_offset(column) + ptrdiff_t{sums.rows} * kPanel);
      for (int y = 0; y < place.height; ++y)
        for (int x = 0; x < place.width; ++x)
          pixels[sums.rows++] = static_cast<int32_t>(place.first_pixel - sums.first_pixel + y * line + x);
      products += kPanel;
      if (sums.rows + side_ * side_ <= kMaxRows && &place != &places.back()) continue;
      epilogue_.finish(call, finish, sums);
      sums.rows = 0;
    }
  }

  const Product& product_;
  const Multiplier& multiplier_;
  const WinogradTransforms& transforms_;
  int side_, points_, block_tiles_, depth_;
  int64_t width_;  // The filters that are multiplied together.
  ptrdiff_t panel_bytes_;
  std::vector<uint8_t> padding_;
  std::vector<int32_t> offsets_;
  std::shared_ptr<void> weights_;

  Epilogue epilogue_;
};

}  // namespace

bool suits_winograd(const Product& product, int side) {
  const Window2D& window = product.window;
  constexpr std::array kOnes{1, 1}, kThrees{3, 3};
  if (window.size != kThrees || window.stride != kOnes || window.dilation != kOnes || product.transposed ||
      product.groups != 1 || product.weights.dtype() != DType::kInt8 || !product.weight_zero.empty() ||
      product.zero_point_input != kNone || product.channels() < 8)
    return false;
  const int64_t limit = side == 2 ? 1 << 22 : 1 << 18, depth = int64_t{9} * product.channels();
  if (128 * depth < limit) return true;
  for (int64_t filter = 0; filter < product.filters(); ++filter) {
    const int8_t* row = static_cast<const int8_t*>(product.weights.data()) + filter * depth;
    int64_t total = 0;
    // In pieces that fit an int, which the compiler can vectorize.
    for (int64_t start = 0; start < depth; start += limit) {
      int piece = 0;
      for (int64_t i = start, end = std::min(depth, start + limit); i < end; ++i) piece += std::abs(row[i]);
      total += piece;
    }
    if (total >= limit) return false;
  }
  return true;
}

std::unique_ptr<CpuKernel> make_winograd_kernel(const Layer& layer, const Tactic& tactic) {
  return std::make_unique<WinogradKernel>(layer, tactic);
}

}  // namespace octavo::cpu::dense
