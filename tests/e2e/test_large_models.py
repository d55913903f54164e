"""A model over 2 GB. It takes 7 GB of disk and 4.5 GB of memory, so it runs only with OCTAVO_TEST_LARGE=1."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.e2e.small_models import normal, save_model

ROWS, WIDTH = 540_000, 1024  # A little over 2 GiB.


def external(folder, name, shape):
    """A sparse file of zeros, and the tensor that refers to it."""
    tensor = TensorProto(
        name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value=name)
    return np.memmap(folder / name, np.float32, "w+", shape=shape), tensor


@pytest.mark.skipif(not os.environ.get("OCTAVO_TEST_LARGE"), reason="set OCTAVO_TEST_LARGE=1 to write 7 GB")
def test_a_table_over_2_gb_is_built_run_and_exported(octavo, device):
    text = "(int64[N] ids) => (float[N, 4096] y) { rows = Gather(table, ids)  y = MatMul(rows, weights) }"
    model = save_model(octavo.folder / "large.onnx", text)
    table, stored_table = external(octavo.folder, "table", (ROWS, WIDTH))
    weights, stored_weights = external(octavo.folder, "weights", (WIDTH, 4096))
    model.graph.initializer.extend([stored_table, stored_weights])
    (octavo.folder / "large.onnx").write_bytes(model.SerializeToString())
    ids = np.array([0, 2**19 - 1, 2**19, ROWS - 1])  # On both sides of 2 GiB.
    table[ids], weights[:] = normal(4, WIDTH), normal(WIDTH, 4096, seed=1)
    expected = table[ids] @ weights

    for source, engine in (("large.onnx", "first"), ("exported.onnx", "second")):
        octavo("build", source, "-o", engine, "--device", device)
        np.testing.assert_allclose(
            octavo.run(engine, {"ids": ids}, "--device", device)["y"], expected, atol=1e-3
        )
        if engine == "first":
            octavo("export", engine, "-o", "exported.onnx")
            onnx.checker.check_model(octavo.folder / "exported.onnx")
        (octavo.folder / engine).unlink()
    (octavo.folder / "exported.onnx.data").unlink()
