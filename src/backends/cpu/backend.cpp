#include "backends/cpu/backend.h"

#include "backends/cpu/dense/dense.h"
#include "backends/cpu/direct/direct.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/nodes/nodes.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/queue.h"
#include "base/parallel.h"
#include "base/text.h"

namespace octavo {
namespace {

class CpuBackend : public Backend {
 public:
  CpuBackend(int threads, cpu::Isa isa) : threads_(threads), isa_(isa) {
    traits_.name = "cpu";
    traits_.host_threads = threads;
    traits_.fingerprint =
        fmt::format("{}, {}, {} threads", cpu::processor_name(), cpu::isa_name(isa), threads);
  }

  const BackendTraits& traits() const override { return traits_; }

  bool packs_input(const Layer& layer) const override {
    return !cpu::is_direct(layer) && cpu::dense_packs_input(layer);
  }

  Candidates candidates(const Layer& layer, const Bindings& typical) const override {
    if (layer.as<Chain>() != nullptr) return {};
    if (layer.as<NodeCall>() != nullptr) return cpu::node_candidates(layer);
    if (cpu::involves_packing(layer)) return cpu::packing_candidates(layer, typical, *this);
    return cpu::is_direct(layer) ? cpu::direct_candidates(layer, typical, isa_)
                                 : cpu::dense_candidates(layer, typical, isa_);
  }

  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& tactic) override {
    if (layer.as<NodeCall>() != nullptr) return cpu::prepare_node(layer, isa_);
    if (cpu::involves_packing(layer)) return cpu::prepare_packing(layer, tactic, *this);
    return cpu::is_direct(layer) ? cpu::prepare_direct(layer, tactic, isa_)
                                 : cpu::prepare_dense(layer, tactic, isa_);
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return cpu::allocate_memory(bytes); }
  std::unique_ptr<Queue> make_queue() override { return cpu::make_cpu_queue(threads_); }

 private:
  int threads_;
  cpu::Isa isa_;
  BackendTraits traits_;
};

}  // namespace

std::shared_ptr<Backend> make_cpu_backend(int threads, cpu::Isa highest) {
  return std::make_shared<CpuBackend>(threads > 0 ? threads : available_threads(), cpu::host_isa(highest));
}

std::shared_ptr<Backend> make_cpu_backend(int threads) { return make_cpu_backend(threads, cpu::host_isa()); }

}  // namespace octavo
