// A Q/DQ graph in which each layer's roundings can be switched off, to learn what each of them costs.
//
// A rounding belongs to the layers that read it, as it does for --layer-precision; that of an output belongs
// to its writer. With all of them off, the graph computes what the float model does, but its inner tensors
// keep the factors that `auto` gave them. So a layer that is quantized alone reads exactly what its grid was
// made for, and its weights come with the bias that was corrected for them.
#pragma once

#include <span>

#include "graph/graph.h"

namespace octavo {

// A constant as it was before weights were rounded and biases corrected, and where it belongs.
struct OriginalConstant {
  NodeId node;
  size_t input;
  Tensor values;
};
// By product: its weights, then perhaps its bias. One without an entry keeps its rounded values as floats.
using Originals = std::map<NodeId, std::vector<OriginalConstant>>;

struct QuantizedLayer {
  NodeId main;
  NodeId product = kNone;       // The node whose weights are rounded.
  std::vector<NodeId> readers;  // The nodes that read something rounded: constraints on them make it float.
  std::vector<size_t> outputs;  // The graph's outputs that it writes rounded, by position.
  std::vector<ValueId> roundings;  // The results of the DQ nodes on the way to both.
};

// Which of a layer's roundings are on.
enum class LayerParts { kNothing, kWeights, kActivations, kAll };

class Sensitivity {
 public:
  // `quantized` has been simplified.
  Sensitivity(Graph quantized, Originals originals);

  const Graph& graph() const { return graph_; }
  const Originals& originals() const { return originals_; }
  // In an order in which they can run.
  const std::vector<QuantizedLayer>& layers() const { return layers_; }

  // These give simplified graphs without constraints, for measure_sqnr(). `rounded` has an entry for each
  // layer. The tensors of `probes` become further outputs under their names in graph(), unrounded if all is.
  Graph variant(std::span<const LayerParts> rounded, std::span<const ValueId> probes = {}) const;
  Graph alone(size_t layer) const;

  // A simplified graph to build an engine from: it keeps its constraints, and the layers that have a reason
  // are in float. The inputs and outputs in `coded` stay rounded.
  Graph mixed(const std::map<size_t, std::string>& reasons, const std::set<ValueId>& coded) const;

 private:
  void restore_constants(Graph& graph, const QuantizedLayer& layer) const;

  Graph graph_;
  Originals originals_;
  std::vector<QuantizedLayer> layers_;
};

}  // namespace octavo
