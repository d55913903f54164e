#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/image.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

struct Tactic {
  int threads;
  int lanes = 0;  // Of a global pool: the vectors that one block reduces.

  std::string name() const {
    return lanes == 0 ? "window" : fmt::format("global {}x{}", lanes, threads / lanes);
  }
};

std::vector<Tactic> tactics_for(const Layer& layer) {
  const Pool* pool = layer.as<Pool>();
  if (pool == nullptr) return {};
  if (!pool->global) return {{128}};
  return {{256, 32}, {64, 8}, {256, 8}, {512, 2}};
}

int64_t vectors_in(const View& image) { return divide_up(image.shape[1] * size_of(image.dtype), 16); }

class PoolKernel : public CudaKernel {
 public:
  PoolKernel(const Layer& layer, Tactic tactic, Function function)
      : layer_(layer), tactic_(tactic), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const Pool& pool = *layer_.as<Pool>();
    const Image output = image_of(layer_, call.outputs[0]);
    const int64_t vectors = divide_up(vectors_in(call.inputs[0]), pool.global ? tactic_.lanes : 1);
    const PoolParams params{.window = make_windowing(layer_, pool.window, call.inputs[0], call.outputs[0]),
                            .epilogue = make_epilogue(layer_, {}, call),
                            .scale = layer_.inputs[0].scale,
                            .zero_point = layer_.inputs[0].zero_point,
                            .count_padding = pool.count_padding,
                            .reverse = stream.take_reverse_turn(),
                            .vectors = Divisor::of(vectors),
                            .columns = Divisor::of(output.width),
                            .rows = Divisor::of(output.height),
                            .threads = checked_count(layer_, output.pixels() * vectors)};
    const int64_t blocks = divide_up(params.threads, pool.global ? 1 : tactic_.threads);
    stream.launch(function_, {.grid = {blocks, 1, 1}, .threads = tactic_.threads}, params);
  }

 private:
  const Layer& layer_;
  Tactic tactic_;
  Function function_;
};

class PoolFamily : public StreamingFamily {
  std::string_view name() const override { return "pool"; }

  Candidates list(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    const Pool* pool = layer.as<Pool>();
    if (pool == nullptr) return {};
    const Operand& input = layer.inputs[0];
    if (!is_8bit(input.dtype) && input.dtype != DType::kFloat16 && input.dtype != DType::kFloat32)
      return {.why_none = fmt::format("no GPU kernel pools {}", name_of(input.dtype))};
    if (!pool->average && input.scale < 0)
      return {.why_none = "a negative scale reverses the order of the codes"};
    std::vector<Tactic> tactics = tactics_for(layer);
    if (!pool->global) return names_of(tactics);

    // Waves of blocks, each of which costs a thread's loads and the reduction.
    const View view = view_of(input, typical);
    const auto cost = [&](const Tactic& tactic) {
      const int64_t blocks = view.shape[0] * divide_up(vectors_in(view), tactic.lanes);
      const int64_t loads = divide_up(view.shape[2] * view.shape[3], tactic.threads / tactic.lanes);
      return divide_up(blocks * tactic.threads, chip.multiprocessors * 1024) *
             (loads + (tactic.lanes < 8 ? 10 : 8));
    };
    std::ranges::stable_sort(tactics, {}, cost);
    tactics.resize(3);
    return names_of(tactics);
  }

  Source source(const Layer& layer, const std::string& name) const override {
    const Tactic tactic = find_tactic(layer, name, tactics_for(layer));
    const Pool& pool = *layer.as<Pool>();
    const StepCode steps = generate_steps(layer);
    std::string config = epilogue_config(layer, steps) + constant("kAverage", pool.average);
    config += pool.global
                  ? constant("kLanes", tactic.lanes)
                  : constant("kHeight", pool.window.size[0]) + constant("kWidth", pool.window.size[1]) +
                        constant("kCopiesBits", copies_bits(layer));
    return instantiate(
        {pool.global ? "global_pool" : "pool", "pool", "PoolParams", tactic.threads, config, steps.text, 1});
  }

  std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& name, Function function,
                                   const Device& /*device*/) const override {
    return std::make_unique<PoolKernel>(layer, find_tactic(layer, name, tactics_for(layer)),
                                        std::move(function));
  }
};

}  // namespace

const Family& pool_family() {
  static const PoolFamily family;
  return family;
}

}  // namespace octavo::cuda
