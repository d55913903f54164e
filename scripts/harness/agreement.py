"""Compares an engine with ONNX Runtime layer by layer, on identical inputs.

End to end, one flipped rounding changes all that follows, so two right implementations drift apart. Here
Octavo runs the exported Q/DQ model with each quantized tensor tapped as an output. ONNX Runtime runs the same
model cut at those tensors, so that each of its layers starts from Octavo's codes.
"""

import copy
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import Arrays, Octavo


@dataclass(frozen=True)
class Agreement:
    steps: dict[str, int]  # The largest difference in each quantized tensor.
    differing_share: float  # Of all codes.
    output_db: float  # The worst SQNR of a float output, given the last codes.
    export_db: float  # The worst SQNR of the engine built from the export, against the original engine.


def _quantized_activations(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    varying = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    quantized = set()
    for node in graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
            if node.op_type == "QuantizeLinear":
                quantized.add(node.output[0])
    return [value for value in graph.value_info if value.name in quantized]


def _cut(tapped: onnx.ModelProto, taps: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
    model = copy.deepcopy(tapped)
    given = {tap.name: f"{tap.name}/given" for tap in taps}
    for node in model.graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    model.graph.input.extend(onnx.helper.make_value_info(given[tap.name], tap.type) for tap in taps)
    return model


def layer_agreement(octavo: Octavo, engine: Path | str, inputs: Arrays, device: str) -> Agreement:
    """Raises onnx.checker.ValidationError if the export is not valid ONNX."""
    with tempfile.TemporaryDirectory() as scratch:
        exported, rebuilt = Path(scratch, "qdq.onnx"), Path(scratch, "tapped.engine")
        octavo("export", engine, "-o", exported)
        onnx.checker.check_model(exported, full_check=True)
        model = onnx.load(exported)
        outputs, taps = [value.name for value in model.graph.output], _quantized_activations(model)
        model.graph.output.extend(taps)
        onnx.save(model, exported)
        octavo("build", exported, "-o", rebuilt, "--device", device, "--float", "fp32")
        ours = octavo.run(rebuilt, inputs, "--device", device)
    original = octavo.run(engine, inputs, "--device", device)
    theirs = Oracle(_cut(model, taps))(inputs | {f"{tap.name}/given": ours[tap.name] for tap in taps})
    gaps = {tap.name: np.abs(ours[tap.name].astype(np.int16) - theirs[tap.name]) for tap in taps}
    codes = sum(gap.size for gap in gaps.values())
    return Agreement(
        steps={name: int(gap.max()) for name, gap in gaps.items()},
        differing_share=sum(map(np.count_nonzero, gaps.values())) / max(codes, 1),
        output_db=min(sqnr_db(theirs[name], ours[name]) for name in outputs),
        export_db=min(sqnr_db(original[name], ours[name]) for name in outputs),
    )
