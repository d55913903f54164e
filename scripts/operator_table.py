"""Writes the table in docs/operators.md, by planning a probe of each operator for each device.

It needs a build with the tests: python -m scripts.operator_table
"""

import onnx
from onnx import TensorProto, helper

from scripts.harness.engine_runner import EngineRunner
from scripts.harness.probes import in_fp16, in_int8, probes
from scripts.harness.program import ROOT

PAGE = ROOT / "docs/operators.md"
DEVICES = ("cpu", "cuda:sm_90")
HEAD = "| Operator | Versions | In the graph | CPU | GPU |\n| --- | --- | --- | --- | --- |\n"
OLDEST_OPSET = 7


def versions() -> dict[str, list[int]]:
    """For each of ONNX's operators, the versions that a model of opset 7 or later may have."""
    found: dict[str, list[int]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        name = f"{schema.domain}.{schema.name}" if schema.domain else schema.name
        if not schema.domain and schema.since_version <= OLDEST_OPSET:
            found[name] = []
        if not schema.deprecated:
            found.setdefault(name, []).append(schema.since_version)
    return found


def _working_layers(
    runner: EngineRunner, device: str, probe: onnx.ModelProto, precision: str
) -> list[tuple[str, str]] | None:
    layers = runner.layers(device, probe, precision)
    return None if layers is None else [(kind, runs_in) for node, kind, runs_in in layers if node == "probe"]


def _cell(runner: EngineRunner, device: str, probe: onnx.ModelProto | None) -> str:
    if probe is None:
        return "not probed"
    layers = _working_layers(runner, device, probe, "fp32")
    if layers is None:
        raise ValueError(f"the probe of {probe.graph.node[0].op_type} is refused for {device}")
    kinds = {kind for kind, _ in layers}
    if "host" in kinds:
        return "host" if kinds <= {"host", "view", "reformat"} else "partly host"
    dtype = probe.graph.input[0].type.tensor_type.elem_type if probe.graph.input else None
    if dtype is None or kinds <= {"view"}:
        return "no kernel needed"
    if dtype != TensorProto.FLOAT:
        return str(helper.tensor_dtype_to_np_dtype(dtype))
    precisions = ["fp32"]
    for precision, convert in (("fp16", in_fp16), ("int8", in_int8)):
        layers = _working_layers(runner, device, convert(probe), "fp16") or []
        work = [layer for layer in layers if layer[0] not in ("view", "reformat")] or layers
        if any(layer[1] == precision for layer in work) and all(kind != "host" for kind, _ in work):
            precisions.append(precision)
    return ", ".join(precisions)


def table(runner: EngineRunner) -> str:
    known, models = versions(), probes()
    rows = []
    for name, kept in sorted(runner.operators().items(), key=lambda item: ("." in item[0], item[0].lower())):
        cells = [f"`{name}`", ", ".join(map(str, known.get(name, [1]))), "itself" if kept else "replaced"]
        rows.append(
            f"| {' | '.join(cells + [_cell(runner, device, models.get(name)) for device in DEVICES])} |\n"
        )
    return HEAD + "".join(rows)


def page_with_table(runner: EngineRunner) -> str:
    """The table ends the page."""
    return PAGE.read_text().partition(HEAD)[0] + table(runner)


if __name__ == "__main__":
    with EngineRunner() as started:
        PAGE.write_text(page_with_table(started))
