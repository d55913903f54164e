// Reads a turn as the body of a Loop, again and again until it has found how to carry each value.
#include <limits>

#include "onnx/carried_shapes.h"
#include "onnx/repetition.h"
#include "onnx/resolved_operators.h"
#include "ops/control_flow.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

// One of the file's carried values, and the tensors that stand for it.
struct Carrier {
  // A list tries these in their order.
  enum class Way {
    kAsItIs,
    kScanned,   // The body only appends tensors of one shape, which are scanned.
    kPiled,     // It appends more in some turns than in others, so they are flattened and concatenated.
    kOneByOne,  // It keeps its length.
    kStacked,
  };
  Item initial;
  Way way = Way::kAsItIs;
  std::vector<ValueId> starts;  // The outer values that are carried.
  // What the last reading appended in each turn: the form of its run, with no value, and how many elements.
  std::optional<TensorList::Run> appended;
  int64_t elements = 0;
};

class LoopReader {
 public:
  LoopReader(NodeReader& outer, const Repetition& repetition)
      : outer_(outer), repetition_(repetition), holder_(repetition.holder), builder_(outer.builder(holder_)) {
    for (const Item& item : repetition.initial) {
      Carrier& carrier = carriers_.emplace_back(Carrier{item});
      if (const auto* tensor = std::get_if<ValueId>(&item)) carrier.starts = {*tensor};
      if (std::holds_alternative<TensorList>(item)) carrier.way = Way::kScanned;
    }
  }

  std::vector<Item> read() {
    while (true) {
      BodyReader body(outer_, holder_);
      try {
        if (const auto results = read_body(body.reader)) return *results;
      } catch (const NeedsWholeList& need) {
        const auto carrier =
            std::ranges::find_if(carriers_, [&](const Carrier& c) { return &c == need.earlier; });
        if (carrier == carriers_.end()) throw;
        carry_whole(*carrier);
      }
    }
  }

 private:
  using Way = Carrier::Way;
  using Form = TensorList::Run::Form;

  struct Results {
    std::vector<ValueId> carried, scanned;
  };

  void change_way(Carrier& carrier, Way way, std::vector<ValueId> starts) {
    carrier.way = way;
    carrier.starts = std::move(starts);
    shapes_.reset();
  }

  void carry_whole(Carrier& carrier) {
    const TensorList list = list_in(carrier.initial);
    if (!whole(list).is_one_by_one()) return change_way(carrier, Way::kStacked, {stacked(builder_, list)});
    change_way(carrier, Way::kOneByOne, {});
    for (const TensorList::Run& run : list.runs) carrier.starts.push_back(run.value);
  }

  static Item item_for(const Carrier& carrier, std::span<const ValueId> tensors) {
    if (carrier.way == Way::kAsItIs) return tensors.empty() ? carrier.initial : tensors[0];
    if (carrier.way == Way::kStacked) return list_of_rows(tensors[0]);
    if (carrier.way != Way::kOneByOne) return TensorList{.earlier = &carrier};
    TensorList list;
    for (const ValueId tensor : tensors) list.runs.push_back({tensor});
    return list;
  }

  // Empty if the body has to be read again.
  std::optional<std::vector<Item>> read_body(NodeReader& inside) {
    Graph& body = inside.graph();
    std::vector<ValueId> starts, inputs;
    std::vector<Shape> shapes;
    for (const Carrier& carrier : carriers_)
      starts.insert(starts.end(), carrier.starts.begin(), carrier.starts.end());
    for (const ValueId start : starts) shapes.push_back(outer_.graph().value(start).shape);
    if (!shapes_) shapes_.emplace(holder_.name, shapes);

    const ValueId number = body.add_input(holder_.name + "/turn", DType::kInt64, {});
    body.add_input(holder_.name + "/condition", DType::kBool, {});
    for (size_t i = 0; i < starts.size(); ++i)
      inputs.push_back(body.add_input(fmt::format("{}/carried{}", holder_.name, i),
                                      outer_.graph().value(starts[i]).dtype, (*shapes_)[i]));
    inside.captures().define_dimensions();
    std::vector<Item> items;
    std::vector<std::span<const ValueId>> held;
    std::span<const ValueId> rest = inputs;
    for (const Carrier& carrier : carriers_) {
      items.push_back(item_for(carrier, held.emplace_back(rest.first(carrier.starts.size()))));
      rest = rest.subspan(carrier.starts.size());
    }

    const Turn turn = repetition_.read_turn(inside, holder_.name + "/", number, items);
    Results results{.scanned = turn.scanned};
    for (size_t i = 0; i < carriers_.size(); ++i)
      if (!hand_on(inside, carriers_[i], held[i], turn.carried[i], results)) return {};
    for (size_t i = 0; i < starts.size(); ++i) {
      const Value &before = body.value(inputs[i]), &after = body.value(results.carried[i]);
      require_type(after, before.dtype);
      if (after.rank() != before.rank()) {
        refuse(fmt::format("it carries {}, which one turn makes {}, but a tensor's number of axes must be "
                           "known before it runs",
                           describe(outer_.graph().value(starts[i])), describe(after)),
               "give the initial value as many axes as the later ones");
      }
      shapes[i] = after.shape;
    }
    if (shapes_->widen(shapes)) return {};
    return add_loop_node(inside, starts, turn, results);
  }

  // Adds what a turn made of the carrier's value to the body's results. False if it needs another way.
  bool hand_on(NodeReader& inside, Carrier& carrier, std::span<const ValueId> held, const Item& item,
               Results& results) {
    if (item.index() != carrier.initial.index())
      unsupported("a carried value that is empty, or a sequence, in only some turns");
    if (carrier.way == Way::kAsItIs) {
      if (!held.empty()) results.carried.push_back(tensor_in(item));
      return true;
    }
    Import builder = inside.builder(holder_);
    const TensorList list = list_in(item);
    if (carrier.way == Way::kScanned || carrier.way == Way::kPiled) {
      if (list.earlier != &carrier) throw NeedsWholeList(&carrier);
      carrier.appended.reset();
      if (list.runs.empty() && carrier.way == Way::kPiled) throw NeedsWholeList(&carrier);
      return list.runs.empty() || hand_on_appended(inside, carrier, held, {list.runs}, results);
    }
    if (carrier.way == Way::kStacked) {
      results.carried.push_back(stacked(builder, list));
      return true;
    }
    if (whole(list).is_one_by_one() && list.runs.size() == held.size()) {
      for (const TensorList::Run& run : list.runs) results.carried.push_back(run.value);
      return true;
    }
    change_way(carrier, Way::kStacked,
               {held.empty() ? empty_stack(builder_, outer_.graph(), builder.value(stacked(builder, list)))
                             : stacked(builder_, list_in(carrier.initial))});
    return false;
  }

  bool varies(const Dim& size) const {
    std::set<std::string> names;
    size.collect_symbols(names);
    return std::ranges::any_of(
        names, [&](const auto& name) { return find_dimension(outer_.graph(), name).first == kNone; });
  }

  // The one axis along which the tensors may differ from turn to turn, or kNone.
  int ragged_axis(const Graph& body, const TensorList& tail) const {
    std::set<int> axes;
    for (const TensorList::Run& run : tail.runs) {
      if (run.form == Form::kJoined) return run.axis;
      const Shape& shape = body.value(run.value).shape;
      const int first = run.form == Form::kStacked ? 1 : 0;
      for (int axis = first; axis < std::ssize(shape); ++axis)
        if (varies(shape[axis])) axes.insert(axis - first);
    }
    return axes.size() == 1 ? *axes.begin() : kNone;
  }

  bool hand_on_appended(NodeReader& inside, Carrier& carrier, std::span<const ValueId> held,
                        const TensorList& tail, Results& results) {
    Import builder = inside.builder(holder_);
    const int axis = ragged_axis(inside.graph(), tail);
    const ValueId rows =
        axis == kNone ? stacked(builder, tail) : move_axis(builder, joined(builder, tail, axis), axis, 0);
    const Value value = builder.value(rows);
    carrier.appended =
        axis == kNone ? TensorList::Run{kNone, Form::kStacked} : TensorList::Run{kNone, Form::kJoined, axis};
    carrier.elements = tail.is_one_by_one() ? std::ssize(tail.runs) : 0;
    if (carrier.way == Way::kScanned && axis == kNone && !varies(value.shape[0])) {
      results.scanned.push_back(rows);
      return true;
    }
    if (carrier.way == Way::kScanned) {
      change_way(carrier, Way::kPiled, {builder_.constant("pile", Tensor(value.dtype, {0}))});
      return false;
    }
    const ValueId flat = reshape_to(builder, rows, {builder.integers("flat", {-1})}),
                  zero = builder.integers("zero", {0});
    results.carried.push_back(builder.step("Concat", {held[0], flat}, {{{"axis", int64_t{0}}}}));
    // No elements, but the shape that the pile is given back.
    results.scanned.push_back(slice_along(builder, rows, 0, zero, zero));
    return true;
  }

  TensorList::Run appended_run(const Carrier& carrier, std::span<const ValueId> held, ValueId scanned) {
    TensorList::Run run = *carrier.appended;
    if (carrier.way == Way::kScanned) {
      run.value = joined(builder_, list_of_rows(scanned), 0);
      return run;
    }
    const ValueId rows = reshape_to(
        builder_, held[0], {builder_.integers("rows", {-1}), sizes_of(builder_, scanned, 2, kMaxExtent)});
    run.value = move_axis(builder_, rows, 0, run.axis);
    if (carrier.elements > 0)
      run.count = builder_.step(
          "Mul", {size_along(builder_, scanned, 0), builder_.integers("elements", {carrier.elements})});
    return run;
  }

  std::vector<Item> add_loop_node(NodeReader& inside, const std::vector<ValueId>& starts, const Turn& turn,
                                  const Results& results) {
    const Tensor always = integer_tensor({}, {1}, DType::kBool),
                 endless = integer_tensor({}, {std::numeric_limits<int64_t>::max()});
    std::vector<ValueId> given{turn.again != kNone ? turn.again
                                                   : inside.builder(holder_).constant("again", always)};
    for (const auto* part : {&results.carried, &results.scanned})
      given.insert(given.end(), part->begin(), part->end());
    std::vector<ValueId> inputs{
        repetition_.trips != kNone ? repetition_.trips : builder_.constant("trips", endless),
        repetition_.condition != kNone ? repetition_.condition : builder_.constant("start", always)};
    for (const auto* part : {&starts, &inside.captures().passed()})
      inputs.insert(inputs.end(), part->begin(), part->end());
    const auto is_tensor = [](const Item& item) { return std::holds_alternative<ValueId>(item); };
    std::vector<std::string> names;
    if (repetition_.names_outputs && std::ranges::all_of(repetition_.initial, is_tensor))
      names = holder_.outputs;
    names.resize(given.size() - 1);
    const Node loop = make_loop(holder_.name, inputs, inside.close(given), starts.size());
    const std::vector<ValueId> outputs =
        names.empty() ? std::vector<ValueId>{} : outer_.add_holder(holder_, loop, names);

    std::vector<Item> items;
    std::span<const ValueId> rest = outputs;
    size_t appended = starts.size() + turn.scanned.size();
    for (const Carrier& carrier : carriers_) {
      const std::span<const ValueId> held = rest.first(carrier.starts.size());
      rest = rest.subspan(held.size());
      const bool appends = carrier.way == Way::kScanned || carrier.way == Way::kPiled;
      Item& item = items.emplace_back(appends ? carrier.initial : item_for(carrier, held));
      if (appends && carrier.appended)
        std::get<TensorList>(item).runs.push_back(appended_run(carrier, held, outputs[appended++]));
    }
    for (const ValueId scanned : rest.first(turn.scanned.size())) items.emplace_back(scanned);
    return items;
  }

  NodeReader& outer_;
  const Repetition& repetition_;
  const FileNode& holder_;
  Import builder_;  // Of the outer graph.
  std::vector<Carrier> carriers_;
  std::optional<CarriedShapes> shapes_;
};

}  // namespace

std::vector<Item> repeat_as_loop(NodeReader& reader, const Repetition& repetition) {
  return LoopReader(reader, repetition).read();
}

}  // namespace octavo
