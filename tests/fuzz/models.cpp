// A model goes as far as a build or a load takes it before a device is needed: to its plan.
#include "base/check.h"
#include "engine/describe.h"
#include "engine/engine_file.h"
#include "engine/profile.h"
#include "fuzz/targets.h"
#include "rewrite/rewrite.h"

namespace octavo::fuzz {
namespace {

// Has a GPU's types and alignment, and lists two kernels for every layer and every chain.
class PaperBackend : public Backend {
 public:
  const BackendTraits& traits() const override { return traits_; }
  bool packs_input(const Layer& /*layer*/) const override { return false; }
  Candidates candidates(const Layer& /*layer*/, const Bindings& /*typical*/) const override {
    return {{"first", "second"}};
  }
  std::unique_ptr<Kernel> prepare(const Layer& /*layer*/, const std::string& /*tactic*/) override { fail(); }
  std::shared_ptr<void> allocate(size_t /*bytes*/) override { fail(); }
  std::unique_ptr<Queue> make_queue() override { fail(); }

 private:
  [[noreturn]] static void fail() { internal_error("planning used the device"); }

  BackendTraits traits_{.name = "paper", .runnable = false, .fp16 = true, .alignment = 16, .host_threads = 1};
};

void plan_stored_model(const EngineFile& file) {
  const PaperBackend backend;
  Plan plan = make_plan(stored_graph(file), backend, file.manifest.options);
  apply_cache(plan, backend, file.tactics);
  describe_plan(plan, file.manifest.user_nodes);
}

}  // namespace

// The model is also its own external data, under any name.
void fuzz_onnx(std::string_view bytes) {
  const auto read = [&](ReadOptions options) {
    options.external = [&](const std::string& /*location*/) { return Blob{bytes}; };
    return read_onnx({bytes}, "model", options);
  };
  Graph graph = read_with_profile(read, {}).graph;
  simplify(graph);
  EngineFile file;
  file.manifest.options = {.float_type = Precision::kFp16, .shapes = completed_profile({}, graph, {}, {})};
  store_graph(graph, file);
  plan_stored_model(file);
}

void fuzz_engine(std::string_view bytes) {
  plan_stored_model(decode_engine_file(sealed(bytes, "OCTAVO-E"), "engine"));
}

}  // namespace octavo::fuzz
