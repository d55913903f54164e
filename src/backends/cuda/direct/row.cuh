// Norms, softmaxes, running sums and reductions. A team of threads takes a row in chunks, of which each
// thread holds kPieces runs. The first chunk stays in registers, so a row that fits it is read once. A longer
// row is read again in each pass, from the cache.
//
// Where the steps read constants that all rows share, such as a norm's gain, a block loads them before the
// previous kernel ends, keeps them in registers and takes many rows. It loads the next while it works on one.
#pragma once

#include "backends/cuda/direct/team.cuh"
#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

// As Row::Kind.
enum RowKind { kLayerNorm, kRmsNorm, kSoftmax, kLogSoftmax, kRunningSum, kSum, kMean, kMax, kMin };

template <class Config, class Steps>
class RowWorker {
  using T = typename Config::Input;
  static constexpr int n = Config::kRun, kPieces = Config::kPieces;
  static constexpr int kPiece = Config::kLanes * n, kChunk = kPieces * kPiece;
  static constexpr bool kFits = Config::kLength > 0 && Config::kLength <= kChunk;
  static constexpr bool kReduces = Config::kKind >= kSum;
  static constexpr int kStoredRun = kReduces ? 1 : n, kStoredPieces = kReduces ? 1 : kPieces;

  struct Chunk {
    Vector<T, n> pieces[kPieces];
  };
  struct Values {
    float at[kPieces][n];
  };

 public:
  OCTAVO_INLINE explicit RowWorker(const RowParams& p)
      : p_(p), counted_rows_(Config::kCounted ? *p.token_count * p.token_rows : 0) {}

  OCTAVO_INLINE void run() {
    const u32 stride = gridDim.x * Config::kRows;
    u32 first = blockIdx.x * Config::kRows;
    load_inputs<true>(0);
    if (Config::kCounted && first >= rows()) return;
    wait_for_previous_kernel();
    Chunk next = load_chunk(row_of(first), 0);
    do {
      row_ = row_of(first);
      has_row_ = first + team_.number < rows();
      held_ = values_of(next);
      first += stride;
      if (Config::kPersistent && first < rows()) next = load_chunk(row_of(first), 0);
      work_on_row();
    } while (Config::kPersistent && first < rows());
  }

 private:
  OCTAVO_INLINE void work_on_row() {
    constexpr int kKind = Config::kKind;
    const auto plus = [](float a, float b) { return a + b; };
    const auto sum = [&](auto add_term) { return fold(0, add_term, plus); };
    if constexpr (kKind == kLayerNorm || kKind == kRmsNorm) {
      const float mean = kKind == kLayerNorm ? per_element(sum(plus)) : 0;
      const float squares = sum([&](float part, float x) { return fmaf(x - mean, x - mean, part); });
      const float factor = rsqrtf(fmaf(squares, p_.inverse_length, p_.epsilon));
      store_each([&](float x) { return (x - mean) * factor; });
    } else if constexpr (kKind == kSoftmax || kKind == kLogSoftmax) {
      // This maximum skips a NaN, which reaches every result through the sum.
      const auto larger = [](float a, float b) { return fmaxf(a, b); };
      const float most = fold(-infinity(), larger, larger);
      const float total = sum([&](float part, float x) { return part + __expf(x - most); });
      const float term = kKind == kSoftmax ? 1 / total : logf(total);
      store_each([&](float x) { return kKind == kSoftmax ? __expf(x - most) * term : x - most - term; });
    } else if constexpr (kKind == kRunningSum) {
      static_assert(n == 1);
      float carry = 0;
      store_each([&](float x) { return team_.scan(x, carry); });
    } else if constexpr (kKind == kSum || kKind == kMean) {
      store_chunk(0, {{{kKind == kMean ? sum(plus) / float(length()) : sum(plus)}}});
    } else {
      const auto extreme = [](float a, float b) {
        return apply(Config::kKind == kMax ? Fn::kMax : Fn::kMin, a, b, 0, 0, 0);
      };
      store_chunk(0, {{{fold(kKind == kMax ? -infinity() : infinity(), extreme, extreme)}}});
    }
  }

  static OCTAVO_INLINE float infinity() { return __uint_as_float(0x7f800000); }

  // sum / length. The correction makes the mean of equal elements exact, at less cost than a division.
  OCTAVO_INLINE float per_element(float sum) const {
    const float estimate = sum * p_.inverse_length;
    return fmaf(fmaf(-estimate, float(length()), sum), p_.inverse_length, estimate);
  }

  OCTAVO_INLINE u32 rows() const { return Config::kCounted ? counted_rows_ : p_.rows; }
  OCTAVO_INLINE u32 length() const { return kFits ? Config::kLength : p_.length; }
  OCTAVO_INLINE u32 position(u32 start, int piece) const { return start + piece * kPiece + team_.lane * n; }

  OCTAVO_INLINE bool exists(u32 start, int piece) const {
    return (kFits && (piece + 1) * kPiece <= Config::kLength) || position(start, piece) < length();
  }

  OCTAVO_INLINE bool is_stored(u32 start, int piece) const {
    return kReduces ? team_.lane == 0 : exists(start, piece);
  }

  // A team with no row of its own repeats the last, as it must join in the shuffles and barriers.
  OCTAVO_INLINE u32 row_of(u32 first) const {
    const u32 row = min(first + team_.number, rows() - 1);
    return p_.reverse ? rows() - 1 - row : row;
  }

  template <class Element, int access>
  OCTAVO_INLINE Element* address(const Walked& operand, u32 row, u32 at) const {
    Element* address = static_cast<Element*>(operand.data);
#pragma unroll
    for (int loop = Config::kAlong; loop < Config::kLoops; ++loop)
      address += (loop + 1 < Config::kLoops ? split_off(row, p_.extents[loop]) : row) * operand.strides[loop];
#pragma unroll
    for (int loop = 0; loop < Config::kAlong; ++loop) {
      const u32 index = loop + 1 < Config::kAlong ? split_off(at, p_.extents[loop]) : at;
      address += index * (loop > 0 || access == kStrided ? operand.strides[loop] : access == kContiguous);
    }
    return address;
  }

  OCTAVO_INLINE Chunk load_chunk(u32 row, u32 start) const {
    constexpr bool kEvicts = kFits && Config::kEvictsInput;
    Chunk chunk{};
#pragma unroll
    for (int i = 0; i < kPieces; ++i)
      if (exists(start, i))
        chunk.pieces[i] =
            load_hinted<n, kEvicts>(address<T, Config::kInputAccess>(p_.input, row, position(start, i)));
    return chunk;
  }

  OCTAVO_INLINE Values values_of(const Chunk& chunk) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kPieces * n; ++i)
      values.at[i / n][i % n] = real_value(chunk.pieces[i / n], i % n, p_.codes);
    return values;
  }

  template <class Visit>
  OCTAVO_INLINE void each_chunk(Visit visit) const {
    Values values = held_;
#pragma unroll 1
    for (u32 start = 0;;) {
      visit(start, values);
      start += kChunk;
      if (kFits || start >= length()) break;
      values = values_of(load_chunk(row_, start));
    }
  }

  template <class Take, class Merge>
  OCTAVO_INLINE float fold(float identity, Take take, Merge merge) {
    float total = identity;
    each_chunk([&](u32 start, const Values& values) {
#pragma unroll
      for (int i = 0; i < kPieces; ++i) {
        float part = identity;
#pragma unroll
        for (int j = 0; j < n; ++j) part = take(part, values.at[i][j]);
        if (exists(start, i)) total = merge(total, part);
      }
    });
    return team_.reduce(total, merge);
  }

  template <class Result>
  OCTAVO_INLINE void store_each(Result result) {
    each_chunk([&](u32 start, Values values) {
#pragma unroll
      for (int i = 0; i < kPieces * n; ++i) values.at[i / n][i % n] = result(values.at[i / n][i % n]);
      store_chunk(start, values);
    });
  }

  // Loads the inputs of the steps that are kept, or the others.
  template <bool kept>
  OCTAVO_INLINE void load_inputs(u32 start) {
    unroll<Steps::Loads::kCount>([&]<int k>(Index<k>) {
      using Element = typename Steps::Loads::template At<k>;
      constexpr int kAccess = Config::kLoads[k], kRun = kAccess == kBroadcast ? 1 : kStoredRun;
      if constexpr (Config::kKept[k] == kept) {
#pragma unroll
        for (int i = 0; i < kStoredPieces; ++i) {
          Vector<Element, kRun> run{};
          if (is_stored(start, i))
            run = load_vector<kRun>(address<Element, kAccess>(p_.loads[k], row_, position(start, i)));
#pragma unroll
          for (int j = 0; j < kStoredRun; ++j) loaded_[i].at[j][k] = element(run, j % kRun);
        }
      }
    });
  }

  // All loads come first: an output may lie on an input, so the compiler would not move them above a store.
  OCTAVO_INLINE void store_chunk(u32 start, const Values& results) {
    constexpr int kStores = Steps::Stores::kCount;
    if (!has_row_) return;
    load_inputs<false>(start);
#pragma unroll
    for (int i = 0; i < kStoredPieces; ++i) {
      if (!is_stored(start, i)) continue;
      float y[kStores][kStoredRun];
#pragma unroll
      for (int j = 0; j < kStoredRun; ++j) {
        float stored[kStores];
        Steps::apply(results.at[i][j], loaded_[i].at[j], p_.constants, stored);
#pragma unroll
        for (int k = 0; k < kStores; ++k) y[k][j] = stored[k];
      }
      unroll<kStores>([&]<int k>(Index<k>) {
        using Element = typename Steps::Stores::template At<k>;
        constexpr bool kEvicts = Config::kEvictsFloats && !kIs8Bit<Element>;
        store_hinted<kEvicts>(address<Element, Config::kStores[k]>(p_.stores[k], row_, position(start, i)),
                              to_stored<Element, kStoredRun>(y[k], Steps::quantizer(k, p_.quantizers[k])));
      });
    }
  }

  const RowParams& p_;
  const u32 counted_rows_;
  Team<Config> team_;
  u32 row_ = 0;
  bool has_row_ = false;
  Values held_;
  Loaded<Steps, kStoredRun> loaded_[kStoredPieces];
};

template <class Config, class Steps>
OCTAVO_INLINE void run_row(const RowParams& p) {
  let_next_kernel_start();
  RowWorker<Config, Steps>(p).run();
}

}  // namespace octavo::cuda
