// Fused attention. A block of queries meets a block of keys at a time, under a running softmax, so the scores
// never leave the cache. They are computed transposed, as K times the transposed queries: K and V then serve
// as they lie, and the softmax works down columns. No query's arithmetic depends on the others or on the
// threads.
#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/row_loops.h"
#include "backends/cpu/direct/sheets.h"

namespace octavo::cpu {
namespace {

// Whole vectors, and whole tiles of RowLoops::multiply.
constexpr int64_t kQueryBlock = 48, kKeyBlock = 144;

struct Matrix {
  const float* data;
  int64_t pitch;
};

// One thread's work on one call.
class Attender {
 public:
  Attender(const Attention& attention, const Call& call, Isa isa, Worker& worker)
      : attention_(attention),
        call_(call),
        loops_(loops_for(isa)),
        row_loops_(row_loops_for(isa)),
        queries_(call.inputs[0].shape[2]),
        depth_(call.inputs[0].shape[3]),
        keys_(call.inputs[1].shape[2]),
        width_(call.inputs[2].shape[3]),
        sums_pitch_(round_up(width_, kMaxLanes)),
        // Rows that lie a whole layer's width apart crowd into a few sets of the cache.
        compacts_(queries_ > kQueryBlock || sums_pitch_ != width_) {
    const int64_t own = kQueryBlock * (depth_ + sums_pitch_ + 2 * kKeyBlock);
    const int64_t copies = compacts_ ? keys_ * (round_up(depth_, kMaxLanes) + sums_pitch_) : 0;
    transposed_queries_ = reinterpret_cast<float*>(worker.scratch((own + copies) * sizeof(float)));
    sums_ = transposed_queries_ + kQueryBlock * depth_;
    scores_ = sums_ + kQueryBlock * sums_pitch_;
    spare_ = scores_ + kQueryBlock * kKeyBlock;
    copies_ = spare_ + kQueryBlock * kKeyBlock;
  }

  // `group` counts over the whole batch.
  void take_group(int64_t group) {
    if (group == group_) return;
    group_ = group;
    k_ = fetch(call_.inputs[1], copies_);
    v_ = fetch(call_.inputs[2], copies_ + (compacts_ ? keys_ * k_.pitch : 0));
  }

  // The results of a block of queries, the first of which is `first`.
  Plane attend(const MatrixBlock& block, int64_t first) {
    const int64_t count = block.extent.rows;
    block_ = &block, first_query_ = first, pitch_ = round_up(count, kMaxLanes);
    diagonal_ = attention_.causal == Attention::Causal::kNo          ? keys_
                : attention_.causal == Attention::Causal::kFromStart ? first
                                                                     : first + keys_ - queries_;
    const int64_t seen = std::clamp<int64_t>(diagonal_ + count, 0, keys_);
    if (pitch_ != count) std::fill_n(transposed_queries_, depth_ * pitch_, 0.0f);
    load_rows(loops_, {}, {depth_, count}, transposed(block.plane(call_.inputs[0])), transposed_queries_,
              pitch_);
    std::fill_n(most_, pitch_, -INFINITY);
    std::fill_n(total_, pitch_, 0.0f);
    if (seen == 0) std::fill_n(sums_, count * sums_pitch_, 0.0f);
    attention_.probabilities ? sum_rounded(seen) : sum_running(seen);
    return dense_plane(sums_, sums_pitch_);
  }

 private:
  static Plane transposed(const Plane& plane) { return {plane.data, plane.column_stride, plane.row_stride}; }

  Matrix fetch(const View& view, float* copy) const {
    const int64_t columns = view.shape[3], pitch = round_up(columns, kMaxLanes);
    const Plane from = MatrixBlock({}, view.shape, group_, 0, 0).plane(view);
    if (!compacts_) return {reinterpret_cast<const float*>(from.data), from.row_stride};
    if (pitch != columns) std::fill_n(copy, keys_ * pitch, 0.0f);
    load_rows(loops_, {}, {keys_, columns}, from, copy, pitch);
    return {copy, pitch};
  }

  void sum_running(int64_t seen) {
    for (int64_t first = 0; first < seen; first += kKeyBlock) {
      const Range keys{first, std::min(first + kKeyBlock, seen)};
      weigh(keys, total_);
      for (int64_t query = 0; first > 0 && query < block_->extent.rows; ++query)
        if (decay_[query] != 1) scale_sums(query, decay_[query]);
      add_values(keys);
    }
    for (int64_t query = 0; query < block_->extent.rows; ++query)
      if (total_[query] != 0 || (keys_ > 0 && !attention_.zero_empty_rows))
        scale_sums(query, 1 / total_[query]);
  }

  // A probability can be rounded only once its divisor is known, which may take a pass of its own.
  void sum_rounded(int64_t seen) {
    const Encoding encoding = encoding_of(*attention_.probabilities);
    const Decoding decoding = decoding_of(*attention_.probabilities);
    for (int64_t first = 0; first < seen; first += kKeyBlock)
      weigh({first, std::min(first + kKeyBlock, seen)}, total_);
    alignas(64) float unused_total[kQueryBlock] = {};
    for (int64_t first = 0; first < seen; first += kKeyBlock) {
      const Range keys{first, std::min(first + kKeyBlock, seen)};
      if (seen > kKeyBlock) weigh(keys, unused_total);
      for (float* row = scores_; row < scores_ + keys.size() * pitch_; row += pitch_) {
        const Argument arguments[] = {{row, false}, {total_, false}, {total_, false}};
        loops_.apply(Fn::kDiv, arguments, 0, 0, row, pitch_);
      }
      loops_.store(encoding, scores_, spare_, keys.size() * pitch_);
      loops_.load(decoding, spare_, Combine::kNone, scores_, scores_, keys.size() * pitch_);
      add_values(keys);
    }
  }

  void weigh(Range keys, float* total) {
    const Extent extent{keys.size(), block_->extent.rows};
    row_loops_.multiply({k_.data + keys.begin * k_.pitch, k_.pitch, 1, transposed_queries_, pitch_, scores_,
                         pitch_, extent, depth_, false});
    static constexpr float kNoMask = 0;
    ScoreBlock scores{scores_, pitch_, extent, attention_.scale, &kNoMask, 0, false, diagonal_ - keys.begin,
                      most_,   total,  decay_};
    if (attention_.mask != kNone) {
      const Plane mask =
          transposed(block_->plane_at(call_.inputs[attention_.mask], first_query_, keys.begin));
      scores.mask_varies = mask.column_stride != 0 && extent.columns > 1;
      scores.mask = scores.mask_varies ? spare_ : reinterpret_cast<const float*>(mask.data);
      scores.mask_pitch = scores.mask_varies ? pitch_ : mask.row_stride;
      if (scores.mask_varies && pitch_ != extent.columns) std::fill_n(spare_, extent.rows * pitch_, 0.0f);
      if (scores.mask_varies) load_rows(loops_, {}, extent, mask, spare_, pitch_);
    }
    row_loops_.weigh_scores(scores);
  }

  void add_values(Range keys) const {
    row_loops_.multiply({scores_,
                         1,
                         pitch_,
                         v_.data + keys.begin * v_.pitch,
                         v_.pitch,
                         sums_,
                         sums_pitch_,
                         {block_->extent.rows, width_},
                         keys.size(),
                         keys.begin > 0});
  }

  void scale_sums(int64_t query, float factor) const {
    float* row = sums_ + query * sums_pitch_;
    loops_.load({.scale = factor}, row, Combine::kNone, row, row, width_);
  }

  const Attention& attention_;
  const Call& call_;
  const Loops& loops_;
  const RowLoops& row_loops_;
  int64_t queries_, depth_, keys_, width_, sums_pitch_;
  bool compacts_;
  float *transposed_queries_, *sums_, *scores_, *spare_, *copies_;

  int64_t group_ = -1;
  Matrix k_{}, v_{};

  const MatrixBlock* block_ = nullptr;
  int64_t first_query_ = 0, pitch_ = 0, diagonal_ = 0;
  float most_[kQueryBlock] = {}, total_[kQueryBlock] = {}, decay_[kQueryBlock] = {};
};

class AttentionKernel final : public CpuKernel {
 public:
  AttentionKernel(const Layer& layer, Isa isa)
      : attention_(*layer.as<Attention>()), evaluator_(layer, isa), isa_(isa) {
    check(layer.inputs[0].dtype == DType::kFloat32, "the CPU computes attention in FP32");
  }

  void run(const Call& call, Worker& worker) const override {
    const Extents& shape = call.outputs[0].shape;
    const int64_t blocks = divide_up(shape[2], kQueryBlock), group_heads = shape[1] / call.inputs[1].shape[1];
    const Range items = worker.share(shape[0] * shape[1] * blocks);
    if (items.empty()) return;
    Attender attender(attention_, call, isa_, worker);
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t head = item / blocks, first = item % blocks * kQueryBlock;
      const MatrixBlock block({std::min(kQueryBlock, shape[2] - first), shape[3]}, shape, head, first, 0);
      attender.take_group(head / group_heads);
      evaluator_.run(call, block, {}, attender.attend(block, first));
    }
  }

 private:
  const Attention& attention_;
  Evaluator evaluator_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<CpuKernel> prepare_attention(const Layer& layer, Isa isa) {
  return std::make_unique<AttentionKernel>(layer, isa);
}

}  // namespace octavo::cpu
