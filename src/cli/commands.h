// What each command does, given its flags as they were typed.
#pragma once

#include "cli/values.h"
#include "octavo/compare.h"

namespace octavo::cli {

// Of all commands. Each reads those that main.cpp declares for it.
struct Flags {
  std::string device = "auto";
  int threads = 0;
  bool verbose = false;

  std::string model, engine, second_engine, output, data, ranges;
  PictureFlags pictures;
  std::vector<std::string> shapes;
  bool json = false;
  std::string html, dot;

  std::string precision, float_type = "fp16", calibrator = "auto", timing_cache, workspace;
  std::vector<std::string> layer_precision, output_precision, no_fuse, io_formats;
  std::string min_sqnr;
  bool symmetric = false, sparsity = false, skip_padding = false;

  double seconds = 2;
  bool profile = false, copies = false;
  int contexts = 1;

  std::string labels, reference;
  double target = CompareOptions{}.target_db;
  int64_t layer_samples = 0;
};

// Before the long work, not after it. `others` are the other files that the command reads or writes.
void check_destination(const std::string& path, std::string_view what,
                       const std::vector<std::string>& others);

// Null if the flags name none.
std::shared_ptr<DataSource> open_flagged_data(const Flags& flags);

void build_command(const Flags& flags);
void run_command(const Flags& flags);
void bench_command(const Flags& flags);
void inspect_command(const Flags& flags);
void compare_command(const Flags& flags);
void diff_command(const Flags& flags);
void export_command(const Flags& flags);

}  // namespace octavo::cli
