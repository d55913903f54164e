"""The frame of most vision cases: a pattern between two INT8 convolutions."""

import numpy as np

from tests.e2e.cases.case import Case
from tests.e2e.cases.graph import Graph

# Rounding to FP16 ahead of each Q flips a few codes in a hundred and leaves some 45 dB. One wrong border row
# or channel in these small tensors leaves under 20.
PATTERN_DB = 36

CODES = {"signed": {"zero": 0, "dtype": np.int8}, "offset": {"zero": 93, "dtype": np.uint8}}


def quantized_input(g: Graph, *shape: int, **codes) -> str:
    return g.qdq("x", g.input("x", g.normal(*shape)), **codes)


def stem(g: Graph, name: str, x: str, channels: int, gain: float = 1.0, **codes) -> str:
    return g.qdq(name, g.conv(name, x, channels, 1, gain), **codes)


def head(g: Graph, name: str, x: str, **codes) -> str:
    return g.conv(name, g.qdq(f"{name}_in", x, **codes), 16, 1)


def pattern_case(summary: str, g: Graph, outputs: dict[str, str], int8: list[str], **more) -> Case:
    """The nodes in `int8` run in INT8 and none on the host. Only inputs and outputs may be reformatted."""
    more.setdefault("host_nodes", {})
    more.setdefault("max_reformats", len(g.inputs) + len(outputs))
    return Case(summary, g.model(outputs), g.inputs, PATTERN_DB, int8_nodes=int8, **more)
