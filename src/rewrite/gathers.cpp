// A Gather whose indices only count positions takes a Slice, which moves no data: a class token, one of Q, K
// and V, position embeddings, and the padding mask as PyTorch indexes it.
#include "ops/rules.h"
#include "rewrite/positions.h"
#include "rewrite/rules.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

// `picks` index the axes of `table` from `first_axis` on, and each has the shape `indices`.
std::optional<Patch> slice_table(const Site& site, ShapedPatch& patch, Shaped table, int first_axis,
                                 const std::vector<Positions>& picks, const Shape& indices) {
  Shape picked(indices.size(), 1), starts, ends;
  Extents axes, steps;
  int last_varying = kNone;
  bool within_bounds = true;
  for (int i = 0; i < std::ssize(picks); ++i) {
    const std::vector<int> varying = picks[i].varying_axes();
    if (varying.size() > 1 || (!varying.empty() && varying[0] <= last_varying)) return {};
    const Dim step = varying.empty() ? 1 : picks[i].steps[varying[0]];
    const Dim count = varying.empty() ? 1 : indices[varying[0]];
    if (!varying.empty()) picked[last_varying = varying[0]] = count;
    Dim& length = table.shape[first_axis + i];
    const Dim start =
        count == 1 && (-1 - picks[i].first).never_negative() ? picks[i].first + length : picks[i].first;
    if (!step.is_constant() || step.value() < 1 || !start.never_negative()) return {};
    if (step != 1 && !count.is_constant()) return {};
    const Dim end = start + (count - 1) * step + 1, room = length - end;
    if (!room.never_negative() && (count == 1 || step != 1 || room.is_constant())) return {};
    within_bounds = within_bounds && room.never_negative();
    if (start == 0 && count == length) continue;
    starts.push_back(start);
    ends.push_back(end);
    axes.push_back(first_axis + i);
    steps.push_back(step.value());
    length = count;
  }
  if (!axes.empty()) {
    Node slice = part_of(
        site.node, "Slice",
        {table.id, patch.sizes(starts), patch.sizes(ends), patch.integers(axes), patch.integers(steps)});
    slice.name = site.node.name;
    table.id = patch.add_node(slice);
  }
  picked.insert(picked.begin(), table.shape.begin(), table.shape.begin() + first_axis);
  picked.insert(picked.end(), table.shape.begin() + first_axis + std::ssize(picks), table.shape.end());
  const Shaped rows = patch.reshape(table, picked);
  // A Slice stops short where a Gather fails. An Expand to the full size brings that check back.
  const Shape& shape = site.output().shape;
  const ValueId result =
      within_bounds ? patch.expand(rows, shape).id : patch.add("Expand", {rows.id, patch.sizes(shape)});
  return patch.replacing(site.node.output(), result);
}

std::optional<Patch> gather_along_axis(const Site& site, ShapedPatch& patch) {
  const std::optional<Positions> positions = positions_of(site.graph, site.node.input(1));
  if (!positions) return {};
  const int axis = resolve_axis(site.node.attributes.integer("axis", 0), site.input(0).rank());
  const Shaped table = shaped(site.graph, site.node.input(0));
  const std::vector<int> varying = positions->varying_axes();
  if (varying.size() != 2) return slice_table(site, patch, table, axis, {*positions}, site.input(1).shape);

  // row * width + column, into a matrix that was flattened. With every row taken, columns beyond the width
  // would run off the table's end.
  const Dim width = positions->steps[varying[0]];
  const std::optional<Dim> rows = exact_div(table.shape[axis], width);
  if (!rows || !width.never_negative() || (rows->is_constant() && *rows != site.input(1).shape[varying[0]]))
    return {};
  Positions row{0, Shape(positions->steps.size())}, column = *positions;
  row.steps[varying[0]] = 1;
  column.steps[varying[0]] = 0;
  Shape matrix = table.shape;
  matrix[axis] = width;
  matrix.insert(matrix.begin() + axis, *rows);
  return slice_table(site, patch, patch.reshape(table, matrix), axis, {row, column}, site.input(1).shape);
}

std::optional<Patch> gather_by_tuples(const Site& site, ShapedPatch& patch) {
  if (site.node.attributes.integer("batch_dims", 0) != 0) return {};
  Shape indices = site.input(1).shape;
  std::vector<Positions> picks;
  for (int64_t place = 0; place < indices.back().value(); ++place) {
    std::optional<Positions> positions = positions_of(site.graph, site.node.input(1), place);
    if (!positions) return {};
    picks.push_back(std::move(*positions));
  }
  indices.pop_back();
  return slice_table(site, patch, shaped(site.graph, site.node.input(0)), 0, picks, indices);
}

}  // namespace

std::optional<Patch> gather_as_view(const Site& site) {
  if (!is_any(site.node, {"Gather", "GatherND"}) || site.output().symbolic) return {};
  ShapedPatch patch(site.graph, site.node.name);
  patch.offer_inputs_of(site.node);
  return site.node.is("Gather") ? gather_along_axis(site, patch) : gather_by_tuples(site, patch);
}

}  // namespace octavo
