#include "report/dataflow.h"

#include <utility>

#include "engine/state.h"
#include "plan/memory.h"

namespace octavo {
namespace {

// A name alone does not tell a tensor: a reformat's result has that of its input, and merged products write
// what others read under their own names. So this follows the storages, and names only decide within one.
class Tracer {
 public:
  explicit Tracer(const Plan& plan) : plan_(plan), writes_(plan.storages.size()) {}

  std::vector<Edge> trace() && {
    for (int i = 0; i < std::ssize(plan_.layers); ++i) add_layer(i);
    for (int storage = 0; storage < std::ssize(plan_.storages); ++storage) {
      const Storage& memory = plan_.storages[storage];
      if (memory.kind == Storage::Kind::kOutput)
        add_read(storage, plan_.outputs[memory.port].name, Edge::kCaller, memory.port);
    }
    return std::move(edges_);
  }

 private:
  struct Write {
    int layer, output;
  };

  void add_layer(int index) {
    const Layer& layer = plan_.layers[index];
    for (int i = 0; i < std::ssize(layer.inputs); ++i) {
      const Operand& input = layer.inputs[i];
      // Such a part of a Concat was copied, by a layer of its own.
      const bool copied = layer.as<Alias>() != nullptr && layer.inputs.size() > 1 &&
                          input.storage != layer.outputs[0].storage;
      if (input.storage != kNone && !copied) add_read(input.storage, input.name, index, i);
    }
    for (int i = 0; i < std::ssize(layer.outputs); ++i)
      if (layer.outputs[i].storage != kNone) writes_[layer.outputs[i].storage].push_back({index, i});
  }

  void add_read(int storage, const std::string& name, int reader, int input) {
    const size_t before = edges_.size();
    const std::vector<Write>& writes = writes_[storage];
    for (const auto& [layer, output] : writes)
      if (plan_.layers[layer].outputs[output].name == name) edges_.push_back({layer, output, reader, input});
    if (edges_.size() > before) return;

    if (const Storage& memory = plan_.storages[storage]; memory.kind == Storage::Kind::kInput)
      edges_.push_back({Edge::kCaller, memory.port, reader, input});
    for (size_t i = writes.size(); i-- > 0;) {
      const Layer& writer = plan_.layers[writes[i].layer];
      if (writer.as<Alias>() != nullptr) continue;
      edges_.push_back({writes[i].layer, writes[i].output, reader, input});
      if (works_in_place(writer)) break;
    }
  }

  const Plan& plan_;
  std::vector<std::vector<Write>> writes_;  // By storage.
  std::vector<Edge> edges_;
};

}  // namespace

std::vector<Edge> dataflow(const Engine& engine) { return Tracer(*engine.state().plan).trace(); }

}  // namespace octavo
