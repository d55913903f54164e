"""What a case is, and the ways in which a plan or a result can fall short of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import Arrays, save_arrays

Variant = onnx.ModelProto | Arrays  # A model to run, or the outputs that it would give.
CALIBRATED = ["--precision", "int8", "--calib", "calib.npz"]


@dataclass
class Case:
    summary: str
    model: onnx.ModelProto
    inputs: Arrays
    min_sqnr_db: float | None = None  # Against ONNX Runtime, which runs `oracle` or else `model`.
    oracle: onnx.ModelProto | None = None
    per_channel_axis: int | None = None  # Each slice along this axis must reach that ratio.
    # Simulated implementations that show the threshold to be fair. `good` defaults to FP16 between nodes.
    faulty: dict[str, Variant] = field(default_factory=dict)
    good: dict[str, Variant] = field(default_factory=dict)
    build: list[str] = field(default_factory=list)
    calib: Arrays | None = None
    texts: dict[str, str | bytes] = field(default_factory=dict)  # Other files that `build` names.
    int8_nodes: list[str] = field(default_factory=list)
    float_nodes: list[str] = field(default_factory=list)
    fused: list[list[str]] = field(default_factory=list)  # Groups of nodes that must share a layer.
    host_nodes: dict[str, str] | None = None  # All that run on the host, each with words of its reason.
    max_reformats: int | None = None
    refuse: str | None = None  # The build must exit with status 2 and name this.

    def write(self, folder: Path) -> None:
        onnx.save(self.model, folder / "model.onnx")
        if self.calib:
            save_arrays(folder / "calib.npz", self.calib)
        for name, text in self.texts.items():
            (folder / name).write_bytes(text if isinstance(text, bytes) else f"{text}\n".encode())

    def expected(self) -> Arrays:
        return Oracle(self.oracle or self.model)(self.inputs)

    def worst_db(self, expected: Arrays, actual: Arrays) -> float:
        """Over all outputs. A wrong integer counts as no signal at all."""
        worst = np.inf
        for name, want in expected.items():
            got = actual[name]
            if want.dtype.kind != "f" and not np.array_equal(want, got):
                return -np.inf
            axis = self.per_channel_axis
            slices = (
                ([want], [got]) if axis is None else (np.moveaxis(want, axis, 0), np.moveaxis(got, axis, 0))
            )
            worst = min(worst, *map(sqnr_db, *slices))
        return worst

    def plan_faults(self, plan: dict) -> Iterator[str]:
        layers = plan["layers"]

        def precisions(node: str) -> list[str]:
            return sorted({layer["precision"] for layer in layers if node in layer["nodes"]})

        for node in self.int8_nodes:
            if precisions(node) != ["int8"]:
                yield f"{node} must be int8, is {precisions(node) or 'in no layer'}"
        for node in self.float_nodes:
            if not precisions(node) or "int8" in precisions(node):
                yield f"{node} must be float, is {precisions(node) or 'in no layer'}"
        for group in self.fused:
            if not any(set(group) <= set(layer["nodes"]) for layer in layers):
                yield f"{'+'.join(group)} are not in one layer"
        on_host = {node for layer in layers if layer["kind"] == "host" for node in layer["nodes"]}
        if self.host_nodes is not None and on_host != self.host_nodes.keys():
            yield f"{sorted(on_host)} run on the host"
        for node, words in (self.host_nodes or {}).items():
            if not any(node in layer["nodes"] and words in layer["why"] for layer in layers):
                yield f"the reason for {node} must say '{words}'"
        reformats = sum(layer["kind"] == "reformat" for layer in layers)
        if self.max_reformats is not None and reformats > self.max_reformats:
            yield f"{reformats} reformats, at most {self.max_reformats} allowed"
        for layer in layers:
            if not layer["why"]:
                yield f"{layer['name']} gives no reason for its precision"
        for node in self.model.graph.node:
            if node.name and not precisions(node.name) and node.name not in plan["folded"]:
                yield f"{node.name} is neither in a layer nor folded"


Makers = dict[str, Callable[[], Case]]


def named(*makers: Callable[[], Case]) -> Makers:
    return {make.__name__: make for make in makers}


def family(make: Callable[..., Case], *choices) -> Makers:
    """A case for each combination of names, one from each of `choices`."""
    return {"-".join((make.__name__, *names)): partial(make, *names) for names in product(*choices)}
