// If. One whose condition is known becomes the nodes of the branch that it takes.
#include "onnx/resolved_operators.h"
#include "ops/control_flow.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void inline_branch(NodeReader& reader, const FileNode& node, const Body& body, bool condition) {
  const std::vector<Item> results = reader.add_graph(node.graph(condition ? "then_branch" : "else_branch"),
                                                     body, node.name + "/", {}, reader.wanted_outputs(node));
  for (size_t i = 0; i < results.size(); ++i) reader.give(node, i, results[i]);
}

struct ReadBranch : BodyReader {
  ReadBranch(NodeReader& outer, const FileNode& node, const Body& body, const std::string& side)
      : BodyReader(outer, node),
        items(reader.add_graph(node.graph(side + "_branch"), body, fmt::format("{}/{}/", node.name, side), {},
                               outer.wanted_outputs(node))) {}

  std::vector<Item> items;
  std::vector<ValueId> tensors;  // What the items are handed out as.
};

// Whether the branch fails unless `condition` holds, as the Squeeze does that PyTorch guards with a test
// for 1.
bool assumes_condition(const Graph& branch, const Graph& outer, ValueId condition) {
  while (const Node* cast = outer.producer(condition, "Cast")) condition = cast->input(0);
  const Node* equal = outer.producer(condition, "Equal");
  if (equal == nullptr) return false;
  const auto a = known_elements(outer.value(equal->input(0))),
             b = known_elements(outer.value(equal->input(1)));
  if (!a || !b) return false;
  for (NodeId id = 0; id < branch.node_count(); ++id)
    for (const Assumption& assumption : branch.node(id).assumptions)
      if (assumption.size == a->front() - b->front() || assumption.size == b->front() - a->front())
        return true;
  return false;
}

// Adds to both branches' tensors, and returns the list with the places of its runs among them.
TensorList hand_out_lists(NodeReader& outer, const FileNode& node, std::array<ReadBranch*, 2> branches,
                          std::array<TensorList, 2> lists) {
  if (lists[0].earlier != lists[1].earlier)
    for (const TensorList& list : lists) whole(list);
  TensorList result{.earlier = lists[0].earlier};
  const bool alike =
      lists[0].is_one_by_one() && lists[1].is_one_by_one() && lists[0].runs.size() == lists[1].runs.size();
  const auto first = static_cast<ValueId>(branches[0]->tensors.size());
  if (alike) {
    for (size_t i = 0; i < lists[0].runs.size(); ++i) {
      result.runs.push_back({first + static_cast<ValueId>(i)});
      for (const int side : {0, 1}) branches[side]->tensors.push_back(lists[side].runs[i].value);
    }
    return result;
  }
  const int filled = lists[0].runs.empty() ? 1 : 0;
  for (const int side : {filled, 1 - filled}) {
    NodeReader& inside = branches[side]->reader;
    Import builder = (lists[side].runs.empty() ? outer : inside).builder(node);
    branches[side]->tensors.push_back(
        lists[side].runs.empty()
            ? inside.reach(outer,
                           empty_stack(builder, outer.graph(),
                                       branches[filled]->model.graph.value(branches[filled]->tensors.back())))
            : stacked(builder, {lists[side].runs}));
  }
  result.runs = list_of_rows(first).runs;
  return result;
}

}  // namespace

void add_if(NodeReader& reader, const FileNode& node, const Body& body) {
  if (node.inputs.size() != 1) invalid("it must have one input");
  const ValueId condition = reader.resolve(node.inputs[0]);
  const Value given = reader.graph().value(condition);
  require_type(given, DType::kBool);
  require_scalar(given);
  if (const Tensor known = known_tensor(given); known && !reader.is_canonical())
    return inline_branch(reader, node, body, to_integers(known)[0] != 0);

  ReadBranch yes(reader, node, body, "then"), no(reader, node, body, "else");
  std::vector<Item> results(node.outputs.size(), EmptyOptional{});  // With places among the node's outputs.
  std::vector<std::string> names;
  for (size_t i = 0; i < results.size(); ++i) {
    if (yes.items[i].index() != no.items[i].index())
      unsupported("an output that is empty, or a sequence, in only one branch: " + quote(node.outputs[i]));
    if (const auto* list = std::get_if<TensorList>(&yes.items[i])) {
      results[i] = hand_out_lists(reader, node, {&yes, &no}, {*list, list_in(no.items[i])});
      names.resize(yes.tensors.size());
    } else if (std::holds_alternative<ValueId>(yes.items[i])) {
      results[i] = static_cast<ValueId>(names.size());
      names.push_back(node.outputs[i]);
      for (ReadBranch* branch : {&yes, &no}) branch->tensors.push_back(tensor_in(branch->items[i]));
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Value &a = yes.model.graph.value(yes.tensors[i]), &b = no.model.graph.value(no.tensors[i]);
    if (a.rank() == b.rank()) continue;
    if (!reader.is_canonical() && assumes_condition(yes.model.graph, reader.graph(), condition))
      return inline_branch(reader, node, body, true);
    refuse(
        fmt::format("its branches give {} and {}, but a tensor's number of axes must be known before it runs",
                    describe(a), describe(b)),
        "fix the sizes that its condition comes from with --shape, or export the model without the branch");
  }

  std::vector<ValueId> inputs{condition}, outputs;
  for (ReadBranch* branch : {&yes, &no})
    std::ranges::copy(branch->reader.captures().passed(), std::back_inserter(inputs));
  const Subgraph first = yes.reader.close(yes.tensors), second = no.reader.close(no.tensors);
  if (!names.empty()) outputs = reader.add_holder(node, make_if(node.name, inputs, first, second), names);
  for (size_t i = 0; i < results.size(); ++i) {
    if (auto* tensor = std::get_if<ValueId>(&results[i])) *tensor = outputs[*tensor];
    if (auto* list = std::get_if<TensorList>(&results[i]))
      for (TensorList::Run& run : list->runs) run.value = outputs[run.value];
    reader.give(node, i, results[i]);
  }
}

}  // namespace octavo
