// A node's attributes, under ONNX's names.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

class Graph;
// A branch or a loop's body. It reads nothing from outside: what the file's graph captured are its last
// inputs, and also its node's.
using Subgraph = std::shared_ptr<const Graph>;

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>, Tensor,
                               std::vector<std::string>, Subgraph>;

// The getters throw InputError for an attribute of another type, or a missing one that has no default.
struct Attributes {
  std::map<std::string, Attribute> values;

  bool has(const std::string& name) const { return values.contains(name); }
  int64_t integer(const std::string& name) const;
  int64_t integer(const std::string& name, int64_t otherwise) const;
  float real(const std::string& name, float otherwise) const;
  std::string text(const std::string& name, const std::string& otherwise) const;
  std::vector<int64_t> integers(const std::string& name) const;
  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& otherwise) const;
  std::vector<float> reals(const std::string& name) const;
  Tensor tensor(const std::string& name) const;
  std::vector<std::string> texts(const std::string& name) const;
  Subgraph graph(const std::string& name) const;
};

bool operator==(const Attributes& a, const Attributes& b);

}  // namespace octavo
