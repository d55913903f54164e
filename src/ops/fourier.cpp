// DFT, and STFT, which is a DFT of gathered frames. Neither becomes a product with a table of sines, which
// would be rounded to FP16 or INT8 with the model's other products: a spectrum spans too many decades for
// that.
#include <complex>
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/expression.h"
#include "ops/late.h"
#include "ops/rules.h"

namespace octavo {
namespace {

using Complex = std::complex<double>;

struct FourierForm {
  explicit FourierForm(const Attributes& attributes)
      : inverse(attributes.integer("inverse", 0) != 0), one_sided(attributes.integer("onesided", 0) != 0) {}

  bool gives_reals() const { return inverse && one_sided; }

  bool inverse, one_sided;
};

int signal_axis(int64_t given, int rank) {
  const int axis = resolve_axis(given, rank);
  if (axis == rank - 1) invalid("its axis is that of the real and imaginary parts");
  return axis;
}

Shape checked_signal(const Inference& node) {
  const Value& input = *node.inputs[0];
  require_float(input);
  require_rank(input, 2, kAnyNumber);
  const FourierForm form(node.attributes);
  const Dim parts = input.shape.back();
  const bool fits = form.one_sided ? parts == Dim(form.inverse ? 2 : 1) : parts == Dim(1) || parts == Dim(2);
  if (parts.is_constant() ? !fits : !form.one_sided)
    invalid(describe(input) + " must end in an axis of size 1 if it is real, or 2 if it is complex");
  if (!fits)
    agree(parts, form.inverse ? 2 : 1, node.assumptions, "a last axis for its real or complex parts");
  for (const Value* scalar : std::span(node.inputs).subspan(1))
    if (scalar) require_scalar(*scalar);
  Shape shape = input.shape;
  shape.back() = form.gives_reals() ? 1 : 2;
  return shape;
}

void infer_fourier(Inference& node) {
  Shape shape = checked_signal(node);
  const FourierForm form(node.attributes);
  const Value *length = optional_input(node, 1), *axis = optional_input(node, 2);
  Dim& size = shape[signal_axis(axis ? required_integers(*axis)[0] : -2, node.inputs[0]->rank())];
  size = length ? required_sizes(*length)[0] : form.gives_reals() ? (size - 1) * 2 : size;
  assume_not_negative(size - 1, node.assumptions, "a signal that is not empty");
  if (form.one_sided && !form.inverse) size = floor_div(size, 2) + 1;
  set_output(node, node.inputs[0]->dtype, shape);
}

void infer_late_fourier(Inference& node) {
  Shape shape = checked_signal(node);
  const std::optional<Dim> axis = optional_input(node, 2) ? partly_known_integers(node, 2)[0] : Dim(-2);
  const int rank = node.inputs[0]->rank();
  for (int i = 0; i + 1 < rank; ++i)
    if (!axis || !axis->is_constant() || i == signal_axis(axis->value(), rank)) shape[i] = node.found_size();
  set_output(node, node.inputs[0]->dtype, shape);
}

// Cooley and Tukey's, by the smallest prime factor. It transforms `count` elements that lie `stride` apart,
// and `roots` are those of unity for count * stride. `scratch` is as long as they.
void transform_signal(const Complex* from, int64_t count, int64_t stride, const std::vector<Complex>& roots,
                      Complex* to, Complex* scratch) {
  if (count == 1) {
    *to = *from;
    return;
  }
  int64_t factor = 2;
  while (count % factor != 0) ++factor;
  const int64_t part = count / factor;
  for (int64_t i = 0; i < factor; ++i)
    transform_signal(from + i * stride, part, stride * factor, roots, to + i * part, scratch);
  for (int64_t k = 0; k < count; ++k) {
    scratch[k] = to[k % part];
    for (int64_t i = 1; i < factor; ++i)
      scratch[k] += to[i * part + k % part] * roots[i * k % count * stride];
  }
  std::copy_n(scratch, count, to);
}

void reference_fourier(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const FourierForm form(attributes);
  const int axis = signal_axis(optional_input(inputs, 2) ? to_integers(inputs[2])[0] : -2, inputs[0].rank());
  const Lanes from = lanes_of(inputs[0].shape(), axis, axis + 1),
              to = lanes_of(outputs[0].shape(), axis, axis + 1);
  const int64_t given_parts = inputs[0].shape().back(), parts = outputs[0].shape().back();
  const int64_t length = optional_input(inputs, 1) ? to_integers(inputs[1])[0]
                         : form.gives_reals()      ? to.length
                                                   : from.length;
  const int64_t used = std::min(from.length, form.gives_reals() ? length / 2 + 1 : length);
  const double turn = (form.inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  const double scale = form.inverse ? 1 / static_cast<double>(length) : 1;
  std::vector<Complex> roots(length), signal(length), spectrum(length), scratch(length);
  for (int64_t k = 0; k < length; ++k) roots[k] = std::polar(1.0, turn * static_cast<double>(k));

  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(outputs[0].size());
  const int64_t signals = to.inner / parts;
  for (int64_t lane = 0; lane < to.outer * signals; ++lane) {
    for (int64_t i = 0; i < used; ++i) {
      const double* element = &x[from.at(lane / signals, i, lane % signals * given_parts)];
      signal[i] = {element[0], given_parts == 2 ? element[1] : 0};
      if (form.gives_reals() && i > 0 && 2 * i < length) signal[length - i] = std::conj(signal[i]);
    }
    transform_signal(signal.data(), length, 1, roots, spectrum.data(), scratch.data());
    for (int64_t k = 0; k < to.length; ++k) {
      double* element = &y[to.at(lane / signals, k, lane % signals * parts)];
      element[0] = spectrum[k].real() * scale;
      if (parts == 2) element[1] = spectrum[k].imag() * scale;
    }
  }
  store(std::move(y), outputs[0]);
}

void import_fourier(Import& node) {
  if (node.opset() < 20)
    node.set_input(2, node.constant("axis", integer_tensor({}, {node.take_integer("axis", 1)})));
  node.keep();
}

void import_short_time_fourier(Import& node) {
  Expr signal = Expr::input(node, 0);
  // PyTorch leaves out a real signal's last axis.
  if (signal.rank() == 2) signal = signal.unsqueezed({2});
  require_rank(signal.value(), 3, 3);
  const Expr length = (node.has_input(3)   ? Expr::input(node, 3)
                       : node.has_input(2) ? Expr::input(node, 2).size(0)
                                           : signal.size(1))
                          .as_count();
  const Expr starts = length.matched(0).op(
      "Range", {signal.size(1).as_count() - length + 1, Expr::input(node, 1).as_count()});
  Expr frames = signal.gathered(starts.along(0, 2) + length.counting(), 1);
  if (node.has_input(2)) {
    require_rank(node.value(node.input(2)), 1, 1);
    frames = frames * Expr::input(node, 2).along(0, 2);
  }
  node.attributes.values.try_emplace("onesided", int64_t{1});
  node.finish("DFT", {frames.id()}, node.attributes);
}

}  // namespace

void define_fourier(Catalog& catalog) {
  catalog.push_back(
      with_late_form({{"DFT", 1, 3, QuantRole::kFloat, infer_fourier, reference_fourier, import_fourier},
                      "inverse onesided"},
                     {1, 2}, infer_late_fourier));
  catalog.push_back(spelled_out("STFT", 4, import_short_time_fourier));
}

}  // namespace octavo
