// NonZero, and Compress, which gathers by it.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/padded.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// In row-major order.
Extents non_zero_elements(const Tensor& input) {
  const Tensor truths = cast(input, DType::kBool);
  const std::span<const uint8_t> flags = truths.values<uint8_t>();
  Extents numbers;
  for (int64_t i = 0; i < input.size(); ++i)
    if (flags[i] != 0) numbers.push_back(i);
  return numbers;
}

void write_coordinates(Extents numbers, const Extents& shape, const Tensor& output) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    int64_t* coordinate = output.values<int64_t>().data() + axis * output.shape()[1];
    for (int64_t& number : numbers) {
      *coordinate++ = number % shape[axis];
      number /= shape[axis];
    }
  }
}

void infer_non_zero(Inference& node) {
  set_output(node, DType::kInt64, {node.inputs[0]->rank(), node.found_size()});
}

void reference_non_zero(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  Extents numbers = non_zero_elements(inputs[0]);
  outputs[0] = Tensor(DType::kInt64, {inputs[0].rank(), std::ssize(numbers)});
  write_coordinates(std::move(numbers), inputs[0].shape(), outputs[0]);
}

void infer_padded_non_zero(Inference& node) {
  set_output(node, DType::kInt64, {node.inputs[0]->rank(), product(node.inputs[0]->shape)});
  node.outputs[1].dtype = DType::kInt64;
}

void reference_padded_non_zero(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  Extents numbers = non_zero_elements(inputs[0]);
  outputs[1].values<int64_t>()[0] = std::ssize(numbers);
  write_coordinates(std::move(numbers), inputs[0].shape(), outputs[0]);
}

void import_compress(Import& node) {
  require_type(node.value(node.input(1)), DType::kBool);
  require_rank(node.value(node.input(1)), 1, 1);
  const ValueId data = node.attributes.has("axis")
                           ? node.input(0)
                           : node.step("Reshape", {node.input(0), node.integers("shape", {-1})});
  const ValueId chosen =
      node.step("Squeeze", {node.step("NonZero", {node.input(1)}), node.integers("axes", {0})});
  node.finish("Gather", {data, chosen}, node.attributes);
}

}  // namespace

const Operator& padded_non_zero() {
  static constexpr Operator kPadded{kPaddedNonZero,           1, 1, QuantRole::kFloat, infer_padded_non_zero,
                                    reference_padded_non_zero};
  return kPadded;
}

void define_non_zero(Catalog& catalog) {
  catalog.push_back({{"NonZero", 1, 1, QuantRole::kFloat, infer_non_zero, reference_non_zero}});
  catalog.push_back(spelled_out("Compress", 2, import_compress));
}

}  // namespace octavo
