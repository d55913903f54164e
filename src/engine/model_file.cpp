#include "engine/model_file.h"

#include "base/arrays.h"
#include "base/text.h"
#include "onnx/external_data.h"
#include "onnx/writer.h"

namespace octavo {

Model read_model_file(const std::filesystem::path& path, const ReadOptions& options, Paths& sources) {
  if (!path.empty()) sources.push_back(std::filesystem::absolute(path));
  ReadOptions watched = options;
  watched.external = [&](const std::string& location) {
    Blob data = read_external_data(path, location);
    const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
    sources.push_back(std::filesystem::absolute(path.parent_path() / relative));
    return data;
  };
  return read_onnx_file(path, watched);
}

void protect_sources(const Paths& sources, const std::filesystem::path& destination, std::string_view what) {
  for (const std::filesystem::path& source : sources) {
    std::error_code ignored;
    if (std::filesystem::equivalent(destination, source, ignored))
      refuse(fmt::format("the {} would replace {}, which the model was read from", what,
                         quote(destination.string())),
             "choose another name");
  }
}

void write_split_model(const Graph& graph, const std::filesystem::path& path, const Paths& sources) {
  const std::string location = path.filename().string() + ".data";
  protect_sources(sources, path.parent_path() / location, "model's weights");
  FileWriter model(path, "model"), weights(path.parent_path() / location, "model's weights");
  model.write(write_onnx(graph, location, [&](std::string_view piece) { weights.write(piece); }));
  weights.commit();
  model.commit();
}

std::map<std::string, std::string> hash_weights(const Graph& graph) {
  constexpr size_t kDigits = 12;
  std::map<std::string, std::string> hashes;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Tensor values = graph.constant(id);
    // Integer sizes may follow from --shape, and so may scalars.
    if (values.size() < 2 || !(is_float(values.dtype()) || is_8bit(values.dtype()))) continue;
    hashes[graph.value(id).name] =
        content_hash({static_cast<const char*>(values.data()), values.bytes()}).substr(0, kDigits);
  }
  return hashes;
}

}  // namespace octavo
