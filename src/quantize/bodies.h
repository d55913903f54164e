// Calibration inside If and Loop. While the graph around them is calibrated, a sample is kept of what each
// body reads. Each is then quantized from that, as a model of its own.
#pragma once

#include <random>

#include "quantize/quantize.h"

namespace octavo {

class BodySamples {
 public:
  explicit BodySamples(const Graph& graph);

  bool has_bodies() const { return !kept_.empty(); }
  // As SteeringHooks::watch. Every run is as likely to be kept, and memory does not grow with their number.
  void offer(const Node& holder, size_t body, const std::function<Batch()>& inputs);
  // The arguments are those that the graph itself was quantized with.
  void quantize_bodies(Graph& graph, const QuantizeOptions& options, const std::shared_ptr<Backend>& backend,
                       const Observer& observer);

 private:
  struct Kept {
    std::vector<Batch> runs;
    size_t offered = 0, room = 256;
  };

  std::map<std::pair<std::string, size_t>, Kept> kept_;  // By node and body.
  std::mt19937_64 random_{1};                            // NOLINT(cert-msc51-cpp): builds should repeat.
};

}  // namespace octavo
