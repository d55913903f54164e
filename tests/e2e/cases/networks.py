"""Small float networks of the usual families, with a free batch size, for the quantizers to work on."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx

from scripts.harness.program import Arrays
from tests.e2e.cases.graph import Graph

PRODUCTS = "Conv", "ConvTranspose", "Gemm", "MatMul"
NEAREST = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}


def _classify(g: Graph, x: str) -> str:
    x = g.op("Flatten", "flatten", g.op("GlobalAveragePool", "average", x))
    weight = g.const("fc_w", g.kernel(40, g.value(x).shape[1]))
    return g.op("Gemm", "fc", x, weight, g.const("fc_b", 0.1 * g.normal(40)), transB=1)


def residual(g: Graph, x: str) -> str:
    x = g.conv_relu("stem", x, 32, 7, strides=[2, 2])
    x = g.op("MaxPool", "pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.op("Relu", "relu1", g.op("Add", "add1", g.conv("conv2", g.conv_relu("conv1", x, 32), 32), x))
    branch = g.conv("conv4", g.conv_relu("conv3", x, 64, strides=[2, 2]), 64, 1)
    shortcut = g.conv("shortcut", x, 64, 1, strides=[2, 2])
    return _classify(g, g.op("Relu", "relu2", g.op("Add", "add2", branch, shortcut)))


def mobile(g: Graph, x: str) -> str:
    low, high = g.const("low", 0), g.const("high", 6)
    x = g.op("Clip", "stem_clip", g.conv("stem", x, 24, strides=[2, 2], gain=2), low, high)
    wide = g.op("Clip", "expand_clip", g.conv("expand", x, 72, 1), low, high)
    wide = g.op("Clip", "depthwise_clip", g.conv("depthwise", wide, 72, group=72), low, high)
    x = g.op("Add", "add", g.conv("reduce", wide, 24, 1), x)
    return _classify(g, g.conv_relu("last", x, 24, 5, group=24, strides=[2, 2]))


def excited(g: Graph, x: str) -> str:
    x = g.op("HardSwish", "hard_swish", g.conv("stem", x, 24, strides=[2, 2], gain=2))
    gate = g.conv_relu("squeeze", g.op("GlobalAveragePool", "pool", x), 8, 1)
    x = g.op("Mul", "scale", x, g.op("Sigmoid", "gate", g.conv("excite", gate, 24, 1)))
    x = g.op("AveragePool", "smooth", x, kernel_shape=[3, 3], pads=[1] * 4)
    return g.conv("head", g.op("LeakyRelu", "leaky", g.conv("mix", x, 16, 1), alpha=0.1), 8, 1)


def unet(g: Graph, x: str) -> str:
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    fine = g.conv_relu("encode1", x, 16)
    middle = g.conv_relu("encode2", g.op("MaxPool", "pool1", fine, **halve), 32)
    x = g.conv_relu("bottom", g.op("MaxPool", "pool2", middle, **halve), 32)
    x = g.op(
        "ConvTranspose", "deconv", x, g.const("deconv_w", g.kernel(32, 16, 2, 2, axis=1, gain=2)), **halve
    )
    x = g.conv_relu("decode2", g.op("Concat", "concat2", g.op("Relu", "deconv_relu", x), middle, axis=1), 16)
    x = g.op("Resize", "resize", x, "", g.const("factors", [1, 1, 2, 2]), **NEAREST)
    return g.conv("head", g.conv_relu("decode1", g.op("Concat", "concat1", x, fine, axis=1), 16), 4, 1)


def detector(g: Graph, x: str) -> str:
    x = g.swish("stem_silu", g.conv("stem", x, 32, strides=[2, 2]))
    kept, worked = g.multi("Split", "split", [x, g.ints("sizes", [16, 16])], ["kept", "worked"], axis=1)
    total = g.op("Add", "add", worked, g.swish("link_silu", g.conv("link", worked, 16)))
    pooled = g.op("MaxPool", "pool", total, kernel_shape=[5, 5], pads=[2] * 4)
    x = g.op("Concat", "concat", kept, worked, total, pooled, axis=1)
    x = g.op(
        "Resize",
        "resize",
        g.swish("mix_silu", g.conv("mix", x, 16, 1)),
        "",
        g.const("by", [1, 1, 2, 2]),
        mode="linear",
    )
    return g.op("Reshape", "cells", g.conv("head", x, 6, 1), g.ints("flat", [0, 6, -1]))


def perceptron(g: Graph, x: str) -> str:
    x = g.op("Reshape", "rows", x, g.ints("shape", [0, 24, -1]))
    x = g.op("Relu", "relu", g.linear("fc1", x, 48))
    return g.op("Softmax", "softmax", g.linear("fc2", x, 10, gain=0.5), axis=-1)


NETWORKS: dict[str, Callable[[Graph, str], str]] = {
    build.__name__: build for build in (residual, mobile, excited, unet, detector, perceptron)
}


@dataclass
class Network:
    model: onnx.ModelProto
    inputs: Arrays
    calib: Arrays

    @property
    def products(self) -> list[str]:
        return [node.name for node in self.model.graph.node if node.op_type in PRODUCTS]


def network(name: str) -> Network:
    g = Graph(701)

    def pictures(count: int):
        return g.normal(count, 3, 24, 24) * g.uniform(0.5, 1, count, 3, 1, 1) + g.uniform(
            -1, 1, count, 3, 1, 1
        )

    y = NETWORKS[name](g, g.input("x", pictures(5), ["batch", 3, 24, 24]))
    model = g.model({"y": y}, {"y": ["batch", *g.value(y).shape[1:]]})
    return Network(model, g.inputs, {"x": pictures(48)})
