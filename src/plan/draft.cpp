// From groups to drafts. A DQ becomes its reader's load. A Q becomes a store of the layer before it, or,
// where there is no such layer, a layer of its own.
#include "plan/draft.h"

#include "base/text.h"
#include "ops/geometry.h"
#include "plan/node_kinds.h"
#include "plan/strides.h"
#include "plan/whole_numbers.h"
#include "plan/windowing.h"

namespace octavo {
namespace {

using Kind = Group::Kind;

Pool pool_of(const Graph& graph, const Node& node) {
  Pool pool{.average = node.is("AveragePool") || node.is("GlobalAveragePool"),
            .global = node.is("GlobalAveragePool") || node.is("GlobalMaxPool"),
            .count_padding = node.attributes.integer("count_include_pad", 0) != 0};
  pool.window = Windowing(graph, node).window();
  return pool;
}

bool has_steps(Kind kind) {
  return kind == Kind::kProduct || kind == Kind::kRow || kind == Kind::kMatMul || kind == Kind::kLookup ||
         kind == Kind::kMap;
}

class Drafter {
 public:
  explicit Drafter(const Drafting& drafting)
      : drafting_(drafting), graph_(drafting.graph), written_(graph_.value_count()) {}

  void add(const Group& group) {
    const Node& main = graph_.node(group.nodes[0]);
    if (written_[main.output()] || (main.is("Identity") && add_rounding_alone(main))) return;
    Draft draft{.nodes = group.nodes};
    draft.layer.why = group.why_host;
    if (group.kind == Kind::kView || group.kind == Kind::kHost) {
      for (const ValueId output : main.outputs) write(draft, output);
    } else {
      add_stores(draft, most_stores(group.kind));
    }
    if (group.kind == Kind::kRow) {
      for (size_t i = draft.writes.size(); i-- > 0;) store_rounded_floats(draft, i, most_stores(group.kind));
    } else if (has_steps(group.kind) && draft.writes.size() == 1) {
      store_rounded_floats(draft, 0, most_stores(group.kind));
    }
    if (has_steps(group.kind)) assume_small_integers(group);
    const std::vector<ValueId> inputs = data_inputs(graph_, main, group.kind);
    if (group.kind == Kind::kProduct) {
      draft_product(drafting_, draft);
      pack_input(draft);
    } else if (group.kind == Kind::kMap) {
      const auto tensor = std::ranges::find_if(inputs, [&](ValueId id) { return !graph_.constant(id); });
      const ValueId first = tensor == inputs.end() ? inputs[0] : *tensor;
      draft.read(graph_, first);
      draft_steps(graph_, draft.nodes, first, draft);
    } else if (group.kind == Kind::kRow) {
      draft_row(main, draft);
    } else if (group.kind == Kind::kAttention) {
      draft_attention(drafting_, draft);
    } else if (group.kind == Kind::kMatMul) {
      draft_matmul(graph_, draft);
      draft_steps(graph_, std::span(draft.nodes).subspan(1), main.output(), draft);
    } else if (group.kind == Kind::kLookup) {
      const ValueId first = draft_lookup(graph_, draft);
      draft_steps(graph_, std::span(draft.nodes).subspan(first == main.output() ? 1 : 2), first, draft);
    } else if (group.kind == Kind::kHost) {
      draft.layer.main = host_call(main, draft);
      ask_for_kernel(draft.layer);
    } else {
      draft_mover(group.kind, main, inputs, draft);
    }
    emit(std::move(draft));
  }

  std::vector<Draft> finish() {
    for (const ValueId output : graph_.outputs()) provide(output);
    return std::move(drafts_);
  }

 private:
  void write(Draft& draft, ValueId value) {
    const Value& tensor = graph_.value(value);
    Operand& operand = draft.layer.outputs.emplace_back(Operand{tensor.name, tensor.dtype, tensor.shape});
    draft.writes.push_back(value);
    written_[value] = true;
    if (const auto rounding = rounding_of(graph_, graph_.producer(value, "QuantizeLinear"))) {
      set_rounding(operand, *rounding);
      codes_.emplace(value, *rounding);
    }
  }

  void add_stores(Draft& draft, size_t most) {
    for (Stores& stores : stores_of(graph_, draft.nodes)) {
      const bool unrounded = stores.unrounded || stores.codes.size() > most;
      stores.codes.resize(std::min(stores.codes.size(), most - (unrounded ? 1 : 0)));
      for (const ValueId value : stores.codes) write(draft, value);
      if (unrounded) write(draft, stores.result);
    }
  }

  void assume_small_integers(const Group& group) {
    for (const NodeId id : group.nodes) {
      const Node& node = graph_.node(id);
      const bool on_integers = is_index_type(graph_.value(node.output()).dtype) ||
                               (!node.is("Cast") && is_index_type(graph_.value(node.input(0)).dtype));
      if (!on_integers || is_lookup(node)) continue;
      for (const Assumption& assumption : exact_in_float(graph_, node).value_or(std::vector<Assumption>{}))
        assume(drafting_.plan, node, assumption);
    }
  }

  void draft_row(const Node& node, Draft& draft) const {
    Row row = *row_of(graph_, node);
    draft.read_for_main(graph_, node.input(0));
    // An empty row gives an infinity, which is no truth value.
    std::vector<Step>& steps = draft.layer.steps;
    if (graph_.value(node.output()).dtype == DType::kBool) steps.push_back({.fn = Fn::kClip, .beta = 1});
    const std::map<ValueId, int> values =
        draft_steps(graph_, std::span(draft.nodes).subspan(1), node.output(), draft);
    for (const ValueId write : draft.writes) {
      const Node* quantizer = graph_.producer(write, "QuantizeLinear");
      row.stored.push_back(values.at(quantizer != nullptr ? quantizer->input(0) : write));
    }
    if (std::ranges::all_of(row.stored, [&](int value) { return value == static_cast<int>(steps.size()); }))
      row.stored.clear();
    draft.layer.main = std::move(row);
  }

  // See mark_rounded_floats(). The rounding becomes steps, and the codes, if they are wanted too, come out
  // the same from the rounded result.
  void store_rounded_floats(Draft& draft, size_t output, size_t most) {
    const ValueId codes = draft.writes[output];
    const auto rounding = rounding_of(graph_, graph_.producer(codes, "QuantizeLinear"));
    if (!rounding || !(rounding->scale > 0)) return;
    for (const NodeId dequantizer : graph_.value(codes).readers) {
      const ValueId real = graph_.node(dequantizer).output();
      const std::vector<NodeId>& readers = graph_.value(real).readers;
      const auto marker =
          std::ranges::find_if(readers, [&](NodeId id) { return graph_.node(id).is("Identity"); });
      if (dequantized_from(graph_, real) != rounding || marker == readers.end()) continue;
      if (graph_.only_reader(codes) != nullptr && graph_.only_reader(real) != nullptr) {
        draft.writes.erase(draft.writes.begin() + static_cast<ptrdiff_t>(output));
        draft.layer.outputs.erase(draft.layer.outputs.begin() + static_cast<ptrdiff_t>(output));
      }
      if (draft.writes.size() == most) return;
      draft.nodes.insert(draft.nodes.end(), {graph_.value(codes).producer, dequantizer, *marker});
      return write(draft, graph_.node(*marker).output());
    }
  }

  // The same, where no layer comes before the Q.
  bool add_rounding_alone(const Node& marker) {
    const ValueId codes = stored_value(graph_, marker.input(0));
    const Node* quantizer = graph_.producer(codes, "QuantizeLinear");
    if (codes == marker.input(0) || written_[codes] || !rounding_of(graph_, quantizer)) return false;
    Draft draft;
    draft.read(graph_, quantizer->input(0));
    write(draft, codes);
    store_rounded_floats(draft, 0, most_stores(Kind::kMap));
    draft_steps(graph_, draft.nodes, quantizer->input(0), draft);
    if (draft.nodes.empty()) draft.nodes = {graph_.value(codes).producer};
    emit(std::move(draft));
    return written_[marker.output()];
  }

  // Makes sure that some draft writes what `value` is read from.
  void provide(ValueId value) {
    value = stored_value(graph_, value);
    const Node* quantizer = graph_.producer(value, "QuantizeLinear");
    if (written_[value] || !rounding_of(graph_, quantizer)) return;
    Draft draft{.nodes = {graph_.value(value).producer}};
    draft.read(graph_, quantizer->input(0));
    write(draft, value);
    emit(std::move(draft));
  }

  void emit(Draft draft) {
    for (const ValueId value : draft.reads)
      if (value != kNone) provide(value);
    drafts_.push_back(std::move(draft));
  }

  // Lets the product's own kernel quantize and lay out an input that no layer writes.
  void pack_input(Draft& draft) {
    auto& product = std::get<Product>(draft.layer.main);
    ValueId source = draft.reads[0];
    if (!product.matrix &&
        (graph_.value(source).rank() != 4 || Windowing(graph_, graph_.node(draft.nodes[0])).copies()))
      return;
    if (draft.layer.precision == Precision::kInt8) {
      const ValueId codes = stored_value(graph_, source);
      const Node* quantizer = graph_.producer(codes, "QuantizeLinear");
      if (codes == source || written_[codes] || !rounding_of(graph_, quantizer)) return;
      if (graph_.only_reader(codes) == nullptr || graph_.only_reader(source) == nullptr) return;
      source = quantizer->input(0);
    }
    if (stored_value(graph_, source) != source || !drafting_.backend.packs_input(draft.layer)) return;
    if (draft.layer.precision != Precision::kInt8 && !comes_from_caller(source)) return;
    product.packed = draft.layer.inputs[0];
    if (draft.layer.precision != Precision::kInt8) product.packed->dtype = stored_type(draft.layer.precision);
    draft.layer.inputs[0] = operand_for(graph_, source);
    draft.reads[0] = source;
  }

  bool comes_from_caller(ValueId value) const {
    while (graph_.value(value).producer != kNone) {
      const Node& node = graph_.node(graph_.value(value).producer);
      const std::optional<NodeKind> kind = kind_of(graph_, node);
      if (!kind || kind->kind != Kind::kView || node.is("Concat")) return false;
      value = node.input(0);
    }
    return true;
  }

  NodeCall host_call(const Node& node, Draft& draft) const {
    NodeCall call{node};
    for (const ValueId input : node.inputs) {
      call.inputs.push_back(input == kNone ? kNone : draft.read(graph_, input));
      call.input_types.push_back(input == kNone ? DType::kFloat32 : graph_.value(input).dtype);
    }
    for (const ValueId output : node.outputs) call.output_types.push_back(graph_.value(output).dtype);
    if (is_matrix_product(node)) {
      const Shape& rows = graph_.value(node.input(0)).shape;
      call.depth = node.attributes.integer("transA", 0) != 0 ? rows.front() : rows.back();
    } else if (node.op->role == QuantRole::kProduct) {
      const Shape& weights = graph_.value(node.input(1)).shape;
      call.depth = product({weights.begin() + 1, weights.end()});
    }
    return call;
  }

  // Strides and float types are not chosen yet, so a back end answers by the node, its types and its shapes.
  // No kernel finds a size.
  void ask_for_kernel(Layer& layer) const {
    auto& call = std::get<NodeCall>(layer.main);
    if (!call.node.found.empty() || call.node.late) return;
    const Candidates listed = drafting_.backend.candidates(layer, drafting_.plan.typical);
    call.has_kernel = !listed.tactics.empty();
    if (call.has_kernel || !listed.why_none.empty()) layer.why = listed.why_none;
  }

  // Views, pools and resampling, which may work on bare codes. Those are then shown with their scale.
  void draft_mover(Kind kind, const Node& node, const std::vector<ValueId>& inputs, Draft& draft) {
    for (const ValueId input : inputs) {
      draft.layer.inputs.push_back(operand_for(graph_, input));
      draft.reads.push_back(input);
      provide(input);
    }
    const auto known = codes_.find(inputs[0]);
    const std::optional<Rounding> rounding =
        known != codes_.end() && known->second.scale > 0 ? std::optional(known->second) : std::nullopt;
    if (rounding) {
      for (Operand& operand : draft.layer.inputs) set_rounding(operand, *rounding);
      set_rounding(draft.layer.outputs[0], *rounding);
      codes_.emplace(draft.writes[0], *rounding);
    }
    if (kind == Kind::kView) draft.layer.main = Alias{};
    if (kind == Kind::kPool) draft.layer.main = pool_of(graph_, node);
    if (kind != Kind::kResample) return;
    Resample resample = resample_of(node, draft);
    if (rounding)
      resample.fill = dequantize(static_cast<int>(resample.fill), rounding->scale, rounding->zero_point);
    draft.layer.main = std::move(resample);
  }

  Resample resample_of(const Node& node, Draft& draft) const {
    const Resampling resampling = *resampling_of(graph_, node);
    Resample resample{.fill = resampling.fill};
    for (const Resampling::Axis& axis : resampling.axes) {
      const Dim from = graph_.value(node.input(0)).shape[axis.axis],
                to = graph_.value(node.output()).shape[axis.axis];
      const auto add_table = [&](DType dtype) {
        const Shape shape{to, axis.taps};
        const auto compute = [axis, from, to, dtype](const Bindings& bindings) {
          const AxisTable table = axis.table(from.evaluate(bindings), to.evaluate(bindings));
          const Extents extents{to.evaluate(bindings), axis.taps};
          if (dtype == DType::kFloat32) return float_tensor(extents, table.weights);
          return integer_tensor(extents, {table.positions.begin(), table.positions.end()}, dtype);
        };
        std::vector<Storage>& storages = drafting_.plan.storages;
        draft.layer.inputs.push_back(
            {.name = fmt::format("{}/{}_{}", node.name, dtype == DType::kFloat32 ? "weights" : "positions",
                                 axis.axis),
             .dtype = dtype,
             .shape = shape,
             .strides = strides_for(shape, row_major(2)),
             .storage = static_cast<int>(storages.size())});
        storages.push_back({.kind = Storage::Kind::kBound, .bytes = product(shape) * 4, .compute = compute});
        draft.reads.push_back(kNone);
        return static_cast<int>(draft.reads.size()) - 1;
      };
      resample.axes.push_back({axis.axis, axis.taps, add_table(DType::kInt32),
                               axis.taps > 1 ? add_table(DType::kFloat32) : kNone});
    }
    return resample;
  }

  const Drafting& drafting_;
  const Graph& graph_;
  std::vector<bool> written_;
  std::map<ValueId, Rounding> codes_;
  std::vector<Draft> drafts_;
};

}  // namespace

int Draft::read(const Graph& graph, ValueId value) {
  const auto found = std::find(reads.begin() + static_cast<ptrdiff_t>(main_inputs), reads.end(), value);
  if (found != reads.end()) return static_cast<int>(found - reads.begin());
  reads.push_back(value);
  layer.inputs.push_back(operand_for(graph, value));
  return static_cast<int>(reads.size()) - 1;
}

int Draft::read_for_main(const Graph& graph, ValueId value) {
  const int input = read(graph, value);
  ++main_inputs;
  return input;
}

ValueId stored_value(const Graph& graph, ValueId value) {
  return dequantized_from(graph, value) ? graph.node(graph.value(value).producer).input(0) : value;
}

void set_rounding(Operand& operand, const Rounding& rounding) {
  operand.dtype = rounding.dtype;
  operand.scale = rounding.scale;
  // ONNX leaves a scale of 0 open. Every code then means 0, so the zero point is as good as any.
  operand.inverse_scale = rounding.scale == 0 ? 0 : 1 / rounding.scale;
  operand.zero_point = rounding.zero_point;
  operand.quantized = true;
}

Operand operand_for(const Graph& graph, ValueId value) {
  const Value& stored = graph.value(stored_value(graph, value));
  Operand operand{stored.name, stored.dtype, stored.shape};
  if (const auto rounding = dequantized_from(graph, value)) set_rounding(operand, *rounding);
  return operand;
}

std::vector<Draft> draft_layers(const Graph& graph, const Backend& backend, const PlanOptions& options,
                                Plan& plan, const Observer& observer) {
  const Drafting drafting{graph, backend, options, plan, has_quantized_nodes(graph)};
  Drafter drafter(drafting);
  for (const Group& group : group_nodes(graph, observer)) drafter.add(group);
  return drafter.finish();
}

}  // namespace octavo
