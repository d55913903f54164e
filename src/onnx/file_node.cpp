#include "onnx/file_node.h"

#include <queue>

#include "onnx/schema.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace octavo {
namespace {

std::vector<std::string> texts(const Message& proto, uint32_t tag) {
  const std::vector<std::string_view> views = proto.list(tag);
  return {views.begin(), views.end()};
}

// The first node with a name keeps it.
void name_nodes(std::vector<FileNode>& nodes) {
  std::unordered_set<std::string> taken;
  for (FileNode& node : nodes) {
    if (!taken.insert(node.name).second) node.name.clear();
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    FileNode& node = nodes[index];
    if (!node.name.empty()) continue;
    node.name = fmt::format("{}_{}", node.op_type, index);
    while (!taken.insert(node.name).second) node.name += '_';
  }
}

void find_operators(std::vector<FileNode>& nodes) {
  std::map<std::string, std::vector<std::string>> missing;
  for (FileNode& node : nodes) {
    const std::string name = node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
    node.op = find_operator(name);
    if (!node.op) missing[name].push_back(node.name);
  }
  if (missing.empty()) return;
  std::vector<std::string> entries;
  for (const auto& [name, users] : missing) {
    const std::string others = users.size() > 1 ? fmt::format(" and {} more", users.size() - 1) : "";
    entries.push_back(fmt::format("{} (node {}{})", printable(name), quote(users[0]), others));
  }
  refuse("it has unsupported operators: " + join(entries, ", "),
         "export the model without them; docs/operators.md lists what runs");
}

}  // namespace

std::string FileNode::label() const { return fmt::format("{} {}", printable(op_type), quote(name)); }

std::string domain_name(std::string spelled) {
  if (spelled == "ai.onnx") spelled.clear();
  return spelled;
}

std::vector<FileNode> read_nodes(const Message& graph) {
  namespace field = schema::node;
  std::vector<FileNode> nodes;
  for (const std::string_view bytes : graph.list(schema::graph::kNode)) {
    const Message proto(bytes);
    nodes.push_back({proto, proto.text(field::kName), domain_name(proto.text(field::kDomain)),
                     proto.text(field::kOpType), nullptr, texts(proto, field::kInput),
                     texts(proto, field::kOutput)});
  }
  name_nodes(nodes);
  find_operators(nodes);
  return nodes;
}

std::vector<const FileNode*> sorted_nodes(const std::vector<FileNode>& nodes) {
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].outputs) {
      if (!output.empty() && !writers.emplace(output, index).second) {
        invalid(fmt::format("{} writes {}, as {} does", nodes[index].label(), quote(output),
                            nodes[writers.at(output)].label()));
      }
    }
  }
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& input : nodes[index].inputs) {
      if (!writers.contains(input)) continue;
      readers[writers.at(input)].push_back(index);
      ++waiting[index];
    }
    if (waiting[index] == 0) ready.push(index);
  }
  std::vector<const FileNode*> sorted;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    sorted.push_back(&nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (waiting[index] > 0) invalid(nodes[index].label() + " depends on a cycle of nodes");
  }
  return sorted;
}

}  // namespace octavo
