// From an ONNX model to an engine.
#pragma once

#include "octavo/data.h"
#include "octavo/engine.h"

namespace octavo {

// `pattern` is a glob over the names of the model's nodes and of their outputs.
struct PrecisionRule {
  std::string pattern;
  Precision precision = Precision::kFp32;
};

// One run on calibration data that was kept out of calibration. Tensors have the model's types and layouts.
struct JudgedSample {
  int64_t index = 0;  // Its place in the data, from 0; of its first sample, if the model needs whole batches.
  Batch inputs;
  Batch expected;  // The FP32 model's outputs.
  Batch outputs;   // Those of the engine on trial.
};

// The user's own measure of an engine. Higher is better, and a NaN misses any target.
struct Metric {
  // Called on the thread that builds, many times, always for the same samples. What it throws leaves build().
  std::function<double(const std::vector<JudgedSample>&)> score;
  double target = 0;
};

// docs/commands.md explains each of these under the name of its flag.
struct BuildOptions : LoadOptions {
  // By default INT8 if there is calibration data, a ranges file or a quantized model, and otherwise FP32.
  std::optional<Precision> precision;
  Precision float_type = Precision::kFp16;  // Of what is not INT8 in an INT8 engine.

  std::shared_ptr<DataSource> calibration;
  std::string calibrator = "auto";
  std::filesystem::path ranges;
  bool symmetric = false;

  std::map<std::string, ShapeRange> shapes;
  std::map<std::string, IoFormat> io_formats;

  // The last rule that matches a node wins. A pattern that matches none is an error.
  std::vector<PrecisionRule> layer_precision, output_precision;
  std::vector<std::string> no_fuse;

  std::filesystem::path timing_cache;
  std::optional<size_t> workspace_bytes;

  // Either of these moves layers to float until it is met. Both need `calibration`.
  std::optional<double> min_sqnr;
  std::optional<Metric> metric;

  bool sparsity = false;
  bool skip_padding = false;

  // The precision rules are wishes: a layer that cannot follow one runs as it can, with a warning.
  bool soft_precision = false;

  // These two make an engine for timing only, which says so whenever it is loaded.
  bool invent_ranges = false;   // INT8 from -4 to 4 everywhere, unless there are ranges, data or Q/DQ nodes.
  bool force_sparsity = false;  // Zeroes two of every four weights. It implies `sparsity`.
};

Engine build(const std::filesystem::path& model, const BuildOptions& options = {});
// The model must hold its own weights. The bytes are not needed afterwards.
Engine build_from_bytes(std::string_view model, const BuildOptions& options = {});

}  // namespace octavo
