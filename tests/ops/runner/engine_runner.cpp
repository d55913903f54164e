// Serves scripts/harness/engine_runner.py, which has thousands of tiny models and cannot afford a process for
// each. A request on standard input is a list of four strings, and so is its answer on standard output. Each
// string follows its length in 8 bytes.
//
//   list, -, -, -                  ->  ok, a line for each operator, the newest opset
//   run, device, model, inputs     ->  ok, outputs, the model that the engine stores
//   plan, device, model, "fp16"    ->  ok, a line for each layer that does a node's work
//   any                            ->  refused, the message
#include <unistd.h>

#include <array>
#include <iostream>

#include "base/text.h"
#include "batches.h"
#include "engine/describe.h"
#include "engine/state.h"
#include "octavo/build.h"
#include "octavo/context.h"
#include "octavo/error.h"
#include "octavo/serialize.h"
#include "onnx/schema.h"
#include "ops/registry.h"
#include "rewrite/rewrite.h"
#include "runtime/devices.h"

namespace octavo {
namespace {

using Strings = std::array<std::string, 4>;

Strings list_operators() {
  std::string lines;
  for (const Operator* op : all_operators())
    lines += fmt::format("{} {}\n", op->name, op->infer ? "kept" : "replaced");
  return {"ok", lines, std::to_string(schema::kNewestOpset)};
}

Strings run_model(const std::string& device, const std::string& model, const Batch& inputs) {
  BuildOptions options;
  options.device = device;
  options.threads = 1;
  options.float_type = Precision::kFp32;  // Also around a model's own Q/DQ nodes.
  const Engine engine = load_from_bytes(to_bytes(build_from_bytes(model, options)), options);
  return {"ok", encode_batch(Context(engine).run(inputs)),
          write_onnx(stored_graph(engine.state().file)).model};
}

// Unlike a build, this compiles no kernel.
Strings plan_model(const std::string& device, const std::string& bytes, bool fp16) {
  Model model = read_onnx({bytes}, "the probe");
  simplify(model.graph, {});
  const Plan plan = make_plan(std::move(model.graph), *open_backend(device, 1),
                              {.float_type = fp16 ? Precision::kFp16 : Precision::kFp32});
  std::string lines;
  for (const LayerInfo& layer : describe_plan(plan, model.node_names).layers)
    for (const std::string& node : layer.nodes)
      lines += fmt::format("{} {} {}\n", node, layer.kind, name_of(layer.precision));
  return {"ok", lines};
}

Strings answer(const Strings& request) {
  try {
    if (request[0] == "list") return list_operators();
    if (request[0] == "plan") return plan_model(request[1], request[2], request[3] == "fp16");
    return run_model(request[1], request[2], decode_batch({request[3]}));
  } catch (const InputError& error) {
    return {"refused", error.what()};
  } catch (const std::exception& error) {
    return {"failed", error.what()};
  }
}

bool receive(Strings& strings) {
  for (std::string& text : strings) {
    uint64_t length = 0;
    if (!std::cin.read(reinterpret_cast<char*>(&length), sizeof length)) return false;
    text.resize(length);
    std::cin.read(text.data(), static_cast<std::streamsize>(length));
  }
  return true;
}

void send(const Strings& strings) {
  for (const std::string& text : strings) {
    const uint64_t length = text.size();
    std::cout.write(reinterpret_cast<const char*>(&length), sizeof length) << text;
  }
  std::cout.flush();
}

}  // namespace
}  // namespace octavo

int main() {
  constexpr unsigned kPatienceSeconds = 300;
  for (octavo::Strings request; octavo::receive(request); alarm(0)) {
    alarm(kPatienceSeconds);
    octavo::send(octavo::answer(request));
  }
  return 0;
}
