#include <algorithm>

#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

// The table as a tensor of the outputs' shape, with all indices at 0. `Strided` is an Operand or a View.
template <class Strided>
Strided followed_table(const Lookup& lookup, const Strided& table, const Strided& output) {
  Strided followed = table;
  followed.shape = output.shape;
  followed.strides.assign(output.shape.size(), 0);
  for (size_t axis = 0; axis < lookup.sources.size(); ++axis)
    if (const int to = lookup.sources[axis].axis; to != kNone)
      followed.strides[to] = followed.strides[to] + table.strides[axis];
  return followed;
}

Operand followed_table(const Layer& layer) {
  return followed_table(*layer.as<Lookup>(), layer.inputs[0], layer.outputs[0]);
}

std::vector<int> index_inputs(const Lookup& lookup) {
  std::vector<int> inputs;
  for (const Lookup::Source& source : lookup.sources)
    if (source.indices != kNone) inputs.push_back(source.indices);
  return inputs;
}

std::vector<Walk> lookup_walks(const Layer& layer) {
  if (layer.as<Lookup>() == nullptr) return {};
  std::vector<int> loads = generate_steps(layer).loads;
  const std::vector<int> indices = index_inputs(*layer.as<Lookup>());
  if (loads.size() > MapParams::kMostLoads || indices.size() > LookupParams::kMostIndexed) return {};
  Layer walked = layer;
  walked.inputs.push_back(followed_table(layer));
  loads.push_back(static_cast<int>(layer.inputs.size()));
  loads.insert(loads.end(), indices.begin(), indices.end());
  return plan_walks(walked, loads);
}

class LookupKernel : public CudaKernel {
 public:
  LookupKernel(const Layer& layer, Walk walk, Function function)
      : layer_(layer),
        walk_(std::move(walk)),
        function_(std::move(function)),
        steps_(generate_steps(layer)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    static_assert(offsetof(Fault, raised) == 0 && offsetof(Fault, index) == sizeof(long long));
    check(call.fault != nullptr, "a lookup has nowhere to report an index that is out of bounds");
    const Lookup& lookup = *layer_.as<Lookup>();
    const View& table = call.inputs[0];
    LookupParams params{{.constants = steps_.constants}};
    bind_loads(walk_, steps_.loads, call, params.loads);
    params.table = bind_operand(walk_, followed_table(lookup, table, call.outputs[0]));
    params.codes = dequantizer_of(layer_.inputs[0]);
    params.fault = reinterpret_cast<long long*>(call.fault);
    const int64_t aligned_elements =
        std::min<int64_t>(walk_.run, 16 / static_cast<int>(size_of(table.dtype)));
    LookupParams::Indexed* next = params.indexed;
    for (size_t axis = 0; axis < lookup.sources.size(); ++axis) {
      const int indices = lookup.sources[axis].indices;
      if (indices == kNone) {
        // The kernel checks only indices. The operators' shape rules promise this.
        check(call.outputs[0].shape[lookup.sources[axis].axis] <= table.shape[axis],
              "a lookup's result is longer than its table");
        continue;
      }
      *next++ = {bind_operand(walk_, call.inputs[indices]), table.shape[axis], table.strides[axis]};
      if (table.strides[axis] % aligned_elements != 0) params.table.aligned = false;
    }
    launch_walk(layer_, walk_, function_, call, params, stream);
  }

 private:
  const Layer& layer_;
  Walk walk_;
  Function function_;
  StepCode steps_;
};

class LookupFamily : public StreamingFamily {
  std::string_view name() const override { return "lookup"; }

  Candidates list(const Layer& layer, const Bindings& /*typical*/, const Chip& /*chip*/) const override {
    Candidates listed = names_of(lookup_walks(layer));
    if (listed.tactics.empty() && layer.as<Lookup>() != nullptr) listed.why_none = why_too_wide();
    return listed;
  }

  Source source(const Layer& layer, const std::string& tactic) const override {
    const Walk walk = find_tactic(layer, tactic, lookup_walks(layer));
    const StepCode steps = generate_steps(layer);
    std::vector<std::string> index_types;
    bool shares_indices = true;
    for (const int input : index_inputs(*layer.as<Lookup>())) {
      index_types.emplace_back(device_type(layer.inputs[input].dtype));
      shares_indices = shares_indices && access_of(layer.inputs[input], walk.loops[0]) == kBroadcast;
    }
    const std::string config = walk_config(layer, steps.loads, walk) +
                               type_alias("Table", device_type(layer.inputs[0].dtype)) +
                               type_alias("Indices", fmt::format("Types<{}>", join(index_types, ", "))) +
                               constant("kTableAccess", access_of(followed_table(layer), walk.loops[0])) +
                               constant("kSharesIndices", shares_indices);
    return instantiate({"lookup", "lookup", "LookupParams", kWalkThreads, config, steps.text});
  }

  std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& tactic, Function function,
                                   const Device& /*device*/) const override {
    return std::make_unique<LookupKernel>(layer, find_tactic(layer, tactic, lookup_walks(layer)),
                                          std::move(function));
  }
};

}  // namespace

const Family& lookup_family() {
  static const LookupFamily family;
  return family;
}

}  // namespace octavo::cuda
