// The attributes of RoiAlign and GridSample, as base/sample_points.h takes them. Both refuse bad ones.
#pragma once

#include "base/sample_points.h"
#include "graph/attributes.h"

namespace octavo {

RegionRule region_rule(const Attributes& attributes);
GridRule grid_rule(const Attributes& attributes);

}  // namespace octavo
