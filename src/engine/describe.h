// From a plan to the public description of it.
#pragma once

#include "octavo/description.h"
#include "octavo/engine.h"
#include "plan/plan.h"

namespace octavo {

std::vector<Dimension> dimensions_of(const Shape& shape);
TensorInfo describe_port(const Port& port);
// The other inputs follow the given ones in the dimensions that they share, and are otherwise as tuned.
Shapes completed_shapes(const Plan& plan, Shapes shapes);

// Fills in the tensors, the layers, the INT8 share and the folded nodes.
Description describe_plan(const Plan& plan, const std::vector<std::string>& user_nodes);

// Adds to that description what became of each product's 2:4 sparsity.
void describe_sparsity(const Plan& plan, const Backend& backend, Description& description);

}  // namespace octavo
