// Normalizations that are spelled out in reductions, element-wise nodes and InstanceNormalization.
#pragma once

#include "ops/import.h"

namespace octavo {

// Hooks for the forms of two others that give their statistics as outputs.
void import_layer_norm(Import& node);
void import_training_batch_norm(Import& node);

}  // namespace octavo
