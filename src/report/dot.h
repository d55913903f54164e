// A plan, for Graphviz.
#pragma once

#include "octavo/engine.h"

namespace octavo {

// Layer i of Engine::describe() is the node "layer<i>", between "input<i>" and "output<i>".
std::string plan_dot(const Engine& engine);

}  // namespace octavo
