#include "onnx/carried_shapes.h"

#include <algorithm>
#include <utility>

#include "graph/found.h"

namespace octavo {

// What starts empty is there to grow, and shape rules know less of an empty tensor than of any other.
CarriedShapes::CarriedShapes(std::string loop, std::vector<Shape> initial)
    : loop_(std::move(loop)), shapes_(std::move(initial)) {
  for (size_t value = 0; value < shapes_.size(); ++value)
    for (size_t axis = 0; axis < shapes_[value].size(); ++axis)
      if (shapes_[value][axis] == Dim(0)) changing_.insert({value, axis});
  widen(shapes_);
}

// Sizes that stay a fixed distance apart, as a cache and its mask do, share one dimension. Such groups only
// ever split, so this ends.
bool CarriedShapes::widen(const std::vector<Shape>& results) {
  for (size_t value = 0; value < shapes_.size(); ++value)
    for (size_t axis = 0; axis < shapes_[value].size(); ++axis)
      if (shapes_[value][axis] != results[value][axis]) changing_.insert({value, axis});
  const auto before = [&](const Place& place) { return shapes_[place.first][place.second]; };
  const auto after = [&](const Place& place) { return results[place.first][place.second]; };
  std::vector<std::vector<Place>> groups;
  for (const Place& place : changing_) {
    auto group = std::ranges::find_if(groups, [&](const std::vector<Place>& members) {
      const Dim distance = before(place) - before(members[0]);
      return distance.is_constant() && distance == after(place) - after(members[0]);
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(place);
  }
  std::vector<Shape> wider = shapes_;
  for (size_t i = 0; i < groups.size(); ++i) {
    const Place least = std::ranges::min(
        groups[i], {}, [&](const Place& place) { return (before(place) - before(groups[i][0])).value(); });
    for (const Place& place : groups[i])
      wider[place.first][place.second] =
          Dim::symbol(found_name(loop_ + "/carried", i)) + (before(place) - before(least));
  }
  return std::exchange(shapes_, wider) != wider;
}

}  // namespace octavo
