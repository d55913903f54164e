// Calibration data as the quantizer wants it: single samples, so that ranges do not depend on which samples
// happen to share a batch, unless the batch is fixed and the model needs all of it.
//
// A source can be read only once, so the samples on which the result is judged stay here, in bounded memory.
#pragma once

#include "engine/data_census.h"
#include "engine/pieces.h"
#include "engine/profile.h"

namespace octavo {

// Copies of some batches of the data.
struct KeptBatches {
  std::vector<Batch> batches;
  std::vector<int64_t> indices;  // Of each one's first sample.
  int64_t samples = 0;
  size_t bytes = 0;
};

class CalibrationData : public DataSource {
 public:
  // One batch in this many is held out, at the most.
  static constexpr int64_t kHeldOutStride = 4;

  // Refuses data that has no samples. With `holds_out`, next() skips a share of the batches.
  CalibrationData(DataSource& source, const Graph& graph, const Profile& profile, const Observer& observer,
                  bool holds_out = false);

  const Batch& first() const { return first_; }
  // Of each batch.
  int64_t batch_size() const { return batch_; }
  // The graph that was given, or a later form of it, as one that takes these batches.
  Graph fitted(const Graph& graph) const;

  // Refuses a NaN, and warns of the first infinity, which a mask may hold on purpose.
  std::optional<Batch> next() override;
  int64_t samples() const override;
  std::string origin() const override { return pieces_.origin(); }

  // Once the quantizer is done. If that needed the data, warns of data that looks wrong. If not, reads as
  // much as the two below want.
  void finish();
  // The first of what next() gave, and what it skipped.
  const KeptBatches& seen() const { return seen_; }
  const KeptBatches& held_out() const { return held_out_; }

 private:
  CalibrationData(DataSource& source, const Graph& graph, const std::vector<ExpectedInput>& inputs,
                  const Observer& observer, bool holds_out);

  std::optional<Batch> read();
  bool has_room(const KeptBatches& kept) const;
  void keep(const Batch& piece, KeptBatches& kept) const;

  Pieces pieces_;
  const Observer& observer_;
  int64_t batch_ = 1;
  std::set<std::string> shrunk_;  // The inputs whose fixed batch is fed one sample at a time.
  Batch first_;
  int64_t batches_read_ = 0, samples_read_ = 0;
  int64_t stride_ = 0;  // Between the batches that are held out; 0 if none is.
  KeptBatches seen_, held_out_;
  DataCensus census_;
  bool ended_ = false, warned_ = false, warned_of_repeats_ = false;
};

}  // namespace octavo
