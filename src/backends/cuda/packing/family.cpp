#include "backends/cuda/packing/family.h"

#include <algorithm>

#include "backends/cuda/packing/params.h"
#include "base/text.h"

namespace octavo::cuda {
namespace packing {
namespace {

class StartsKernel : public CudaKernel {
 public:
  StartsKernel(const Layer& layer, Function function) : layer_(layer), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const View& mask = call.inputs[0];
    checked_count(layer_, element_count(mask.shape));
    stream.launch(function_, {.threads = kStartsThreads},
                  StartsParams{.mask = static_cast<const float*>(mask.data),
                               .sequence_stride = mask.strides[0],
                               .token_stride = mask.strides[1],
                               .starts = static_cast<int*>(call.outputs[0].data),
                               .batch = static_cast<int>(mask.shape[0]),
                               .length = static_cast<int>(mask.shape[1]),
                               .hidden = layer_.as<Packing>()->hidden});
  }

 private:
  const Layer& layer_;
  const Function function_;
};

// In bytes, and the fastest first. The first is a run that is contiguous on both sides.
struct Loop {
  int64_t extent, padded, packed;
};

std::vector<Loop> loops_of(const View& padded, const View& packed) {
  const auto size = static_cast<int64_t>(size_of(padded.dtype));
  std::vector<Loop> axes, loops{{size, 1, 1}};
  for (size_t axis = 2; axis < padded.shape.size(); ++axis)
    if (padded.shape[axis] > 1)
      axes.push_back({padded.shape[axis], padded.strides[axis] * size, packed.strides[axis] * size});
  std::ranges::stable_sort(axes, {}, &Loop::packed);
  for (const Loop& axis : axes) {
    Loop& inner = loops.back();
    if (axis.padded == inner.padded * inner.extent && axis.packed == inner.packed * inner.extent) {
      inner.extent *= axis.extent;
    } else {
      loops.push_back(axis);
    }
  }
  return loops;
}

class CopyKernel : public CudaKernel {
 public:
  CopyKernel(const Layer& layer, Function function) : layer_(layer), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const bool packs = layer_.as<Packing>()->kind == Packing::Kind::kPack;
    const View &padded = packs ? call.inputs[0] : call.outputs[0],
               &packed = packs ? call.outputs[0] : call.inputs[0];
    std::vector<Loop> loops = loops_of(padded, packed);
    CopyParams params{.padded = side_of(padded),
                      .packed = side_of(packed),
                      .starts = static_cast<const int*>(call.inputs[layer_.starts].data),
                      .length = Divisor::of(padded.shape[1]),
                      .tokens = checked_count(layer_, padded.shape[0] * padded.shape[1]),
                      .loops = static_cast<int>(loops.size()),
                      .zeros = static_cast<uint8_t>(layer_.outputs[0].zero_point) * 0x01010101U};
    int64_t bits = loops[0].extent;
    for (const CopyParams::Side& side : {params.padded, params.packed})
      bits |= reinterpret_cast<intptr_t>(side.data) | side.sequence | side.token;
    for (const Loop& loop : std::span(loops).subspan(1)) bits |= loop.padded | loop.packed;
    const int word = params.word_bytes = bits % 16 == 0 ? 16 : bits % 4 == 0 ? 4 : 1;
    loops[0] = {loops[0].extent / word, word, word};
    int64_t words = 1;
    for (size_t i = 0; i < loops.size(); ++i) {
      params.extents[i] = Divisor::of(loops[i].extent);
      params.padded.strides[i] = loops[i].padded, params.packed.strides[i] = loops[i].packed;
      words *= loops[i].extent;
    }
    params.words = checked_count(layer_, words);
    if (packs) stream.break_overlap();
    stream.launch(function_,
                  {.grid = {divide_up(params.tokens, kCopyWarps), 1, 1}, .threads = 32 * kCopyWarps}, params);
  }

 private:
  static CopyParams::Side side_of(const View& view) {
    const auto size = static_cast<int64_t>(size_of(view.dtype));
    return {static_cast<char*>(view.data), view.strides[0] * size, view.strides[1] * size};
  }

  const Layer& layer_;
  const Function function_;
};

class PackingFamily : public Family {
  std::string_view name() const override { return "packing"; }

  // Empty for another kind of layer.
  static std::string tactic_of(const Layer& layer) {
    const auto* packing = layer.as<Packing>();
    if (packing == nullptr || layer.inputs[0].shape.size() > CopyParams::kMostLoops + 1) return "";
    return packing->kind == Packing::Kind::kStarts ? "starts"
           : packing->kind == Packing::Kind::kPack ? "pack"
                                                   : "unpack";
  }

  Candidates candidates(const Layer& layer, const Bindings& /*typical*/,
                        const Chip& /*chip*/) const override {
    const std::string tactic = tactic_of(layer);
    return tactic.empty() ? Candidates{} : Candidates{{tactic}};
  }

  std::vector<Source> sources(const Layer& layer, const std::string& tactic,
                              const Chip& /*chip*/) const override {
    if (tactic.empty() || tactic != tactic_of(layer)) refuse_tactic(layer, tactic);
    const bool copies = layer.starts != kNone;
    const std::string entry = "packing_" + tactic;
    return {
        {entry,
         fmt::format(R"(#include "backends/cuda/packing/kernels.cuh"
using namespace octavo::cuda::packing;
extern "C" __global__ void __launch_bounds__({}) {}(const __grid_constant__ {} p) {{ {}(p); }}
)",
                     copies ? 32 * kCopyWarps : kStartsThreads, entry, copies ? "CopyParams" : "StartsParams",
                     copies ? fmt::format("copy_tokens<{}>", tactic == "pack") : "find_starts"),
         /*prefers_cache=*/copies}};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& /*tactic*/,
                                      std::vector<Function> functions,
                                      const Device& /*device*/) const override {
    if (layer.starts == kNone) return std::make_unique<StartsKernel>(layer, std::move(functions[0]));
    return std::make_unique<CopyKernel>(layer, std::move(functions[0]));
  }
};

}  // namespace
}  // namespace packing

const Family& packing_family() {
  static const packing::PackingFamily family;
  return family;
}

const int* token_count(const Layer& layer, const Call& call) {
  if (layer.starts == kNone) return nullptr;
  const View& starts = call.inputs[layer.starts];
  return static_cast<const int*>(starts.data) + starts.shape[0] - 1;
}

}  // namespace octavo::cuda
