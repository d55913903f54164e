#include "engine/fit.h"

#include "base/arrays.h"
#include "base/text.h"
#include "data/names.h"
#include "engine/describe.h"
#include "engine/sample_axes.h"
#include "ops/recurrent.h"

namespace octavo {
namespace {

// Integers are never taken for floats, nor for 8-bit codes: those are usually pixels that nobody has scaled.
Tensor fit_type(const Tensor& array, const TensorInfo& input, const std::string& origin) {
  if (array.dtype() == input.dtype) return array;
  const std::string fault = fmt::format("{} has {} for input {}, which takes {}", origin,
                                        name_of(array.dtype()), quote(input.name), name_of(input.dtype));
  if (input.quantization)
    refuse(fault, fmt::format("quantize it with scale {} and zero point {}", input.quantization->scale,
                              input.quantization->zero_point));
  if (is_float(array.dtype()) != is_float(input.dtype) || is_8bit(input.dtype))
    refuse(fault, fmt::format("preprocess it as the model expects, and save it as {}", name_of(input.dtype)));
  Tensor converted = cast(array, input.dtype);
  if (!is_float(input.dtype) && to_integers(converted) != to_integers(array))
    refuse(fault + ", and a value does not fit", "check the array's values");
  return converted;
}

bool fits(const Extents& shape, const ExpectedInput& input) {
  const std::vector<Dimension>& wanted = input.tensor.shape;
  if (shape.size() != wanted.size()) return false;
  for (size_t axis = input.has_samples ? 1 : 0; axis < shape.size(); ++axis)
    if (!wanted[axis].is_free() && wanted[axis].size != shape[axis]) return false;
  return true;
}

Tensor fit_shape(const Tensor& array, const ExpectedInput& input, const std::string& origin) {
  const Extents& shape = array.shape();
  if (fits(shape, input)) return array;
  Extents one_sample = shape;
  one_sample.insert(one_sample.begin(), 1);
  if (fits(one_sample, input)) return array.reshaped(one_sample);

  std::string remedy = "save it in that shape, with the samples along axis 0";
  if (shape.size() == 4 && fits({shape[0], shape[3], shape[1], shape[2]}, input))
    remedy = "its channels come last: save array.transpose(0, 3, 1, 2)";
  else if (shape.size() == 4 && fits({shape[0], shape[2], shape[3], shape[1]}, input))
    remedy = "its channels come first: save array.transpose(0, 2, 3, 1)";
  else if (input.has_samples && !shape.empty() && fits({shape.begin() + 1, shape.end()}, input))
    remedy = "it has one axis too many: join batches with numpy.concatenate, not numpy.stack";
  refuse(fmt::format("{} has shape {} for input {}, which takes {}", origin, shape_text(shape),
                     quote(input.tensor.name), printable(shape_text(input.tensor))),
         remedy);
}

// Whether a free axis 0 counts the steps of a recurrent node. Cut along it, the data would never show a later
// state.
bool is_time_major(const Graph& model, const std::vector<ExpectedInput>& inputs) {
  if (std::ranges::none_of(model.order(), [&](NodeId id) { return is_recurrent(model.node(id)); }))
    return false;
  std::set<std::string> names;
  for (const auto& [input, has_samples] : inputs)
    if (has_samples && input.shape[0].is_free()) names.insert(input.name);
  const SampleAxes axes(model, names);
  return axes.mixer() != nullptr && is_recurrent(*axes.mixer()) && axes.of(axes.mixer()->input(0)) == 0;
}

}  // namespace

std::vector<ExpectedInput> expected_inputs(const std::vector<TensorInfo>& inputs) {
  std::optional<int64_t> batch;
  for (const TensorInfo& input : inputs)
    if (!input.shape.empty() && input.shape[0].size != 0 && (!batch || input.shape[0].is_free()))
      batch = input.shape[0].size;
  std::vector<ExpectedInput> expected;
  expected.reserve(inputs.size());
  for (const TensorInfo& input : inputs)
    expected.push_back({input, !input.shape.empty() && input.shape[0].size == batch});
  return expected;
}

std::vector<ExpectedInput> expected_inputs(const Graph& model, const Profile& profile) {
  std::vector<TensorInfo> tensors;
  for (const ValueId id : model.inputs()) {
    const Value& value = model.value(id);
    Port port{.name = value.name, .dtype = value.dtype, .shape = value.shape};
    if (profile.contains(value.name)) port.range = profile.at(value.name);
    tensors.push_back(describe_port(port));
  }
  std::vector<ExpectedInput> inputs = expected_inputs(tensors);
  if (is_time_major(model, inputs))
    for (ExpectedInput& input : inputs) input.has_samples = false;
  return inputs;
}

bool takes_only_vectors(const std::vector<ExpectedInput>& inputs) {
  return std::ranges::all_of(inputs,
                             [](const ExpectedInput& input) { return input.tensor.shape.size() < 2; });
}

const TensorInfo* leading_input(const std::vector<ExpectedInput>& inputs) {
  const auto found = std::ranges::find_if(inputs, &ExpectedInput::has_samples);
  return found == inputs.end() ? nullptr : &found->tensor;
}

std::set<std::string> names_with_samples(const std::vector<ExpectedInput>& inputs) {
  std::set<std::string> names;
  for (const auto& [input, has_samples] : inputs)
    if (has_samples) names.insert(input.name);
  return names;
}

Batch fit_batch(const Batch& batch, const std::vector<ExpectedInput>& inputs, const std::string& origin) {
  std::vector<std::string> names;
  for (const auto& [name, array] : batch)
    if (array) names.push_back(name);
  const std::vector<std::string> chosen = arrays_for_inputs(names, inputs, origin);
  Batch fitted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = inputs[i].tensor;
    fitted[input.name] = fit_type(fit_shape(batch.at(chosen[i]), inputs[i], origin), input, origin);
  }
  return fitted;
}

}  // namespace octavo
