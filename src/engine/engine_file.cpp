#include "engine/engine_file.h"

#include "base/text.h"
#include "engine/container.h"
#include "onnx/reader.h"
#include "onnx/writer.h"
#include "ops/control_flow.h"
#include "rewrite/recurrences.h"

namespace octavo {
namespace {

enum Section { kManifest, kModel, kWeights, kTactics, kBinaries, kSectionCount };

constexpr FileKind kEngine{.magic = "OCTAVO-E",
                           .version = 1,
                           .sections = kSectionCount,
                           .what = "engine",
                           .remedy = "make one with `octavo build MODEL.onnx -o ENGINE`"};

// Owns the sections that are not kept in their stored form.
struct Encoded {
  explicit Encoded(const EngineFile& file)
      : manifest(encode_manifest(file.manifest)),
        tactics(encode_table(file.tactics)),
        binaries(encode_table(file.binaries)),
        sections{manifest, file.model.bytes, file.weights.bytes, tactics, binaries} {}

  std::string manifest, tactics, binaries;
  std::vector<std::string_view> sections;
};

void store_notes(const Graph& graph, const std::string& prefix, Manifest& manifest) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    manifest.notes[prefix + node.name] = node.notes;
    const std::vector<HeldGraph> bodies = bodies_of(node);
    for (size_t i = 0; i < bodies.size(); ++i)
      store_notes(*bodies[i].graph, body_prefix(prefix, node, i), manifest);
  }
}

void restore_notes(Graph& graph, const std::string& prefix, const Manifest& manifest) {
  for (const NodeId id : graph.order()) {
    const auto found = manifest.notes.find(prefix + graph.node(id).name);
    graph.notes(id) = found == manifest.notes.end() ? Notes{} : found->second;
  }
  edit_bodies(graph, [&](Graph& body, const Node& holder, size_t index) {
    restore_notes(body, body_prefix(prefix, holder, index), manifest);
  });
}

}  // namespace

void store_graph(const Graph& graph, EngineFile& file) {
  const Graph standard = with_whole_recurrences(graph);
  OnnxBytes bytes = write_onnx(standard, "weights");
  file.model = make_blob(std::move(bytes.model));
  file.weights = make_blob(std::move(bytes.external));
  store_notes(standard, "", file.manifest);
  for (const NodeId id : standard.order()) {
    const Node& node = standard.node(id);
    for (const auto* values : {&node.inputs, &node.outputs})
      for (const ValueId value : *values)
        if (value != kNone && !standard.value(value).aliases.empty())
          file.manifest.aliases[standard.value(value).name] = standard.value(value).aliases;
  }
}

Graph stored_graph(const EngineFile& file) {
  const ReadOptions options{.external = [&](const std::string&) { return file.weights; }, .canonical = true};
  Graph graph = read_onnx(file.model, "the engine's model", options).graph;
  restore_notes(graph, "", file.manifest);
  for (const auto& [name, aliases] : file.manifest.aliases)
    if (const ValueId value = graph.find_value(name); value != kNone)
      for (const std::string& alias : aliases) graph.add_alias(value, alias);
  return graph;
}

EngineFile read_engine_file(const std::filesystem::path& path) {
  return decode_engine_file(read_file(path, kEngine.what).bytes, path.string());
}

EngineFile decode_engine_file(std::string_view bytes, const std::string& name) {
  // Copied, because an engine lives long, and a mapping would change or fault if the file were overwritten.
  const std::vector<Blob> sections = read_container(make_blob(std::string(bytes)), kEngine, name);
  return {.manifest = decode_manifest(sections[kManifest].bytes),
          .model = sections[kModel],
          .weights = sections[kWeights],
          .tactics = decode_table(sections[kTactics].bytes),
          .binaries = decode_table(sections[kBinaries].bytes)};
}

void write_engine_file(const EngineFile& file, const std::filesystem::path& path) {
  write_container(path, kEngine, Encoded(file).sections);
}

std::string encode_engine_file(const EngineFile& file) {
  return encode_container(kEngine, Encoded(file).sections);
}

size_t engine_file_bytes(const EngineFile& file) { return container_bytes(Encoded(file).sections); }

}  // namespace octavo
