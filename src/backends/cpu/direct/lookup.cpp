// Gather and its kin. The axes that the table shares with the result are just strides, so the work is a
// Map's, but for an offset that the indices give: one for each row if they allow it, else one for each
// element.
#include <atomic>
#include <cstring>

#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/sheets.h"

namespace octavo::cpu {
namespace {

// Threads that find bad indices at once may each report theirs.
void report(const Call& call, int64_t index) {
  check(call.fault != nullptr, "an index is out of bounds, and there is nowhere to say so");
  std::atomic_ref(call.fault->index).store(index, std::memory_order_relaxed);
  std::atomic_ref(call.fault->raised).store(1, std::memory_order_relaxed);
}

// Adds to the offsets what one axis's indices select, and returns the first that is out of bounds.
template <class Index>
std::optional<int64_t> add_offsets(const Plane& indices, Extent extent, int64_t size, int64_t stride,
                                   int64_t* offsets) {
  for (int64_t r = 0; r < extent.rows; ++r) {
    const Index* row = reinterpret_cast<const Index*>(indices.data) + r * indices.row_stride;
    for (int64_t c = 0; c < extent.columns; ++c) {
      const int64_t index = row[c * indices.column_stride];
      if (index < -size || index >= size) return index;
      *offsets++ += (index < 0 ? index + size : index) * stride;
    }
  }
  return std::nullopt;
}

template <int64_t kBytes>
void pick_elements(const Plane& table, Extent extent, const int64_t* offsets, char* to) {
  for (int64_t r = 0; r < extent.rows; ++r) {
    for (int64_t c = 0; c < extent.columns; ++c, to += kBytes)
      std::memcpy(to, table.data + (r * table.row_stride + c * table.column_stride + *offsets++) * kBytes,
                  kBytes);
  }
}

class LookupKernel final : public CpuKernel {
 public:
  LookupKernel(const Layer& layer, Isa isa)
      : sources_(layer.as<Lookup>()->sources),
        loops_(loops_for(isa)),
        decoding_(decoding_of(layer.inputs[0])) {
    if (!copies_bits(layer)) evaluator_.emplace(layer, isa);
  }

  void run(const Call& call, Worker& worker) const override {
    const View& table = call.inputs[0];
    Call aligned = call;
    View& start = aligned.inputs[0];  // What the result would be if every index were 0.
    start.shape = call.outputs[0].shape;
    start.strides.assign(start.shape.size(), 0);
    for (size_t axis = 0; axis < sources_.size(); ++axis) {
      const int along = sources_[axis].axis;
      if (along == kNone) continue;
      if (start.shape[along] > table.shape[axis]) return report(call, start.shape[along] - 1);
      start.strides[along] += table.strides[axis];
    }
    Sheets sheets(aligned);
    sheets.for_each_block(worker, [&] {
      for_each_piece(sheets.extent, sheets.transposes, kPieceElements,
                     [&](const Piece& piece) { run_piece(call, start, PieceBlock(sheets, piece)); });
    });
  }

 private:
  void run_piece(const Call& call, const View& start, const Block& block) const {
    alignas(64) char picked[kPieceElements * sizeof(int64_t)];
    if (!pick(call, block.plane(start), block, picked)) return;
    const Plane values = dense_plane(picked, block.extent.columns);
    if (evaluator_) return evaluator_->run(call, block, decoding_, values);
    for (const View& output : call.outputs)
      loops_.copy(element_bytes(output.dtype), block.extent, values, block.plane(output));
  }

  // False if an index is out of bounds.
  bool pick(const Call& call, const Plane& start, const Block& block, char* to) const {
    const View& table = call.inputs[0];
    const auto [rows, columns] = block.extent;
    const bool whole_rows =
        columns > 1 && std::ranges::all_of(sources_, [&](const Lookup::Source& source) {
          return source.indices == kNone || block.plane(call.inputs[source.indices]).column_stride == 0;
        });
    const Extent indexed{rows, whole_rows ? 1 : columns};
    int64_t offsets[kPieceElements];
    std::fill_n(offsets, indexed.rows * indexed.columns, 0);
    for (size_t axis = 0; axis < sources_.size(); ++axis) {
      if (sources_[axis].indices == kNone) continue;
      const View& indices = call.inputs[sources_[axis].indices];
      const auto add = indices.dtype == DType::kInt64 ? add_offsets<int64_t> : add_offsets<int32_t>;
      if (const auto bad =
              add(block.plane(indices), indexed, table.shape[axis], table.strides[axis], offsets)) {
        report(call, *bad);
        return false;
      }
    }
    const int bytes = element_bytes(table.dtype);
    if (whole_rows) {
      for (int64_t r = 0; r < rows; ++r) {
        const Plane row{start.data + (r * start.row_stride + offsets[r]) * bytes, 0, start.column_stride};
        loops_.copy(bytes, {1, columns}, row, dense_plane(to + r * columns * bytes, columns));
      }
    } else {
      const auto copy = bytes == 1   ? pick_elements<1>
                        : bytes == 2 ? pick_elements<2>
                        : bytes == 4 ? pick_elements<4>
                                     : pick_elements<8>;
      copy(start, block.extent, offsets, to);
    }
    return true;
  }

  const std::vector<Lookup::Source>& sources_;
  const Loops& loops_;
  Decoding decoding_;
  std::optional<Evaluator> evaluator_;  // Unless it copies bits.
};

}  // namespace

std::unique_ptr<CpuKernel> prepare_lookup(const Layer& layer, Isa isa) {
  return std::make_unique<LookupKernel>(layer, isa);
}

}  // namespace octavo::cpu
