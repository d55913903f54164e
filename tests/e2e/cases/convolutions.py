"""Every geometry of Conv and ConvTranspose, and every epilogue, in INT8."""

import numpy as np

from tests.e2e.cases.case import Case, family
from tests.e2e.cases.graph import Graph
from tests.e2e.cases.sandwich import CODES, head, pattern_case, quantized_input

# The input's shape after the batch, the weights' shape, and the attributes.
GEOMETRIES = {
    "grouped": ((32, 9, 11), (48, 8, 3, 3), {"group": 4, "pads": [1] * 4}),
    "grouped_odd": ((15, 7, 9), (21, 5, 3, 3), {"group": 3, "pads": [1] * 4, "strides": [2, 1]}),
    "grouped_to_one": ((12, 7, 9), (6, 2, 3, 3), {"group": 6, "pads": [1] * 4}),
    "dilated": ((16, 11, 12), (24, 16, 3, 3), {"dilations": [2, 3], "pads": [2, 3, 2, 3]}),
    "dilated_past_the_image": ((16, 5, 5), (16, 16, 3, 3), {"dilations": [12, 12], "pads": [12] * 4}),
    "depthwise": ((40, 9, 10), (40, 1, 3, 3), {"group": 40, "pads": [1] * 4}),
    "depthwise_7x7_dilated": ((19, 9, 9), (19, 1, 7, 7), {"group": 19, "pads": [6] * 4, "dilations": [2, 2]}),
    "depthwise_multiplier": ((6, 9, 8), (18, 1, 3, 3), {"group": 6, "pads": [0, 0, 1, 1], "strides": [2, 2]}),
    "one_axis": ((10, 37), (20, 10, 5), {"pads": [8, 0], "dilations": [2], "strides": [3]}),
    "one_axis_depthwise": ((24, 50), (24, 1, 31), {"group": 24, "pads": [15, 15]}),
    "uneven_pads": ((16, 8, 9), (16, 16, 2, 4), {"pads": [0, 3, 1, 0]}),
    "pads_beyond_the_kernel": ((8, 5, 6), (16, 8, 1, 1), {"pads": [2, 1, 0, 3]}),
    "same_lower": ((8, 10, 9), (16, 8, 3, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "row": ((32, 6, 9), (32, 32, 1, 7), {"pads": [0, 3, 0, 3]}),
    "stride_beyond_the_kernel": ((16, 11, 13), (32, 16, 1, 1), {"strides": [3, 2]}),
    "grey_stem": ((1, 21, 19), (9, 1, 5, 5), {"pads": [2] * 4}),
    "colour_stem": ((3, 23, 26), (32, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "patches": ((3, 18, 17), (24, 3, 4, 4), {"strides": [4, 4]}),
    "one_output": ((17, 9, 9), (1, 17, 3, 3), {"pads": [1] * 4}),
    "prime_channels": ((67, 6, 7), (131, 67, 3, 3), {"pads": [1] * 4}),
    "whole_image": ((20, 7, 7), (70, 20, 7, 7), {}),
}

TRANSPOSED_GEOMETRIES = {
    "tiled": ((32, 5, 6), (32, 16, 2, 2), {"strides": [2, 2]}),
    "overlapping": ((13, 5, 6), (13, 7, 4, 4), {"strides": [2, 2], "pads": [1] * 4}),
    "output_padding": (
        (16, 5, 4),
        (16, 16, 3, 3),
        {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]},
    ),
    "unit_stride": ((16, 6, 5), (16, 8, 3, 2), {"pads": [0, 1, 2, 0]}),
    "gaps": ((16, 4, 5), (16, 16, 2, 1), {"strides": [3, 2]}),
    "dilated": ((8, 5, 5), (8, 16, 3, 3), {"strides": [2, 3], "dilations": [2, 2], "pads": [1, 2, 0, 1]}),
    "same_upper": ((16, 5, 4), (16, 8, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    "output_shape": ((16, 5, 4), (16, 8, 3, 3), {"strides": [2, 2], "output_shape": [10, 8]}),
    "grouped": ((16, 4, 5), (16, 6, 4, 4), {"group": 2, "strides": [2, 2], "pads": [1] * 4}),
    "depthwise": ((12, 5, 5), (12, 1, 4, 4), {"group": 12, "strides": [2, 2], "pads": [1] * 4}),
    "one_axis": ((16, 9), (16, 8, 8), {"strides": [4], "pads": [2, 2]}),
}


def conv(geometry: str, codes: str) -> Case:
    shape, kernel, attrs = GEOMETRIES[geometry]
    g = Graph(401, qdq=True)
    x = quantized_input(g, 2, *shape, **CODES[codes])
    weight, bias = g.weight("w", g.kernel(*kernel)), g.const("b", 0.3 * g.normal(kernel[0]))
    y = g.qdq("y", g.op("Conv", "conv", x, weight, bias, **attrs), **CODES[codes])
    return pattern_case("One convolution, from INT8 to INT8.", g, {"y": y}, ["conv"])


def deconv(geometry: str, codes: str) -> Case:
    shape, kernel, attrs = TRANSPOSED_GEOMETRIES[geometry]
    g = Graph(402, qdq=True)
    x = quantized_input(g, 2, *shape, **CODES[codes])
    weight = g.weight("w", g.kernel(*kernel, axis=1, gain=2), axis=1)
    y = g.op("Relu", "relu", g.batch_norm("bn", g.op("ConvTranspose", "deconv", x, weight, **attrs)))
    return pattern_case(
        "ConvTranspose, BatchNormalization and Relu are one INT8 layer.",
        g,
        {"y": g.qdq("y", y, dtype=np.uint8)},
        ["deconv"],
        fused=[["deconv", "bn", "relu"]],
    )


def _spelled_hard_swish(g: Graph, x: str) -> str:
    gate = g.op("Add", "plus", x, g.const("three", 3))
    gate = g.op("Clip", "clip", gate, g.const("low", 0), g.const("high", 6))
    return g.op("Div", "sixth", g.op("Mul", "gated", x, gate), g.const("six", 6))


def _spelled_gelu(g: Graph, x: str) -> str:
    erf = g.op("Erf", "erf", g.op("Div", "scaled", x, g.const("root_two", 2**0.5)))
    gated = g.op("Mul", "gated", x, g.op("Add", "plus", erf, g.const("one", 1)))
    return g.op("Mul", "half", gated, g.const("one_half", 0.5))


ACTIVATIONS = {
    "relu6": lambda g, x: g.op("Clip", "clip", x, g.const("low", 0), g.const("high", 6)),
    "clip_above": lambda g, x: g.op("Clip", "clip", x, "", g.const("high", -0.5)),
    "leaky_relu": lambda g, x: g.op("LeakyRelu", "leaky", x, alpha=0.2),
    "prelu": lambda g, x: g.op("PRelu", "prelu", x, g.const("slopes", g.uniform(-0.5, 1.5, 24, 1, 1))),
    "sigmoid": lambda g, x: g.op("Sigmoid", "sigmoid", x),
    "silu": lambda g, x: g.swish("silu", x),
    "hard_swish": lambda g, x: g.op("HardSwish", "hard_swish", x),
    "hard_sigmoid_gate": lambda g, x: g.op("Mul", "gated", g.op("HardSigmoid", "gate", x, alpha=1 / 6), x),
    "spelled_hard_swish": _spelled_hard_swish,
    "gelu": lambda g, x: g.op("Gelu", "gelu", x),
    "tanh_gelu": lambda g, x: g.op("Gelu", "gelu", x, approximate="tanh"),
    "spelled_gelu": _spelled_gelu,
}


def epilogue(activation: str, output: str) -> Case:
    g = Graph(403, qdq=True, opset=20)
    x = g.conv("conv", quantized_input(g, 2, 24, 7, 9), 24, gain=3, group=24 if output == "depthwise" else 1)
    first = len(g.nodes)
    y = ACTIVATIONS[activation](g, x)
    group = ["conv", *(node.name for node in g.nodes[first:])]
    outputs = {"floats": y} if output in ("float", "both") else {}
    if output != "float":
        outputs["y"] = head(g, "head", y, **CODES["offset"])
    summary = "The activation runs inside its convolution, whose output is float, INT8 or both."
    return pattern_case(summary, g, outputs, ["conv"], fused=[group])


CASES = (
    family(conv, GEOMETRIES, CODES)
    | family(deconv, TRANSPOSED_GEOMETRIES, CODES)
    | family(epilogue, ACTIVATIONS, ["int8"])
    | family(epilogue, ["relu6", "prelu", "silu", "spelled_gelu"], ["float", "both", "depthwise"])
)
