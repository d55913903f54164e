// Calibration data as the quantizer wants it: single samples, so that ranges do not depend on which samples
// happen to share a batch, unless the model's batch is fixed.
#pragma once

#include "engine/pieces.h"
#include "engine/profile.h"

namespace octavo {

class CalibrationData : public DataSource {
 public:
  // Refuses data that has no samples.
  CalibrationData(DataSource& source, const Graph& graph, const Profile& profile, const Observer& observer);

  const Batch& first() const { return first_; }

  // Refuses a NaN, and warns of the first infinity, which a mask may hold on purpose.
  std::optional<Batch> next() override;
  int64_t samples() const override;
  std::string origin() const override { return pieces_.origin(); }

 private:
  CalibrationData(DataSource& source, const std::vector<ExpectedInput>& inputs, const Observer& observer);

  Pieces pieces_;
  const Observer& observer_;
  int64_t batch_ = 1;
  Batch first_;
  bool started_ = false, warned_ = false;
};

}  // namespace octavo
