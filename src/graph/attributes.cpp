#include "graph/attributes.h"

#include "base/arrays.h"
#include "base/text.h"

namespace octavo {
namespace {

template <class T>
const T& get(const Attributes& attributes, const std::string& name, const char* type) {
  const auto found = attributes.values.find(name);
  const bool missing = found == attributes.values.end();
  if (missing || !std::holds_alternative<T>(found->second)) {
    refuse(fmt::format("its attribute {} {} {}", quote(name), missing ? "is missing; it must be" : "is not",
                       type),
           "check the model with onnx.checker, and export it again");
  }
  return std::get<T>(found->second);
}

}  // namespace

int64_t Attributes::integer(const std::string& name) const { return get<int64_t>(*this, name, "an integer"); }

int64_t Attributes::integer(const std::string& name, int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

float Attributes::real(const std::string& name, float otherwise) const {
  return has(name) ? get<float>(*this, name, "a float") : otherwise;
}

std::string Attributes::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? get<std::string>(*this, name, "a string") : otherwise;
}

std::vector<int64_t> Attributes::integers(const std::string& name) const {
  return get<std::vector<int64_t>>(*this, name, "a list of integers");
}

std::vector<int64_t> Attributes::integers(const std::string& name,
                                          const std::vector<int64_t>& otherwise) const {
  return has(name) ? integers(name) : otherwise;
}

std::vector<float> Attributes::reals(const std::string& name) const {
  return get<std::vector<float>>(*this, name, "a list of floats");
}

Tensor Attributes::tensor(const std::string& name) const { return get<Tensor>(*this, name, "a tensor"); }

std::vector<std::string> Attributes::texts(const std::string& name) const {
  return get<std::vector<std::string>>(*this, name, "a list of strings");
}

Subgraph Attributes::graph(const std::string& name) const { return get<Subgraph>(*this, name, "a graph"); }

bool operator==(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a.values, b.values, [](const auto& x, const auto& y) {
    if (x.first != y.first || x.second.index() != y.second.index()) return false;
    return std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, Tensor>) {
            return identical(value, std::get<T>(y.second));
          } else {
            return value == std::get<T>(y.second);
          }
        },
        x.second);
  });
}

}  // namespace octavo
