// What calibration remembers of a tensor. A value's bin is the top bits of its float, so the bins never
// depend on what came first, and counts are integers: any order of the samples gives the same histogram.
// Only the octaves under the largest magnitude are kept; what lies below them counts as zero.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "quantize/grid.h"

namespace octavo {

// Values and how often each was seen.
struct Distribution {
  struct Point {
    float value;
    double count;
  };
  Range range;  // Always includes zero.
  std::vector<Point> points;
};

class Histogram {
 public:
  struct Bin {
    int channel;
    float inner, centre, outer;
    double count;
  };

  // Each octave has 2^`mantissa_bits` bins.
  Histogram(int channels, int mantissa_bits, int octaves);

  // The channels come last.
  void add(std::span<const float> values);

  int channels() const { return channels_; }
  // The exact extremes, widened to include zero. Not finite if a value was not.
  Range range() const;
  // Those that are not empty.
  std::vector<Bin> bins() const;
  // Of all channels together.
  Distribution distribution() const;

 private:
  void raise_floor(int floor);

  int channels_, shift_, bins_;
  int floor_ = 0;                   // The key of bin 0, which also takes all lower keys.
  uint32_t above_ = 0, below_ = 0;  // The bits of the largest magnitude of each sign.
  std::vector<uint64_t> counts_;    // [bin][sign][channel]
};

}  // namespace octavo
