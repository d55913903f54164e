// Which float tensors are stored as FP16. Views share memory, so they share a type.
//
// What an FP16 layer multiplies is FP16, unless it is likely to overflow or underflow: then the layer runs in
// FP32. Any other tensor is FP16 only if its bound fits, or if it is a convolutional network's, where no
// bound is of use.
#include <cmath>

#include "base/disjoint_sets.h"
#include "base/text.h"
#include "ops/control_flow.h"
#include "ops/padded.h"
#include "plan/magnitudes.h"
#include "plan/whole_numbers.h"

namespace octavo {
namespace {

// An attention mask, say, is made with a constant far above this.
constexpr float kLargestTameConstant = 1e4f;
// Below this, too many elements are subnormal.
constexpr float kSmallestTypical = 1e-3f;
// Below this, FP16 keeps fewer than 8 bits, which is worth a slower product.
constexpr float kSmallestMultiplied = 1e-5f;
constexpr double kLargestWholeHalf = 2048;

// Whether these, its first steps, could take values that fit FP16 out of that range, or into its coarse
// subnormals.
bool has_wild_step(const Graph& graph, const Draft& draft, std::span<const Step> steps) {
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

// Of an INT8 convolution, whose largest possible result is known.
bool may_overflow(const Layer& layer) {
  const auto* product = layer.as<Product>();
  if (product == nullptr || product->matrix || layer.precision != Precision::kInt8) return false;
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
    bool fp16_product = false;  // One reads it, or an FP16 attention does.
    bool pinned_fp32 = false, pinned_fp16 = false;
    bool fp32 = false;        // FP16 would gain nothing, or is not known to be safe.
    bool all_digits = false;  // See keep_all_digits().
  };

  Classes(int values, const std::vector<Draft>& drafts) : sets_(values), wants_(values) {
    for (const Draft& draft : drafts)
      if (draft.layer.as<Alias>() != nullptr)
        for (const ValueId read : draft.reads) sets_.join(read, draft.writes[0]);
  }

  Wants& operator[](ValueId value) { return wants_[sets_.find(value)]; }

 private:
  DisjointSets sets_;
  std::vector<Wants> wants_;
};

// How many of its first inputs it multiplies in its own precision.
size_t multiplied_inputs(const Layer& layer) {
  return layer.as<Product>() != nullptr ? 1 : layer.as<Attention>() != nullptr ? 3 : 0;
}

bool is_convolution(const Layer& layer) {
  return layer.as<Product>() != nullptr && !layer.as<Product>()->matrix;
}

// What bounds do not tell of a tensor.
struct Lineage {
  // It is, or is made without a product or a normalization from, what the caller or the host gave, or the
  // result of a wild step.
  bool wild = false;
  bool convolutional = false;
};

Lineage lineage_of(const Graph& graph, const Draft& draft, size_t output,
                   const std::vector<Lineage>& lineages) {
  const Layer& layer = draft.layer;
  const auto* row = layer.as<Row>();
  const std::span<const Step> steps = std::span(layer.steps).first(value_stored_by(layer, output)),
                              later = std::span(layer.steps).subspan(steps.size());
  const bool resets =
      layer.as<Attention>() != nullptr || (row != nullptr && row->kind <= Row::Kind::kSoftmax);
  // Reductions are small, and sums of many elements outgrow them. Small probabilities would become 0.
  Lineage result{.wild = layer.as<NodeCall>() != nullptr ||
                         (row != nullptr && row->kind > Row::Kind::kRmsNorm) ||
                         has_wild_step(graph, draft, steps) || may_overflow(layer),
                 .convolutional = !resets && layer.as<MatMul>() == nullptr};
  for (size_t i = 0; i < draft.reads.size(); ++i) {
    const ValueId read = draft.reads[i];
    if (read == kNone || is_weight(graph, read) ||
        std::ranges::count(later, static_cast<int>(i), &Step::input) > 0)
      continue;
    const bool indices = layer.as<Lookup>() != nullptr && i > 0 && i < draft.main_inputs;
    const bool forgotten = indices || i < multiplied_inputs(layer) || (resets && i < draft.main_inputs);
    result.wild |= !forgotten && lineages[read].wild;
    result.convolutional &= is_convolution(layer) || lineages[stored_value(graph, read)].convolutional;
  }
  result.convolutional &= layer.as<Lookup>() == nullptr || !is_weight(graph, draft.reads[0]);
  return result;
}

void widen_if_out_of_range(const Graph& graph, Draft& draft, const std::vector<Magnitude>& magnitudes,
                           const std::vector<Lineage>& lineages) {
  Layer& layer = draft.layer;
  if (layer.precision != Precision::kFp16 || graph.node(draft.nodes[0]).notes.precision ||
      (layer.as<Product>() != nullptr && layer.as<Product>()->packed))
    return;
  for (size_t i = 0; i < multiplied_inputs(layer); ++i) {
    const Magnitude& magnitude = magnitudes[draft.reads[i]];
    const bool overflows = magnitude.likely_overflows_fp16();
    // The likely size of a quotient may be far too small.
    const float typical = magnitude.overall().typical;
    const bool underflows = typical > 0 && typical < kSmallestMultiplied && !lineages[draft.reads[i]].wild;
    if (!overflows && !underflows) continue;
    layer.precision = Precision::kFp32;
    layer.why += fmt::format("; its input {} is likely to {} fp16", quote(layer.inputs[i].name),
                             overflows ? "overflow" : "underflow");
    return;
  }
}

bool is_safe(const Graph& graph, ValueId value, const Magnitude& magnitude, const Lineage& lineage) {
  if (lineage.wild) return false;
  if (lineage.convolutional) return !magnitude.likely_overflows_fp16();
  const std::optional<WholeRange> whole = whole_range(graph, value);
  return magnitude.fits_fp16() && magnitude.overall().typical >= kSmallestTypical &&
         !(whole && whole->magnitude() > kLargestWholeHalf);
}

// Exporters put NonMaxSuppression behind an If that asks whether there are any boxes.
bool ranks_scores(const Node& node) {
  const std::string_view op = node.op->name;
  if (op == "TopK" || op == "NonMaxSuppression" || op == kPaddedSuppression) return true;
  return std::ranges::any_of(bodies_of(node), [](const HeldGraph& held) {
    return std::ranges::any_of(held.graph->order(),
                               [&](NodeId id) { return ranks_scores(held.graph->node(id)); });
  });
}

// Scores that are ranked, and coordinates. In FP16 scores would tie, and a box be half a pixel off.
bool needs_all_digits(const NodeCall& call, int input) {
  const std::string_view op = call.node.op->name;
  if (op == "RoiAlign" || op == "GridSample") return input == call.inputs[1];
  return ranks_scores(call.node);
}

// Those, and what they are made from since the last product or normalization.
void keep_all_digits(const std::vector<Draft>& drafts, Classes& classes) {
  for (auto draft = drafts.rbegin(); draft != drafts.rend(); ++draft) {
    const Layer& layer = draft->layer;
    const auto* row = layer.as<Row>();
    const auto* call = layer.as<NodeCall>();
    const bool passes_on =
        (layer.as<Map>() != nullptr || layer.as<Lookup>() != nullptr ||
         (row != nullptr && row->kind > Row::Kind::kRmsNorm)) &&
        std::ranges::any_of(draft->writes, [&](ValueId id) { return classes[id].all_digits; });
    for (int i = 0; i < std::ssize(draft->reads); ++i) {
      if (draft->reads[i] == kNone || !(passes_on || (call != nullptr && needs_all_digits(*call, i))))
        continue;
      Classes::Wants& wants = classes[draft->reads[i]];
      wants.all_digits = wants.fp32 = true;
    }
  }
}

void explain_wide_store(const Graph& graph, Draft& draft, const std::vector<DType>& types,
                        const std::vector<Magnitude>& magnitudes) {
  const auto is_wide = [&](ValueId id) {
    return is_float(graph.value(id).dtype) && !graph.is_output(id) && types[id] == DType::kFloat32 &&
           !magnitudes[id].fits_fp16();
  };
  if (multiplied_inputs(draft.layer) > 0 && !is_convolution(draft.layer) &&
      std::ranges::any_of(draft.writes, is_wide))
    draft.layer.why += "; it stores fp32, as its result may not fit fp16";
}

}  // namespace

std::vector<DType> choose_float_types(const Graph& graph, std::vector<Draft>& drafts, const Plan& plan,
                                      bool prefer_fp16) {
  Classes classes(graph.value_count(), drafts);
  const std::vector<Magnitude> magnitudes = find_magnitudes(graph, drafts, plan.typical);
  std::vector<Lineage> lineages(graph.value_count());
  for (const ValueId input : graph.inputs()) lineages[input].wild = true;
  for (size_t i = 0; i < plan.outputs.size(); ++i)
    classes[graph.outputs()[i]].fp32 |= plan.outputs[i].dtype != DType::kFloat16;

  for (Draft& draft : drafts) {
    widen_if_out_of_range(graph, draft, magnitudes, lineages);
    const Layer& layer = draft.layer;
    const auto any_node = [&](auto test) {
      return std::ranges::any_of(draft.nodes, [&](NodeId id) { return test(graph.node(id).notes); });
    };
    const bool pinned = any_node([](const Notes& notes) { return notes.precision == Precision::kFp32; });
    for (size_t i = 0; i < draft.reads.size(); ++i) {
      const ValueId read = draft.reads[i];
      if (read == kNone) continue;
      const bool multiplied = i < multiplied_inputs(layer),
                 mask = layer.as<Attention>() != nullptr && !multiplied;
      classes[read].fp16_product |= multiplied && layer.precision == Precision::kFp16;
      classes[read].fp32 |=
          layer.as<NodeCall>() != nullptr || (multiplied && layer.precision == Precision::kFp32);
      classes[read].pinned_fp32 |= pinned || mask;
      classes[read].pinned_fp16 |=
          any_node([](const Notes& notes) { return notes.precision == Precision::kFp16; });
    }
    for (size_t i = 0; i < draft.writes.size(); ++i) {
      const ValueId write = draft.writes[i];
      const Lineage lineage = lineages[write] = lineage_of(graph, draft, i, lineages);
      classes[write].fp32 |= pinned || !is_safe(graph, write, magnitudes[write], lineage);
      // Another slice of it may be multiplied in FP16, and is then converted.
      classes[write].pinned_fp32 |=
          !lineage.convolutional && layer.as<Alias>() == nullptr && magnitudes[write].likely_overflows_fp16();
      classes[write].pinned_fp32 |=
          any_node([](const Notes& notes) { return notes.output_precision == Precision::kFp32; });
      classes[write].pinned_fp16 |= any_node([](const Notes& notes) {
        return notes.output_precision == Precision::kFp16 || notes.precision == Precision::kFp16;
      });
    }
  }

  keep_all_digits(drafts, classes);

  std::vector<DType> types(graph.value_count());
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    const Classes::Wants& wants = classes[value];
    const bool half =
        !wants.pinned_fp32 && (wants.fp16_product || ((prefer_fp16 || wants.pinned_fp16) && !wants.fp32));
    types[value] = half ? DType::kFloat16 : DType::kFloat32;
  }
  if (prefer_fp16)
    for (Draft& draft : drafts) explain_wide_store(graph, draft, types, magnitudes);
  return types;
}

}  // namespace octavo
