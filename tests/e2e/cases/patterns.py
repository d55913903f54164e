"""What stands between a vision network's convolutions, and must stay in INT8 there."""

import numpy as np

from tests.e2e.cases.case import Case, family, named
from tests.e2e.cases.graph import Graph
from tests.e2e.cases.sandwich import CODES, head, pattern_case, quantized_input, stem

OFFSET = CODES["offset"]
UNALIGNED_COPY = 1  # Tensor cores read 16 bytes at a time, so a slice that starts elsewhere is copied first.


def _resize(factors=None, sizes=None, transform="half_pixel", **attrs):
    def add(g: Graph, x: str) -> str:
        target = [g.const("factors", [1, 1, *factors])] if factors else ["", g.ints("sizes", [2, 20, *sizes])]
        return g.op("Resize", "op", x, "", *target, coordinate_transformation_mode=transform, **attrs)

    return add


def _pad(pads, fill=None, **attrs):
    def add(g: Graph, x: str) -> str:
        return g.op("Pad", "op", x, g.ints("pads", pads), *([g.const("fill", fill)] if fill else []), **attrs)

    return add


def _slice(starts, ends, axes, steps):
    bounds = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return lambda g, x: g.op("Slice", "op", x, *(g.ints(name, values) for name, values in bounds.items()))


def _plain(kind, **attrs):
    return lambda g, x: g.op(kind, "op", x, **attrs)


def _with_constant(kind, *shape):
    return lambda g, x: g.op(kind, "op", x, g.qdq("constant", g.const("values", g.normal(*shape)), 0.031))


def _channel_shuffle(g: Graph, x: str) -> str:
    x = g.op("Reshape", "groups", x, g.ints("grouped", [2, 4, 5, 8, 10]))
    return g.op(
        "Reshape", "flat", g.op("Transpose", "op", x, perm=[0, 2, 1, 3, 4]), g.ints("back", [2, 20, 8, 10])
    )


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}

# Each takes a tensor of 2x20x8x10 and adds a node named "op".
UNARY = {
    "nearest": _resize([2, 2], transform="asymmetric", nearest_mode="floor"),
    "nearest_default": _resize([3, 2]),
    "nearest_fraction": _resize(sizes=[13, 7], nearest_mode="round_prefer_ceil"),
    "nearest_corners": _resize(sizes=[11, 14], transform="align_corners", nearest_mode="ceil"),
    "linear": _resize([2, 2], mode="linear"),
    "linear_corners": _resize([2, 2], transform="align_corners", mode="linear"),
    "linear_asymmetric": _resize([4, 1.5], transform="asymmetric", mode="linear"),
    "linear_to_one_row": _resize(sizes=[1, 7], transform="pytorch_half_pixel", mode="linear"),
    "linear_symmetric": _resize([1.3, 0.75], transform="half_pixel_symmetric", mode="linear"),
    "linear_antialias": _resize([0.5, 0.5], mode="linear", antialias=1),
    "cubic": _resize([2, 2], mode="cubic"),
    "cubic_inside": _resize([1.5, 2], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    "max_pool": _plain("MaxPool", **WINDOW, pads=[1] * 4),
    "max_pool_ceil": _plain("MaxPool", **WINDOW, ceil_mode=1),
    "max_pool_dilated": _plain("MaxPool", kernel_shape=[2, 3], dilations=[2, 2], pads=[0, 2, 1, 0]),
    "max_pool_same": _plain("MaxPool", kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
    "average_pool": _plain("AveragePool", **WINDOW, pads=[1] * 4),
    "average_pool_counting_pads": _plain("AveragePool", **WINDOW, pads=[1] * 4, count_include_pad=1),
    "average_pool_ceil": _plain("AveragePool", **WINDOW, pads=[1] * 4, count_include_pad=1, ceil_mode=1),
    "global_average_pool": _plain("GlobalAveragePool"),
    "global_max_pool": _plain("GlobalMaxPool"),
    "spatial_mean": lambda g, x: g.op("ReduceMean", "op", x, g.ints("axes", [2, 3])),
    "pad_zero": _pad([0, 0, 1, 2, 0, 0, 3, 0]),
    "pad_fill": _pad([0, 0, 1, 1, 0, 0, 1, 1], fill=-1.234),
    "pad_channels": _pad([0, 3, 0, 0, 0, 9, 0, 0]),
    "pad_crop": _pad([0, 0, -1, 2, 0, 0, 1, -3]),
    "pad_reflect": _pad([0, 0, 3, 3, 0, 0, 2, 1], mode="reflect"),
    "pad_edge": _pad([0, 0, 2, 0, 0, 0, 1, 3], mode="edge"),
    "depth_to_space_dcr": _plain("DepthToSpace", blocksize=2),
    "depth_to_space_crd": _plain("DepthToSpace", blocksize=2, mode="CRD"),
    "space_to_depth": _plain("SpaceToDepth", blocksize=2),
    "slice_channels": _slice([3], [14], [1], [1]),
    "slice_every_other_pixel": _slice([1, 0], [2**62, 2**62], [2, 3], [2, 2]),
    "slice_backwards": _slice([-1], [-(2**62)], [1], [-1]),
    "channel_shuffle": _channel_shuffle,
    "add_per_channel": _with_constant("Add", 20, 1, 1),
    "mul_per_pixel": _with_constant("Mul", 1, 1, 8, 10),
    "lone_relu": _plain("Relu"),
    "lone_leaky_relu": _plain("LeakyRelu", alpha=0.1),
    "lone_sigmoid": _plain("Sigmoid"),
    "lone_hard_swish": _plain("HardSwish"),
}

# These commute with rounding, so they are INT8 even with Q/DQ on one side only.
COPIES = ["nearest", "max_pool", "pad_zero", "depth_to_space_crd", "slice_channels", "channel_shuffle"]


def between(operator: str) -> Case:
    g = Graph(501, qdq=True, opset=19)
    x = stem(g, "stem", quantized_input(g, 2, 16, 8, 10), 20, **OFFSET)
    y = head(g, "head", UNARY[operator](g, x), zero=-11)
    summary = "An operator between a DQ and a Q with other parameters reads and writes INT8."
    # Where the operator is a view, changing the scale is the one piece of work, and counts as a reformat.
    is_view = operator.startswith(("depth_to_space", "space_to_depth", "slice", "channel_shuffle"))
    return pattern_case(summary, g, {"y": y}, ["stem", "op", "head"], max_reformats=3 if is_view else 2)


def one_sided(operator: str, side: str) -> Case:
    g = Graph(502, qdq=True, opset=19)
    x = g.conv("stem", quantized_input(g, 2, 16, 8, 10), 20, 1)
    x = UNARY[operator](g, g.qdq("before", x, **OFFSET) if side == "dq_before" else x)
    y = g.conv("head", x if side == "dq_before" else g.qdq("after", x, **OFFSET), 16)
    # Padding with zeros may become the convolution's own.
    int8 = ["stem", "head"] + ([] if operator == "pad_zero" else ["op"])
    summary = "Q/DQ moves across a copy, so both neighbours are INT8."
    return pattern_case(
        summary, g, {"y": y}, int8, max_reformats=2 + UNALIGNED_COPY * (operator == "slice_channels")
    )


# The inputs' channel counts, and the axis.
CONCATS = {"aligned": ([32, 16], 1), "odd": ([5, 16, 7], -3), "rows": ([16, 16], 2), "columns": ([9, 9], 3)}


def concat(parts: str, scales: str) -> Case:
    widths, axis = CONCATS[parts]
    g = Graph(503, qdq=True)
    x = quantized_input(g, 2, 16, 6, 7)
    codes = OFFSET | ({"scale": 0.0713} if scales == "equal" else {})
    inputs = [stem(g, f"part{i}", x, width, 1 + i / 2, **codes) for i, width in enumerate(widths)]
    y = head(g, "head", g.op("Concat", "concat", *inputs, axis=axis), **codes)
    return pattern_case("Concat stays in INT8.", g, {"y": y}, ["part0", "concat", "head"])


def dense_block() -> Case:
    g = Graph(504, qdq=True)
    x = stem(g, "stem", quantized_input(g, 2, 16, 6, 7), 16, scale=0.0713)
    for i in range(3):
        grown = g.qdq(f"grown{i}", g.conv_relu(f"conv{i}", x, 12), 0.0713)
        x = g.qdq(f"joined{i}", g.op("Concat", f"concat{i}", x, grown, axis=1), 0.0713)
    summary = "Each Concat is read by a convolution and is also a part of the next Concat."
    return pattern_case(summary, g, {"y": g.conv("head", x, 16, 1)}, ["conv0", "conv2", "concat2", "head"])


def tensor_in_two_concats() -> Case:
    g = Graph(505, qdq=True)
    x = quantized_input(g, 2, 16, 6, 7, scale=0.0713)
    a, b = (stem(g, name, x, 16, scale=0.0713) for name in "ab")
    first = head(g, "first", g.op("Concat", "concat1", a, b, a, axis=1), scale=0.0713)
    second = head(g, "second", g.op("Concat", "concat2", b, x, a, axis=1), scale=0.0713)
    summary = "A tensor can be written in place only once: the other uses are copies, still in INT8."
    return pattern_case(summary, g, {"y1": first, "y2": second}, ["concat1", "concat2"], max_reformats=None)


def split_and_join(widths: str) -> Case:
    sizes = [16, 16] if widths == "aligned" else [7, 13]
    g = Graph(506, qdq=True)
    x = stem(g, "stem", quantized_input(g, 2, 16, 6, 7), sum(sizes), **OFFSET)
    kept, worked = g.multi("Split", "split", [x, g.ints("sizes", sizes)], ["kept", "worked"], axis=1)
    total = g.op("Add", "add", worked, g.swish("silu", g.conv("conv", worked, sizes[1])))
    y = head(g, "head", g.op("Concat", "concat", kept, worked, total, axis=1), **OFFSET)
    summary = "A detector's stage: one half of a Split passes a bottleneck, and all parts are joined."
    return pattern_case(
        summary,
        g,
        {"y": y},
        ["stem", "split", "conv", "head"],
        fused=[["conv", "silu_mul"]],
        max_reformats=2 + UNALIGNED_COPY * (widths == "odd"),
    )


def squeeze_and_excite() -> Case:
    g = Graph(507, qdq=True)
    x = stem(g, "stem", quantized_input(g, 3, 16, 6, 7), 40, **OFFSET)
    gate = g.conv_relu("squeeze", g.qdq("pooled", g.op("GlobalAveragePool", "pool", x)), 10, 1, gain=4)
    gate = g.op("HardSigmoid", "gate", g.conv("excite", g.qdq("narrow", gate, dtype=np.uint8), 40, 1))
    y = head(g, "head", g.op("Mul", "scale", g.qdq("gates", gate, dtype=np.uint8), x))
    int8 = ["pool", "squeeze", "excite", "scale", "head"]
    return pattern_case("A gate for each sample and channel.", g, {"y": y}, int8, fused=[["excite", "gate"]])


def broadcast(kind: str, over: str) -> Case:
    g = Graph(508, qdq=True)
    x = quantized_input(g, 2, 16, 6, 7)
    full = stem(g, "full", x, 24, **OFFSET)
    if over == "channels":
        small = stem(g, "small", x, 1)
    else:
        small = g.qdq("small", g.conv("small", x, 24, 1, strides=[1, 7] if over == "columns" else [6, 7]))
    y = head(g, "head", g.op(kind, "op", small, full))
    return pattern_case("The first operand broadcasts.", g, {"y": y}, ["full", "small", "op", "head"])


def residual(skip: str) -> Case:
    g = Graph(509, qdq=True)
    x = quantized_input(g, 2, 24, 6, 7, **OFFSET)
    other = {
        "int8": lambda: x,
        "float": lambda: g.input("skip", g.normal(2, 24, 6, 7)),
        "unrounded": lambda: g.conv("shortcut", x, 24, 1),
    }[skip]()
    y = head(g, "head", g.op("Relu", "relu", g.op("Add", "add", other, g.conv("conv", x, 24))))
    summary = "The Add and the Relu run inside a convolution, whatever the skip's type."
    return pattern_case(
        summary, g, {"y": y}, ["conv", "add", "relu"], fused=[["add", "relu"]], max_reformats=3
    )


def stray_pair(place: str) -> Case:
    g = Graph(510, qdq=True)
    x = g.conv("conv", quantized_input(g, 2, 16, 6, 7), 16)
    if place == "before_batch_norm":
        x = g.op("Relu", "relu", g.batch_norm("bn", g.qdq("stray", x)))
    elif place == "before_silu":
        x = g.swish("silu", g.qdq("stray", x))
    else:
        x = g.op("Relu", "relu", g.qdq("coarse", g.qdq("stray", x), 0.31))
    summary = "A Q/DQ pair in the middle of a layer still rounds there, and leaves everything in INT8."
    return pattern_case(summary, g, {"y": head(g, "head", x)}, ["conv", "head"])


CASES = (
    family(between, UNARY)
    | family(one_sided, COPIES, ["dq_before", "q_after"])
    | family(concat, CONCATS, ["equal", "unequal"])
    | family(split_and_join, ["aligned", "odd"])
    | family(broadcast, ["Add", "Mul"], ["channels", "columns", "pixels"])
    | family(residual, ["int8", "float", "unrounded"])
    | family(stray_pair, ["before_batch_norm", "before_silu", "twice"])
    | named(dense_block, tensor_in_two_concats, squeeze_and_excite)
)
