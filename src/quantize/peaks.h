// The few highest values that whole samples have reached in each channel. How far the highest lies beyond the
// others tells how far a sample that calibration did not see may go.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace octavo {

// One end of a tensor's values. For the low end all is negated.
struct Tails {
  struct Overshoot {
    float units;
    double share;
  };
  std::vector<float> peaks, units;  // By channel. A unit is how far apart its highest values lie.
  // Samples that pass a channel's peak do so by these amounts. The shares add up to about 1.
  std::vector<Overshoot> overshoots;
};

class Peaks {
 public:
  explicit Peaks(int channels = 0);

  // One sample's values, with the channels last.
  void add(std::span<const float> values);

  int64_t samples() const { return samples_; }
  Tails high_tails() const { return tails(highs_, lows_); }
  Tails low_tails() const { return tails(lows_, highs_); }

 private:
  static constexpr int kKept = 9;
  using Ranking = std::array<float, kKept>;  // Descending.

  Tails tails(const std::vector<Ranking>& side, const std::vector<Ranking>& other) const;

  std::vector<Ranking> highs_, lows_;
  int64_t samples_ = 0;
};

}  // namespace octavo
