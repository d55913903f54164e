#include "backends/cuda/backend.h"

#include <map>

#include "backends/cuda/families.h"
#include "backends/cuda/interop.h"
#include "backends/cuda/jit.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/ratings.h"
#include "base/text.h"

namespace octavo {
namespace cuda {

namespace {

struct FamilyTactic {
  const Family* family;
  std::string tactic;
};

FamilyTactic split_tactic(const Layer& layer, const std::string& tactic) {
  const size_t space = tactic.find(' ');
  for (const Family* family : families())
    if (space != std::string::npos && family->name() == tactic.substr(0, space))
      return {family, tactic.substr(space + 1)};
  refuse_tactic(layer, tactic);
}

class CudaBackend : public Backend {
 public:
  // `ordinal` is kNone for a chip that is only described.
  CudaBackend(Chip chip, int ordinal)
      : chip_(std::move(chip)), ordinal_(ordinal), jit_(chip_.real_architecture) {
    traits_ = {.name = fmt::format("cuda:sm_{}", chip_.architecture),
               .fingerprint = fmt::format("{}, {} multiprocessors", chip_.model, chip_.multiprocessors),
               .runnable = ordinal != kNone,
               .host_memory = false,
               .fp16 = true,
               .alignment = 16,
               .overlaps_layers = true,
               .lanes = 4};
  }

  const BackendTraits& traits() const override { return traits_; }

  bool packs_input(const Layer& layer) const override {
    return std::ranges::any_of(families(),
                               [&](const Family* family) { return family->packs_input(layer, chip_); });
  }

  Candidates candidates(const Layer& layer, const Bindings& typical) const override {
    Candidates all;
    std::vector<std::string> reasons;
    for (const Family* family : families()) {
      if (family->last_resort() && !all.tactics.empty()) continue;
      const Candidates own = family->candidates(layer, typical, chip_);
      for (const std::string& tactic : own.tactics)
        all.tactics.push_back(fmt::format("{} {}", family->name(), tactic));
      if (!own.why_none.empty()) reasons.push_back(own.why_none);
      if (!own.why_dense.empty()) all.why_dense = own.why_dense;
    }
    // The planner has its own reason for a node that no family knows.
    if (reasons.empty() && layer.as<NodeCall>() == nullptr) reasons.emplace_back("no GPU kernel covers it");
    if (all.tactics.empty()) all.why_none = join(reasons, "; ");
    return all;
  }

  std::optional<Roofline> rated_roofline() const override {
    device();  // Refuses a GPU that is only described.
    return ratings_of(ordinal_);
  }

  bool is_sparse(const std::string& tactic) const override {
    return tactic.find("sparse ") != std::string::npos;
  }

  Binaries compile(std::span<const Choice> choices) override {
    std::vector<Source> sources;
    for (const Choice& choice : choices) {
      const auto [family, tactic] = split_tactic(*choice.layer, choice.tactic);
      for (Source& source : sources_of(*family, *choice.layer, tactic)) sources.push_back(std::move(source));
    }
    return jit_.compile(sources);
  }

  void adopt(const Binaries& binaries) override { jit_.adopt(binaries); }

  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& full_tactic) override {
    const Device& gpu = device();
    const auto [family, tactic] = split_tactic(layer, full_tactic);
    std::vector<Function> functions;
    for (const Source& source : sources_of(*family, layer, tactic))
      functions.push_back(jit_.load(source, gpu));
    const ContextScope scope(gpu);
    return family->prepare(layer, tactic, std::move(functions), gpu);
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return device().allocate(bytes); }
  std::shared_ptr<void> allocate_shared(size_t bytes) override { return device().allocate_shared(bytes); }
  std::unique_ptr<Queue> make_queue() override { return make_cuda_queue(device()); }

  std::optional<int> ordinal() const { return ordinal_ == kNone ? std::nullopt : std::optional(ordinal_); }

  const Device& device() const {
    if (ordinal_ == kNone)
      refuse(fmt::format("this machine has no sm_{} GPU to run on", chip_.architecture),
             "run on a machine that has one, or pass --device cpu");
    return Device::open(ordinal_, chip_);
  }

 private:
  std::vector<Source> sources_of(const Family& family, const Layer& layer, const std::string& tactic) const {
    std::vector<Source> sources = family.sources(layer, tactic, chip_);
    if (chip_.architecture == chip_.real_architecture) return sources;
    // Kernels choose their instructions by this macro.
    for (Source& source : sources)
      source.text.insert(
          0, fmt::format("#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {}0\n", chip_.architecture));
    return sources;
  }

  Chip chip_;
  int ordinal_;
  BackendTraits traits_;
  Jit jit_;
};

int gpu_count() {
  int count = 0;
  if (why_no_driver().empty()) driver().device_count(&count);
  return count;
}

}  // namespace

std::optional<int> ordinal_of(const Backend& backend) {
  const auto* gpu = dynamic_cast<const CudaBackend*>(&backend);
  return gpu != nullptr ? gpu->ordinal() : std::nullopt;
}

const Device& open_gpu(int ordinal) {
  // Asking the driver about a chip takes longer than a small copy.
  thread_local std::map<int, const Device*> opened;
  const Device*& device = opened[ordinal];
  if (device == nullptr) device = &static_cast<const CudaBackend&>(*make_cuda_backend(ordinal)).device();
  return *device;
}

}  // namespace cuda

std::string why_no_gpu(int ordinal) {
  if (!cuda::why_no_driver().empty()) return cuda::why_no_driver();
  if (ordinal < 0 || ordinal >= cuda::gpu_count())
    return fmt::format("there is no GPU {}: the NVIDIA driver lists {}", ordinal, cuda::gpu_count());
  const cuda::Chip chip = cuda::query_chip(ordinal);
  if (chip.architecture < cuda::kOldestArchitecture)
    return fmt::format("GPU {} ({}) is sm_{}, and Octavo needs sm_{} or later", ordinal, chip.model,
                       chip.architecture, cuda::kOldestArchitecture);
  return {};
}

std::shared_ptr<Backend> make_cuda_backend(int ordinal) {
  if (const std::string why = why_no_gpu(ordinal); !why.empty())
    refuse("cannot use the GPU: " + why,
           "check the GPU and its driver with nvidia-smi, or pass --device cpu; --device cuda:sm_90 builds "
           "for a "
           "GPU that is elsewhere");
  return std::make_shared<cuda::CudaBackend>(cuda::as_requested(cuda::query_chip(ordinal)), ordinal);
}

std::shared_ptr<Backend> make_cuda_backend_for(int architecture) {
  for (int ordinal = 0; ordinal < cuda::gpu_count(); ++ordinal)
    if (why_no_gpu(ordinal).empty() &&
        cuda::as_requested(cuda::query_chip(ordinal)).architecture == architecture)
      return make_cuda_backend(ordinal);
  return std::make_shared<cuda::CudaBackend>(cuda::described_chip(architecture), kNone);
}

}  // namespace octavo
