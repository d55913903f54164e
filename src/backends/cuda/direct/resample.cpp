#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"
#include "base/text.h"
#include "plan/reference.h"

namespace octavo::cuda {
namespace {

std::vector<Walk> resample_walks(const Layer& layer) {
  return layer.as<Resample>() != nullptr ? plan_walks(layer, {0}) : std::vector<Walk>{};
}

int loop_of(const Walk& walk, int axis) {
  return static_cast<int>(std::ranges::find(walk.loops, Axes{axis}) - walk.loops.begin());
}

// Fills 8 bytes with `value`, as `output` stores it.
void repeat_stored(const Operand& output, float value, void* bytes) {
  for (size_t i = 0; i < 8 / size_of(output.dtype); ++i) {
    if (is_8bit(output.dtype)) {
      store_element(output, bytes, static_cast<int64_t>(i), value);
    } else {
      visit_dtype(output.dtype, [&]<class T>(T) {
        const auto element = static_cast<T>(value);
        std::copy_n(reinterpret_cast<const char*>(&element), sizeof(T),
                    static_cast<char*>(bytes) + i * sizeof(T));
      });
    }
  }
}

class ResampleKernel : public CudaKernel {
 public:
  ResampleKernel(const Layer& layer, Walk walk, Function function)
      : layer_(layer), walk_(std::move(walk)), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const Resample& resample = *layer_.as<Resample>();
    ResampleParams params{.input = bind_operand(walk_, call.inputs[0]),
                          .codes = dequantizer_of(layer_.inputs[0]),
                          .fill = resample.fill};
    repeat_stored(layer_.outputs[0], resample.fill, params.fill_words);
    for (size_t level = 0; level < resample.axes.size(); ++level) {
      const Resample::Axis& axis = resample.axes[level];
      params.tables[level] = {
          static_cast<const int*>(call.inputs[axis.positions].data),
          axis.taps > 1 ? static_cast<const float*>(call.inputs[axis.weights].data) : nullptr,
          call.inputs[0].strides[axis.axis]};
      params.input.strides[loop_of(walk_, axis.axis)] = 0;
    }
    launch_walk(layer_, walk_, function_, call, params, stream);
  }

 private:
  const Layer& layer_;
  Walk walk_;
  Function function_;
};

class ResampleFamily : public StreamingFamily {
  std::string_view name() const override { return "resample"; }

  Candidates list(const Layer& layer, const Bindings& /*typical*/, const Chip& /*chip*/) const override {
    Candidates listed = names_of(resample_walks(layer));
    if (listed.tactics.empty() && layer.as<Resample>() != nullptr)
      listed.why_none = fmt::format("it has more than {} axes that do not merge", Loops::kMost - 1);
    return listed;
  }

  Source source(const Layer& layer, const std::string& tactic) const override {
    const Walk walk = find_tactic(layer, tactic, resample_walks(layer));
    std::vector<int> loops, taps;
    for (const Resample::Axis& axis : layer.as<Resample>()->axes) {
      loops.push_back(loop_of(walk, axis.axis));
      taps.push_back(axis.taps);
    }
    const std::string config = walk_config(layer, {0}, walk) +
                               type_alias("Input", device_type(layer.inputs[0].dtype)) +
                               constant("kTables", std::ssize(taps)) + constants("kTableLoops", loops) +
                               constants("kTaps", taps) + constant("kBilinear", taps == std::vector{2, 2});
    return instantiate(
        {"resample", "resample", "ResampleParams", kWalkThreads, config, generate_steps(layer).text});
  }

  std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& tactic, Function function,
                                   const Device& /*device*/) const override {
    return std::make_unique<ResampleKernel>(layer, find_tactic(layer, tactic, resample_walks(layer)),
                                            std::move(function));
  }
};

}  // namespace

const Family& resample_family() {
  static const ResampleFamily family;
  return family;
}

}  // namespace octavo::cuda
