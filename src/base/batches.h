// Small questions about all tensors of a batch.
#pragma once

#include <map>
#include <string>

#include "octavo/tensor.h"

namespace octavo {

// With elements of its own.
Batch cloned(const Batch& batch);
size_t batch_bytes(const Batch& batch);
std::map<std::string, Extents> batch_shapes(const Batch& batch);
// False for a tensor of integers.
bool has_nan(const Tensor& tensor);

}  // namespace octavo
