// Loop, Scan and SequenceMap, each as a repetition.
#include "onnx/repetition.h"
#include "onnx/resolved_operators.h"
#include "onnx/schema.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

void give_all(NodeReader& reader, const FileNode& node, const std::vector<Item>& results) {
  if (node.outputs.size() > results.size())
    invalid(fmt::format("it has {} outputs, but gives only {}", node.outputs.size(), results.size()));
  for (size_t i = 0; i < node.outputs.size(); ++i) reader.give(node, i, results[i]);
}

// From a graph's outputs: the carried ones, and then the scanned ones.
Turn turn_from(std::span<const Item> outputs, size_t carried) {
  if (outputs.size() < carried)
    invalid(fmt::format("its body gives fewer than its {} carried values", carried));
  Turn turn{.carried = {outputs.begin(), outputs.begin() + static_cast<ptrdiff_t>(carried)}};
  for (const Item& item : outputs.subspan(carried)) turn.scanned.push_back(tensor_in(item));
  return turn;
}

// Some exporters make vectors of a turn's number and condition.
ValueId in_declared_rank(Import& builder, ValueId scalar, const Message& parameter) {
  const Message type = parameter.message(schema::value_info::kType).message(schema::type::kTensorType);
  const bool vector = type.message(schema::tensor_type::kShape).list(schema::shape::kDim).size() == 1;
  return vector ? unsqueeze(builder, scalar, {0}) : scalar;
}

ValueId reversed_along(Import& builder, ValueId tensor, int axis) {
  const ValueId back = builder.integers("back", {-1});
  return builder.step("Slice", {tensor, back, builder.integers("ends", {-kMaxExtent}),
                                builder.integers("axes", {axis}), back});
}

// A list of integers with an entry for each of `count` tensors, by default zeros.
Extents entries_for(const Attributes& attributes, const std::string& name, size_t count) {
  Extents entries = attributes.integers(name, Extents(count));
  if (entries.size() != count)
    invalid(fmt::format("its {} has {} entries for {} tensors", name, entries.size(), count));
  return entries;
}

// Scan as it is from opset 9 on. `inputs` are the states and then the tensors to scan.
std::vector<Item> scan(NodeReader& reader, const FileNode& node, const Body& body,
                       const Attributes& attributes, const std::vector<ValueId>& inputs, size_t states) {
  Import builder = reader.builder(node);
  std::vector<ValueId> sources(inputs.begin() + static_cast<ptrdiff_t>(states), inputs.end());
  const Extents axes = entries_for(attributes, "scan_input_axes", sources.size());
  const Extents backwards = entries_for(attributes, "scan_input_directions", sources.size());
  std::vector<Assumption> assumptions;
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i] = move_axis(builder, sources[i], resolve_axis(axes[i], builder.value(sources[i]).rank()), 0);
    if (backwards[i] != 0) sources[i] = reversed_along(builder, sources[i], 0);
    agree(builder.value(sources[0]).shape[0], builder.value(sources[i]).shape[0], assumptions,
          "its inputs to have one length");
  }
  // If free lengths differ, a Gather then fails on the shorter.
  ValueId length = size_along(builder, sources[0], 0);
  for (size_t i = 1; i < sources.size(); ++i)
    length = builder.step("Max", {length, size_along(builder, sources[i], 0)});

  const Message graph = node.graph("body");
  const auto read_turn = [&](NodeReader& inside, const std::string& prefix, ValueId number,
                             std::vector<Item> items) {
    for (const ValueId source : sources)
      items.emplace_back(inside.builder(node).step("Gather", {inside.reach(reader, source), number}));
    return turn_from(inside.add_graph(graph, body, prefix, items), states);
  };
  std::vector<Item> results =
      repeat(reader, {node,
                      as_scalar(builder, length),
                      kNone,
                      {inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states)},
                      read_turn});

  const Extents places = entries_for(attributes, "scan_output_axes", results.size() - states);
  const Extents prepended = entries_for(attributes, "scan_output_directions", places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    ValueId rows = tensor_in(results[states + i]);
    if (prepended[i] != 0) rows = reversed_along(builder, rows, 0);
    results[states + i] = move_axis(builder, rows, 0, resolve_axis(places[i], builder.value(rows).rank()));
  }
  return results;
}

// In opset 8 every tensor has a batch axis, which the body does not see, and each sample may have its own
// length.
std::vector<Item> scan_samples(NodeReader& reader, const FileNode& node, const Body& body,
                               const Attributes& attributes, const std::vector<ValueId>& inputs,
                               size_t states) {
  const ValueId lengths = node.has_input(0) ? reader.resolve(node.inputs[0]) : kNone;
  const Attributes directions{
      {{"scan_input_directions", entries_for(attributes, "directions", inputs.size() - states)}}};
  const auto read_turn = [&](NodeReader& inside, const std::string& prefix, ValueId number,
                             const std::vector<Item>&) {
    FileNode inner = node;
    inner.name = prefix + "sample";
    Import builder = inside.builder(node);
    const auto own = [&](ValueId batch) {
      return builder.step("Gather", {inside.reach(reader, batch), number});
    };
    std::vector<ValueId> sample(inputs.size());
    std::ranges::transform(inputs, sample.begin(), own);
    const ValueId longest = size_along(builder, sample[states], 0), zero = builder.integers("zero", {0});
    for (size_t i = states; lengths != kNone && i < sample.size(); ++i)
      sample[i] = slice_along(builder, sample[i], 0, zero, unsqueeze(builder, own(lengths), {0}));
    Turn turn = turn_from(scan(inside, inner, body, directions, sample, states), 0);
    for (size_t i = states; lengths != kNone && i < turn.scanned.size(); ++i) {
      const ValueId lacking = builder.step("Sub", {longest, size_along(builder, turn.scanned[i], 0)});
      const ValueId pads = builder.step("Concat", {zero, lacking}, {{{"axis", int64_t{0}}}});
      turn.scanned[i] = builder.step("Pad", {turn.scanned[i], pads, kNone, zero});
    }
    return turn;
  };
  Import builder = reader.builder(node);
  return repeat(reader,
                {node, as_scalar(builder, size_along(builder, inputs[states], 0)), kNone, {}, read_turn});
}

}  // namespace

void add_loop(NodeReader& reader, const FileNode& node, const Body& body) {
  const Message graph = node.graph("body");
  const std::vector<Message> parameters = parameters_of(graph);
  if (parameters.size() < 2 || output_names(graph).empty())
    invalid("its body lacks the turn's number or the condition");
  Repetition loop{.holder = node, .names_outputs = true};
  Import outside = reader.builder(node);
  if (node.has_input(0)) loop.trips = as_scalar(outside, reader.resolve(node.inputs[0]));
  if (node.has_input(1)) loop.condition = as_scalar(outside, reader.resolve(node.inputs[1]));
  for (size_t i = 2; i < node.inputs.size(); ++i) loop.initial.push_back(reader.find(node.inputs[i]));
  loop.read_turn = [&](NodeReader& inside, const std::string& prefix, ValueId number,
                       std::vector<Item> items) {
    // No turn begins unless its condition is true.
    Import builder = inside.builder(node);
    const ValueId condition = builder.constant("condition", integer_tensor({}, {1}, DType::kBool));
    items.insert(items.begin(), {in_declared_rank(builder, number, parameters[0]),
                                 in_declared_rank(builder, condition, parameters[1])});
    const std::vector<Item> outputs = inside.add_graph(graph, body, prefix, items);
    Turn turn = turn_from(std::span(outputs).subspan(1), loop.initial.size());
    turn.again = as_scalar(builder, tensor_in(outputs[0]));
    return turn;
  };
  give_all(reader, node, repeat(reader, loop));
}

void add_scan(NodeReader& reader, const FileNode& node, const Body& body) {
  const Attributes attributes = reader.attributes_of(node);
  const bool batched = body.opsets.contains("") && body.opsets.at("") < 9;
  std::vector<ValueId> inputs;
  for (size_t i = batched ? 1 : 0; i < node.inputs.size(); ++i)
    inputs.push_back(reader.resolve(node.inputs[i]));
  const int64_t scanned = attributes.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    invalid(fmt::format("it scans {} of its {} inputs", scanned, inputs.size()));
  give_all(reader, node,
           (batched ? scan_samples : scan)(reader, node, body, attributes, inputs, inputs.size() - scanned));
}

// Its inputs are sequences, of which each turn gets one element, and tensors that all turns get.
void add_sequence_map(NodeReader& reader, const FileNode& node, const Body& body) {
  Import builder = reader.builder(node);
  const ValueId length = length_of(builder, list_in(reader.find(node.inputs[0])));
  const std::optional<Shape> count = known_elements(builder.value(length));
  std::vector<Assumption> assumptions;
  for (const std::string& name : node.inputs) {
    const Item item = reader.find(name);
    const auto* list = std::get_if<TensorList>(&item);
    if (const auto own =
            list && count ? known_elements(builder.value(length_of(builder, *list))) : std::nullopt)
      agree(count->front(), own->front(), assumptions, "its sequences to have one length");
  }
  const Message graph = node.graph("body");
  const auto read_turn = [&](NodeReader& inside, const std::string& prefix, ValueId number,
                             std::vector<Item> lists) {
    Import picker = inside.builder(node);
    std::vector<Item> items;
    for (const std::string& name : node.inputs) {
      Item& item = items.emplace_back(inside.find(name));
      if (const auto* list = std::get_if<TensorList>(&item)) item = element_of(picker, *list, number);
    }
    const std::vector<Item> outputs = inside.add_graph(graph, body, prefix, items);
    for (size_t i = 0; i < lists.size(); ++i)
      std::get<TensorList>(lists[i]).runs.push_back({tensor_in(outputs[i])});
    return Turn{.carried = std::move(lists)};
  };
  const std::vector<Item> empty(output_names(graph).size(), TensorList{});
  give_all(reader, node, repeat(reader, {node, as_scalar(builder, length), kNone, empty, read_turn}));
}

}  // namespace octavo
