// The blocks of recent language models that ONNX has named since kOpset: gated activations, a product with
// each token's experts, and a causal convolution that carries its history.
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void import_swish_gate(Import& node) {
  const Expr gate = Expr::input(node, 0), wide = gate.widened();
  const Expr opened = wide * (wide * node.take_real("alpha", 1)).op("Sigmoid");
  (opened * Expr::input(node, 1).widened()).to(gate.dtype()).finish();
}

void import_gelu_gate(Import& node) {
  const Expr gate = Expr::input(node, 0);
  const Expr opened =
      gate.widened().op("Gelu", {}, {{{"approximate", node.take_text("approximate", "none")}}});
  (opened * Expr::input(node, 1).widened()).to(gate.dtype()).finish();
}

// Every token meets every group, since gathering a matrix for each token would move far more data.
void import_grouped_product(Import& node) {
  Expr weights = Expr::input(node, 1);
  const Expr chosen = Expr::input(node, 2);
  require_rank(node.value(node.input(0)), 2, 2);
  require_rank(weights.value(), 3, 3);
  require_rank(chosen.value(), 2, 2);
  if (node.take_integer("transB", 0) != 0) weights = weights.moved(1, 2);
  const Expr side_by_side = weights.moved(0, 1).reshaped_from(1, {weights.size(0) * weights.size(2)});
  Expr all = Expr(node, node.main_step("MatMul", {node.input(0), side_by_side.id()}))
                 .reshaped_from(1, {weights.size(0), weights.size(2)});
  if (node.has_input(3)) all = all + Expr::input(node, 3);
  all.op("GatherND", {chosen.to(DType::kInt64).unsqueezed({2})}, {{{"batch_dims", int64_t{1}}}}).finish();
}

void import_causal_convolution(Import& node) {
  const Expr x = Expr::input(node, 0), weights = Expr::input(node, 1);
  require_rank(x.value(), 3, 3);
  require_rank(weights.value(), 3, 3);
  const int64_t dilation = node.take_integer("dilation", 1), taps = weights.value().shape[2].value();
  if (dilation < 1 || dilation > kMaxExtent || taps < 1) invalid("its kernel or its dilation is impossible");
  const std::string activation = node.take_text("activation", "none");
  if (activation != "none" && activation != "silu" && activation != "swish")
    invalid("there is no activation " + quote(activation));
  const int64_t history = (taps - 1) * dilation;
  const Expr whole = node.has_input(3) ? Expr::input(node, 3).op("Concat", {x}, {{{"axis", int64_t{2}}}})
                                       : x.op("Pad", {x.integers({0, 0, history, 0, 0, 0})});
  if (x.value().shape[2] == Dim(0)) {
    x.finish();
  } else {
    const Attributes depthwise{
        {{"dilations", Extents{dilation}}, {"group", weights.value().shape[0].value()}}};
    const Expr y(node, node.main_step("Conv", {whole.id(), weights.id(), node.optional_input(2)}, depthwise));
    (activation == "none" ? y : y * y.op("Sigmoid")).finish();
  }
  if (node.wants(1)) whole.gathered(x.size(2) + x.integers({history}).as_count().counting(), 2).finish(1);
}

}  // namespace

void define_language_blocks(Catalog& catalog) {
  catalog.insert(catalog.end(), {
                                    spelled_out("CausalConvWithState", 4, import_causal_convolution),
                                    spelled_out("GeGLU", 2, import_gelu_gate),
                                    spelled_out("GroupedMatMul", 4, import_grouped_product),
                                    // It needs a loop, which only the reader can make.
                                    {{"LinearAttention", 3, 6},
                                     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
                                    spelled_out("SwiGLU", 2, import_swish_gate),
                                });
}

}  // namespace octavo
