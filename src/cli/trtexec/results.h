// What a run gave, as trtexec logs and exports it. Scripts parse all of this.
#pragma once

#include "report/timings.h"

namespace octavo::cli::trtexec {

// "fp32", "fp16", or NumPy's name.
std::string_view type_name(DType dtype);

// A line for each whole group of `group` runs.
void log_trace(const std::vector<TimedRun>& runs, size_t group);
void log_summary(const std::vector<TimedRun>& runs, const std::vector<double>& percentiles);
std::string times_json(const std::vector<TimedRun>& runs);

// The milliseconds of each layer, in each of some runs.
struct LayerProfile {
  std::vector<std::string> names;
  std::vector<std::vector<double>> runs;
};
void log_profile(const LayerProfile& profile);
std::string profile_json(const LayerProfile& profile);

// `order` lists the tensors.
void log_outputs(const std::vector<TensorInfo>& order, const Batch& outputs);
std::string outputs_json(const std::vector<TensorInfo>& order, const Batch& outputs);
// Into the current folder. `role` is "input" or "output".
void write_raw_files(const Batch& tensors, std::string_view role);

}  // namespace octavo::cli::trtexec
