// The attention kernels' arguments. Batch, heads, lengths, strides and scales are all here, so that a
// compiled kernel depends only on the head's size, the types and the kind of mask.
#pragma once

#include "backends/cuda/hopper/kernels/params.h"

namespace octavo::cuda::attention {

constexpr int kNoMask = 0, kKeyMask = 1, kGeneralMask = 2;

// The keys of the wgmma kernel's short step, which ends a row that has few left.
constexpr int kTailKeys = 16;
// Packed sequences end anywhere, so there it also has steps that are multiples of this.
constexpr int packed_step_unit(int keys) { return keys <= 128 ? 32 : 64; }
constexpr int kMmaStages = 2;

// The FP16 elements in a row of one of the swizzled panels into which the tensor-core kernels cut a head.
constexpr int panel_of(int elements) { return (elements + 31) / 32 % 2 == 0 ? 64 : 32; }

// The simt kernel's block takes this many queries, keys at a time, and at most this much of the width.
constexpr int kSimtQueries = 64, kSimtKeys = 32, kSimtColumns = 128;

// A tensor [batch, heads, rows, any]. Strides are in bytes.
struct Rows {
  char* data;
  long long sequence, head, row;
};

struct Params {
  Rows q, k, v, mask, outputs[2];
  long long mask_key;  // The mask's last stride.
  Quantizer quantizers[2];
  int queries, keys;
  int reach;  // If causal, query i sees the keys before i + reach.
  // An item is one tile of the queries of one head of one sequence.
  unsigned items;
  Divisor tiles, heads, all_heads, heads_per_group;
  float scale;
  // Of rounded probabilities. `most_steps` is the highest code less the zero point.
  float step, inverse_step, most_steps;
  bool zero_empty_rows, reverse;
  bool evict;       // Nothing will read Q, K and V again.
  bool mask_pairs;  // The mask can be read as aligned pairs of keys.
  // Only for packed tokens, where a row's stride stands for the sequence's too; see narrow_to_sequence().
  int padding;
  const int* starts;
};

// For the kernels that use the copy engine. Only wgmma has the maps of the short step.
struct MappedParams : Params {
  hopper::TensorMap q_map, k_map, v_map, k_tail_map, v_tail_map;
};

}  // namespace octavo::cuda::attention
