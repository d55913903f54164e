"""Drives build/bin/reference_runner, which reads, writes, reads back and evaluates models."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from scripts.harness.engine_runner import Outcome, decode_arrays, encode_arrays
from scripts.harness.program import Array, Arrays, default_program


def describe(name: str, array: Array, free_axes: tuple[int, ...] = ()) -> onnx.ValueInfoProto:
    shape = [f"{name}_{axis}" if axis in free_axes else size for axis, size in enumerate(array.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def run_reference(model: onnx.ModelProto, inputs: Arrays, folder: Path) -> Outcome:
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    (folder / "inputs.onnx").write_bytes(encode_arrays(inputs))
    runner = default_program().with_name("reference_runner")
    done = subprocess.run([runner, folder], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, f"{folder}: status {done.returncode}: {done.stderr}"
    if (folder / "refused.txt").exists():
        return Outcome((folder / "refused.txt").read_text())
    return Outcome(
        None, decode_arrays((folder / "outputs.onnx").read_bytes()), onnx.load(folder / "written.onnx")
    )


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
