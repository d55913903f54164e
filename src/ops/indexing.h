// What the Gather and Scatter families share: which elements of the data their indices select.
#pragma once

#include "ops/arithmetic.h"
#include "ops/catalog.h"

namespace octavo {

// A negative index counts from the end. Refuses one that is out of bounds.
int64_t checked_position(int64_t index, int64_t length);

// For shape rules. The axis that the indices run along.
int indexed_axis(Inference& node);
// Checks indices that have the data's rank, as GatherElements' do.
void check_element_indices(Inference& node);
// The last axis of the indices holds tuples, each of which selects a block of the data. Their shape, as one.
Shape selected_shape(Inference& node);
// Only later opsets let tuples be INT32.
void widen_tuples(Import& node);

// Runs of equal length in the data, inputs[0], in the order of the indices, inputs[1].
struct Selection {
  Extents starts;
  int64_t length;
};
Selection select_elements(const Attributes& attributes, Inputs inputs);
Selection select_blocks(const Attributes& attributes, Inputs inputs);

// Between the selected runs of `data` and all of `packed`, which has its type. Later runs overwrite earlier.
void gather_runs(const Selection& selection, const Tensor& data, const Tensor& packed);
void scatter_runs(const Selection& selection, const Tensor& packed, const Tensor& data);

}  // namespace octavo
