// Unique: the different elements of a tensor, or its different slices along an axis.
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/element_type.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void infer_unique(Inference& node) {
  const Value& input = *node.inputs[0];
  node.attributes.integer("sorted", 1);  // Refuses another type now, and not when it runs.
  Shape shape = node.attributes.has("axis") ? input.shape : Shape{product(input.shape)};
  Dim& size = shape[resolve_axis(node.attributes.integer("axis", 0), static_cast<int>(shape.size()))];
  const Dim slices = std::exchange(size, node.found_size());
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    node.outputs[i].dtype = DType::kInt64;
    node.outputs[i].shape = {i == 2 ? slices : size};
  }
  set_output(node, input.dtype, shape);
}

// Numbers in the elements' order. The two zeros are equal, and so are all NaNs, which come last.
std::vector<uint64_t> ordered_bits(const Tensor& tensor) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  std::vector<uint64_t> keys;
  if (!is_float(tensor.dtype())) {
    for (const int64_t x : to_integers(tensor))
      keys.push_back(static_cast<uint64_t>(x) ^ (is_signed_integer(tensor.dtype()) ? kSign : 0));
    return keys;
  }
  for (const double x : to_doubles(tensor)) {
    const auto bits = std::bit_cast<uint64_t>(x);
    keys.push_back(std::isnan(x) ? ~uint64_t{0} : x < 0 ? ~bits : bits | kSign);
  }
  return keys;
}

void reference_unique(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Tensor x = attributes.has("axis") ? inputs[0] : inputs[0].reshaped({inputs[0].size()});
  const int axis = resolve_axis(attributes.integer("axis", 0), x.rank());
  Extents axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
  const std::vector<uint64_t> keys = ordered_bits(transposed(x, axes));
  const int64_t slices = x.shape()[axis], width = slices == 0 ? 0 : x.size() / slices;
  const auto before = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };

  // From each kind's first slice to its place in the result.
  std::map<int64_t, int64_t, decltype(before)> places(before);
  for (int64_t i = 0; i < slices; ++i) places.try_emplace(i, std::ssize(places));
  const int64_t kinds = std::ssize(places);
  const bool sorts = attributes.integer("sorted", 1) != 0;
  Extents firsts(kinds), inverse(slices), counts(kinds);
  int64_t rank = 0;
  for (auto& [first, place] : places) {
    if (sorts) place = rank++;
    firsts[place] = first;
  }
  for (int64_t i = 0; i < slices; ++i) ++counts[inverse[i] = places.at(i)];

  Extents shape = x.shape();
  shape[axis] = kinds;
  outputs[0] = Tensor(x.dtype(), shape);
  const auto slice_of = [&](const Tensor& tensor, int64_t index) {
    View view = view_of(tensor);
    view.data = static_cast<char*>(view.data) + index * view.strides[axis] * size_of(view.dtype);
    view.shape[axis] = 1;
    return view;
  };
  for (int64_t i = 0; i < kinds; ++i) copy(slice_of(x, firsts[i]), slice_of(outputs[0], i));
  outputs[1] = integer_tensor({kinds}, firsts);
  store(integer_tensor({slices}, inverse), outputs[2]);
  outputs[3] = integer_tensor({kinds}, counts);
}

}  // namespace

void define_unique(Catalog& catalog) {
  catalog.push_back({{"Unique", 1, 1, QuantRole::kFloat, infer_unique, reference_unique}, "axis sorted", 4});
}

}  // namespace octavo
