// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss, with which a language model scores a text.
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

Expr likelihood_loss(Import& node, const Expr& logarithms) {
  require_float(logarithms.value());
  require_rank(logarithms.value(), 2, kAnyNumber);
  const std::string reduction = node.take_text("reduction", "mean");
  if (reduction != "mean" && reduction != "sum" && reduction != "none")
    invalid("there is no reduction " + quote(reduction));
  Expr targets = Expr::input(node, 1).to(DType::kInt64);
  std::optional<Expr> ignored;
  if (node.attributes.has("ignore_index")) {
    ignored = targets.equals(targets.integers({node.take_integer("ignore_index", 0)}));
    targets = ignored->choose(0, targets);
  }
  const Expr picked = logarithms.op("GatherElements", {targets.unsqueezed({1})}, {{{"axis", int64_t{1}}}});
  Expr losses = -picked.op("Squeeze", {picked.integers({1})}).widened();
  Expr weights = node.has_input(2) ? Expr::input(node, 2).widened().gathered(targets, 0)
                                   : losses.matched(1).op("Expand", {targets.op("Shape")});
  if (node.has_input(2)) losses = losses * weights;
  if (ignored) {
    losses = ignored->choose(0, losses);
    weights = ignored->choose(0, weights);
  }
  if (reduction != "none") losses = losses.reduced("ReduceSum", {});
  if (reduction == "mean") losses = losses / weights.reduced("ReduceSum", {});
  return losses.to(logarithms.dtype());
}

void import_likelihood_loss(Import& node) { likelihood_loss(node, Expr::input(node, 0)).finish(); }

void import_cross_entropy(Import& node) {
  const Expr logarithms(node, node.main_step("LogSoftmax", {node.input(0)}, {{{"axis", int64_t{1}}}}));
  likelihood_loss(node, logarithms).finish();
  if (node.wants(1)) logarithms.finish(1);
}

}  // namespace

void define_losses(Catalog& catalog) {
  catalog.push_back(spelled_out("NegativeLogLikelihoodLoss", 3, import_likelihood_loss));
  catalog.push_back(spelled_out("SoftmaxCrossEntropyLoss", 3, import_cross_entropy));
}

}  // namespace octavo
