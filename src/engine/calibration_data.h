// Calibration data as the quantizer wants it: single samples, so that ranges do not depend on which samples
// happen to share a batch, unless the batch is fixed and the model needs all of it.
#pragma once

#include "engine/pieces.h"
#include "engine/profile.h"

namespace octavo {

class CalibrationData : public DataSource {
 public:
  // Refuses data that has no samples.
  CalibrationData(DataSource& source, const Graph& graph, const Profile& profile, const Observer& observer);

  const Batch& first() const { return first_; }
  // The graph that was given, or a later form of it, as one that takes these batches.
  Graph fitted(const Graph& graph) const;

  // Refuses a NaN, and warns of the first infinity, which a mask may hold on purpose.
  std::optional<Batch> next() override;
  int64_t samples() const override;
  std::string origin() const override { return pieces_.origin(); }

 private:
  CalibrationData(DataSource& source, const Graph& graph, const std::vector<ExpectedInput>& inputs,
                  const Observer& observer);

  Pieces pieces_;
  const Observer& observer_;
  int64_t batch_ = 1;
  std::set<std::string> shrunk_;  // The inputs whose fixed batch is fed one sample at a time.
  Batch first_;
  bool started_ = false, warned_ = false, warned_of_repeats_ = false;
};

}  // namespace octavo
