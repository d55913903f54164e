#include "backends/cpu/packing.h"

#include "plan/packed_call.h"

namespace octavo::cpu {
namespace {

bool finds_starts(const Layer& layer) { return layer.as<Packing>() != nullptr && layer.starts == kNone; }

// What runs on each part of the tokens.
Layer plain_layer(const Layer& layer) {
  Layer plain = without_starts(layer);
  if (layer.as<Packing>() == nullptr) return plain;
  plain.main = Map{};
  for (Operand* operand : {plain.inputs.data(), plain.outputs.data()})
    *operand = {.dtype = operand->dtype, .shape = operand->shape, .strides = operand->strides};
  return plain;
}

class StartsKernel final : public CpuKernel {
 public:
  explicit StartsKernel(float hidden) : hidden_(hidden) {}

  void run(const Call& call, Worker& worker) const override {
    if (worker.index == 0) find_starts(call.inputs[0], hidden_, call.outputs[0]);
  }

 private:
  float hidden_;
};

class PackedKernel final : public CpuKernel {
 public:
  PackedKernel(const Layer& layer, const std::string& tactic, Backend& backend)
      : layer_(layer), plain_(plain_layer(layer)), kernel_(backend.prepare(plain_, tactic)) {}

  int phases() const override { return kernel().phases(); }

  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> outputs) const override {
    return kernel_->workspace_bytes(inputs.first(layer_.starts), outputs);
  }

  // One sequence may have too little work for all threads, so each takes another share of the next.
  void run(const Call& call, Worker& worker) const override {
    struct Restorer {
      int& index;
      const int own = index;
      ~Restorer() { index = own; }
    } restorer{worker.index};
    Call part{.kernel = kernel_.get(), .workspace = call.workspace};
    for_each_packed_part(layer_, call.inputs, call.outputs,
                         [&](std::vector<View> from, std::vector<View> to) {
                           part.inputs = std::move(from), part.outputs = std::move(to);
                           kernel().run(part, worker);
                           worker.index = (worker.index + 1) % worker.count;
                           worker.taken = {};  // They count one part's tasks.
                         });
  }

 private:
  const CpuKernel& kernel() const { return static_cast<const CpuKernel&>(*kernel_); }

  const Layer& layer_;
  const Layer plain_;
  const std::unique_ptr<Kernel> kernel_;
};

}  // namespace

bool involves_packing(const Layer& layer) { return layer.starts != kNone || finds_starts(layer); }

Candidates packing_candidates(const Layer& layer, const Bindings& typical, const Backend& backend) {
  return finds_starts(layer) ? Candidates{{"starts"}} : backend.candidates(plain_layer(layer), typical);
}

std::unique_ptr<Kernel> prepare_packing(const Layer& layer, const std::string& tactic, Backend& backend) {
  if (finds_starts(layer)) return std::make_unique<StartsKernel>(layer.as<Packing>()->hidden);
  return std::make_unique<PackedKernel>(layer, tactic, backend);
}

}  // namespace octavo::cpu
