// Sizes that the data decides. Each is a free dimension whose name has a form that no input's may have.
#pragma once

#include "graph/dim.h"

namespace octavo {

// "found(nms)", and for a node's later sizes "found2(nms)" and so on.
std::string found_name(const std::string& node, size_t index);
bool is_found_name(std::string_view name);

// Whether it depends on such a size.
bool is_from_data(const Dim& size);
bool is_from_data(const Shape& shape);
void collect_found_names(const Shape& shape, std::set<std::string>& names);

// `b` where `a` is 1, and otherwise `a`: the size that the two broadcast to, if they do.
Dim stretched_size(const Dim& a, const Dim& b);

}  // namespace octavo
