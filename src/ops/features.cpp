// The operators of ai.onnx.ml that prepare numeric features, and its linear models.
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// A list of floats or integers, or a tensor. Empty if it is absent.
Tensor take_table(Import& node, const std::string& name) {
  const auto entry = node.attributes.values.extract(name);
  if (!entry) return {};
  if (const auto* reals = std::get_if<std::vector<float>>(&entry.mapped()))
    return float_tensor({std::ssize(*reals)}, *reals);
  if (const auto* wholes = std::get_if<Extents>(&entry.mapped()))
    return integer_tensor({std::ssize(*wholes)}, *wholes);
  const auto* tensor = std::get_if<Tensor>(&entry.mapped());
  if (tensor == nullptr) invalid(fmt::format("its {} must be a list of numbers", name));
  return tensor->reshaped({tensor->size()});
}

// The one of these attributes that it has.
Expr take_vector(Import& node, std::initializer_list<const char*> names) {
  for (const char* name : names)
    if (const Tensor table = take_table(node, name); table.size() > 0)
      return {node, node.constant(name, table)};
  unsupported(fmt::format("this operator on strings, or without {}", *names.begin()));
}

Expr feature_rows(Import& node, size_t index = 0) {
  const Expr x = Expr::input(node, index);
  require_rank(x.value(), 1, 2);
  return (x.rank() == 1 ? x.unsqueezed({0}) : x).to(DType::kFloat32);
}

void import_scaler(Import& node) {
  const Expr offset = take_vector(node, {"offset"}), scale = take_vector(node, {"scale"});
  ((Expr::input(node, 0).to(DType::kFloat32) - offset) * scale).finish();
}

void import_normalizer(Import& node) {
  const std::string norm = node.take_text("norm", "MAX");
  if (norm != "MAX" && norm != "L1" && norm != "L2") invalid("there is no norm " + quote(norm));
  const Expr x = Expr::input(node, 0).to(DType::kFloat32);
  const Expr divisor = x.reduced(norm == "MAX" ? "ReduceMax" : "Reduce" + norm, {-1}, true);
  (x / divisor.equals(0).choose(1, divisor)).finish();
}

void import_binarizer(Import& node) {
  const Expr x = Expr::input(node, 0);
  ((is_float(x.dtype()) ? x : x.to(DType::kFloat64)) > node.take_real("threshold", 0)).to(x.dtype()).finish();
}

// Here a NaN matches a NaN.
Expr matches_key(const Expr& x, const Expr& key) {
  return is_float(x.dtype()) ? x.equals(key) | (x.is_nan() & key.is_nan()) : x.equals(key);
}

void import_imputer(Import& node) {
  const Expr x = Expr::input(node, 0);
  const Expr real = x.matched(node.take_real("replaced_value_float", 0));
  const Expr whole = x.integers({node.take_integer("replaced_value_int64", 0)}).to(x.dtype());
  const Expr fills = take_vector(node, {"imputed_value_floats", "imputed_value_int64s"}).to(x.dtype());
  matches_key(x, is_float(x.dtype()) ? real : whole).choose(fills, x).finish();
}

void import_feature_extractor(Import& node) {
  const Expr x = Expr::input(node, 0), indices = Expr::input(node, 1);
  (x.rank() == 1 ? x.unsqueezed({0}) : x).gathered(indices.op("Reshape", {x.integers({-1})}), -1).finish();
}

void import_one_hot_encoder(Import& node) {
  if (node.take_integer("zeros", 1) == 0) unsupported("a OneHotEncoder that fails on an unknown category");
  const Expr x = Expr::input(node, 0).to(DType::kInt64).unsqueezed({-1});
  x.equals(take_vector(node, {"cats_int64s"})).to(DType::kFloat32).finish();
}

// The last key that matches wins. The default stands before the first.
void import_label_encoder(Import& node) {
  const Expr x = Expr::input(node, 0);
  const Expr keys = take_vector(node, {"keys_int64s", "keys_floats", "keys_tensor"}).to(x.dtype());
  const Expr values = take_vector(node, {"values_int64s", "values_floats", "values_tensor"});
  if (keys.value().shape != values.value().shape) invalid("it needs a value for each key");
  const Tensor real = float_tensor({1}, {node.take_real("default_float", -0.0F)});
  const Tensor whole = integer_tensor({1}, {node.take_integer("default_int64", -1)});
  node.take_text("default_string", "");
  const Tensor given = take_table(node, "default_tensor");
  const Expr otherwise(node, node.constant("default", given                      ? given
                                                      : is_float(values.dtype()) ? real
                                                                                 : whole));
  require_scalar(otherwise.value());
  const Expr hits = matches_key(x.unsqueezed({-1}), keys).to(DType::kInt64) * (keys.positions(0) + 1);
  const Expr table = otherwise.to(values.dtype()).op("Concat", {values}, {{{"axis", int64_t{0}}}});
  table.gathered(hits.reduced("ReduceMax", {-1}), 0).finish();
}

// Each input is cut, or filled with zeros, to its stated width.
void import_feature_vectorizer(Import& node) {
  const Extents widths = to_integers(take_table(node, "inputdimensions"));
  if (widths.empty() || widths.size() != node.inputs.size()) invalid("it needs a width for each input");
  std::vector<ValueId> parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const Expr rows = feature_rows(node, i), missing = rows.integers({widths[i]}) - rows.size(1);
    parts.push_back(
        rows.op("Pad", {rows.integers({0, 0, 0}).op("Concat", {missing}, {{{"axis", int64_t{0}}}})}).id());
  }
  node.attributes.values["axis"] = int64_t{1};
  node.finish("Concat", parts, node.attributes);
}

Expr linear_scores(Import& node, int64_t columns) {
  const Expr weights = take_vector(node, {"coefficients"});
  if (columns < 1) invalid("it has no targets or classes");
  const Tensor intercepts = take_table(node, "intercepts");
  return {node, node.main_step(
                    "Gemm",
                    {feature_rows(node).id(), weights.op("Reshape", {weights.integers({columns, -1})}).id(),
                     intercepts.size() > 0 ? node.constant("intercepts", intercepts) : kNone},
                    {{{"transB", int64_t{1}}}})};
}

Expr post_transformed(Import& node, const Expr& scores) {
  const std::string transform = node.take_text("post_transform", "NONE");
  if (transform == "NONE") return scores;
  if (transform != "SOFTMAX" && transform != "LOGISTIC")
    unsupported("the post_transform " + quote(transform));
  return scores.op(transform == "SOFTMAX" ? "Softmax" : "Sigmoid");
}

void import_linear_regressor(Import& node) {
  post_transformed(node, linear_scores(node, node.take_integer("targets", 1))).finish();
}

void import_linear_classifier(Import& node) {
  node.take_integer("multi_class", 0);  // It changes nothing that post_transform does not say.
  const Expr labels = take_vector(node, {"classlabels_ints"});
  const Expr scores = linear_scores(node, labels.value().shape[0].value());
  const Expr shown = post_transformed(node, scores);
  labels.gathered(scores.op("ArgMax", {}, {{{"axis", int64_t{1}}, {"keepdims", int64_t{0}}}}), 0).finish();
  if (node.wants(1)) shown.finish(1);
}

}  // namespace

void define_features(Catalog& catalog) {
  catalog.insert(catalog.end(),
                 {
                     spelled_out("ai.onnx.ml.ArrayFeatureExtractor", 2, import_feature_extractor),
                     spelled_out("ai.onnx.ml.Binarizer", 1, import_binarizer),
                     spelled_out("ai.onnx.ml.FeatureVectorizer", kAnyNumber, import_feature_vectorizer),
                     spelled_out("ai.onnx.ml.Imputer", 1, import_imputer),
                     spelled_out("ai.onnx.ml.LabelEncoder", 1, import_label_encoder),
                     spelled_out("ai.onnx.ml.LinearClassifier", 1, import_linear_classifier),
                     spelled_out("ai.onnx.ml.LinearRegressor", 1, import_linear_regressor),
                     spelled_out("ai.onnx.ml.Normalizer", 1, import_normalizer),
                     spelled_out("ai.onnx.ml.OneHotEncoder", 1, import_one_hot_encoder),
                     spelled_out("ai.onnx.ml.Scaler", 1, import_scaler),
                 });
}

}  // namespace octavo
