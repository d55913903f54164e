"""Prints the CPU time of a build, for graphs of several shapes at one size and at ten times that size."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.caching import note
from scripts.harness.program import Array, Octavo, default_program, save_arrays
from scripts.harness.table import Row, markdown

CHANNELS = 16
IMAGE = (1, CHANNELS, 4, 4)
TOKENS = (1, 4, CHANNELS)


class Graph:
    """Tensors are tiny, so that the time is that of the nodes and not of their arithmetic."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, tuple[int, ...]] = {}
        self.random = np.random.default_rng(0)

    def has_room(self) -> bool:
        return len(self.nodes) < self.size

    def input(self, shape: tuple[int, ...] = IMAGE) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = shape
        return name

    def constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int, mean: float = 0) -> str:
        return self.constant((mean + self.random.uniform(-0.3, 0.3, shape)).astype(np.float32))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name + "_out"], name, **attributes))
        return name + "_out"

    def conv(self, x: str) -> str:
        return self.op("Conv", x, self.weights(CHANNELS, CHANNELS, 1, 1), self.weights(CHANNELS))

    def linear(self, x: str) -> str:
        return self.op("Add", self.op("MatMul", x, self.weights(CHANNELS, CHANNELS)), self.weights(CHANNELS))

    def save(self, outputs: list[str], folder: Path) -> None:
        real = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            "scaling",
            [helper.make_tensor_value_info(name, real, ["batch", *s[1:]]) for name, s in self.inputs.items()],
            [helper.make_tensor_value_info(name, real, None) for name in outputs],
            self.constants,
        )
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx"
        )
        samples = {x: self.random.standard_normal((4, *s[1:]), np.float32) for x, s in self.inputs.items()}
        save_arrays(folder / "calib.npz", samples)


def chain(g: Graph) -> list[str]:
    x = g.conv(g.input())
    while g.has_room():
        x = g.op("Tanh", g.op("Add", g.op("Relu", x), g.weights()))
    return [g.conv(x)]


def blocks(g: Graph) -> list[str]:
    x = g.input()
    while g.has_room():
        statistics = (g.weights(CHANNELS, mean=mean) for mean in (1, 0, 0, 1))
        x = g.op("Relu", g.op("BatchNormalization", g.conv(x), *statistics))
    return [x]


def residual(g: Graph) -> list[str]:
    x = g.input()
    while g.has_room():
        x = g.op(
            "Clip", g.op("Add", x, g.conv(g.op("Relu", g.conv(x)))), g.weights(mean=-2), g.weights(mean=2)
        )
    return [x]


def fan(g: Graph) -> list[str]:
    x, branches = g.conv(g.input()), []
    while g.has_room():
        branches.append(g.op("Relu", g.conv(x)))
    return [g.op("Concat", *branches, axis=1)]


def transformer(g: Graph) -> list[str]:
    x = g.input(TOKENS)
    apart, joined = (g.constant(np.array(shape)) for shape in ([0, 0, 2, -1], [0, 0, -1]))

    def heads(x: str, *order: int) -> str:
        return g.op("Transpose", g.op("Reshape", g.linear(x), apart), perm=order)

    def norm(x: str, update: str) -> str:
        return g.op("LayerNormalization", g.op("Add", x, update), g.weights(CHANNELS, mean=1))

    while g.has_room():
        scores = g.op("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1))
        mixed = g.op("MatMul", g.op("Softmax", scores), heads(x, 0, 2, 1, 3))
        x = norm(x, g.linear(g.op("Reshape", g.op("Transpose", mixed, perm=(0, 2, 1, 3)), joined)))
        x = norm(x, g.linear(g.op("Relu", g.linear(x))))
    return [x]


def shared(g: Graph) -> list[str]:
    x, weights, gain = g.input(), g.weights(CHANNELS, CHANNELS, 1, 1), g.weights(mean=2)
    while g.has_room():
        x = g.op("Tanh", g.op("Mul", g.op("Conv", x, weights), gain))
    return [x]


def ports(g: Graph) -> list[str]:
    return [g.op("Relu", g.conv(g.input())) for _ in range(g.size // 2)]


def views(g: Graph) -> list[str]:
    x = g.conv(g.input())
    while g.has_room():
        x = g.op("Reshape", g.op("Identity", g.op("Transpose", x, perm=(0, 1, 3, 2))), g.op("Shape", x))
    return [g.conv(x)]


GRAPHS: dict[str, Callable[[Graph], list[str]]] = {
    make.__name__: make for make in (chain, blocks, residual, fan, transformer, shared, ports, views)
}
PRECISIONS = {"fp32": [], "int8": ["--calib", "calib.npz"]}


def build_seconds(octavo: Octavo, *flags: str) -> float:
    command = octavo.command("build", "model.onnx", "-o", "engine", "--threads", 1, *flags)
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=octavo.folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            sys.exit(log.read())
    return usage.ru_utime + usage.ru_stime


def both_seconds(small: Octavo, large: Octavo, *flags: str) -> tuple[float, float]:
    """A shared machine's speed drifts by a third, so the small build is repeated while the large one runs."""
    with ThreadPoolExecutor(1) as pool:
        long_build = pool.submit(build_seconds, large, *flags)
        times = [build_seconds(small, *flags)]
        while wait([long_build], timeout=4 * times[-1]).not_done:
            times.append(build_seconds(small, *flags))
        return fmean(times), long_build.result()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="the smaller size (default 5000)")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda:sm_90"])
    parser.add_argument("--program", type=Path, default=default_program())
    options = parser.parse_args()
    rows: list[Row] = []
    for name in options.graphs:
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            programs = [Octavo(options.program.resolve(), Path(folder)) for folder in (small, large)]
            for folder, size in ((small, options.nodes), (large, 10 * options.nodes)):
                graph = Graph(size)
                graph.save(GRAPHS[name](graph), Path(folder))
            rows.append({"Graph": name})
            for device, precision in product(options.devices, options.precisions):
                flags = ["--device", device, *PRECISIONS[precision]]
                if device != "cpu":
                    build_seconds(programs[0], *flags)  # Compiles the kernels, once for both sizes.
                first, second = both_seconds(programs[0], programs[1], *flags)
                rows[-1][f"{device} {precision}"] = f"{first:.2f} s, {second:.1f} s: {second / first:.1f}"
            note(str(rows[-1]))
    print(markdown(rows))


if __name__ == "__main__":
    main()
