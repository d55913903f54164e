#include "plan/places.h"

#include "graph/found.h"
#include "plan/bound_tensors.h"
#include "plan/views.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

// A part of a Concat is written before the sizes of the other parts are found, and may be what decides them.
bool is_placed_in_time(const Value& value, const Operand& place, const Plan& plan) {
  std::set<std::string> known, needed;
  collect_found_names(value.shape, known);
  collect_found_names(place.strides, needed);
  collect_found_names({place.offset, plan.storages[place.storage].bytes}, needed);
  return std::ranges::includes(known, needed);
}

}  // namespace

Order image_order(const Layer& layer) {
  const size_t rank = layer.outputs[0].shape.size();
  return channel_axis(layer) == 1 ? channels_last(rank) : row_major(rank);
}

bool needs_image(const Draft& draft, size_t input) {
  const Layer& layer = draft.layer;
  const auto* product = layer.as<Product>();
  if (product == nullptr) return layer.as<Pool>() != nullptr;
  if (input == 0) return !product->packed;
  if (static_cast<int>(input) == product->zero_point_input) return false;
  // Grouping lets in only scalars, vectors over the channels and whole images.
  const Shape& shape = layer.inputs[input].shape;
  const size_t skipped = layer.outputs[0].shape.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && static_cast<int>(axis + skipped) != channel_axis(layer)) return true;
  return false;
}

Places::Places(const Graph& graph, const std::vector<Draft>& drafts, const std::vector<ValueId>& input_values,
               const std::vector<DType>& float_types, int alignment, Plan& plan)
    : graph_(graph),
      float_types_(float_types),
      alignment_(alignment),
      plan_(plan),
      is_view_(graph.node_count()) {
  const auto port_place = [&](Storage::Kind kind, size_t index, const Port& port) {
    const Operand operand{.name = port.name, .dtype = port.dtype, .shape = port.shape, .external = true};
    Place place =
        add_storage({.kind = kind, .port = static_cast<int>(index)}, operand, row_major(port.shape.size()));
    place.owns_padding = false;
    return place;
  };
  for (size_t i = 0; i < plan.inputs.size(); ++i)
    places_[input_values[i]] = port_place(Storage::Kind::kInput, i, plan.inputs[i]);
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    Port port = plan.outputs[i];
    // Its memory is the engine's own, and may hold rows of padding too.
    if (is_from_data(port.shape)) port.shape = graph.value(graph.outputs()[i]).shape;
    outputs_.push_back(port_place(Storage::Kind::kOutput, i, port));
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) output_indices_.emplace(graph.outputs()[i], i);
  gather_wishes(drafts);
}

void Places::add_wish(ValueId value, Wish wish) {
  const auto [known, added] = wishes_.emplace(stored_value(graph_, value), wish);
  if (!added && wish.image && !known->second.image) known->second = std::move(wish);
}

void Places::gather_wishes(const std::vector<Draft>& drafts) {
  for (const Draft& draft : drafts) {
    const Layer& layer = draft.layer;
    const Node& node = graph_.node(draft.nodes[0]);
    is_view_[draft.nodes[0]] = layer.as<Alias>() != nullptr;
    const auto before = written_in_.find(stored_value(graph_, draft.reads[0]));
    const bool inherits = before != written_in_.end() &&
                          before->second.size() == layer.outputs[0].shape.size() && !only_rearranges(node) &&
                          layer.as<NodeCall>() == nullptr && draft.main_inputs <= 1;
    for (const ValueId write : draft.writes) {
      if (layer.as<Product>() != nullptr || layer.as<Pool>() != nullptr) {
        written_in_[write] = image_order(layer);
      } else if (inherits) {
        written_in_[write] = before->second;
      }
    }
  }
  for (auto draft = drafts.rbegin(); draft != drafts.rend(); ++draft) {
    for (size_t i = 0; i < draft->reads.size(); ++i)
      if (needs_image(*draft, i)) add_wish(draft->reads[i], {image_order(draft->layer), true});
    for (size_t i = 0; draft->layer.as<Attention>() != nullptr && i < 3; ++i)
      add_wish(draft->reads[i], {row_major(4)});
    // A row's steps read along with it.
    const size_t rank = draft->layer.outputs[0].shape.size();
    const auto* row = draft->layer.as<Row>();
    const bool along_last =
        row != nullptr && !row->reduces() && row->axes.back() + 1 == static_cast<int>(rank);
    for (size_t i = 1; along_last && i < draft->reads.size(); ++i)
      add_wish(draft->reads[i], {row_major(draft->layer.inputs[i].shape.size())});
    if (draft->layer.as<Alias>() == nullptr) continue;
    const Node& node = graph_.node(draft->nodes[0]);
    const auto after = wishes_.find(node.output());
    if (after == wishes_.end() && !only_reshapes(node)) continue;
    // Any Reshape of a row-major tensor is free.
    const Wish wish =
        after != wishes_.end() ? after->second : Wish{row_major(graph_.value(node.output()).rank())};
    const std::optional<Order> order = order_backward(graph_, node, wish.order);
    if (!order || order->empty()) continue;
    const bool keeps_channels =
        !only_reshapes(node) ||
        (!wish.order.empty() && graph_.value(node.input(0)).shape[order->back()] ==
                                    graph_.value(node.output()).shape[wish.order.back()]);
    for (const ValueId read : draft->reads) add_wish(read, {*order, wish.image && keeps_channels});
  }
}

Place Places::add_storage(Storage storage, Operand operand, const Order& order, int64_t unit) {
  operand.strides = strides_for(operand.shape, order, unit);
  operand.storage = static_cast<int>(plan_.storages.size());
  Shape padded = operand.shape;
  if (!order.empty() && padded[order.back()].is_constant())
    padded[order.back()] = round_up(padded[order.back()].value(), unit);
  storage.bytes = product(padded) * static_cast<int64_t>(size_of(operand.dtype));
  plan_.storages.push_back(std::move(storage));
  return {std::move(operand)};
}

Place Places::of(ValueId value) {
  if (const auto rounding = dequantized_from(graph_, value)) {
    Place place = of(stored_value(graph_, value));
    set_rounding(place.operand, *rounding);
    return place;
  }
  if (const auto found = places_.find(value); found != places_.end()) return found->second;
  const Value& tensor = graph_.value(value);
  Storage storage{.kind = Storage::Kind::kBound};
  const DType dtype = tensor.dtype == DType::kFloat16 ? DType::kFloat32 : tensor.dtype;
  if (is_weight(graph_, value)) {
    storage = {.kind = Storage::Kind::kConstant, .constant = cast(weight_values(graph_, value), dtype)};
  } else {
    storage.compute = bound_computation(graph_, value, dtype);
  }
  return places_[value] =
             add_storage(storage, {tensor.name, dtype, tensor.shape}, row_major(tensor.shape.size()));
}

void Places::set(ValueId value, Place place) {
  place.operand.name = graph_.value(value).name;
  places_[value] = std::move(place);
}

DType Places::type_of(ValueId value) const {
  const DType dtype = graph_.value(value).dtype;
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 ? float_types_[value] : dtype;
}

Place Places::allocate(const Shape& shape, DType dtype, const Order& order, bool image) {
  const int64_t unit = image ? divide_up(alignment_, static_cast<int64_t>(size_of(dtype))) : 1;
  return add_storage({}, {.dtype = dtype, .shape = shape}, order, unit);
}

Place Places::allocate_for(ValueId value, const Order& otherwise) {
  const auto wish = wishes_.find(value);
  const bool wished = wish != wishes_.end();
  return allocate(graph_.value(value).shape, type_of(value), wished ? wish->second.order : otherwise,
                  wished && wish->second.image);
}

Place Places::part_of(const Node& concat, ValueId part, int depth) {
  if (!parts_.contains(concat.output())) {
    const Place whole = reserve(concat.output(), depth);
    const std::vector<Operand> parts = concat_parts(graph_, concat, whole.operand);
    for (size_t i = 0; i < parts.size(); ++i)
      parts_[concat.output()].emplace(concat.inputs[i],
                                      Place{parts[i], whole.owns_padding && i + 1 == parts.size()});
  }
  return parts_[concat.output()].at(part);
}

std::optional<Place> Places::wanted_at(ValueId value, int depth) {
  constexpr int kMostViews = 128;  // Spares the stack. Beyond, a tensor is copied to where it is wanted.
  if (graph_.is_output(value)) return outputs_[output_index(value)];
  for (const NodeId reader : graph_.value(value).readers) {
    const Node& node = graph_.node(reader);
    if (!is_view_[reader] || depth == kMostViews) continue;
    if (node.is("Concat")) return part_of(node, value, depth + 1);
    if (node.input(0) != value || node.is("Slice") || node.is("Expand")) continue;
    // An order alone cannot say that an image's pitch is padded, so such a view's result is placed first.
    const auto wish = wishes_.find(node.output());
    const bool first = only_reshapes(node) && wish != wishes_.end() && wish->second.image;
    std::optional<Place> place =
        first ? reserve(node.output(), depth + 1) : destination(node.output(), depth + 1);
    const std::optional<Operand> operand = place ? view_backward(graph_, node, place->operand) : std::nullopt;
    if (operand) return Place{*operand, place->owns_padding};
  }
  return {};
}

std::optional<Place> Places::destination(ValueId value, int depth) {
  std::optional<Place> place = wanted_at(value, depth);
  if (!place || !is_placed_in_time(graph_.value(value), place->operand, plan_)) return {};
  // The caller's type may be narrower than what other readers are owed.
  const bool retyped = place->operand.dtype != type_of(value);
  if (retyped && (!graph_.value(value).readers.empty() && graph_.only_reader(value) == nullptr)) return {};
  const auto wish = wishes_.find(value);
  const bool only_viewed = graph_.only_reader(value) != nullptr && is_view_[graph_.value(value).readers[0]];
  if (wish == wishes_.end() || !wish->second.image || only_viewed) return place;
  const bool sized = place->operand.shape[wish->second.order.back()].is_constant();
  return sized && as_image(place->operand, wish->second.order, alignment_, !place->operand.external)
             ? place
             : std::nullopt;
}

Place Places::reserve(ValueId value, int depth) {
  if (const auto found = reserved_.find(value); found != reserved_.end()) return found->second;
  std::optional<Place> place = destination(value, depth);
  const auto written = written_in_.find(value);
  if (!place && written != written_in_.end() && !wishes_.contains(value))
    place = allocate(graph_.value(value).shape, type_of(value), written->second, true);
  return reserved_[value] = place ? *place : allocate_for(value, row_major(graph_.value(value).rank()));
}

Place Places::output_port(size_t index) const { return outputs_[index]; }

}  // namespace octavo
