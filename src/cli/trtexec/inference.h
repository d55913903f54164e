// Times an engine, and logs and writes what the flags ask for.
#pragma once

#include "cli/trtexec/arguments.h"
#include "report/timings.h"

namespace octavo::cli::trtexec {

// Made before the build, so that a bad flag does not have to wait for it.
class Inference {
 public:
  explicit Inference(const Arguments& arguments);

  std::vector<std::string> option_lines() const;
  // `shapes` may leave out inputs, which then run as they were tuned.
  void run(const Engine& engine, const Shapes& shapes) const;

 private:
  void time(std::span<Context> contexts) const;
  void profile(const Engine& engine, Context& context) const;
  void give_outputs(const Engine& engine, Context& context, const Batch& inputs) const;

  const Arguments& arguments_;
  Pace pace_;
  bool endless_;
  double warm_up_ms_;
  int streams_, averaged_runs_;
  std::vector<double> percentiles_;
};

// The files that --loadInputs names.
std::vector<std::string> input_files(const Arguments& arguments);

}  // namespace octavo::cli::trtexec
