// What shape rules are made of. Everything here refuses with a cause; the caller adds the node's name.
#pragma once

#include "base/arrays.h"
#include "base/text.h"
#include "graph/operator.h"

namespace octavo {

// No axis is longer. Checking this first keeps the arithmetic on sizes from overflowing.
constexpr int64_t kMaxExtent = 0x7fffffff;
// The most elements that Value::symbolic follows.
constexpr int64_t kMaxSymbolic = 64;

// The node breaks ONNX's rules.
[[noreturn]] void invalid(const std::string& cause);
// The node is valid, but Octavo lacks this form of it. `form` completes "Octavo does not support ".
[[noreturn]] void unsupported(const std::string& form);

// "'x' (float32 [batch, 3])", for messages.
std::string describe(const Value& value);

// Null for an input that is omitted.
const Value* optional_input(const Inference& node, size_t index);
const Value* optional_input(const Graph& graph, const Node& node, size_t index);
void set_output(Inference& node, DType dtype, Shape shape);

void require_float(const Value& value);
void require_number(const Value& value);
void require_type(const Value& value, DType dtype);
void require_rank(const Value& value, int lowest, int highest);
void require_scalar(const Value& value);
// An axis counted from either end, as one counted from the start.
int resolve_axis(int64_t axis, int rank);
// Also refuses repeats.
std::vector<int> resolve_axes(const Extents& axes, int rank);

// Returns the plainer of two sizes that must be equal, and assumes that they are if it cannot be seen yet.
// `what` completes "it needs ".
Dim agree(const Dim& a, const Dim& b, std::vector<Assumption>& assumptions, const std::string& what);
void assume_not_negative(const Dim& size, std::vector<Assumption>& assumptions, const std::string& what);
// NumPy's rule, but that a free size is never taken to be 1.
Shape broadcast(const Shape& a, const Shape& b, std::vector<Assumption>& assumptions);
// `value` must stretch to `shape` without changing it.
void require_broadcasts_to(const Value& value, const Shape& shape, std::vector<Assumption>& assumptions);
// `value` must be a vector of this length.
void require_vector(const Value& value, const Dim& length, std::vector<Assumption>& assumptions);

// The elements of a small tensor of whole numbers, if they are constant or follow from the inputs' shapes.
std::optional<Shape> known_elements(const Value& value);
// The same for a value that decides a shape, and so has to be known.
Shape required_elements(const Value& value);
// Of those, the ones that are sizes.
Shape required_sizes(const Value& value);
Extents required_integers(const Value& value);
// Empty unless every element is known.
Tensor known_tensor(const Value& value);
bool fits_symbolic(const Shape& shape);
// Each input's elements, stretched to the result. Empty unless all are known and some depend on shapes.
std::vector<Shape> symbolic_operands(const Inference& node);

using Reference = decltype(Operator::reference);
// For an operator that only moves the elements of its first `data_inputs` inputs: finds where symbolic
// elements land, by running its reference arithmetic on their positions.
void move_symbolic(Inference& node, Reference reference, size_t data_inputs = 1);

// Whether Elementwise, which computes in FP32, can stand for this node.
bool computes_in_float(const Graph& graph, const Node& node);

// The shape rule of an operator that gives a float tensor like its input, and has an `axis`, by default the
// last.
void infer_along_axis(Inference& node);

}  // namespace octavo
