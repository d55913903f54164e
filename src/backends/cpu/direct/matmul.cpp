// Products of two computed tensors. Codes are multiplied as floats too: their sums are whole numbers, and
// stay exact over a chunk of the depth.
#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/row_loops.h"
#include "backends/cpu/direct/sheets.h"

namespace octavo::cpu {
namespace {

constexpr int64_t kTileRows = 48, kTileColumns = 64, kTileSize = kTileRows * kTileColumns;
constexpr int64_t kChunk = 256;
static_assert(kChunk * 255 * 255 <= 1 << 24);

class MatMulKernel final : public CpuKernel {
 public:
  MatMulKernel(const Layer& layer, Isa isa)
      : evaluator_(layer, isa),
        loops_(row_loops_for(isa)),
        left_(decoding_of(layer.inputs[0])),
        right_(decoding_of(layer.inputs[1])),
        codes_(layer.precision == Precision::kInt8) {
    if (!codes_) return;
    result_.scale = left_.scale * right_.scale;
    left_.scale = right_.scale = 1;
  }

  void run(const Call& call, Worker& worker) const override {
    const Extents& shape = call.outputs[0].shape;
    const int64_t rows = shape[shape.size() - 2], columns = shape.back(), depth = call.inputs[0].shape.back();
    const int64_t down = divide_up(rows, kTileRows), across = divide_up(columns, kTileColumns);
    const Range tiles = worker.share(element_count(shape) / (rows * columns) * across * down);
    if (tiles.empty()) return;
    auto* strip =
        reinterpret_cast<float*>(worker.scratch((depth * kTileColumns + kTileRows * kChunk) * sizeof(float)));
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int64_t row = tile % down * kTileRows, column = tile / down % across * kTileColumns;
      const MatrixBlock block({std::min(kTileRows, rows - row), std::min(kTileColumns, columns - column)},
                              shape, tile / down / across, row, column);
      const int64_t pitch = round_up(block.extent.columns, kMaxLanes);
      if (tile == tiles.begin || row == 0) {
        if (pitch != block.extent.columns) std::fill_n(strip, depth * pitch, 0.0f);
        load_rows(evaluator_.loops(), right_, {depth, block.extent.columns},
                  block.plane_at(call.inputs[1], 0, column), strip, pitch);
      }
      alignas(64) float sums[kTileSize];
      multiply(
          call.inputs[0], block, row,
          {.right = strip, .right_pitch = pitch, .sums = sums, .sums_pitch = pitch, .extent = block.extent},
          strip + depth * kTileColumns);
      evaluator_.run(call, block, result_, dense_plane(sums, pitch));
    }
  }

 private:
  void multiply(const View& left, const MatrixBlock& block, int64_t row, FloatProduct product,
                float* converted) const {
    const int64_t depth = left.shape.back(), count = product.extent.rows * product.sums_pitch;
    const bool carries = codes_ && depth > kChunk;
    double totals[kTileSize];
    if (carries) std::fill_n(totals, count, 0.0);
    if (depth == 0) std::fill_n(product.sums, count, 0.0f);
    for (int64_t first = 0; first < depth; first += kChunk, product.right += kChunk * product.right_pitch) {
      product.depth = std::min(kChunk, depth - first);
      product.accumulates = first > 0 && !codes_;
      Plane factors = block.plane_at(left, row, first);
      if (left.dtype != DType::kFloat32) {
        load_rows(evaluator_.loops(), left_, {product.extent.rows, product.depth}, factors, converted,
                  product.depth);
        factors = dense_plane(converted, product.depth);
      }
      product.left = reinterpret_cast<const float*>(factors.data);
      product.left_row_stride = factors.row_stride;
      product.left_depth_stride = factors.column_stride;
      loops_.multiply(product);
      for (int64_t r = 0; carries && r < count; r += product.sums_pitch)
        for (int64_t i = r; i < r + product.extent.columns; ++i) totals[i] += product.sums[i];
    }
    if (carries)
      std::transform(totals, totals + count, product.sums, [](double x) { return static_cast<float>(x); });
  }

  Evaluator evaluator_;
  const RowLoops& loops_;
  Decoding left_, right_, result_;
  bool codes_;
};

}  // namespace

std::unique_ptr<CpuKernel> prepare_matmul(const Layer& layer, Isa isa) {
  return std::make_unique<MatMulKernel>(layer, isa);
}

}  // namespace octavo::cpu
