// Maps that copy, and Maps with any steps.
#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/sheets.h"

namespace octavo::cpu {
namespace {

class CopyKernel final : public CpuKernel {
 public:
  explicit CopyKernel(Isa isa) : loops_(loops_for(isa)) {}

  void run(const Call& call, Worker& worker) const override {
    const DType dtype = call.inputs[0].dtype;
    Sheets sheets(call);
    sheets.for_each_block(worker, [&] {
      for (const View& output : call.outputs) {
        const Plane from = sheets.plane(call.inputs[0]), to = sheets.plane(output);
        const auto copy = [&](const Piece& piece) {
          loops_.copy(element_bytes(dtype), piece.extent, piece.of(from, dtype), piece.of(to, dtype));
        };
        if (sheets.transposes) {
          for_each_piece(sheets.extent, true, 2 * kPieceElements, copy);
        } else {
          copy({0, 0, sheets.extent});
        }
      }
    });
  }

 private:
  const Loops& loops_;
};

class StepsKernel final : public CpuKernel {
 public:
  StepsKernel(const Layer& layer, Isa isa)
      : evaluator_(layer, isa), decoding_(decoding_of(layer.inputs[0])) {}

  void run(const Call& call, Worker& worker) const override {
    Sheets sheets(call);
    sheets.for_each_block(worker,
                          [&] { evaluator_.run(call, sheets, decoding_, sheets.plane(call.inputs[0])); });
  }

 private:
  Evaluator evaluator_;
  Decoding decoding_;
};

}  // namespace

std::string map_tactic(const Layer& layer) {
  if (copies_bits(layer)) return "copy";
  return code_map_tactic(layer).value_or("map");
}

std::unique_ptr<CpuKernel> prepare_map(const Layer& layer, Isa isa) {
  if (copies_bits(layer)) return std::make_unique<CopyKernel>(isa);
  if (code_map_tactic(layer)) return prepare_code_map(layer, isa);
  return std::make_unique<StepsKernel>(layer, isa);
}

}  // namespace octavo::cpu
