#include "onnx/reader.h"

#include "onnx/decoder.h"
#include "onnx/file_node.h"
#include "onnx/schema.h"
#include "ops/element_type.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// Says where an InputError happened.
template <class Work>
auto within(const std::string& place, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse(place + ": " + error.cause(), error.remedy());
  }
}

Message tensor_type_of(const Message& value_info) {
  return value_info.message(schema::value_info::kType).message(schema::type::kTensorType);
}

// Exporters also spell "any size" in these ways, which do not make two dimensions equal.
bool is_placeholder(const std::string& name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None";
}

Shape declared_shape(const std::string& input, const Message& type) {
  if (!type.has(schema::tensor_type::kShape)) {
    refuse("it is not a tensor with a known number of axes", "export the model with a shape for each input");
  }
  Shape shape;
  double magnitude = 1;
  for (const std::string_view bytes : type.message(schema::tensor_type::kShape).list(schema::shape::kDim)) {
    const Message dim(bytes);
    const int64_t size = dim.integer(schema::dim::kValue, -1);
    const std::string name = dim.text(schema::dim::kParam);
    magnitude *= static_cast<double>(std::max<int64_t>(size, 1));
    if (size > kMaxExtent || magnitude > 0x1p40)
      invalid(fmt::format("axis {} has size {}", shape.size(), size));
    if (size >= 0) {
      shape.emplace_back(size);
    } else {
      shape.push_back(
          Dim::symbol(is_placeholder(name) ? fmt::format("{}_dim{}", input, shape.size()) : name));
    }
  }
  return shape;
}

class Reader {
 public:
  Reader(const Blob& bytes, const ReadOptions& options, Model& model)
      : options_(options),
        model_(model),
        decoder_(bytes, options.external),
        scope_{model.graph, options.canonical} {}

  void read(const Message& file) {
    if (!file.bytes(schema::model::kGraph)) {
      refuse("it holds no graph, so it is cut short or not an ONNX model",
             "download or export the model again");
    }
    for (const std::string_view bytes : file.list(schema::model::kOpsetImport)) {
      const Message opset(bytes);
      opsets_[domain_name(opset.text(schema::opset::kDomain))] = opset.integer(schema::opset::kVersion);
    }
    if (opsets_.empty())
      refuse("it names no opset, so it may be cut short", "download or export the model again");

    const Message graph = file.message(schema::model::kGraph);
    const std::vector<FileNode> nodes = read_nodes(graph);
    index_initializers(graph);
    add_inputs(graph);
    reserve_names(graph, nodes);
    for (const FileNode* node : sorted_nodes(nodes)) within(node->label(), [&] { add_node(*node); });
    add_outputs(graph);
    if (options_.canonical) return;
    for (ValueId id = model_.graph.value_count() - 1; id >= 0; --id) model_.graph.prune(id);
  }

 private:
  void index_initializers(const Message& graph) {
    if (graph.has(schema::graph::kSparseInitializer)) unsupported("sparse initializers");
    for (const std::string_view bytes : graph.list(schema::graph::kInitializer)) {
      const std::string name = Message(bytes).text(schema::tensor::kName);
      if (!initializers_.emplace(name, bytes).second) invalid("two initializers are named " + quote(name));
      scope_.value_names.insert(name);
    }
  }

  void add_inputs(const Message& graph) {
    for (const std::string_view bytes : graph.list(schema::graph::kInput)) {
      const Message info(bytes);
      const std::string name = info.text(schema::value_info::kName);
      if (initializers_.contains(name)) continue;
      const Message type = tensor_type_of(info);
      auto [shape, dtype] = within("input " + quote(name), [&] {
        if (name.empty() || !scope_.value_names.insert(name).second) invalid("its name is empty or repeated");
        return std::pair{declared_shape(name, type),
                         dtype_from_onnx(type.integer(schema::tensor_type::kElementType))};
      });
      if (options_.input_shape) shape = options_.input_shape(name, shape);
      scope_.values[name] = model_.graph.add_input(name, dtype, shape);
    }
  }

  void reserve_names(const Message& graph, const std::vector<FileNode>& nodes) {
    for (const FileNode& node : nodes) {
      model_.node_names.push_back(node.name);
      scope_.node_names.insert(node.name);
      scope_.wanted.insert(node.inputs.begin(), node.inputs.end());
      for (const std::string& output : node.outputs) {
        if (!output.empty() && (scope_.values.contains(output) || initializers_.contains(output))) {
          invalid(
              fmt::format("{} writes {}, which is an input or an initializer", node.label(), quote(output)));
        }
        scope_.value_names.insert(output);
      }
    }
    for (const std::string_view bytes : graph.list(schema::graph::kOutput)) {
      scope_.wanted.insert(Message(bytes).text(schema::value_info::kName));
    }
    scope_.wanted.erase("");
  }

  // Initializers are decoded when they are first read, so unused ones cost nothing and may be of any type.
  ValueId resolve(const std::string& name) {
    if (const auto found = scope_.values.find(name); found != scope_.values.end()) return found->second;
    if (!initializers_.contains(name)) invalid("nothing in the model gives " + quote(name));
    Tensor tensor = within("initializer " + quote(name),
                           [&] { return decoder_.tensor(Message(initializers_.at(name))); });
    return scope_.values[name] = model_.graph.add_constant(name, std::move(tensor));
  }

  void add_node(const FileNode& file_node) {
    const auto opset = opsets_.find(file_node.domain);
    if (opset == opsets_.end() || opset->second < 1) {
      invalid("the model names no opset for the domain " + quote(file_node.domain));
    }
    Node node{.name = file_node.name, .op = file_node.op, .attributes = decoder_.attributes(file_node.proto)};
    for (const std::string& input : file_node.inputs)
      node.inputs.push_back(input.empty() ? kNone : resolve(input));
    Import(scope_, opset->second, std::move(node), file_node.outputs).run();
  }

  void add_outputs(const Message& graph) {
    for (const std::string_view bytes : graph.list(schema::graph::kOutput)) {
      const Message info(bytes);
      const std::string name = info.text(schema::value_info::kName);
      within("output " + quote(name), [&] {
        const ValueId id = resolve(name);
        const int64_t declared = tensor_type_of(info).integer(schema::tensor_type::kElementType);
        if (declared != 0) require_type(model_.graph.value(id), dtype_from_onnx(declared));
        if (!model_.graph.is_output(id)) model_.graph.add_output(id);
      });
    }
    if (model_.graph.outputs().empty()) invalid("it has no outputs");
  }

  const ReadOptions& options_;
  Model& model_;
  Decoder decoder_;
  ImportScope scope_;
  std::map<std::string, int64_t> opsets_;
  std::unordered_map<std::string, std::string_view> initializers_;
};

// Empty if the path cannot be followed.
std::filesystem::path resolved(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return std::filesystem::weakly_canonical(absolute, error);
}

bool lies_in(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const std::filesystem::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

Blob read_external(const std::filesystem::path& model, const std::string& location) {
  const std::filesystem::path folder = resolved(model.has_parent_path() ? model.parent_path() : ".");
  const std::filesystem::path file = resolved(folder / location);
  // A model hub's cache links both the model and its data into one other folder.
  const bool inside = lies_in((folder / location).lexically_normal(), folder) &&
                      (lies_in(file, folder) || lies_in(file, resolved(model).parent_path()));
  if (!inside || location.find('\0') != std::string::npos) {
    refuse(fmt::format("its external data {} lies outside the model's folder", quote(location)),
           "save the model with its external data beside it");
  }
  return read_file(file, "external data");
}

}  // namespace

Model read_onnx(const Blob& bytes, const std::string& source, const ReadOptions& options) {
  Model model;
  within(printable(source), [&] { Reader(bytes, options, model).read(Message(bytes.bytes)); });
  return model;
}

Model read_onnx_file(const std::filesystem::path& path, ReadOptions options) {
  if (!options.external) {
    options.external = [&](const std::string& location) { return read_external(path, location); };
  }
  return read_onnx(read_file(path, "model"), path.string(), options);
}

}  // namespace octavo
