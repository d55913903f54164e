// Notices calibration data that cannot stand for what a model will see.
#pragma once

#include <map>
#include <set>
#include <string>

#include "octavo/options.h"

namespace octavo {

class DataCensus {
 public:
  // One run of the model, which holds this many samples. `origin` names it in messages.
  void add(const Batch& batch, int64_t samples, const std::string& origin);
  // One warning, for the worst fault.
  void warn_of_faults(const Observer& observer) const;

 private:
  // The runs whose largest magnitude is in one octave.
  struct Octave {
    int64_t runs = 0;
    float peak = 0;
    std::string origin;  // Of the peak.
  };

  struct Input {
    void add_peak(const Tensor& tensor, const std::string& origin);
    // Empty unless a few runs reach far beyond all the others.
    std::string outlier() const;

    std::map<int, Octave> octaves;  // By exponent.
    bool flat = true;               // No sample has had two values.
    bool binary = true;             // As a mask or a token type: the value was always 0 or 1.
    bool is_data = false;           // Floats, and too many to be a setting.
  };

  std::map<std::string, Input> inputs_;
  std::set<uint64_t> hashes_;  // Of the batches, until there are enough.
  int64_t samples_ = 0, distinct_ = 0;
  bool only_scalars_ = true;
};

}  // namespace octavo
