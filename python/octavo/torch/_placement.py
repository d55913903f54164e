"""Where the engine rounds, in terms of the captured graph.

No rule of placement is repeated here. The engine calibrates the float model and exports its Q/DQ graph, and
each reading of a rounded tensor in that graph is traced back to edges of the captured one.
"""

import tempfile
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import numpy_helper
from torch import Tensor, fx

from .._engine import Engine
from .._errors import OctavoWarning
from ._capture import Capture, module_path, operator_name
from ._onnx import Edge, Template
from ._quantizers import GROUP, SIGNED_ZERO

_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
# Where one of these has the same grid before and after, the engine has tied the two, so they stay equal.
# Elsewhere equal grids are chance, as after two Relu6.
_COPIES = _VIEWS | {"Concat", "Expand", "Gather", "GlobalMaxPool", "MaxPool", "Pad", "Resize", "Slice"}
# For each product: which argument is the data, which the weights, and their axis of output channels.
_OPERANDS = {
    **dict.fromkeys(["linear", "conv1d", "conv2d", "conv3d"], (0, 1, 0)),
    **dict.fromkeys(["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"], (0, 1, 1)),
    **dict.fromkeys(["matmul", "mm"], (0, 1, -1)),
    "addmm": (1, 2, -1),
}


@dataclass
class Tied:
    """Edges that share a grid. The zero point counts from the lowest code."""

    scale: float
    zero_point: int
    edges: list[Edge]


@dataclass
class Weights:
    """The weights of an INT8 product. `sparse_axis` is None if no 2:4 kernel would take them."""

    edge: Edge
    axis: int
    sparse_axis: int | None


class _QdqGraph:
    """The engine's Q/DQ graph. A rounded tensor goes by the name of its DQ's output, or of a view of that."""

    def __init__(self, engine: Engine) -> None:
        with tempfile.TemporaryDirectory() as folder:
            engine.export_model(Path(folder, "qdq.onnx"))
            graph = onnx.load(Path(folder, "qdq.onnx")).graph
        constants = {tensor.name: tensor for tensor in graph.initializer}
        producers = {name: node for node in graph.node for name in node.output}
        self.nodes = list(graph.node)
        self.weights: set[str] = set()
        self.unrounded: dict[str, str] = {}
        self.grids: dict[str, tuple[float, int]] = {}
        for node in self.nodes:
            if node.op_type != "DequantizeLinear":
                continue
            if node.input[0] in constants:
                self.weights.add(node.output[0])
                continue
            scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
            self.unrounded[node.output[0]] = producers[node.input[0]].input[0]
            self.grids[node.output[0]] = scale.item(), zero.item() + SIGNED_ZERO * (zero.dtype == "int8")
        self._rounded = {before: after for after, before in self.unrounded.items()}
        self.views = {node.output[0] for node in self.nodes if node.op_type in _VIEWS}
        # A rewrite may have moved views from before a Q/DQ pair to after it.
        for node in self.nodes:
            view, viewed = node.output[0], next(iter(node.input), "")
            if view in self.views and viewed in self.grids and view not in self._rounded:
                self.grids[view], self.unrounded[view] = self.grids[viewed], self.unrounded[viewed]
                self._rounded[view] = view

    def is_copy(self, node: onnx.NodeProto, tensor: str) -> bool:
        """Whether the node only moves the rounded tensor's codes."""
        blends = node.op_type == "Resize" and any(a.s in (b"linear", b"cubic") for a in node.attribute)
        result = self._rounded.get(node.output[0], "")
        return node.op_type in _COPIES and not blends and self.grids.get(result) == self.grids[tensor]

    def leaders(self) -> dict[str, str]:
        """For each rounded tensor, one that stands for all that are tied to it."""
        sets = {tensor: [tensor] for tensor in self.grids}
        for node in self.nodes:
            for tensor in node.input:
                if tensor in self.grids and self.is_copy(node, tensor):
                    kept, joined = sets[self._rounded[node.output[0]]], sets[tensor]
                    if kept is not joined:
                        kept += joined
                        sets.update(dict.fromkeys(joined, kept))
        return {tensor: members[0] for tensor, members in sets.items()}


class Placement:
    """The edges that a calibrated engine rounds, in the captured graph's order."""

    def __init__(self, engine: Engine, capture: Capture, template: Template) -> None:
        self._capture, self._template = capture, template
        self._graph = graph = _QdqGraph(engine)
        self._layers: dict[str | None, set[str | None]] = defaultdict(set)
        for layer in engine.inspect()["layers"]:
            owners = {template.owner(name) for name in layer["nodes"]}
            for owner in owners:
                self._layers[owner] |= owners

        self.weights: list[Weights] = []
        tensors: dict[Edge, str] = {}
        for node in graph.nodes:
            for position, tensor in enumerate(node.input):
                if tensor in graph.grids:
                    tensors |= dict.fromkeys(self._edges(node, position), tensor)

        order = {name: index for index, name in enumerate(capture.nodes)}
        leaders = graph.leaders()
        tied: dict[str, Tied] = {}
        for edge in sorted(tensors, key=lambda edge: (order[edge.reader], order[edge.operand])):
            leader = leaders[tensors[edge]]
            tied.setdefault(leader, Tied(*graph.grids[leader], [])).edges.append(edge)
        self.activations = list(tied.values())
        self.weights.sort(key=lambda weights: order[weights.edge.reader])

    def _edges(self, node: onnx.NodeProto, position: int) -> list[Edge]:
        reader = self._capture.nodes.get(self._template.owner(node.name) or "")
        tensor = node.input[position]
        copies = self._graph.is_copy(node, tensor)
        edges: list[Edge] = []
        if reader is not None and node.op_type in _PRODUCTS and node.input[1] in self._graph.weights:
            edges = self._add_product(reader)
        elif reader is not None:
            unrounded = self._graph.unrounded[tensor]
            source = self._template.owner(unrounded)
            edges = self._named_edges(reader, source)
            # A rewrite has moved a view past this node. Rounding commutes with views.
            operands = self._operands(reader)
            inside = source == reader.name and unrounded not in self._graph.views
            if not edges and not copies and not inside and operands:
                edges = [Edge(reader.name, operands[min(position, len(operands) - 1)].name)]
        edges = [edge for edge in edges if self._template.slots(edge)]
        # Rounding before a copy changes no value, and the engine adds it again by itself.
        if not edges and not copies:
            where = f"'{reader.name}' in module '{module_path(reader)}'" if reader else f"'{node.name}'"
            warnings.warn(
                f"{where} will read floats: its input has no place for a quantizer",
                OctavoWarning,
                stacklevel=2,
            )
        return edges

    def _operands(self, reader: fx.Node) -> list[fx.Node]:
        return [
            node
            for node in reader.all_input_nodes
            if isinstance(node.meta.get("val"), Tensor)
            and node.meta["val"].is_floating_point()
            and not self._capture.is_constant(node)
        ]

    def _named_edges(self, reader: fx.Node, source: str | None) -> list[Edge]:
        """Also those of the layer's other nodes, since the engine may have made one node of several."""
        layer = self._layers[reader.name] | {reader.name}
        return [
            Edge(node.name, operand.name)
            for node in (self._capture.nodes[name] for name in layer if name)
            if node is reader or operator_name(node) not in _OPERANDS
            for operand in self._operands(node)
            if self._template.source(operand) == source and (node is reader or source not in layer)
        ]

    def _add_product(self, reader: fx.Node) -> list[Edge]:
        """Notes its weights, and returns the edge of its data."""
        name = operator_name(reader)
        if name not in _OPERANDS:
            return []
        data_index, weight_index, axis = _OPERANDS[name]
        data, weights = reader.args[data_index], reader.args[weight_index]
        assert isinstance(data, fx.Node)
        assert isinstance(weights, fx.Node)
        if self._capture.is_constant(data):
            data, weights, axis = weights, data, -2
        edges = Edge(reader.name, data.name), Edge(reader.name, weights.name)
        shape = weights.meta["val"].shape
        if (
            len(shape) < 2
            or not self._capture.is_constant(weights)
            or not all(map(self._template.slots, edges))
        ):
            return []
        axis %= len(shape)
        if name.startswith("conv"):
            dense = axis == 0 and data.meta["val"].shape[1 - len(shape)] == shape[1]
        else:
            dense = len(shape) == 2
        self.weights.append(Weights(edges[1], axis, 1 - axis if dense and shape[1 - axis] >= GROUP else None))
        return [edges[0]]
