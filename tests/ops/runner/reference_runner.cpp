// Runs models by the reference operators, for tests/e2e/reference_runner.py.
//
// Each argument is a folder with model.onnx and inputs.onnx. The model is read, written to written.onnx, read
// back and run. The results go to outputs.onnx, or else the refusal to refused.txt.
#include <cstdio>

#include "batches.h"
#include "octavo/error.h"

namespace octavo {
namespace {

void run_case(const std::filesystem::path& folder) {
  const Batch inputs = decode_batch(read_file(folder / "inputs.onnx", "inputs"));
  try {
    write_file(folder / "written.onnx", write_onnx(read_onnx_file(folder / "model.onnx").graph).model,
               "model");
    const Model model = read_onnx_file(folder / "written.onnx", {.canonical = true});
    write_file(folder / "outputs.onnx", encode_batch(evaluate_graph(model.graph, inputs)), "outputs");
  } catch (const InputError& error) {
    write_file(folder / "refused.txt", error.what(), "refusal");
  }
}

}  // namespace
}  // namespace octavo

int main(int count, char** arguments) {
  try {
    for (const char* folder : std::span(arguments, count).subspan(1)) octavo::run_case(folder);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
}
