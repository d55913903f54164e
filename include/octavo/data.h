// Samples for calibration and inference.
#pragma once

#include <optional>

#include "octavo/tensor.h"

namespace octavo {

// Batches that are read once, in order. Each has its samples along axis 0.
class DataSource {
 public:
  virtual ~DataSource() = default;
  // Empty after the last. An array named "" is for the model's only input.
  virtual std::optional<Batch> next() = 0;
  // How many samples there are in all; 0 if that is not known.
  virtual int64_t samples() const { return 0; }
  // Where the last batch came from, for messages.
  virtual std::string origin() const { return "the data"; }
};

}  // namespace octavo
