// Runs models by the reference operators, for tests/e2e/test_operators.py.
//
// With no arguments it lists the operators. Otherwise each argument is a folder with model.onnx, and with
// inputs.onnx, whose outputs are the constants to feed it. The model is read, written to written.onnx, read
// back and run. The results go to outputs.onnx in the same form, or else the refusal to refused.txt.
#include <fmt/core.h>

#include "octavo/error.h"
#include "onnx/reader.h"
#include "onnx/writer.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace octavo {
namespace {

void run_case(const std::filesystem::path& folder) {
  const Batch inputs = evaluate_graph(read_onnx_file(folder / "inputs.onnx").graph, {});
  try {
    write_file(folder / "written.onnx", write_onnx(read_onnx_file(folder / "model.onnx").graph).model,
               "model");
    const Model model = read_onnx_file(folder / "written.onnx", {.canonical = true});
    Graph results;
    for (const auto& [name, tensor] : evaluate_graph(model.graph, inputs)) {
      results.add_output(results.add_constant(name, tensor));
    }
    write_file(folder / "outputs.onnx", write_onnx(results).model, "outputs");
  } catch (const InputError& error) {
    write_file(folder / "refused.txt", error.what(), "refusal");
  }
}

}  // namespace
}  // namespace octavo

int main(int count, char** arguments) {
  try {
    if (count == 1) {
      for (const octavo::Operator* op : octavo::all_operators()) {
        fmt::print("{} {}\n", op->name, op->infer ? "kept" : "replaced");
      }
    }
    for (const char* folder : std::span(arguments, count).subspan(1)) octavo::run_case(folder);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
}
