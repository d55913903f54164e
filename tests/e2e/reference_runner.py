"""Drives build/bin/reference_runner, which reads, writes, reads back and evaluates models."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scripts.harness.program import Array, Arrays, default_program


@dataclass
class Outcome:
    refusal: str | None
    outputs: Arrays
    written: onnx.ModelProto | None


def call_runner(*folders: Path) -> str:
    runner = default_program().with_name("reference_runner")
    done = subprocess.run([runner, *folders], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, f"{folders}: status {done.returncode}: {done.stderr}"
    return done.stdout


def listed_operators() -> dict[str, bool]:
    """Each operator, and whether it stands in a graph as itself."""
    return {name: fate == "kept" for name, fate in map(str.split, call_runner().splitlines())}


def describe(name: str, array: Array, free_axes: tuple[int, ...] = ()) -> onnx.ValueInfoProto:
    shape = [f"{name}_{axis}" if axis in free_axes else size for axis, size in enumerate(array.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def run_reference(model: onnx.ModelProto, inputs: Arrays, folder: Path) -> Outcome:
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    # A graph needs an output even when there is nothing to feed.
    fed = inputs or {"nothing": np.zeros(1, np.float32)}
    constants = [numpy_helper.from_array(array, name) for name, array in fed.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in fed]
    onnx.save(
        helper.make_model(helper.make_graph([], "inputs", [], outputs, constants)), folder / "inputs.onnx"
    )
    call_runner(folder)
    if (folder / "refused.txt").exists():
        return Outcome((folder / "refused.txt").read_text(), {}, None)
    results = onnx.load(folder / "outputs.onnx").graph.initializer
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in results}
    return Outcome(None, arrays, onnx.load(folder / "written.onnx"))


def assert_same(
    actual: Arrays, expected: Arrays, what: str, rtol: float, atol: float, steps: int = 0
) -> None:
    """Integers may differ by `steps`."""
    assert actual.keys() == expected.keys(), what
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{what}: {name}"
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=f"{what}: {name}")
        elif steps:
            np.testing.assert_allclose(
                got.astype(int), wanted.astype(int), 0, steps, err_msg=f"{what}: {name}"
            )
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"{what}: {name}")
