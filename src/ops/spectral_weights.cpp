// What a spectrogram is weighed with: the cosine windows, and MelWeightMatrix.
#include <cmath>
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/element_type.h"
#include "ops/expression.h"
#include "ops/late.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// level - first * cos(a) + second * cos(2 a), as a goes once round.
void add_cosine_window(Import& node, double level, double first, double second = 0) {
  const Expr size = Expr::input(node, 0).as_count();
  const Expr period = (node.take_integer("periodic", 1) != 0 ? size : size - 1).to(DType::kFloat64);
  const Expr angle = size.counting().to(DType::kFloat64) * (2 * std::numbers::pi) / period;
  Expr window = level - angle.op("Cos") * first;
  if (second != 0) window = window + (angle * 2).op("Cos") * second;
  window.to(dtype_from_onnx(node.take_integer("output_datatype", 1))).finish();
}

void import_hamming(Import& node) {
  if (node.opset() < 29) return add_cosine_window(node, 25.0 / 46, 21.0 / 46);
  const float level = node.take_real("alpha", 0.54F);
  add_cosine_window(node, level, node.take_real("beta", 0.46F));
}

DType checked_mel_type(const Inference& node) {
  for (const Value* input : node.inputs) require_scalar(*input);
  return dtype_from_onnx(node.attributes.integer("output_datatype", 1));
}

void infer_mel(Inference& node) {
  const DType dtype = checked_mel_type(node);
  set_output(node, dtype,
             {floor_div(required_sizes(*node.inputs[1])[0], 2) + 1, required_sizes(*node.inputs[0])[0]});
}

void infer_late_mel(Inference& node) { set_output(node, checked_mel_type(node), found_shape(node, 2)); }

// Triangles whose corners lie evenly on the mel scale, each moved down to a bin.
void reference_mel(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const auto scalar = [&](size_t index) { return to_doubles(inputs[index])[0]; };
  constexpr double kKnee = 700;
  const int64_t bins = outputs[0].shape()[0], bands = outputs[0].shape()[1];
  const double low = std::log1p(scalar(3) / kKnee);
  const double step = (std::log1p(scalar(4) / kKnee) - low) / static_cast<double>(bands + 2);
  const auto corner = [&](int64_t index) {
    const double hertz = kKnee * std::expm1(low + step * static_cast<double>(index));
    const double bin = std::floor((scalar(1) + 1) * hertz / scalar(2));
    if (!(bin >= 0 && bin <= static_cast<double>(bins))) invalid("its bands lie outside the spectrum");
    return bin;
  };
  std::vector<double> y(outputs[0].size());
  for (int64_t band = 0; band < bands; ++band) {
    const double left = corner(band), peak = corner(band + 1), right = corner(band + 2);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto at = static_cast<double>(bin);
      const double height = at == peak  ? 1
                            : at < peak ? (at - left) / (peak - left)
                                        : (right - at) / (right - peak);
      y[bin * bands + band] = std::max(height, 0.0);
    }
  }
  store(std::move(y), outputs[0]);
}

}  // namespace

void define_spectral_weights(Catalog& catalog) {
  catalog.insert(
      catalog.end(),
      {
          spelled_out("BlackmanWindow", 1, [](Import& node) { add_cosine_window(node, 0.42, 0.5, 0.08); }),
          spelled_out("HammingWindow", 1, import_hamming),
          spelled_out("HannWindow", 1, [](Import& node) { add_cosine_window(node, 0.5, 0.5); }),
          with_late_form(
              {{"MelWeightMatrix", 5, 5, QuantRole::kFloat, infer_mel, reference_mel}, "output_datatype"},
              {0, 1}, infer_late_mel),
      });
}

}  // namespace octavo
