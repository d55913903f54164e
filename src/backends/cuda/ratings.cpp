#include "backends/cuda/ratings.h"

#include "backends/cuda/device.h"

namespace octavo::cuda {
namespace {

// A multiprocessor's INT8 operations in a cycle. FP16 has half as many.
int tensor_width(int architecture) {
  if (architecture == 80 || architecture == 87) return 4096;
  if (architecture == 90) return 8192;
  return architecture / 10 == 10 || architecture / 10 == 11 ? 16384 : 2048;
}

}  // namespace

Roofline ratings_of(int ordinal) {
  const auto attribute = [&](DeviceAttribute which) { return query_attribute(ordinal, which); };
  const Chip chip = query_chip(ordinal);
  const int architecture = chip.architecture;
  const double teracycles = attribute(DeviceAttribute::kKilohertz) / 1e9 * chip.multiprocessors;
  const double int8 = teracycles * tensor_width(architecture);
  // Memory moves data on both edges of its clock.
  const double gigatransfers = 2 * (attribute(DeviceAttribute::kMemoryKilohertz) / 1e6);
  return {.int8_tops = int8,
          .fp16_tops = int8 / 2,
          .fp32_tops = teracycles * (architecture <= 80 ? 128 : 256),
          .gb_per_s = gigatransfers * attribute(DeviceAttribute::kMemoryBusBits) / 8};
}

}  // namespace octavo::cuda
