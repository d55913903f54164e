"""Models of one input and a few nodes, and random arrays for them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from scripts.harness.oracle import Oracle
from tests.e2e.reference_runner import assert_same, describe, run_reference

RANDOM = np.random.default_rng()
MICROSOFT = "com.microsoft."


def restart_draws():
    """Before each file and each test, so that neither's arrays depend on what else was collected or run."""
    RANDOM.bit_generator.state = np.random.default_rng(7).bit_generator.state


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def reals(*values):
    return np.array(values, np.float32)


class Builder:
    """A model of one input, `x`. Arrays among a node's arguments become initializers."""

    def __init__(self, opset, x):
        self.opset, self.x, self.nodes, self.constants = opset, x, [], []

    def name(self, argument):
        if not isinstance(argument, np.ndarray):
            return argument or ""
        self.constants.append(numpy_helper.from_array(argument, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, op, *arguments, outputs=1, **attributes):
        domain, _, op_type = op.rpartition(".")
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(
            helper.make_node(op_type, map(self.name, arguments), names, domain=domain, **attributes)
        )
        return names[0]

    def model(self, free_axes):
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(
            self.nodes, "g", [describe("x", self.x, free_axes)], outputs, self.constants
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def check(builder, folder, steps=0, free_axes=None):
    """With fixed and with free sizes, both the reference and the written model agree with the original."""
    inputs = {"x": builder.x}
    for axes in ((), free_axes or tuple(np.flatnonzero(np.array(builder.x.shape) != 1))):
        model = builder.model(axes)
        expected = Oracle(model)(inputs)
        outcome = run_reference(model, inputs, folder / f"free{len(axes)}")
        assert outcome.refusal is None, outcome.refusal
        assert_same(outcome.outputs, expected, "the reference", 1e-4, 2e-5, steps)
        onnx.checker.check_model(outcome.written, full_check=True)
        assert_same(Oracle(outcome.written)(inputs), expected, "the written model", 1e-4, 2e-5, steps)


def single(opset, op, x, *rest, **attributes):
    builder = Builder(opset, x)
    builder(op, "x", *rest, **attributes)
    return pytest.param(builder, id=f"{op}-{opset}")
