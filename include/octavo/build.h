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
};

Engine build(const std::filesystem::path& model, const BuildOptions& options = {});
// The model must hold its own weights. The bytes are not needed afterwards.
Engine build_from_bytes(std::string_view model, const BuildOptions& options = {});

}  // namespace octavo
