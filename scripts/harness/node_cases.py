"""ONNX's own node tests, as models with arrays."""

import functools
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from scripts.harness.program import Arrays

PLAIN_TYPES = set(range(TensorProto.FLOAT, TensorProto.UINT64 + 1)) - {TensorProto.STRING}


@dataclass(frozen=True)
class NodeCase:
    name: str
    model: onnx.ModelProto
    plain: bool  # Its inputs and outputs are tensors of types that NumPy has. If not, it has no arrays.
    inputs: Arrays
    expected: Arrays
    rtol: float
    atol: float

    @property
    def operator(self) -> str | None:
        """Of a case that is one node, and not that node's definition written out."""
        nodes = self.model.graph.node
        return operator_of(nodes[0]) if len(nodes) == 1 and "_expanded" not in self.name else None

    def copy(self) -> "NodeCase":
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        return replace(self, model=model, inputs=dict(self.inputs))

    def with_constants(self, fed: int = 1) -> "NodeCase":
        """As models have the operator: every input but the first is a constant."""
        case = self.copy()
        for name in list(case.inputs)[fed:]:
            case.model.graph.initializer.append(numpy_helper.from_array(case.inputs.pop(name), name))
        del case.model.graph.input[fed:]
        return case


def operator_of(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)


def _arrays(infos: Any, data: Any) -> Arrays:
    arrays = [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in data]
    return {info.name: array for info, array in zip(infos, arrays, strict=True)}


@functools.cache
def node_cases() -> list[NodeCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They overflow and divide by zero on purpose.
        given: list[Any] = collect_testcases()
    cases = []
    for case in sorted(given, key=lambda case: str(case.name)):
        graph = case.model.graph
        plain = all(info.type.tensor_type.elem_type in PLAIN_TYPES for info in (*graph.input, *graph.output))
        ((inputs, outputs),) = case.data_sets
        arrays = (_arrays(graph.input, inputs), _arrays(graph.output, outputs)) if plain else ({}, {})
        cases.append(NodeCase(case.name, case.model, plain, *arrays, case.rtol, case.atol))
    return cases


def cases_by_operator() -> dict[str, list[NodeCase]]:
    """The plain cases of each operator. The most ordinary come first: FP32, images, and short names."""

    def oddity(case: NodeCase) -> tuple[bool, bool, int]:
        first = next(iter(case.inputs.values()), np.zeros(0))
        return first.dtype != np.float32, first.ndim != 4, len(case.name)

    grouped: dict[str, list[NodeCase]] = {}
    for case in sorted(node_cases(), key=oddity):
        if case.plain and case.operator:
            grouped.setdefault(case.operator, []).append(case)
    return grouped
