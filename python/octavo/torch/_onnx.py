"""The captured graph as ONNX. It is converted once; state and roundings are filled in for each use.

Each ONNX node and value is named `module/node/...` after its owner, the captured node that it came from. The
engine derives new names only by appending to old ones, so whatever it makes of them still shows the owner.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper
from onnxscript import ir
from torch import Tensor, fx, nn

from ._capture import Capture, ExportError, first_cause, module_path
from ._quantizers import SIGNED_ZERO, ActivationQuantizer, WeightQuantizer

OPSET = 20  # The engine's own.


@dataclass(frozen=True)
class Edge:
    """One captured node's reading of another."""

    reader: str
    operand: str


class Template:
    """An ONNX model that lacks its state. Like a Capture, it never changes."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        model = _convert(capture)
        state = {spec.target: name for name, spec in capture.state.items()}
        self._state = {target: state[target] for target in model.graph.initializers if target in state}
        self._named_owners = self._state | {node.name: node.name for node in capture.inputs}
        self._rename(model.graph)
        for target in self._state:
            model.graph.initializers[target].const_value = ir.tensor(np.zeros(0, np.float32), name=target)
        self._proto: onnx.ModelProto = ir.to_proto(model)
        del self._proto.graph.value_info[:]
        self._owned: dict[str | None, list[int]] = defaultdict(list)
        for index, node in enumerate(self._proto.graph.node):
            self._owned[self.owner(node.name)].append(index)

    def __deepcopy__(self, memo: object) -> "Template":
        return self

    def _rename(self, graph: Any) -> None:
        ports = {*graph.inputs, *graph.outputs}
        for index, node in enumerate(graph):
            owner = self._capture.nodes.get(node.metadata_props.get("pkg.torch.onnx.stack_trace"))
            prefix = f"{module_path(owner).replace('/', '_') or 'model'}/{owner.name}" if owner else "model/"
            node.name = f"{prefix}/{node.op_type}_{index}"
            node.metadata_props.clear()
            for position, value in enumerate(node.outputs):
                if value not in ports:
                    value.name = f"{node.name}_output_{position}"
                elif owner:
                    self._named_owners[value.name] = owner.name
        graph.metadata_props.clear()
        batch = next(iter(graph.inputs[0].shape), None)
        for port in ports:
            if isinstance(batch, ir.SymbolicDim) and port.shape is not None:
                port.shape = ir.Shape(["batch" if size == batch else size for size in port.shape])

    def owner(self, name: str) -> str | None:
        """The captured node behind an ONNX node or value, or behind one that the engine made of it."""
        if name in self._named_owners:
            return self._named_owners[name]
        parts = name.split("/")
        return parts[1] if len(parts) > 2 and parts[1] else None

    def source(self, node: fx.Node) -> str:
        """The owner of a node's value: some nodes, such as a dropout, leave nothing in ONNX."""
        while node.name not in self._owned and node.all_input_nodes:
            node = node.all_input_nodes[0]
        return str(node.name)

    def node_names(self, owner: str) -> list[str]:
        """The ONNX nodes that a captured node became."""
        return [self._proto.graph.node[index].name for index in self._owned.get(owner, [])]

    def slots(self, edge: Edge) -> list[tuple[int, int]]:
        """Where the edge is in ONNX: the indices of nodes and of their inputs."""
        source = self.source(self._capture.nodes[edge.operand])
        return [
            (index, position)
            for index in self._owned.get(edge.reader, [])
            for position, name in enumerate(self._proto.graph.node[index].input)
            if self.owner(name) == source
        ]

    @torch.no_grad()
    def fill(
        self,
        model: nn.Module,
        quantizers: Mapping[Edge, ActivationQuantizer | WeightQuantizer],
        *,
        qdq: bool,
    ) -> onnx.ModelProto:
        """The model as it is now: with Q/DQ nodes, or else in float but with its weights already rounded."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self._proto)
        graph, nodes = proto.graph, self._capture.nodes
        for tensor in graph.initializer:
            if tensor.name in self._state:
                values = self._capture.constant(model, nodes[self._state[tensor.name]])
                tensor.CopyFrom(_initializer(tensor.name, values))

        roundings = _Roundings(graph)
        for edge, quantizer in quantizers.items():
            for index, position in self.slots(edge):
                inputs, name = graph.node[index].input, self._proto.graph.node[index].input[position]
                if isinstance(quantizer, WeightQuantizer):
                    weights = self._capture.constant(model, nodes[edge.operand])
                    inputs[position] = roundings.of_weights(
                        f"{name}:{edge.reader}", weights, quantizer, qdq=qdq
                    )
                elif qdq:
                    inputs[position] = roundings.of_tensor(name, quantizer)
        ordered = ir.from_proto(proto)
        ordered.graph.sort()
        onnxscript.optimizer.remove_unused_nodes(ordered)
        return ir.to_proto(ordered)


def _convert(capture: Capture) -> Any:
    # Of all that a node carries, its stack trace survives decomposition and reaches the ONNX nodes as it is.
    for node in capture.nodes.values():
        node.meta["stack_trace"] = node.name
    count = len(capture.program.graph_signature.user_outputs)
    names = ["output"] if count == 1 else [f"output_{i}" for i in range(count)]
    try:
        # The optimizer would fold the parameters into new constants, which could not be filled in later.
        program = torch.onnx.export(
            capture.program,
            dynamo=True,
            optimize=False,
            opset_version=OPSET,
            output_names=names,
            verbose=False,
        )
    except Exception as error:
        raise ExportError(
            f"PyTorch cannot write the model as ONNX: {first_cause(error)}",
            "replace that operator, or prepare only the submodule before or after it",
        ) from error
    assert program is not None
    return program.model


def _initializer(name: str, values: Tensor) -> onnx.TensorProto:
    return numpy_helper.from_array(values.numpy(force=True), name)


class _Roundings:
    """Appends Q/DQ nodes and their constants to a graph, once for all readers of a tensor."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._names: dict[tuple[str, nn.Module], str] = {}

    def _constant(self, name: str, values: Tensor) -> str:
        self._graph.initializer.append(_initializer(name, values))
        return name

    def _node(self, op_type: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self._graph.node.append(helper.make_node(op_type, inputs, [name + "d"], name, **attributes))
        return name + "d"

    def of_tensor(self, tensor: str, quantizer: ActivationQuantizer) -> str:
        if (tensor, quantizer) not in self._names:
            name = f"{tensor}_{len(self._names)}"
            zero = quantizer.zero_point[0]
            zero = torch.zeros((), dtype=torch.int8) if zero == SIGNED_ZERO else zero.to(torch.uint8)
            grid = [self._constant(f"{name}_scale", quantizer.scale[0]), self._constant(f"{name}_zero", zero)]
            codes = self._node("QuantizeLinear", f"{name}_quantize", [tensor, *grid])
            self._names[tensor, quantizer] = self._node(
                "DequantizeLinear", f"{name}_dequantize", [codes, *grid]
            )
        return self._names[tensor, quantizer]

    def of_weights(self, name: str, weights: Tensor, quantizer: WeightQuantizer, *, qdq: bool) -> str:
        if (name, quantizer) in self._names:
            return self._names[name, quantizer]
        if qdq:
            inputs = [
                self._constant(name, quantizer.codes(weights)),
                self._constant(f"{name}_scale", quantizer.scale),
                self._constant(f"{name}_zero", torch.zeros_like(quantizer.scale, dtype=torch.int8)),
            ]
            result = self._node("DequantizeLinear", f"{name}_dequantize", inputs, axis=quantizer.axis)
        else:
            result = self._constant(name, quantizer(weights))
        self._names[name, quantizer] = result
        return result
