"""Seeded random vision graphs, in which patterns meet in ways that nobody thought to write down."""

import numpy as np
from onnx import ModelProto

from tests.e2e.cases.graph import Graph

NODES = 9
LARGEST_SIDE = 24


class RandomGraph:
    """Each step reads a recent 4-D tensor, and some read a second one that fits."""

    def __init__(self, seed: int, qdq: bool) -> None:
        self.g = Graph(seed, qdq=qdq, opset=19)
        self.shapes: dict[str, tuple[int, ...]] = {}

    def pick(self, *choices):
        return choices[self.g.rng.integers(len(choices))]

    def partner(self, x: str, fits) -> str:
        return self.pick(*(name for name, shape in self.shapes.items() if fits(shape, self.shapes[x])))

    def conv(self, name: str, x: str) -> str:
        depth = self.shapes[x][1]
        group = self.pick(1, 1, depth, 2 - depth % 2)
        width = depth if group > 1 else self.pick(depth, depth, 5, 16, 32)
        y = self.g.conv(name, x, width, self.pick(1, 3), group=group, strides=[self.pick(1, 1, 1, 2)] * 2)
        return self.g.batch_norm(f"{name}_bn", y) if self.pick(True, False, False) else y

    def conv_activation(self, name: str, x: str) -> str:
        return self.activation(f"{name}_after", self.conv(name, x))

    def deconv(self, name: str, x: str) -> str:
        size, stride = self.pick(2, 3), 1 + (max(self.shapes[x][2:]) * 2 < LARGEST_SIDE)
        kernel = self.g.kernel(self.shapes[x][1], self.pick(3, 16), size, size, axis=1, gain=stride)
        return self.g.op(
            "ConvTranspose", name, x, self.g.weight(f"{name}_w", kernel, 1), strides=[stride] * 2
        )

    def activation(self, name: str, x: str) -> str:
        g, kind = self.g, self.pick("Relu", "Relu", "LeakyRelu", "HardSwish", "Tanh", "Clip", "SiLU")
        if kind == "Clip":
            return g.op(
                kind, name, x, g.const(f"{name}_low", self.pick(0, -0.7)), g.const(f"{name}_high", 1.9)
            )
        return g.swish(name, x) if kind == "SiLU" else g.op(kind, name, x)

    def binary(self, name: str, x: str) -> str:
        other = self.partner(x, lambda a, b: all(m in (1, n) for m, n in zip(a, b, strict=True)))
        kind = self.pick("Add", "Add", "Mul", "Max", "Add" if other == x else "Sub")
        return self.g.op(kind, name, *self.pick((x, other), (other, x)))

    def affine(self, name: str, x: str) -> str:
        shape = self.pick((), (self.shapes[x][1], 1, 1), (self.shapes[x][3],))
        values = self.g.uniform(0.5, 1.5, *shape) * self.pick(1, -1)
        return self.g.op(self.pick("Add", "Mul", "Div", "Sub"), name, x, self.g.const(f"{name}_k", values))

    def concat(self, name: str, x: str) -> str:
        axis = self.pick(1, 1, 1, 3)
        others = [
            self.partner(x, lambda a, b: np.array_equal(np.delete(a, axis), np.delete(b, axis))) for _ in "ab"
        ]
        return self.g.op("Concat", name, others[0], x, *others[1 : self.pick(1, 2)], axis=axis)

    def slice(self, name: str, x: str) -> str:
        axis = self.pick(1, 1, 2, 3)
        bounds = self.shapes[x][axis] // self.pick(2, 3, 99), 999, axis, self.pick(1, 1, 2)
        return self.g.op("Slice", name, x, *(self.g.ints(f"{name}_{i}", [v]) for i, v in enumerate(bounds)))

    def pool(self, name: str, x: str) -> str:
        kind = self.pick("MaxPool", "MaxPool", "AveragePool", "GlobalAveragePool")
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick(1, 2)] * 2}
        return self.g.op(kind, name, x, **({} if kind.startswith("Global") else window))

    def resize(self, name: str, x: str) -> str:
        factor = 2 if max(self.shapes[x][2:]) * 2 < LARGEST_SIDE else 1
        factors = self.g.const(f"{name}_by", [1, 1, factor, factor])
        return self.g.op("Resize", name, x, "", factors, mode=self.pick("nearest", "linear"))

    def pad(self, name: str, x: str) -> str:
        pads = self.g.ints(f"{name}_pads", [0, 0, 1, self.pick(0, 1), 0, 0, 1, 1])
        return self.g.op("Pad", name, x, pads, mode=self.pick("constant", "constant", "edge"))

    def transpose(self, name: str, x: str) -> str:
        return self.g.op("Transpose", name, x, perm=self.pick([0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2]))

    def keep(self, name: str, x: str) -> None:
        values = self.g.value(x)
        if self.g.quantized and values.any() and self.pick(True, True, True, False):
            codes = self.pick((0, np.int8), (-37, np.int8), (128, np.uint8), (61, np.uint8))
            x = self.g.qdq(f"{name}_round", x, 0.0, *codes)
        self.shapes[x] = values.shape

    def model(self) -> ModelProto:
        shape = self.pick(3, 8, 16), self.pick(6, 9), self.pick(6, 7)
        self.keep("x", self.g.input("x", self.g.normal(3, *shape), ["batch", *shape]))
        steps = [self.conv, self.conv_activation, self.binary, self.concat] * 2
        steps += [
            self.deconv,
            self.activation,
            self.affine,
            self.slice,
            self.pool,
            self.resize,
            self.pad,
            self.transpose,
        ]
        for i in range(NODES):
            recent = list(self.shapes)[-self.pick(1, 1, 3) :]
            self.keep(f"n{i}", self.pick(*steps)(f"n{i}", self.pick(*recent)))
        read = {name for node in self.g.nodes for name in node.input}
        ends = [name for name in list(self.shapes)[1:] if name not in read or self.g.rng.random() < 0.1]
        outputs = {f"y{i}": name for i, name in enumerate(ends)}
        return self.g.model(outputs, {k: ["batch", *self.shapes[v][1:]] for k, v in outputs.items()})
