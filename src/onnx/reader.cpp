#include "onnx/reader.h"

#include "base/limits.h"
#include "graph/found.h"
#include "graph/shape_limits.h"
#include "onnx/external_data.h"
#include "onnx/node_reader.h"
#include "onnx/schema.h"
#include "ops/element_type.h"
#include "ops/rules.h"

namespace octavo {
namespace {

Message tensor_type_of(const Message& value_info) {
  return value_info.message(schema::value_info::kType).message(schema::type::kTensorType);
}

// Exporters also spell "any size" in these ways, which do not make two dimensions equal.
bool is_placeholder(const std::string& name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None" || is_found_name(name);
}

Shape declared_shape(const std::string& input, const Message& type) {
  if (!type.has(schema::tensor_type::kShape)) {
    refuse("it is not a tensor with a known number of axes", "export the model with a shape for each input");
  }
  Shape shape;
  for (const std::string_view bytes : type.message(schema::tensor_type::kShape).list(schema::shape::kDim)) {
    const Message dim(bytes);
    const int64_t size = dim.integer(schema::dim::kValue, -1);
    const std::string name = dim.text(schema::dim::kParam);
    if (size >= 0) {
      shape.emplace_back(size);
    } else {
      shape.push_back(
          Dim::symbol(is_placeholder(name) ? fmt::format("{}_dim{}", input, shape.size()) : name));
    }
  }
  return shape;
}

// For each free dimension that is known by another's name, that name.
using Synonyms = std::map<std::string, std::string>;

// " of Cast 'cast'", for the first node that lists the value in that field.
std::string of_first_node(const Message& graph, uint32_t field, const std::string& value) {
  for (const std::string_view bytes : graph.list(schema::graph::kNode)) {
    const Message node(bytes);
    if (std::ranges::count(node.list(field), value) == 0) continue;
    const std::string name = node.text(schema::node::kName);
    return " of " + printable(node.text(schema::node::kOpType)) + (name.empty() ? "" : " " + quote(name));
  }
  return "";
}

// As within(), for an input or an output of the model.
template <class Work>
auto at_port(const Message& graph, uint32_t field, const std::string& name, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse(fmt::format("{} {}{}: {}", field == schema::node::kInput ? "input" : "output", quote(name),
                       of_first_node(graph, field, name), error.cause()),
           error.remedy());
  }
}

void add_inputs(const Message& graph, const ReadOptions& options, const Synonyms& synonyms,
                NodeReader& reader) {
  for (const std::string_view bytes : graph.list(schema::graph::kInput)) {
    const Message info(bytes);
    const std::string name = info.text(schema::value_info::kName);
    if (reader.is_initializer(name)) continue;
    const Message type = tensor_type_of(info);
    auto [shape, dtype] = at_port(graph, schema::node::kInput, name, [&] {
      if (name.empty() || reader.has_value(name)) invalid("its name is empty or repeated");
      return std::pair{declared_shape(name, type),
                       dtype_from_onnx(type.integer(schema::tensor_type::kElementType))};
    });
    if (options.input_shape) shape = options.input_shape(name, shape);
    for (Dim& size : shape) {
      const auto found = synonyms.find(size.symbol_name().value_or(""));
      if (found != synonyms.end()) size = Dim::symbol(found->second);
    }
    within("input " + quote(name), [&] { check_shape(shape, limits::kElements); });
    reader.add_input(name, dtype, shape);
  }
}

// First of all, since an output always has a node to name.
void check_output_types(const Message& graph) {
  for (const std::string_view bytes : graph.list(schema::graph::kOutput)) {
    const Message info(bytes);
    if (const int64_t declared = tensor_type_of(info).integer(schema::tensor_type::kElementType);
        declared != 0)
      at_port(graph, schema::node::kOutput, info.text(schema::value_info::kName),
              [&] { return dtype_from_onnx(declared); });
  }
}

void add_outputs(const Message& proto, NodeReader& reader, Graph& graph) {
  for (const std::string_view bytes : proto.list(schema::graph::kOutput)) {
    const Message info(bytes);
    const std::string name = info.text(schema::value_info::kName);
    at_port(proto, schema::node::kOutput, name, [&] {
      const ValueId id = reader.resolve(name);
      const int64_t declared = tensor_type_of(info).integer(schema::tensor_type::kElementType);
      if (declared != 0) require_type(graph.value(id), dtype_from_onnx(declared));
      if (!graph.is_output(id)) graph.add_output(id);
    });
  }
  if (graph.outputs().empty()) invalid("it has no outputs");
}

Model read_model(const Blob& bytes, const ReadOptions& options, const Synonyms& synonyms) {
  const Message file(bytes.bytes);
  if (!file.bytes(schema::model::kGraph))
    refuse("it holds no graph, so it is cut short or not an ONNX model",
           "download or export the model again");
  const Body body{.opsets = read_opsets(file, schema::model::kOpsetImport)};
  if (body.opsets.empty())
    refuse("it names no opset, so it may be cut short", "download or export the model again");
  if (const auto standard = body.opsets.find("");
      standard != body.opsets.end() && standard->second > schema::kNewestOpset) {
    refuse(fmt::format("it has opset {}, and this Octavo knows the operators' meanings up to opset {}",
                       standard->second, schema::kNewestOpset),
           fmt::format("export the model at opset {} or lower, or use a later Octavo", schema::kNewestOpset));
  }

  Model model;
  const Message graph = file.message(schema::model::kGraph);
  const Functions functions = read_functions(file);
  const std::vector<std::string_view> protos = graph.list(schema::graph::kNode);
  limits::check_nodes(protos.size(), options.canonical);
  std::vector<FileNode> nodes = read_nodes(protos, body, functions);
  check_calls(nodes, functions);
  check_output_types(graph);
  NodeReader reader(bytes, options, functions, model);
  reader.add_initializers(graph, body);
  add_inputs(graph, options, synonyms, reader);
  reader.add_nodes(std::move(nodes), body, output_names(graph));
  add_outputs(graph, reader, model.graph);
  if (!options.canonical)
    for (ValueId id = model.graph.value_count() - 1; id >= 0; --id) model.graph.prune(id);
  return model;
}

// Exporters may give every input its own names for the batch and the sequence. Where a node needs two of them
// equal, the later input's takes the earlier one's name, so that all that follows from them is provably
// equal.
Synonyms find_synonyms(const Graph& graph) {
  std::map<std::string, ValueId> first_input;
  for (const ValueId id : graph.inputs()) {
    for (const Dim& size : graph.value(id).shape)
      if (const auto name = size.symbol_name()) first_input.try_emplace(*name, id);
  }
  Synonyms synonyms;
  const auto earliest = [&](std::string name) {
    while (synonyms.contains(name)) name = synonyms.at(name);
    return name;
  };
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const Assumption& assumption : graph.node(id).assumptions) {
      std::set<std::string> names;
      assumption.size.collect_symbols(names);
      if (names.size() != 2 || std::ranges::any_of(names, is_found_name)) continue;
      const Dim difference = Dim::symbol(*names.begin()) - Dim::symbol(*names.rbegin());
      if (assumption.size != difference && assumption.size != Dim(0) - difference) continue;
      std::string a = earliest(*names.begin()), b = earliest(*names.rbegin());
      if (first_input[a] > first_input[b]) std::swap(a, b);
      if (first_input[a] != first_input[b]) synonyms[b] = a;
    }
  }
  for (auto& [name, other] : synonyms) other = earliest(other);
  return synonyms;
}

}  // namespace

Model read_onnx(const Blob& bytes, const std::string& source, const ReadOptions& options) {
  return within(printable(source), [&] {
    Model model = read_model(bytes, options, {});
    const Synonyms synonyms = options.canonical ? Synonyms() : find_synonyms(model.graph);
    if (!synonyms.empty()) model = read_model(bytes, options, synonyms);
    return model;
  });
}

Model read_onnx_file(const std::filesystem::path& path, ReadOptions options) {
  if (!options.external) {
    options.external = [&](const std::string& location) { return read_external_data(path, location); };
  }
  const Blob file = read_file(path, "model");
  Model model = read_onnx(file, path.string(), options);
  release_pages(file);  // Most tensors are not aligned in the file, and have been copied.
  return model;
}

}  // namespace octavo
