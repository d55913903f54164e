// The shapes that a Loop's carried values have in every turn. They start as those of the first turn, and each
// size that a turn changes becomes a free dimension, until reading the body again changes nothing.
#pragma once

#include "graph/dim.h"

namespace octavo {

class CarriedShapes {
 public:
  // The new dimensions are named after `loop`.
  CarriedShapes(std::string loop, std::vector<Shape> initial);

  const Shape& operator[](size_t index) const { return shapes_[index]; }
  // Takes the shapes that a turn gives, which have the same ranks. False if the present ones cover them.
  bool widen(const std::vector<Shape>& results);

 private:
  using Place = std::pair<size_t, size_t>;  // A value and an axis.

  std::string loop_;
  std::vector<Shape> shapes_;
  std::set<Place> changing_;
};

}  // namespace octavo
