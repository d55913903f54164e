#include "onnx/tensor_list.h"

#include <numeric>

#include "onnx/captures.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

using ListRun = TensorList::Run;
using RunForm = ListRun::Form;

[[noreturn]] void refuse_ragged() {
  unsupported(
      "this use of a sequence whose tensors differ in shape and whose length is known only at run time");
}

ValueId concatenated(Import& builder, const std::vector<ValueId>& parts, int64_t axis) {
  if (parts.empty()) invalid("its sequence is empty");
  return parts.size() == 1 ? parts[0] : builder.step("Concat", parts, {{{"axis", axis}}});
}

ValueId count_of(Import& builder, const ListRun& run) {
  if (run.form == RunForm::kOne) return builder.integers("one", {1});
  if (run.form == RunForm::kStacked) return size_along(builder, run.value, 0);
  if (run.count == kNone) refuse_ragged();
  return run.count;
}

// `position` is a scalar. It may be negative only in a stack.
ValueId pick(Import& builder, const ListRun& run, ValueId position) {
  if (run.form == RunForm::kStacked) return builder.step("Gather", {run.value, position});
  if (run.size == kNone) refuse_ragged();
  const ValueId start = builder.step("Mul", {position, run.size});
  return slice_along(builder, run.value, run.axis, start, builder.step("Add", {start, run.size}));
}

// Right for a joined run only if its elements have one shape.
ValueId stack_of(Import& builder, const ListRun& run) {
  if (run.form == RunForm::kOne) return unsqueeze(builder, run.value, {0});
  if (run.form == RunForm::kStacked) return run.value;
  const ValueId count = count_of(builder, run),
                divisor = builder.step("Max", {count, builder.integers("one", {1})});
  const ValueId each = builder.step("Div", {size_along(builder, run.value, run.axis), divisor});
  const ValueId parted = reshape_to(builder, run.value,
                                    {sizes_of(builder, run.value, 0, run.axis), count, each,
                                     sizes_of(builder, run.value, run.axis + 1, kMaxExtent)});
  return move_axis(builder, parted, run.axis, 0);
}

ValueId join_of(Import& builder, const ListRun& run, int axis) {
  if (run.form == RunForm::kOne || (run.form == RunForm::kJoined && run.axis == axis)) return run.value;
  const ValueId parted = move_axis(builder, stack_of(builder, run), 0, axis);
  const ValueId length =
      builder.step("Mul", {size_along(builder, parted, axis), size_along(builder, parted, axis + 1)});
  return reshape_to(
      builder, parted,
      {sizes_of(builder, parted, 0, axis), length, sizes_of(builder, parted, axis + 2, kMaxExtent)});
}

}  // namespace

bool TensorList::is_one_by_one() const {
  return std::ranges::all_of(runs, [](const Run& run) { return run.form == RunForm::kOne; });
}

const TensorList& whole(const TensorList& list) {
  if (list.earlier != nullptr) throw NeedsWholeList(list.earlier);
  return list;  // NOLINT(bugprone-return-const-ref-from-parameter): the header rules out temporaries.
}

std::optional<TensorList> one_by_one(Import& builder, const TensorList& list) {
  TensorList result;
  for (const ListRun& run : whole(list).runs) {
    if (run.form == RunForm::kOne) {
      result.runs.push_back(run);
      continue;
    }
    if (run.form == RunForm::kJoined && run.size == kNone) return {};
    const Tensor known = known_tensor(builder.value(count_of(builder, run)));
    if (!known || to_integers(known)[0] > kMostListed - std::ssize(result.runs)) return {};
    for (int64_t i = 0, count = to_integers(known)[0]; i < count; ++i)
      result.runs.push_back({pick(builder, run, builder.constant("position", integer_tensor({}, {i})))});
  }
  return result;
}

ValueId length_of(Import& builder, const TensorList& list) {
  ValueId length =
      builder.integers("length", {std::ranges::count(whole(list).runs, RunForm::kOne, &ListRun::form)});
  for (const ListRun& run : list.runs)
    if (run.form != RunForm::kOne) length = builder.step("Add", {length, count_of(builder, run)});
  return length;
}

ValueId element_of(Import& builder, const TensorList& list, ValueId position) {
  const std::vector<ListRun>& runs = whole(list).runs;
  if (const Tensor known = known_tensor(builder.value(position))) {
    const int64_t index = to_integers(known)[0];
    const auto is_several = [](const ListRun& run) { return run.form != RunForm::kOne; };
    const auto leading = std::ranges::find_if(runs, is_several) - runs.begin();
    const auto trailing = std::find_if(runs.rbegin(), runs.rend(), is_several) - runs.rbegin();
    if (index >= -trailing && index < leading)
      return runs[index < 0 ? index + std::ssize(runs) : index].value;
    if (const Tensor length = known_tensor(builder.value(length_of(builder, list)))) {
      const int64_t count = to_integers(length)[0];
      if (index < -count || index >= count)
        invalid(fmt::format("there is no tensor {} among {}", index, count));
      if (runs.size() == 1)
        return pick(builder, runs[0],
                    builder.constant("position", integer_tensor({}, {index < 0 ? index + count : index})));
    }
    if (runs.size() == 1 && index >= 0) return pick(builder, runs[0], position);
    if (const auto listed = one_by_one(builder, list)) return element_of(builder, *listed, position);
  }
  if (runs.size() != 1 || runs[0].form != RunForm::kJoined)
    return builder.step("Gather", {stacked(builder, list), position});
  const ValueId count = as_scalar(builder, count_of(builder, runs[0]));
  const ValueId all = builder.step("Range", {builder.scalar(0, count), count, builder.scalar(1, count)});
  return pick(builder, runs[0], builder.step("Gather", {all, position}));
}

ValueId stacked(Import& builder, const TensorList& list) {
  if (std::ranges::count(whole(list).runs, RunForm::kJoined, &ListRun::form) > 0) refuse_ragged();
  return joined(builder, list, 0, /*new_axis=*/true);
}

ValueId joined(Import& builder, const TensorList& list, int64_t axis, bool new_axis) {
  std::vector<ValueId> parts;
  for (const ListRun& run : whole(list).runs) {
    const int rank = builder.value(run.value).rank() - (run.form == RunForm::kStacked ? 1 : 0);
    const int along = resolve_axis(axis, rank + (new_axis ? 1 : 0));
    parts.push_back(!new_axis                   ? join_of(builder, run, along)
                    : run.form == RunForm::kOne ? unsqueeze(builder, run.value, {along})
                                                : move_axis(builder, stack_of(builder, run), 0, along));
  }
  return concatenated(builder, parts, axis);
}

TensorList list_of_rows(ValueId stack) { return {{{stack, RunForm::kStacked}}}; }

ValueId empty_stack(Import& builder, const Graph& graph, const Value& like) {
  std::vector<ValueId> sizes{builder.integers("none", {0})};
  for (const Dim& size : std::span(like.shape).subspan(1)) {
    const auto [source, axis] = find_dimension(graph, size.symbol_name().value_or(""));
    if (!size.is_constant() && source == kNone)
      unsupported("a sequence that may be empty, and whose tensors have the size " + printable(size.text()));
    sizes.push_back(size.is_constant() ? builder.integers("size", {size.value()})
                                       : size_along(builder, source, axis));
  }
  return builder.step("ConstantOfShape", {concatenated(builder, sizes, 0)},
                      {{{"value", Tensor(like.dtype, {1})}}});
}

ValueId move_axis(Import& builder, ValueId tensor, int from, int to) {
  Extents order(builder.value(tensor).rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(builder, tensor, order);
}

ValueId slice_along(Import& builder, ValueId tensor, int axis, ValueId start, ValueId end) {
  return builder.step("Slice", {tensor, start, end, builder.integers("axes", {axis})});
}

ValueId as_scalar(Import& builder, ValueId tensor) {
  const Value value = builder.value(tensor);
  require_scalar(value);
  return value.rank() == 0 ? tensor : reshape_to(builder, tensor, {});
}

ValueId sizes_of(Import& builder, ValueId tensor, int64_t start, int64_t end) {
  return builder.step("Shape", {tensor}, {{{"start", start}, {"end", end}}});
}

}  // namespace octavo
