// The list of them, and those on sequences and optionals.
#include "onnx/resolved_operators.h"

#include "ops/catalog.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

using Runs = std::vector<TensorList::Run>;

ValueId position_in(NodeReader& reader, Import& builder, const FileNode& node, size_t input) {
  const ValueId given = reader.resolve(node.inputs[input]);
  if (builder.value(given).dtype != DType::kInt32) require_type(builder.value(given), DType::kInt64);
  return as_scalar(builder, builder.cast_to(given, DType::kInt64));
}

// The list's elements before `position`, and those from `skipped` places after it on.
std::pair<Runs, Runs> cut_list(Import& builder, const TensorList& list, ValueId position, int64_t skipped) {
  const Tensor known = known_tensor(builder.value(position));
  if (const auto listed = known ? one_by_one(builder, list) : std::nullopt) {
    const int64_t index = to_integers(known)[0], count = std::ssize(listed->runs);
    if (index < -count || index > count - skipped)
      invalid(fmt::format("there is no position {} among {} tensors", index, count));
    const auto cut = listed->runs.begin() + (index < 0 ? index + count : index);
    return {{listed->runs.begin(), cut}, {cut + skipped, listed->runs.end()}};
  }
  const ValueId stack = stacked(builder, list), length = size_along(builder, stack, 0);
  // A Slice would clamp a position that is out of bounds, where a Gather fails.
  const ValueId places = positions_along(builder, stack, 0);
  const ValueId allowed =
      skipped > 0 ? places : builder.step("Concat", {places, length, places}, {{{"axis", int64_t{0}}}});
  const ValueId cut = builder.step("Gather", {allowed, unsqueeze(builder, position, {0})});
  const ValueId rest = builder.step("Add", {cut, builder.integers("skipped", {skipped})});
  return {list_of_rows(slice_along(builder, stack, 0, builder.integers("start", {0}), cut)).runs,
          list_of_rows(slice_along(builder, stack, 0, rest, length)).runs};
}

Item construct_sequence(NodeReader& reader, Import& /*builder*/, const FileNode& node) {
  TensorList list;
  for (const std::string& name : node.inputs) list.runs.push_back({reader.resolve(name)});
  return list;
}

Item insert_in_sequence(NodeReader& reader, Import& builder, const FileNode& node) {
  TensorList list = list_in(reader.find(node.inputs[0]));
  Runs after;
  if (node.has_input(2))
    std::tie(list.runs, after) = cut_list(builder, list, position_in(reader, builder, node, 2), 0);
  list.runs.push_back({reader.resolve(node.inputs[1])});
  list.runs.insert(list.runs.end(), after.begin(), after.end());
  return list;
}

Item erase_from_sequence(NodeReader& reader, Import& builder, const FileNode& node) {
  const ValueId position = node.has_input(1) ? position_in(reader, builder, node, 1)
                                             : builder.constant("last", integer_tensor({}, {-1}));
  auto [before, after] = cut_list(builder, list_in(reader.find(node.inputs[0])), position, 1);
  before.insert(before.end(), after.begin(), after.end());
  return TensorList{before};
}

Item pick_from_sequence(NodeReader& reader, Import& builder, const FileNode& node) {
  return element_of(builder, list_in(reader.find(node.inputs[0])), position_in(reader, builder, node, 1));
}

Item measure_sequence(NodeReader& reader, Import& builder, const FileNode& node) {
  return as_scalar(builder, length_of(builder, list_in(reader.find(node.inputs[0]))));
}

Item concat_sequence(NodeReader& reader, Import& builder, const FileNode& node) {
  const Attributes attributes = reader.attributes_of(node);
  return joined(builder, list_in(reader.find(node.inputs[0])), attributes.integer("axis"),
                attributes.integer("new_axis", 0) != 0);
}

TensorList split_by_list(Import& builder, ValueId input, int axis, ValueId sizes) {
  const Value split = builder.value(sizes);
  const Dim length = builder.value(input).shape[axis];
  if (!split.shape[0].is_constant() || split.shape[0].value() > kMostListed)
    unsupported(fmt::format("splitting into {} tensors of listed sizes", printable(split.shape[0].text())));
  if (split.constant) {
    int64_t total = 0;
    for (const int64_t size : to_integers(split.constant))
      total += size < 0 ? kMaxExtent : std::min(size, kMaxExtent);
    if (length.is_constant() ? total != length.value() : total >= kMaxExtent)
      invalid("its parts do not add up to " + printable(length.text()));
  }
  TensorList list;
  ValueId start = builder.integers("start", {0});
  for (int64_t i = 0; i < split.shape[0].value(); ++i) {
    const ValueId end =
        builder.step("Add", {start, builder.step("Gather", {sizes, builder.integers("part", {i})})});
    list.runs.push_back({slice_along(builder, input, axis, start, end)});
    start = end;
  }
  return list;
}

// PyTorch's repeat_interleave splits a free axis by a list of as many ones.
bool holds_only_ones(const Graph& graph, ValueId sizes) {
  const Node* fill = graph.producer(sizes, "ConstantOfShape");
  return fill != nullptr && fill->attributes.has("value") && !is_float(graph.value(sizes).dtype) &&
         to_integers(fill->attributes.tensor("value")) == Extents{1};
}

// Its second input lists the sizes, or is the one size of all parts but the last.
Item split_to_sequence(NodeReader& reader, Import& builder, const FileNode& node) {
  const Attributes attributes = reader.attributes_of(node);
  const ValueId input = reader.resolve(node.inputs[0]);
  const int axis = resolve_axis(attributes.integer("axis", 0), builder.value(input).rank());
  ValueId size = kNone;
  if (node.has_input(1)) {
    const ValueId given = reader.resolve(node.inputs[1]);
    require_rank(builder.value(given), 0, 1);
    const Shape parts = builder.value(given).shape;
    if (parts.empty()) {
      size = unsqueeze(builder, position_in(reader, builder, node, 1), {0});
    } else if (parts[0] == builder.value(input).shape[axis] && holds_only_ones(reader.graph(), given)) {
      size = builder.integers("one", {1});
    } else {
      return split_by_list(builder, input, axis, builder.cast_to(given, DType::kInt64));
    }
  }
  const Tensor known = size == kNone ? integer_tensor({}, {1}) : known_tensor(builder.value(size));
  const int64_t each = known ? to_integers(known)[0] : kMaxExtent;
  if (each < 1 || each > kMaxExtent) invalid(fmt::format("its parts have the size {}", each));
  if (each == 1) {
    const ValueId rows = move_axis(builder, input, axis, 0);
    const bool squeezed = attributes.integer("keepdims", 1) == 0 && size == kNone;
    return list_of_rows(squeezed ? rows : unsqueeze(builder, rows, {axis + 1}));
  }
  const ValueId padding = builder.step("Sub", {size, builder.integers("one", {1})});
  const ValueId count =
      builder.step("Div", {builder.step("Add", {size_along(builder, input, axis), padding}), size});
  return TensorList{{{input, TensorList::Run::Form::kJoined, axis, count, size}}};
}

Item wrap_optional(NodeReader& reader, Import& /*builder*/, const FileNode& node) {
  return node.has_input(0) ? reader.find(node.inputs[0]) : EmptyOptional{};
}

Item test_optional(NodeReader& reader, Import& builder, const FileNode& node) {
  const bool filled = !std::holds_alternative<EmptyOptional>(wrap_optional(reader, builder, node));
  return builder.constant("filled", integer_tensor({}, {filled ? 1 : 0}, DType::kBool));
}

Item unwrap_optional(NodeReader& reader, Import& /*builder*/, const FileNode& node) {
  Item item = reader.find(node.inputs[0]);
  if (std::holds_alternative<EmptyOptional>(item)) invalid(quote(node.inputs[0]) + " is empty");
  return item;
}

void check_resolved_form(const FileNode& node) {
  if (std::ssize(node.inputs) > node.op->max_inputs)
    invalid(fmt::format("it has {} inputs, but takes at most {}", node.inputs.size(), node.op->max_inputs));
  for (int i = 0; i < node.op->min_inputs; ++i)
    if (!node.has_input(i)) invalid(fmt::format("input {} is missing", i));
  for (const auto& [name, attribute] : node.attributes) check_attribute(*node.op, name);
}

}  // namespace

bool add_resolved_operator(NodeReader& reader, const FileNode& node, const Body& body) {
  static const std::map<std::string_view, void (*)(NodeReader&, const FileNode&, const Body&)> kWithGraphs = {
      {"If", add_if},
      {"LinearAttention", add_linear_attention},
      {"Loop", add_loop},
      {"Scan", add_scan},
      {"SequenceMap", add_sequence_map}};
  static const std::map<std::string_view, Item (*)(NodeReader&, Import&, const FileNode&)> kOthers = {
      {"ConcatFromSequence", concat_sequence},
      {"Identity", wrap_optional},
      {"Optional", wrap_optional},
      {"OptionalGetElement", unwrap_optional},
      {"OptionalHasElement", test_optional},
      {"SequenceAt", pick_from_sequence},
      {"SequenceConstruct", construct_sequence},
      {"SequenceEmpty", construct_sequence},
      {"SequenceErase", erase_from_sequence},
      {"SequenceInsert", insert_in_sequence},
      {"SequenceLength", measure_sequence},
      {"SplitToSequence", split_to_sequence}};
  const std::string_view name = node.op->name;
  if (!kWithGraphs.contains(name) && !kOthers.contains(name)) return false;
  if (name == "Identity" &&
      (!node.has_input(0) || std::holds_alternative<ValueId>(reader.find(node.inputs[0]))))
    return false;
  check_resolved_form(node);
  if (kWithGraphs.contains(name)) {
    kWithGraphs.at(name)(reader, node, body);
    return true;
  }
  if (node.outputs.size() != 1) invalid("it must have one output");
  Import builder = reader.builder(node);
  reader.give(node, 0, kOthers.at(name)(reader, builder, node));
  return true;
}

ValueId tensor_in(const Item& item) {
  if (!std::holds_alternative<ValueId>(item))
    invalid("it has a sequence or an empty optional in place of a tensor");
  return std::get<ValueId>(item);
}

TensorList list_in(const Item& item) {
  if (!std::holds_alternative<TensorList>(item))
    invalid("it has a tensor or an empty optional in place of a sequence");
  return std::get<TensorList>(item);
}

}  // namespace octavo
