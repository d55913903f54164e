// Quick timings of the plans that a build weighs against one another. Nothing here tunes a kernel.
#pragma once

#include "runtime/runner.h"

namespace octavo {

// An executable, warmed up on inputs of the shapes that it is tuned for. A CPU's time grows with the batch
// in any precision, so there the smallest batch serves.
class Stopwatch {
 public:
  // `sample` is as for tune_plan(). Refuses a plan that does not run at those shapes.
  Stopwatch(const std::shared_ptr<const Executable>& executable, const Batch& sample);

  // The milliseconds of one inference: the least of a few, if they are short.
  double lap();
  // The same, of each layer.
  std::vector<double> layer_laps();

 private:
  Runner runner_;
  double rough_ms_;
};

// Laps of two plans, taken in turns so that both meet the same load on the machine.
struct Laps {
  std::vector<double> int8, floats;
};

// Whether INT8 loses by more than noise explains.
bool int8_is_slower(const Laps& laps);

// As many as int8_is_slower() needs, which is one each if INT8 wins.
Laps race(Stopwatch& int8, Stopwatch& floats);

// The options for timing the float form of an INT8 engine, which has no codes to take or give.
PlanOptions without_codes(PlanOptions options);

}  // namespace octavo
