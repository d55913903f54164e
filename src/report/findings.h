// The few things about an engine that its user should know first.
#pragma once

#include "report/report.h"

namespace octavo {

struct Finding {
  std::string topic;  // timing_only, overflow, error, host, float, reformats, clipping, range, slow or memory
  bool problem = true;
  double weight = 0;  // Roughly the share of the speed or the accuracy that is at stake.
  std::string headline, explanation;
  std::string flags;           // Of `octavo build`, if some would mend it.
  std::vector<size_t> layers;  // Those that it is about, the most important first.
};

// At most four, the weightiest first.
std::vector<Finding> findings_of(const Report& report);

}  // namespace octavo
