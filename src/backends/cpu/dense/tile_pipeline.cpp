#include "backends/cpu/dense/tile_pipeline.h"

namespace octavo::cpu::dense {
namespace {

// So many stay in the second-level cache from one sheet to the next.
constexpr int64_t kNearWeightBytes = 768 << 10;

Range first_piece(Range columns) {
  return {columns.begin, std::min(columns.begin + kMaxColumns, columns.end)};
}

// Cuts each line into tiles of one height. Where that leaves a remainder the last tile moves back over its
// neighbour, so none reads outside the sheet.
class TileCursor {
 public:
  struct Tile {
    const uint8_t* rows;
    int64_t pixel;
  };

  TileCursor(const Sheet& sheet, int height) : sheet_(sheet), height_(height) {}

  bool done() const { return line_ == sheet_.lines; }

  Tile next() {
    const int64_t x = std::min(x_, sheet_.width - height_);
    const Tile tile{sheet_.data + line_ * sheet_.line_step + x * sheet_.pitch,
                    sheet_.first_pixel + line_ * sheet_.width + x};
    x_ += height_;
    if (x_ >= sheet_.width) x_ = 0, ++line_;
    return tile;
  }

 private:
  Sheet sheet_;
  int64_t height_, line_ = 0, x_ = 0;
};

}  // namespace

TilePipeline::TilePipeline(const TileRoutines& routines, const TileJob& job)
    : routines_(routines),
      job_(job),
      finish_(job.epilogue.bind(job.call)),
      column_bytes_(std::ssize(job.chunk_offsets) * job.chunk_bytes) {}

void TilePipeline::add(const Sheet& sheet, Range columns, std::span<const uint8_t> next_input,
                       Range next_columns) {
  const int64_t line_tiles = divide_up(sheet.width, kTileHeight);
  const auto height = static_cast<int>(divide_up(sheet.width, line_tiles));
  if (height != height_) routines_.configure(height_ = height, job_.chunk_bytes);

  const int64_t passes = divide_up(sheet.lines * line_tiles, 2) * std::ssize(job_.chunk_offsets);
  const auto spread = [&](std::span<const uint8_t> bytes, Range over) {
    return Lookahead{
        bytes.data(),
        bytes.empty() ? 0 : divide_up(std::ssize(bytes), passes * divide_up(over.size(), kPassColumns))};
  };
  TileProduct product{.pitch = sheet.pitch,
                      .chunk_offsets = job_.chunk_offsets.data(),
                      .chunks = static_cast<int>(job_.chunk_offsets.size()),
                      .chunk_bytes = job_.chunk_bytes,
                      .is_signed = job_.is_signed,
                      .next_input = spread(next_input, columns),
                      .output_pitch = finish_.output_pitch,
                      .residual_pitch = finish_.residual_pitch};
  while (!columns.empty()) {
    const Range piece = first_piece(columns);
    columns.begin = piece.end;
    weights_to_fetch(piece);  // If they are not near by now, the tiles load them.
    product.next_weights =
        spread(weights_to_fetch(first_piece(columns.empty() ? next_columns : columns)), piece);
    add_columns(sheet, piece, product);
  }
}

// Nothing, if they were fetched lately.
std::span<const uint8_t> TilePipeline::weights_to_fetch(Range columns) {
  Range& near = near_columns_;
  if (columns.empty() || (columns.begin >= near.begin && columns.end <= near.end)) return {};
  const bool extends =
      columns.begin == near.end && (columns.end - near.begin) * column_bytes_ <= kNearWeightBytes;
  near = {extends ? near.begin : columns.begin, columns.end};
  return {job_.weights + columns.begin * column_bytes_,
          static_cast<size_t>(round_up(columns.size(), kPanel) * column_bytes_)};
}

void TilePipeline::add_columns(const Sheet& sheet, Range columns, TileProduct& product) {
  product.columns = static_cast<int>(columns.size());
  product.weights = job_.weights + columns.begin * column_bytes_;
  Sums sums{.columns = product.columns,
            .first_column = columns.begin,
            .first_pixel = sheet.first_pixel,
            .offsets = offsets_of(columns.begin)};
  for (TileCursor cursor(sheet, height_); !cursor.done(); sums.first_pixel += sums.rows) {
    const TileCursor::Tile upper = cursor.next();
    const TileCursor::Tile lower = cursor.done() ? TileCursor::Tile{nullptr, upper.pixel} : cursor.next();
    values_turn_ ^= 1;
    product.upper = upper.rows;
    product.lower = lower.rows;
    product.upper_sums = values_ + ptrdiff_t{values_turn_} * 2 * kTileHeight * kPanel;
    product.lower_sums = product.upper_sums + (lower.pixel - upper.pixel) * kPanel;
    sums.values = product.upper_sums + (sums.first_pixel - upper.pixel) * kPanel;
    sums.rows = static_cast<int>(lower.pixel + height_ - sums.first_pixel);
    push(product, sums);
  }
}

const int32_t* TilePipeline::offsets_of(int64_t first_column) {
  if (job_.weight_sums == nullptr) return nullptr;
  int32_t* offsets = offsets_[offsets_turn_ ^= 1];
  const uint32_t shift = -job_.zero;
  for (int i = 0; i < kMaxColumns; ++i)
    offsets[i] = static_cast<int32_t>(shift * job_.weight_sums[first_column + i]);
  return offsets;
}

void TilePipeline::push(TileProduct& product, const Sums& sums) {
  const auto first_byte = [&](const void* image, ptrdiff_t pitch) {
    return static_cast<const uint8_t*>(image) + sums.first_pixel * pitch + sums.first_column;
  };
  if (is_8bit(job_.call.outputs[0].dtype)) product.output = first_byte(finish_.output, finish_.output_pitch);
  if (finish_.residual_kind == Residual::kBytes && finish_.residual != finish_.output)
    product.residual = first_byte(finish_.residual, finish_.residual_pitch);
  if (waiting_.rows == 0) {
    routines_.multiply(product);
  } else {
    waiting_.meanwhile = &product;
    job_.epilogue.finish(job_.call, finish_, waiting_);
  }
  waiting_ = sums;
  const int64_t passes = product.chunks * divide_up(product.columns, kPassColumns);
  for (Lookahead* ahead : {&product.next_weights, &product.next_input})
    ahead->from += passes * ahead->pass_bytes;
}

void TilePipeline::drain() {
  if (waiting_.rows > 0) job_.epilogue.finish(job_.call, finish_, waiting_);
  waiting_.rows = 0;
}

}  // namespace octavo::cpu::dense
