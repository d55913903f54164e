// Small graphs for tests. Numbers are small multiples of powers of two, so sums are exact in any order and
// two right implementations agree to the bit.
#pragma once

#include <random>

#include "graph/graph.h"

namespace octavo::testing {

class GraphBuilder {
 public:
  explicit GraphBuilder(uint32_t seed = 1) : random(seed) {}

  ValueId input(const std::string& name, Shape shape);
  // The node is its own origin, and writes `name` + "_out".
  ValueId op(std::string_view op_name, const std::string& name, std::vector<ValueId> inputs,
             Attributes attributes = {});
  ValueId integers(const Extents& values);
  ValueId scalar(float value);
  // Multiples of `step`, at most `reach` of them from 0.
  ValueId floats(const Extents& shape, float step = 0.25f, int reach = 8);
  ValueId round(ValueId x, float scale = 0.0625f, int zero_point = 0, DType dtype = DType::kInt8);
  // INT8 behind a DQ along `axis` if `quantized` is set, else float.
  ValueId weights(const Extents& shape, int axis = 0);
  // Square and padded by size / 2, unless the attributes say otherwise.
  ValueId conv(const std::string& name, ValueId x, int filters, int size = 3, Attributes attributes = {});
  Graph finish(const std::vector<ValueId>& outputs);

  int pick(int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); }
  int64_t extent(ValueId x, int axis) const { return graph.value(x).shape[axis].value(); }

  Graph graph;
  bool quantized = false;
  std::mt19937 random;
};

Batch random_inputs(const Graph& graph, const Bindings& bindings = {}, uint32_t seed = 1);
// The names of the live nodes' operators, in order.
std::vector<std::string> operators_of(const Graph& graph);
// The worst of any output; infinite if they are equal, and very negative if their types or shapes differ.
double sqnr_db(const Batch& expected, const Batch& actual);

}  // namespace octavo::testing
