// Notices calibration data that cannot stand for what a model will see.
#pragma once

#include <set>

#include "octavo/options.h"

namespace octavo {

class DataCensus {
 public:
  // One run of the model, which holds this many samples.
  void add(const Batch& batch, int64_t samples);
  // One warning, for the worst fault.
  void warn_of_faults(const Observer& observer) const;

 private:
  struct Input {
    bool flat = true;      // No sample has had two values.
    bool binary = true;    // As a mask or a token type: the value was always 0 or 1.
    bool is_data = false;  // Floats, and too many to be a setting.
  };

  std::map<std::string, Input> inputs_;
  std::set<uint64_t> hashes_;  // Of the batches, until there are enough.
  int64_t samples_ = 0, distinct_ = 0;
  bool only_scalars_ = true;
};

}  // namespace octavo
