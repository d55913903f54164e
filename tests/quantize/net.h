// Small float networks, and what the tests ask of them once they are quantized.
#pragma once

#include <gmock/gmock.h>

#include <random>

#include "base/arrays.h"
#include "quantize/quantize.h"
#include "rewrite/rounding.h"

namespace octavo {

// A node and its output share a name.
class Net {
 public:
  Tensor normal(const Extents& shape, float deviation = 1, float mean = 0);
  ValueId input(const std::string& name, const Extents& shape);
  ValueId op(std::string_view type, const std::string& name, std::vector<ValueId> inputs,
             Attributes attributes = {});
  // Padded to keep the size. Its weights are NAME_w.
  ValueId conv(const std::string& name, ValueId x, int64_t filters, int64_t size = 3, int64_t groups = 1);
  // The Relu is NAME_relu.
  ValueId conv_relu(const std::string& name, ValueId x, int64_t filters, int64_t size = 3);
  ValueId linear(const std::string& name, ValueId x, int64_t columns);
  ValueId rounded(ValueId x, const Rounding& grid);
  Notes& notes(const std::string& node);

  std::vector<Batch> samples(int count, float mean = 0);
  // These leave `graph` as it is.
  Graph calibrated(const std::vector<Batch>& samples, QuantizeOptions options = {}) const;
  Graph with_ranges(const std::string& file, QuantizeOptions options = {},
                    const Observer& observer = {}) const;
  Graph calibrated_under(const std::string& file, const std::vector<Batch>& samples) const;

  Graph graph;

 private:
  std::mt19937 random_{7};
};

// Conv+Relu "stem", then "conv1", "conv2" with the stem as a skip ("add", "relu"), and "head".
Net residual_net();

const Node& node_named(const Graph& graph, const std::string& name);
// How that node's input is rounded, if it is.
std::optional<Rounding> input_grid(const Graph& graph, const std::string& node, size_t index = 0);
// The names of the tensors that a Q reads, once for each Q.
std::vector<std::string> rounded_tensors(const Graph& graph);
// Of all outputs together, by the reference operators.
double sqnr_db(const Graph& expected, const Graph& actual, const std::vector<Batch>& samples);
std::string exported_ranges(const Graph& graph, const std::string& extension = ".json");
// The message of the InputError that `action` throws.
std::string refusal(const std::function<void()>& action);

}  // namespace octavo
