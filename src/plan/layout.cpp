// Walks the drafts in order and turns each into layers whose operands have places.
#include "base/text.h"
#include "ops/found_views.h"
#include "plan/bodies.h"
#include "plan/places.h"
#include "plan/reasons.h"
#include "plan/stages.h"
#include "plan/views.h"
#include "plan/windowing.h"

namespace octavo {
namespace {

// `place`, with the name and the scale of `like`.
Operand standing_for(Operand place, const Operand& like) {
  place.name = like.name;
  if (like.quantized || like.zero_point != 0) {
    place.scale = like.scale;
    place.inverse_scale = like.inverse_scale;
    place.zero_point = like.zero_point;
    place.quantized = like.quantized;
  }
  return place;
}

// A Row has one rank throughout, even if its node drops the axes that it reduces.
void keep_reduced_axes(Layer& layer) {
  const auto widen = [&](Operand& operand) {
    if (operand.shape.size() == layer.inputs[0].shape.size()) return;
    for (const int axis : layer.as<Row>()->axes) {
      operand.shape.insert(operand.shape.begin() + axis, 1);
      operand.strides.insert(operand.strides.begin() + axis, 0);
    }
  };
  std::ranges::for_each(layer.inputs, widen);
  std::ranges::for_each(layer.outputs, widen);
}

class Layout {
 public:
  Layout(const Graph& graph, Places& places, const BackendTraits& traits, Plan& plan)
      : graph_(graph), places_(places), traits_(traits), plan_(plan) {}

  void add(Draft& draft) {
    describe_nodes(graph_, draft);
    if (draft.layer.as<Alias>() != nullptr) return add_view(draft);
    Layer& layer = draft.layer;
    for (size_t i = 0; i < draft.reads.size(); ++i)
      if (draft.reads[i] != kNone) layer.inputs[i] = input(draft, i);
    const bool views = is_found_view(graph_, graph_.node(draft.nodes[0]));
    for (size_t i = 0; i < draft.writes.size(); ++i) {
      const Place place = views ? found_view(draft) : output(draft, draft.writes[i]);
      places_.set(draft.writes[i], place);
      layer.outputs[i] = standing_for(place.operand, layer.outputs[i]);
    }
    if (auto* map = std::get_if<Map>(&layer.main)) map->rearranges = joins_concat(draft);
    if (layer.as<Row>() != nullptr) {
      store_for_caller_too(draft);
      keep_reduced_axes(layer);
    }
    if (const std::optional<Windowing> windowing = windowing_of(draft)) windowing->fold(layer);
    emit(draft);
  }

  void finish_output(size_t index) {
    const Operand from = places_.of(graph_.outputs()[index]).operand, to = places_.output_port(index).operand;
    if (!same_place(from, to) && !stored_outputs_.contains(index))
      add_reformat(from, to,
                   fmt::format("gives the output {} in the caller's type and layout", quote(to.name)));
  }

 private:
  std::optional<Windowing> windowing_of(const Draft& draft) const {
    const auto* product = draft.layer.as<Product>();
    if (product != nullptr ? product->matrix : draft.layer.as<Pool>() == nullptr) return {};
    return Windowing(graph_, graph_.node(draft.nodes[0]));
  }

  void emit(Draft& draft) {
    settle_precision(graph_, draft);
    plan_.layers.push_back(std::move(draft.layer));
  }

  void add_reformat(const Operand& from, const Operand& to, std::string why) {
    Layer& layer = plan_.layers.emplace_back(
        Layer{.name = to.name + "/reformat", .why = std::move(why), .inputs = {from}, .outputs = {to}});
    layer.precision = precision_of_data(layer);
  }

  // An encoder's result is often both an output and what a product reads in FP16.
  void store_for_caller_too(Draft& draft) {
    Layer& layer = draft.layer;
    std::vector<int>& stored = std::get<Row>(layer.main).stored;
    for (size_t i = 0; i < draft.writes.size() && layer.outputs.size() < most_stores(Group::Kind::kRow);
         ++i) {
      if (!graph_.is_output(draft.writes[i]) || !is_float(layer.outputs[i].dtype)) continue;
      const size_t index = places_.output_index(draft.writes[i]);
      const Operand port = places_.output_port(index).operand;
      if (same_place(layer.outputs[i], port)) continue;
      layer.outputs.push_back(port);
      if (!stored.empty()) stored.push_back(stored[i]);
      stored_outputs_.insert(index);
    }
  }

  // A Q that writes into a Concat is that Concat's work on one of its parts.
  bool joins_concat(Draft& draft) const {
    const Node* reader = graph_.only_reader(draft.writes[0]);
    if (!draft.layer.steps.empty() || reader == nullptr || !reader->is("Concat") ||
        !draft.layer.inputs[0].quantized)
      return false;
    draft.layer.why =
        fmt::format("brings {} to the scale of {}", quote(draft.layer.inputs[0].name), reader->label());
    return true;
  }

  Operand input(const Draft& draft, size_t index) {
    const Layer& layer = draft.layer;
    Operand operand = standing_for(places_.of(draft.reads[index]).operand, layer.inputs[index]);
    if (steers(layer)) return input_for_bodies(layer, index, operand);
    const auto* product = layer.as<Product>();
    if (needs_image(draft, index)) {
      DType dtype = operand.dtype == DType::kFloat16 && !traits_.fp16 ? DType::kFloat32 : operand.dtype;
      if (product != nullptr && index == 0 && layer.precision != Precision::kInt8)
        dtype = stored_type(layer.precision);
      // Only a DQ that a draft saw may be read as codes; a view of one may have hidden it.
      if (index > 0 && !layer.inputs[index].quantized && is_8bit(dtype)) dtype = DType::kFloat32;
      const std::optional<Windowing> windowing = index == 0 ? windowing_of(draft) : std::nullopt;
      operand = windowing && windowing->copies() ? windowing->copy(operand, dtype, layer, places_, plan_)
                                                 : image(operand, dtype, layer);
      return windowing ? windowing->pool_planes(operand, layer, places_, plan_) : operand;
    }
    if (product != nullptr && index == 0)
      return is_8bit(operand.dtype) ? image(operand, DType::kFloat32, layer) : operand;
    if (index < draft.main_inputs) return main_input(draft, index, operand);
    const bool in_steps = layer.as<Map>() != nullptr ||
                          (draft.main_inputs > 0 &&
                           (product == nullptr || static_cast<int>(index) != product->zero_point_input));
    if (!in_steps) return operand;
    const Shape& shape = layer.outputs[0].shape;
    if (product == nullptr) return broadcast(operand, shape);
    // A product reads a vector over the channels as plain, dense floats or codes.
    const bool dense = std::ranges::all_of(broadcast(operand, shape).strides,
                                           [](const Dim& stride) { return stride == 0 || stride == 1; });
    if (dense && operand.quantized == layer.inputs[index].quantized) return broadcast(operand, shape);
    const DType dtype = layer.inputs[index].quantized ? operand.dtype : DType::kFloat32;
    return broadcast(converted(operand, dtype, row_major(operand.shape.size()), false, layer), shape);
  }

  Operand input_for_bodies(const Layer& layer, size_t index, const Operand& operand) {
    const std::optional<DType> dtype = type_for_bodies(layer, index);
    if (!dtype) return operand;
    const Storage::Kind kind = plan_.storages[operand.storage].kind;
    const bool on_device =
        traits_.host_memory || (kind != Storage::Kind::kConstant && kind != Storage::Kind::kBound);
    const Order order = row_major(operand.shape.size());
    const Shape dense = strides_for(operand.shape, order);
    bool fits = on_device && operand.dtype == *dtype && operand.offset == 0;
    for (size_t axis = 0; axis < dense.size(); ++axis)
      fits = fits && (operand.shape[axis] == 1 || operand.strides[axis] == dense[axis]);
    if (fits) return operand;
    const Operand copy = converted(operand, *dtype, order, false, layer);
    if (Layer& last = plan_.layers.back(); last.outputs[0].storage == copy.storage)
      last.why =
          fmt::format("{} takes {} dense, as {}", quote(layer.name), quote(operand.name), name_of(*dtype));
    return copy;
  }

  // Of a Row, an Attention, a MatMul or a Lookup.
  Operand main_input(const Draft& draft, size_t index, Operand operand) {
    const Layer& layer = draft.layer;
    Shape shape = layer.outputs[0].shape;
    if (layer.as<MatMul>() != nullptr) {
      std::copy(operand.shape.end() - 2, operand.shape.end(), shape.end() - 2);
      return broadcast(operand, shape);
    }
    if (layer.as<Lookup>() != nullptr && index > 0) {
      // An index that is out of bounds is reported under this name.
      const Storage& storage = plan_.storages[operand.storage];
      if (storage.kind == Storage::Kind::kInput) operand.name = plan_.inputs[storage.port].name;
      return spread_indices(graph_, draft, index, operand);
    }
    const auto* attention = layer.as<Attention>();
    if (attention == nullptr) return operand;
    if (static_cast<int>(index) == attention->mask) {
      if (operand.dtype != DType::kFloat32)
        operand = converted(operand, DType::kFloat32, row_major(4), false, layer);
      shape[3] = layer.inputs[1].shape[2];
      return broadcast(operand, shape);
    }
    const DType dtype = stored_type(layer.precision);
    const std::optional<Operand> rows = as_rows(operand, traits_.alignment);
    return rows && operand.dtype == dtype ? *rows : converted(operand, dtype, row_major(4), true, layer);
  }

  Operand image(const Operand& operand, DType dtype, const Layer& reader) {
    const Order order = image_order(reader);
    const std::optional<Operand> fitting = as_image(operand, order, traits_.alignment, !operand.external);
    return fitting && operand.dtype == dtype ? *fitting : converted(operand, dtype, order, true, reader);
  }

  // Readers that need the same conversion share it.
  Operand converted(const Operand& from, DType dtype, const Order& order, bool as_an_image,
                    const Layer& reader) {
    const auto finish = [&](const Operand& to) {
      Operand result = dtype == from.dtype ? standing_for(to, from) : to;
      result.name = from.name;
      return result;
    };
    std::vector<Conversion>& known = conversions_[from.storage];
    for (const Conversion& c : known) {
      const bool same_source = c.from.shape == from.shape && same_place(c.from, from) &&
                               c.from.scale == from.scale && c.from.zero_point == from.zero_point;
      if (same_source && c.to.dtype == dtype && c.order == order && c.image == as_an_image)
        return finish(c.to);
    }
    known.push_back(
        {from, places_.allocate(from.shape, dtype, order, as_an_image).operand, order, as_an_image});
    add_reformat(
        from, finish(known.back().to),
        fmt::format("{} needs {} as {} with its channels last{}", quote(reader.name), quote(from.name),
                    name_of(dtype),
                    traits_.alignment > 1 ? fmt::format(" and padded to {} bytes", traits_.alignment) : ""));
    return finish(known.back().to);
  }

  Place output(const Draft& draft, ValueId value) {
    const Layer& layer = draft.layer;
    std::optional<Place> place = places_.destination(value);
    const Shape& shape = graph_.value(value).shape;
    const bool storable = place && (traits_.fp16 || place->operand.dtype != DType::kFloat16);
    if (layer.as<Attention>() != nullptr) {
      if (const auto rows = storable ? as_rows(place->operand, traits_.alignment) : std::nullopt)
        return {*rows, place->owns_padding};
      // Heads lie side by side, as the product after them wants.
      return places_.allocate(shape, places_.type_of(value), {0, 2, 1, 3}, true);
    }
    if (layer.as<Product>() != nullptr || layer.as<Pool>() != nullptr) {
      if (const auto fitting =
              storable ? as_image(place->operand, image_order(layer), traits_.alignment, place->owns_padding)
                       : std::nullopt)
        return {*fitting, place->owns_padding};
      return places_.allocate(shape, places_.type_of(value), image_order(layer), true);
    }
    if (steers(layer)) {
      const DType dtype = graph_.value(value).dtype;
      if (place && graph_.is_output(value) && place->operand.dtype == dtype) return *place;
      return places_.allocate(shape, dtype, row_major(shape.size()), false);
    }
    if (layer.as<NodeCall>() != nullptr) {
      // The host writes whole spans of memory, so it cannot share one.
      const bool usable = place && (graph_.is_output(value) || !runs_on_host(layer));
      if (!usable &&
          has_found_size(layer, layer.outputs[std::ranges::find(draft.writes, value) - draft.writes.begin()]))
        return places_.allocate(shape, places_.type_of(value), row_major(shape.size()), false);
      return usable ? *place : places_.allocate_for(value, row_major(shape.size()));
    }
    return place ? *place : places_.allocate_for(value, natural_order(draft));
  }

  // The host only finds its sizes, and the data stays where it is.
  Place found_view(Draft& draft) {
    const Node& node = graph_.node(draft.nodes[0]);
    Operand& input = draft.layer.inputs[0];
    std::optional<Operand> view = view_forward(graph_, node, input);
    if (!view) {
      const Operand dense =
          places_.allocate(input.shape, input.dtype, row_major(input.shape.size()), false).operand;
      add_reformat(
          input, standing_for(dense, input),
          fmt::format("{} cannot read {} in another shape as it lies", node.label(), quote(input.name)));
      input = standing_for(dense, input);
      view = view_forward(graph_, node, input);
    }
    draft.layer.why = "it reads what decides its shape, and moves no data";
    return {view.value(), false};
  }

  // That of its first input that is as large as its result.
  Order natural_order(const Draft& draft) const {
    const Shape& shape = draft.layer.outputs[0].shape;
    const bool reordered = draft.main_inputs > 1 ||
                           (draft.main_inputs == 1 && draft.layer.inputs[0].shape.size() != shape.size());
    for (const ValueId read : draft.reads) {
      if (reordered || read == kNone ||
          (draft.layer.as<Map>() != nullptr && graph_.value(read).shape != shape))
        continue;
      const Operand input = places_.of(read).operand;
      return order_of(input.shape, input.strides);
    }
    return row_major(shape.size());
  }

  // A copy that does a view's work, where strides cannot.
  void add_copy(const Draft& view, const Operand& from, const Operand& to, bool rearranges, std::string why) {
    Layer copy{
        .name = view.layer.name, .nodes = view.layer.nodes, .why = std::move(why), .main = Map{rearranges}};
    copy.inputs = {standing_for(from, view.layer.outputs[0])};
    copy.inputs[0].name = from.name;
    copy.outputs = {standing_for(to, view.layer.outputs[0])};
    copy.precision = precision_of_data(copy);
    plan_.layers.push_back(std::move(copy));
  }

  Place concatenate(const Draft& draft, const Node& node, bool& copied_all) {
    Place whole = places_.reserve(node.output());
    const std::vector<Operand> parts = concat_parts(graph_, node, whole.operand);
    for (size_t i = 0; i < draft.reads.size(); ++i) {
      const Operand from = places_.of(draft.reads[i]).operand, &to = parts[i];
      if (same_place(from, to)) {
        copied_all = false;
      } else {
        add_copy(draft, from, to, true,
                 fmt::format("copies {}, which could not be written in place", quote(from.name)));
      }
    }
    return whole;
  }

  Place reshape_by_copy(const Draft& draft, const Node& node, const Operand& from) {
    const ValueId value = node.output();
    const Shape& shape = graph_.value(value).shape;
    std::optional<Place> place = places_.destination(value);
    const auto reachable = [&] { return place && view_backward(graph_, node, place->operand); };
    if (!reachable()) place = places_.allocate_for(value, row_major(shape.size()));
    if (!reachable()) place = places_.allocate(shape, places_.type_of(value), row_major(shape.size()), false);
    // After a Transpose, the model itself asks for the elements to move.
    add_copy(draft, from, *view_backward(graph_, node, place->operand),
             graph_.producer(node.input(0), "Transpose") != nullptr,
             "its input's layout cannot be read in the new shape");
    return *place;
  }

  void add_view(Draft& draft) {
    const Node& node = graph_.node(draft.nodes[0]);
    Place place = places_.of(draft.reads[0]);
    bool copied = true;
    if (node.is("Concat")) {
      place = concatenate(draft, node, copied);
    } else if (const auto viewed = view_forward(graph_, node, place.operand)) {
      place.operand = *viewed;
      copied = false;
    } else {
      place = reshape_by_copy(draft, node, place.operand);
    }
    places_.set(node.output(), place);
    if (copied) return;
    Layer& layer = draft.layer;
    for (size_t i = 0; i < draft.reads.size(); ++i)
      layer.inputs[i] = standing_for(places_.of(draft.reads[i]).operand, layer.inputs[i]);
    layer.outputs[0] = standing_for(place.operand, layer.outputs[0]);
    emit(draft);
  }

  struct Conversion {
    Operand from, to;
    Order order;
    bool image;
  };

  const Graph& graph_;
  Places& places_;
  const BackendTraits& traits_;
  Plan& plan_;
  std::map<int, std::vector<Conversion>> conversions_;  // By the source's storage.
  std::set<size_t> stored_outputs_;                     // Those that a layer stores beside its own result.
};

}  // namespace

void lay_out(const Graph& graph, std::vector<Draft> drafts, const std::vector<ValueId>& input_values,
             const std::vector<DType>& float_types, const Backend& backend, Plan& plan) {
  Places places(graph, drafts, input_values, float_types, backend.traits().alignment, plan);
  Layout layout(graph, places, backend.traits(), plan);
  for (Draft& draft : drafts) layout.add(draft);
  for (size_t i = 0; i < plan.outputs.size(); ++i) layout.finish_output(i);
}

}  // namespace octavo
