// Checks the caller's shapes against the model, the profile and each other.
#include "base/text.h"
#include "plan/plan.h"
#include "plan/stages.h"

namespace octavo {
namespace {

std::string input_names(const Plan& plan) {
  std::vector<std::string> names;
  names.reserve(plan.inputs.size());
  for (const Port& port : plan.inputs) names.push_back(quote(port.name));
  return join(names, ", ");
}

void check_profile(const Port& port, const Extents& shape) {
  if (!port.range || port.range->min.size() != shape.size() || port.range->max.size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= port.range->min[axis] && shape[axis] <= port.range->max[axis]) continue;
    refuse(
        fmt::format("the input {} has shape {}, outside the engine's profile of {} to {}", quote(port.name),
                    shape_text(shape), shape_text(port.range->min), shape_text(port.range->max)),
        "stay within the profile, or build again with a wider --shape");
  }
}

}  // namespace

Bindings bind_shapes(const Plan& plan, const std::map<std::string, Extents>& shapes, const Bindings& outer) {
  const auto given_inputs =
      std::ranges::count_if(plan.inputs, [&](const Port& port) { return shapes.contains(port.name); });
  for (const auto& [name, shape] : shapes)
    if (given_inputs < std::ssize(shapes) && std::ranges::count(plan.inputs, name, &Port::name) == 0)
      refuse("the model has no input " + quote(name), "give it " + input_names(plan));

  Bindings bindings;
  std::map<std::string, std::string> bound_by;
  for (const Port& port : plan.inputs) {
    const auto given = shapes.find(port.name);
    if (given == shapes.end())
      refuse(fmt::format("the input {} is missing", quote(port.name)), "give the model " + input_names(plan));
    const Extents& shape = given->second;
    const auto mismatch = [&](const std::string& detail) {
      refuse(fmt::format("the input {} has shape {}, and the model takes {}{}", quote(port.name),
                         shape_text(shape), shape_text(port.shape), detail),
             "give data of that shape, or build again with another --shape");
    };
    if (shape.size() != port.shape.size()) mismatch("");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<std::string> name = port.shape[axis].symbol_name();
      // An input of a body may have a size that follows from later ones.
      const bool known = !name && is_bound(port.shape[axis], bindings);
      if (shape[axis] < 0 || (known && port.shape[axis].evaluate(bindings) != shape[axis])) mismatch("");
      if (!name) continue;
      bound_by.emplace(*name, port.name);
      if (bindings.emplace(*name, shape[axis]).first->second != shape[axis])
        mismatch(fmt::format(", where {} gives {} = {}", quote(bound_by[*name]), printable(*name),
                             bindings[*name]));
    }
    check_profile(port, shape);
  }
  bindings.insert(outer.begin(), outer.end());

  const auto unfit = [&](const std::string& what) {
    std::vector<std::string> sizes;
    for (const auto& [name, size] : bindings)
      sizes.push_back(fmt::format("{} = {}{}", printable(name), size,
                                  bound_by.contains(name) ? " in " + quote(bound_by[name]) : ""));
    refuse(fmt::format("{}, which fails with {}", what, join(sizes, ", ")),
           "give inputs of a size that the model was made for");
  };
  for (const auto& [label, assumption] : plan.assumptions)
    if (is_bound(assumption.size, bindings) && assumption.size.evaluate(bindings) != 0)
      unfit(label + " needs " + assumption.what);
  for (const Layer& layer : plan.layers) {
    if (finds_sizes(layer)) break;  // The first stage ends here; check_found_sizes() sees to the others.
    for (const Dim& size : layer.outputs[0].shape)
      if (size.evaluate(bindings) < 0)
        unfit(fmt::format("the layer {} needs an input as large as its window", quote(layer.name)));
  }
  return bindings;
}

}  // namespace octavo
