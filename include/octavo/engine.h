// A model made ready to run.
#pragma once

#include <filesystem>

#include "octavo/description.h"

namespace octavo {

// "0.1.0"
std::string_view version();

struct LoadOptions {
  std::string device = "auto";  // Or "cpu", "cuda", "cuda:N", "cuda:sm_XY".
  int threads = 0;              // 0 for all that are available.
  Observer observer;            // Used only until the call returns.
};

using Shapes = std::map<std::string, Extents>;

// Immutable, and safe to use from any number of threads. Copies share everything. A Context runs it.
class Engine {
 public:
  struct State;
  explicit Engine(std::shared_ptr<const State> state);

  // In the model's order.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // A size that the data decides is -1.
  Shapes output_shapes(const Shapes& input_shapes) const;
  Description describe() const;
  // With the layers' work counted at these shapes.
  Description describe_at(const Shapes& input_shapes) const;
  // Of the device. On a CPU this measures for a moment.
  Roofline roofline() const;

  // Each of these replaces `path` in one step, or leaves it as it was.
  void save(const std::filesystem::path& path) const;
  // As ONNX, with Q/DQ nodes wherever the engine rounds to INT8.
  void export_model(const std::filesystem::path& path) const;
  // As a TensorRT calibration cache if `path` ends in .cache, and otherwise as JSON.
  void export_ranges(const std::filesystem::path& path, const Observer& observer = {}) const;

  // For the library's own use.
  const State& state() const { return *state_; }

 private:
  friend class Context;
  std::shared_ptr<const State> state_;
};

// What load() says of an engine whose Description::timing_only is `reason`. Nothing if that is empty.
void warn_if_timing_only(const std::string& reason, const Observer& observer);

// Any engine opens on any device. The file is read whole, so it may change afterwards.
Engine load(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace octavo
