// Operators that are spelled out as arithmetic on positions: OneHot, EyeLike, Trilu, Hardmax,
// ReverseSequence, AffineGrid and CenterCropPad.
#include <numeric>

#include "ops/element_type.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

Expr element_of(const Expr& vector, int index) {
  return vector.gathered(vector.integers({index}).as_count(), 0);
}

void import_one_hot(Import& node) {
  const Expr indices = Expr::input(node, 0).to(DType::kInt64), depth = Expr::input(node, 1).as_count(),
             values = Expr::input(node, 2);
  if (values.value().shape != Shape{2}) invalid(describe(values.value()) + " must have two elements");
  const int rank = indices.rank() + 1, axis = resolve_axis(node.take_integer("axis", -1), rank);
  const Expr wanted = indices.unsqueezed({axis}), classes = depth.counting();
  const Expr hot =
      wanted.equals(classes.along(axis, rank)) | wanted.equals((classes - classes.size(0)).along(axis, rank));
  hot.choose(element_of(values, 1), element_of(values, 0)).finish();
}

void import_eye_like(Import& node) {
  const Expr x = Expr::input(node, 0);
  require_rank(x.value(), 2, 2);
  const DType dtype = dtype_from_onnx(node.take_integer("dtype", static_cast<int64_t>(x.dtype())));
  const Expr diagonal = x.positions(0).along(0, 2) + x.integers({node.take_integer("k", 0)});
  diagonal.equals(x.positions(1)).to(dtype).finish();
}

void import_trilu(Import& node) {
  const Expr x = Expr::input(node, 0);
  require_rank(x.value(), 2, kAnyNumber);
  Expr diagonal = x.positions(-2).along(0, 2);
  if (node.has_input(1)) {
    require_scalar(node.value(node.input(1)));
    diagonal = diagonal + Expr::input(node, 1);
  }
  const bool upper = node.take_integer("upper", 1) != 0;
  const Expr kept = x.positions(-1).op(upper ? "GreaterOrEqual" : "LessOrEqual", {diagonal});
  if (x.dtype() == DType::kBool) return node.finish("And", {kept.id(), x.id()}, node.attributes);
  node.finish("Where", {kept.id(), x.id(), x.matched(0).id()}, node.attributes);
}

Expr first_largest(const Expr& x, int axis) {
  const Expr best = x.op("ArgMax", {}, {{{"axis", int64_t{axis}}}});
  return best.equals(x.positions(axis).along(axis, x.rank())).to(x.dtype());
}

void import_hardmax(Import& node) {
  const Expr x = Expr::input(node, 0);
  require_float(x.value());
  const bool flattens = node.opset() < 13;
  const int axis = resolve_axis(node.take_integer("axis", flattens ? 1 : -1), x.rank());
  if (!flattens) return first_largest(x, axis).finish();
  const Expr rows = x.op("Flatten", {}, {{{"axis", int64_t{axis}}}});
  first_largest(rows, 1).reshaped_from(0, {x.op("Shape")}).finish();
}

void import_reverse_sequence(Import& node) {
  const Expr x = Expr::input(node, 0), given = Expr::input(node, 1);
  require_rank(x.value(), 2, kAnyNumber);
  require_rank(given.value(), 1, 1);
  const int64_t time = node.take_integer("time_axis", 0), batch = node.take_integer("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time) invalid("its time_axis and batch_axis must be 0 and 1");
  const int rank = x.rank(), axis = static_cast<int>(time);
  // Bounded, the lengths suit a kernel. One that is too long still gives an index that is out of bounds.
  const Expr lengths = given.op("Max", {0}).op("Min", {x.size(axis) + 1}).along(1 - axis, rank);
  const Expr steps = x.positions(axis).along(axis, rank);
  const Expr sources = (steps < lengths).choose(lengths - steps - 1, steps);
  x.op("GatherElements", {sources.op("Expand", {x.op("Shape")})}, {{{"axis", time}}}).finish();
}

// Sums, and no MatMul, which calibration would round to INT8.
void import_affine_grid(Import& node) {
  const Expr given = Expr::input(node, 0), size = Expr::input(node, 1);
  require_float(given.value());
  require_rank(given.value(), 3, 3);
  const int axes = size.value().shape == Shape{5} ? 3 : 2;
  if (size.value().shape != Shape{axes + 2}) invalid(describe(size.value()) + " must hold 4 or 5 sizes");
  const bool corners = node.take_integer("align_corners", 0) != 0;
  const Expr theta = given.widened()
                         .reshaped_from(1, {given.integers({axes, axes + 1})})
                         .unsqueezed(axes == 3 ? Extents{1, 2, 3} : Extents{1, 2});
  const auto column = [&](int index) { return theta.gathered(theta.integers({index}).as_count(), -1); };
  Expr grid = column(axes);
  for (int axis = 1; axis <= axes; ++axis) {
    const Expr count = element_of(size, axis + 1).as_count();
    const Expr twice = count.counting().to(theta.dtype()) * 2, length = count.to(theta.dtype());
    const Expr coordinates = (corners ? twice / (length - 1).op("Max", {1}) : (twice + 1) / length) - 1;
    grid = grid + coordinates.along(axis, axes + 2) * column(axes - axis);
  }
  grid.to(given.dtype()).finish();
}

// A negative pad crops.
void import_center_crop_pad(Import& node) {
  const Expr x = Expr::input(node, 0);
  Extents listed(x.rank());
  std::iota(listed.begin(), listed.end(), 0);
  const std::vector<int> axes = resolve_axes(node.attributes.integers("axes", listed), x.rank());
  node.attributes.values.erase("axes");
  const Expr which = x.integers({axes.begin(), axes.end()}), wanted = Expr::input(node, 1);
  if (wanted.value().shape != which.value().shape)
    invalid(describe(wanted.value()) + " must have a size for each axis");
  const Expr growth = wanted.to(DType::kInt64) - x.op("Shape").gathered(which, 0);
  const Expr before = growth.op("Max", {0}) / 2 - (-growth).op("Max", {0}) / 2;
  x.op("Pad", {before.op("Concat", {growth - before}, {{{"axis", int64_t{0}}}}), 0, which}).finish();
}

}  // namespace

void define_positional(Catalog& catalog) {
  catalog.insert(catalog.end(), {
                                    spelled_out("AffineGrid", 2, import_affine_grid),
                                    spelled_out("CenterCropPad", 2, import_center_crop_pad),
                                    spelled_out("EyeLike", 1, import_eye_like),
                                    spelled_out("Hardmax", 1, import_hardmax),
                                    spelled_out("OneHot", 3, import_one_hot),
                                    spelled_out("ReverseSequence", 2, import_reverse_sequence),
                                    spelled_out("Trilu", 2, import_trilu),
                                });
}

}  // namespace octavo
