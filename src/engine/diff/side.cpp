#include "engine/diff/side.h"

#include "base/check.h"
#include "base/text.h"
#include "runtime/devices.h"

namespace octavo {
namespace {

// Stored tactics are found by the fingerprint of the machine that timed them. This lists a device's kernels
// under that fingerprint, and runs nothing.
class TunedOn : public Backend {
 public:
  TunedOn(const Backend& device, const std::string& fingerprint) : device_(device), traits_(device.traits()) {
    traits_.fingerprint = fingerprint;
  }

  const BackendTraits& traits() const override { return traits_; }
  bool packs_input(const Layer& layer) const override { return device_.packs_input(layer); }
  Candidates candidates(const Layer& layer, const Bindings& typical) const override {
    return device_.candidates(layer, typical);
  }
  bool is_sparse(const std::string& tactic) const override { return device_.is_sparse(tactic); }
  std::unique_ptr<Kernel> prepare(const Layer& /*layer*/, const std::string& /*tactic*/) override { fail(); }
  std::shared_ptr<void> allocate(size_t /*bytes*/) override { fail(); }
  std::unique_ptr<Queue> make_queue() override { fail(); }

 private:
  [[noreturn]] static void fail() { internal_error("a back end that only lists kernels was asked to run"); }

  const Backend& device_;
  BackendTraits traits_;
};

Engine as_built(const char* label, const Engine::State& loaded, int threads, DiffNotes& notes) {
  const EngineFile& file = loaded.file;
  std::shared_ptr<Backend> device = loaded.backend;
  try {
    if (device->traits().name != file.manifest.built_for)
      device = open_backend(file.manifest.built_for, threads);
  } catch (const InputError& error) {
    notes.push_back(
        fmt::format("{} is shown as planned for {}: {}.", label, device->traits().name, error.cause()));
  }
  const BackendTraits& here = device->traits();
  const auto stored = file.tactics.find(kTunedOnKey);
  const std::string& tuned_on = stored == file.tactics.end() ? here.fingerprint : stored->second;
  Plan plan = make_plan(stored_graph(file), *device, file.manifest.options);
  if (const int lost = apply_cache(plan, TunedOn(*device, tuned_on), file.tactics); lost > 0) {
    notes.push_back(fmt::format(
        "{} was tuned on another chip, thread count or release, so {} of its layers show default tactics.",
        label, lost));
  } else if (here.runnable && tuned_on != here.fingerprint) {
    notes.push_back(fmt::format("{} keeps the tactics that were chosen on {}; this machine is {}.", label,
                                printable(tuned_on), here.fingerprint));
  }
  return Engine(std::make_shared<Engine::State>(file, std::move(device), std::move(plan)));
}

}  // namespace

Side::Side(const char* letter, const Engine& loaded, const DiffOptions& options, DiffNotes& notes)
    : label(letter),
      engine(options.as_built ? as_built(letter, loaded.state(), options.threads, notes) : loaded),
      description(engine.describe()),
      graph(stored_graph(engine.state().file)) {
  if (description.device != description.built_for && !options.as_built)
    notes.push_back(fmt::format("{} was built for {}, and is shown as planned for {}.", label,
                                printable(description.built_for), description.device));
  if (!description.timing_only.empty())
    notes.push_back(fmt::format("{} is for timing only, and its outputs mean nothing: {}.", label,
                                printable(description.timing_only)));
}

Engine on_cpu(const Side& side, int threads) {
  const EngineFile& file = side.state().file;
  std::shared_ptr<Backend> cpu = open_backend("cpu", threads);
  Plan plan = make_plan(side.graph, *cpu, file.manifest.options);
  return Engine(std::make_shared<Engine::State>(file, std::move(cpu), std::move(plan)));
}

}  // namespace octavo
