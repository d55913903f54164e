// Gives each rounded tensor its grid, and writes the Q/DQ pairs.
#pragma once

#include "quantize/observe.h"
#include "quantize/placement.h"

namespace octavo {

using Grids = std::map<ValueId, Rounding>;
using Freedoms = std::map<ValueId, Freedom>;

struct GridRules {
  Calibrator calibrator;
  bool symmetric = false;
  int threads = 0;
  CodedPorts ports;
  std::set<ValueId> unsure_of_sign;  // These are signed unless the graph proves that they need not be.
};

// These two are for the tensors of `reads` that were observed. Copies of one another get one grid.
Freedoms freedoms_of(const Graph& graph, const std::vector<Read>& reads, const Observations& observations,
                     const GridRules& rules);
Grids calibrated_grids(const Graph& graph, const std::vector<Read>& reads, const Observations& observations,
                       const std::function<Distribution(ValueId)>& values_of, const GridRules& rules);

// `grids` covers the reads that are not copies. A copy is kept if its tensor has, or can take, the grid of
// the reader's result; otherwise the planner moves the result's Q up, which rounds once instead of twice.
std::vector<Read> settle_copies(const Graph& graph, const std::vector<Read>& reads, Grids& grids);

// One pair for each tensor, which its readers share.
void insert_roundings(Graph& graph, const std::vector<Read>& reads, const Grids& grids);

}  // namespace octavo
