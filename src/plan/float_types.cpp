// Which float tensors are stored as FP16. Views share memory, so they share a type.
#include <cmath>
#include <numeric>

#include "plan/draft.h"

namespace octavo {
namespace {

// An attention mask, say, is made with a constant far above this.
constexpr float kLargestTameConstant = 1e4f;

// Whether its steps could take values that fit FP16 out of that range, or into its coarse subnormals.
bool has_wild_step(const Graph& graph, const Draft& draft) {
  const std::vector<Step>& steps = draft.layer.steps;
  const auto is_constant_value = [&](int value) {
    return value > 0 && steps[value - 1].kind == Step::Kind::kConstant;
  };
  const auto large = [](float x) { return std::abs(x) > kLargestTameConstant; };
  return std::ranges::any_of(steps, [&](const Step& step) {
    if (step.kind == Step::Kind::kConstant) return large(step.alpha);
    if (step.kind == Step::Kind::kLoad)
      return std::ranges::any_of(to_floats(graph.constant(draft.reads[step.input])), large);
    if (step.kind != Step::Kind::kApply) return false;
    return step.fn == Fn::kExp || step.fn == Fn::kPow || step.fn == Fn::kReciprocal ||
           (step.fn == Fn::kDiv && !is_constant_value(step.arguments[1])) ||
           (step.fn == Fn::kMul && step.arguments[0] == step.arguments[1]);
  });
}

// Of an INT8 product, whose largest possible result is known.
bool may_overflow(const Layer& layer) {
  const auto* product = layer.as<Product>();
  if (product == nullptr || layer.precision != Precision::kInt8) return false;
  if (std::ranges::all_of(layer.outputs, &Operand::quantized)) return false;
  const std::span<const int8_t> weights = product->weights.values<int8_t>();
  const size_t depth = weights.size() / product->filters();
  for (int k = 0; k < product->filters(); ++k) {
    const int zero = product->weight_zero.empty() ? 0 : product->weight_zero[k];
    int64_t total = 0;
    for (const int8_t w : weights.subspan(k * depth, depth)) total += std::abs(w - zero);
    if (std::abs(product->scale[k]) * 255 * static_cast<float>(total) + std::abs(product->bias[k]) >
        kLargestHalf)
      return true;
  }
  return false;
}

class Classes {
 public:
  struct Wants {
    bool fp16_product = false;  // One reads it.
    bool pinned_fp32 = false, pinned_fp16 = false;
    bool fp32 = false;  // FP16 would gain nothing, or is not known to be safe.
  };

  Classes(int values, const std::vector<Draft>& drafts) : parents_(values), wants_(values) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Draft& draft : drafts)
      if (draft.layer.as<Alias>() != nullptr)
        for (const ValueId read : draft.reads) parents_[root(read)] = root(draft.writes[0]);
  }

  Wants& operator[](ValueId value) { return wants_[root(value)]; }

 private:
  int root(int value) {
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }

  std::vector<int> parents_;
  std::vector<Wants> wants_;
};

}  // namespace

std::vector<DType> choose_float_types(const Graph& graph, const std::vector<Draft>& drafts, const Plan& plan,
                                      bool prefer_fp16) {
  Classes classes(graph.value_count(), drafts);
  // What the caller or the host gives may be of any size, and so may whatever is made from it alone.
  std::vector<bool> wild(graph.value_count());
  for (const ValueId input : graph.inputs()) wild[input] = true;
  for (size_t i = 0; i < plan.outputs.size(); ++i)
    classes[graph.outputs()[i]].fp32 |= plan.outputs[i].dtype != DType::kFloat16;

  for (const Draft& draft : drafts) {
    const Layer& layer = draft.layer;
    const bool host = layer.as<HostCall>() != nullptr, product = layer.as<Product>() != nullptr;
    const auto any_node = [&](auto test) {
      return std::ranges::any_of(draft.nodes, [&](NodeId id) { return test(graph.node(id).notes); });
    };
    const bool pinned = any_node([](const Notes& notes) { return notes.precision == Precision::kFp32; });
    bool is_wild = host || has_wild_step(graph, draft) || may_overflow(layer);
    for (size_t i = 0; i < draft.reads.size(); ++i) {
      const ValueId read = draft.reads[i];
      if (read == kNone) continue;
      const bool multiplied = product && i == 0;
      is_wild = is_wild || (!multiplied && wild[read]);
      classes[read].fp16_product |= multiplied && layer.precision == Precision::kFp16;
      classes[read].fp32 |= host || (multiplied && layer.precision == Precision::kFp32);
      classes[read].pinned_fp32 |= pinned;
      classes[read].pinned_fp16 |=
          any_node([](const Notes& notes) { return notes.precision == Precision::kFp16; });
    }
    for (const ValueId write : draft.writes) {
      wild[write] = is_wild;
      classes[write].fp32 |= is_wild || pinned;
      classes[write].pinned_fp32 |=
          any_node([](const Notes& notes) { return notes.output_precision == Precision::kFp32; });
      classes[write].pinned_fp16 |= any_node([](const Notes& notes) {
        return notes.output_precision == Precision::kFp16 || notes.precision == Precision::kFp16;
      });
    }
  }

  std::vector<DType> types(graph.value_count());
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    const Classes::Wants& wants = classes[value];
    const bool half =
        !wants.pinned_fp32 && (wants.fp16_product || ((prefer_fp16 || wants.pinned_fp16) && !wants.fp32));
    types[value] = half ? DType::kFloat16 : DType::kFloat32;
  }
  return types;
}

}  // namespace octavo
