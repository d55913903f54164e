// Plans how threads cover the outputs of a Map, a Lookup or a Resample. Each thread takes a run of elements
// along one axis, on which some operand is contiguous. If another operand is contiguous on a different axis,
// the walk is interleaved: a warp covers a few runs at several positions of that axis. Both operands then
// move whole sectors, so a transposition needs no shared memory.
//
// A walk is planned from the symbolic strides, and holds at every binding. Alignment is found at the launch.
#pragma once

#include "backends/cuda/direct/axes.h"
#include "backends/cuda/direct/streaming.h"
#include "backends/cuda/direct/walk_params.h"

namespace octavo::cuda {

constexpr int kWalkThreads = 256;

struct Walk {
  std::vector<Axes> loops;
  int run = 1;
  int interleaved_runs = 0;  // The extent of loop 0 if the walk is interleaved. Loop 2 is then its rest.

  std::string name() const;
};

// The likely fastest first. `loads` are inputs of the layer. Empty if there would be too many loops.
std::vector<Walk> plan_walks(const Layer& layer, const std::vector<int>& loads);

// The members of Config that walk.cuh reads.
std::string walk_config(const Layer& layer, const std::vector<int>& loads, const Walk& walk);

// Why a layer has no kernel, if its walk or its loads do not fit the arguments.
std::string why_too_wide();

Loops bind_loops(const Layer& layer, const Walk& walk, const Extents& shape, Stream& stream);
Walked bind_operand(const Walk& walk, const View& view);
void bind_stores(const Layer& layer, const Walk& walk, const Call& call, Walked* stores,
                 Quantizer* quantizers);
void bind_loads(const Walk& walk, const std::vector<int>& inputs, const Call& call, Walked* loads);

inline Dequantizer dequantizer_of(const Operand& input) {
  return {input.scale, static_cast<float>(input.zero_point)};
}

// Fills in the loops and stores of a kernel's arguments, and launches it.
template <class Params>
void launch_walk(const Layer& layer, const Walk& walk, const Function& function, const Call& call,
                 Params& params, Stream& stream) {
  params.loops = bind_loops(layer, walk, call.outputs[0].shape, stream);
  bind_stores(layer, walk, call, params.stores, params.quantizers);
  const int64_t blocks = divide_up(params.loops.threads, kWalkThreads);
  stream.launch(function, {.grid = {blocks, 1, 1}, .threads = kWalkThreads}, params);
}

}  // namespace octavo::cuda
