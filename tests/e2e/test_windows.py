"""Windows that are brought to the kernels' form, and norms over images, against ONNX Runtime."""

import numpy as np
import pytest

from tests.e2e.cases.graph import Graph
from tests.e2e.engines import FP16_DB, FP32_DB, assert_agrees, build, exported

UPPER, LOWER = {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}


def conv(g, name, x, channels, filters, size, kind="Conv", weight=None, **attributes):
    weight, groups = weight or g.const, attributes.get("group", 1)
    shape = (filters, channels // groups) if kind == "Conv" else (channels, filters // groups)
    kernel = g.normal(*shape, *size) * np.float32(np.sqrt(2 * groups / (channels * np.prod(size))))
    return g.op(
        kind, name, x, weight(f"{name}_w", kernel), weight(f"{name}_b", 0.1 * g.normal(filters)), **attributes
    )


def cube(g, name, x, channels, filters, size=(3, 3, 3), stride=1):
    return conv(g, name, x, channels, filters, size, pads=[n // 2 for n in size] * 2, strides=[stride] * 3)


def instance_norm(g, name, x, channels):
    gain, shift = (
        g.const(f"{name}_g", g.uniform(0.7, 1.3, channels)),
        g.const(f"{name}_s", 0.2 * g.normal(channels)),
    )
    return g.op("InstanceNormalization", name, x, gain, shift)


def test_every_window_over_a_volume_of_free_size(octavo, device):
    g = Graph(1, opset=19)
    x = g.input("x", g.normal(1, 6, 7, 8, 9), ["batch", 6, "depth", "height", "width"])
    uneven = {"strides": [2, 1, 2], "pads": [2, 0, 1, 1, 1, 0]}
    pooled = {"kernel_shape": [3, 2, 3]} | uneven
    outputs = [
        conv(g, "planes", x, 6, 8, (1, 3, 3), pads=[0, 1, 1] * 2),
        conv(g, "in_time", x, 6, 8, (3, 1, 1), pads=[1, 0, 0] * 2, strides=[2, 1, 1]),
        conv(g, "uneven", x, 6, 8, (3, 2, 3), dilations=[2, 1, 1], **uneven),
        conv(g, "grouped", x, 6, 4, (2, 3, 1), group=2),
        conv(g, "depthwise", x, 6, 6, (3, 3, 3), group=6, pads=[1] * 6),
        conv(g, "same", x, 6, 8, (3, 3, 4), strides=[2, 2, 3], **UPPER),
        conv(g, "up", x, 6, 4, (3, 2, 3), "ConvTranspose", group=2, output_padding=[1, 0, 1], **uneven),
        conv(g, "up_in_time", x, 6, 4, (4, 1, 1), "ConvTranspose", strides=[2, 1, 1]),
        g.op("MaxPool", "max", x, ceil_mode=1, **pooled),
        g.op("AveragePool", "mean", x, **pooled),
        g.op("AveragePool", "padded_mean", x, count_include_pad=1, **pooled),
        g.op("LpPool", "lp", x, p=3, **pooled),
        g.op("GlobalMaxPool", "peak", x),
    ]
    model = g.free_model(outputs)
    build(octavo, model, device)
    for shape in (1, 6, 7, 8, 9), (3, 6, 4, 5, 4):
        assert_agrees(octavo, device, model, {"x": g.normal(*shape)}, FP32_DB)


def test_same_padding_over_free_sizes(octavo, device):
    g = Graph(2)
    x = g.input("x", g.normal(1, 3, 8, 9), ["batch", 3, "height", "width"])
    halving = {"strides": [2, 2]}
    outputs = [
        conv(g, "upper", x, 3, 8, (3, 3), **halving, **UPPER),
        conv(g, "lower", x, 3, 3, (5, 2), group=3, strides=[3, 2], **LOWER),
        conv(g, "point", x, 3, 8, (1, 1), **halving, **UPPER),
        g.op("MaxPool", "max", x, kernel_shape=[3, 3], **halving, **LOWER),
        g.op("AveragePool", "mean", x, kernel_shape=[2, 2], **halving, **UPPER),
        g.op("AveragePool", "padded_mean", x, kernel_shape=[3, 3], count_include_pad=1, **halving, **UPPER),
    ]
    model = g.free_model(outputs)
    build(octavo, model, device)
    for shape in (1, 3, 8, 9), (2, 3, 7, 10):
        assert_agrees(octavo, device, model, {"x": g.normal(*shape)}, FP32_DB)


def test_weights_that_come_at_run_time_and_other_spelled_windows(octavo, device):
    g = Graph(3, opset=19)
    x = g.input("x", g.normal(2, 6, 7, 8), ["batch", 6, 7, 8])
    odd = {"strides": [2, 1], "pads": [1, 0, 2, 1], "group": 2}
    kernel, bias = g.const("w", g.normal(4, 3, 3, 2)), g.input("b", g.normal(4))
    offsets, mask = g.input("offsets", g.normal(2, 36, 4, 8)), g.input("mask", g.uniform(0, 1, 2, 18, 4, 8))
    outputs = [
        conv(g, "fed", x, 6, 4, (3, 2), weight=g.input, dilations=[1, 2], **odd),
        conv(g, "fed_up", x, 6, 4, (3, 2), "ConvTranspose", weight=g.input, **odd),
        g.op("Conv", "fed_bias", x, kernel, bias, **odd),
        g.op("DeformConv", "deformed", x, kernel, offsets, bias, mask, offset_group=3, **odd),
        g.op("LRN", "response", x, size=5, alpha=0.5),
        g.op("LpPool", "overhanging", x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
        g.op("LpNormalization", "unit", x, axis=1),
        g.op("MeanVarianceNormalization", "standard", x, axes=[2, 3]),
    ]
    model = g.free_model(outputs)
    build(octavo, model, device)
    assert_agrees(octavo, device, model, g.inputs, FP32_DB)


def u_net(g):
    def block(name, x, channels, filters):
        return g.op(
            "LeakyRelu",
            f"{name}_act",
            instance_norm(g, f"{name}_norm", cube(g, name, x, channels, filters), filters),
        )

    top = block("down", g.input("x", g.normal(4, 2, 8, 12, 12), ["batch", 2, 8, 12, 12]), 2, 16)
    low = block("low", g.op("MaxPool", "pool", top, kernel_shape=[2] * 3, strides=[2] * 3), 16, 32)
    up = conv(g, "up", low, 32, 16, (2, 2, 2), "ConvTranspose", strides=[2] * 3)
    return cube(
        g, "classes", block("joined", g.op("Concat", "skip", top, up, axis=1), 32, 16), 16, 4, (1, 1, 1)
    )


def video_resnet(g):
    def relu(name, x):
        return g.op("Relu", f"{name}_relu", x)

    x = g.input("x", g.normal(4, 3, 6, 16, 16), ["batch", 3, 6, 16, 16])
    x = relu(
        "stem",
        g.batch_norm(
            "stem_norm", conv(g, "stem", x, 3, 16, (3, 5, 5), pads=[1, 2, 2] * 2, strides=[1, 2, 2])
        ),
    )
    # A block that factors space from time, and one that does not.
    y = cube(g, "time", relu("space", cube(g, "space", x, 16, 24, (1, 3, 3))), 24, 16, (3, 1, 1))
    x = relu("first", g.op("Add", "first", x, y))
    y = cube(g, "whole", relu("halve", cube(g, "halve", x, 16, 32, stride=2)), 32, 32)
    x = relu("second", g.op("Add", "second", cube(g, "shortcut", x, 16, 32, (1, 1, 1), 2), y))
    return g.linear("classify", g.op("Flatten", "flat", g.op("GlobalAveragePool", "mean", x)), 16)


@pytest.mark.parametrize("network", [u_net, video_resnet])
def test_volumetric_networks_in_int8(octavo, device, network):
    g = Graph(4)
    model = g.free_model([network(g)])
    layers = build(octavo, model, device, calib=g.inputs)
    products = [layer for layer in layers if layer["kind"] in ("conv", "deconv")]
    assert {layer["precision"] for layer in products} == {"int8"}
    assert [layer["name"] for layer in layers if layer["kind"] == "map"] == []
    assert_agrees(octavo, device, model, g.inputs, 24)  # Up to eight products of some 37 dB each.
    assert_agrees(octavo, device, exported(octavo), g.inputs, 30)  # Flipped codes build up.
    report = octavo.json("compare", "m.onnx", "m.engine", "--data", "calib.npz", "--device", device)
    assert min(layer["sqnr_db"] for layer in report["layers"]) > 20


def test_a_volumetric_network_in_fp16(octavo, device):
    g = Graph(5)
    model = g.free_model([u_net(g)])
    build(octavo, model, device, "--precision", "fp16")
    assert_agrees(octavo, device, model, g.inputs, FP16_DB)


@pytest.mark.parametrize("spelling", ["operator", "pytorch"])
def test_a_group_norm_with_its_activation_is_one_layer(octavo, device, spelling):
    g = Graph(6, opset=21)
    x = g.input("x", g.normal(2, 8, 20, 30), ["batch", 8, "height", "width"])
    x = conv(g, "before", x, 8, 24, (1, 1))
    gain, shift = g.uniform(0.5, 1.5, 24), g.normal(24)
    if spelling == "operator":
        y = g.op(
            "GroupNormalization", "norm", x, g.const("gain", gain), g.const("shift", shift), num_groups=4
        )
    else:
        y = g.op("Reshape", "flat", x, g.ints("groups", [0, 4, -1]))
        y = g.op(
            "InstanceNormalization", "norm", y, g.const("ones", np.ones(4)), g.const("zeros", np.zeros(4))
        )
        y = g.op("Reshape", "whole", y, g.op("Shape", "shape", x))
        y = g.op("Mul", "scaled", y, g.const("gain", gain[:, None, None]))
        y = g.op("Add", "shifted", y, g.const("shift", shift[:, None, None]))
    model = g.free_model([conv(g, "after", g.swish("swish", y), 24, 8, (1, 1))])
    kinds = [layer["kind"] for layer in build(octavo, model, device) if layer["kind"] != "view"]
    assert kinds[kinds.index("conv") :][:3] == ["conv", "norm", "conv"]
    for shape in (2, 8, 20, 30), (1, 8, 3, 5):
        assert_agrees(octavo, device, model, {"x": g.normal(*shape)}, FP32_DB)


def test_the_front_of_a_speech_model(octavo, device):
    """As wav2vec2: long strides, a norm over time, and positions from a grouped window of 128 taps."""
    g = Graph(7, opset=20)
    x = g.input("x", g.normal(1, 1, 4000), ["batch", 1, "samples"])
    x = g.op(
        "Gelu", "first_act", instance_norm(g, "norm", conv(g, "first", x, 1, 32, (10,), strides=[5]), 32)
    )
    x = conv(g, "frames", conv(g, "second", x, 32, 32, (8,), strides=[8]), 32, 96, (8,), strides=[8])
    positions = conv(g, "positions", x, 96, 96, (128,), group=2, pads=[64, 64])
    positions = g.op(
        "Slice", "crop", positions, g.ints("start", [0]), g.ints("end", [-1]), g.ints("time", [2])
    )
    tokens = g.op("Transpose", "tokens", g.op("Add", "sum", x, positions), perm=[0, 2, 1])
    model = g.free_model([g.layer_norm("last", tokens)])
    build(octavo, model, device, "--precision", "fp16")
    assert "not tuned" not in octavo("build", "m.onnx", "-o", "guessed.engine", "--device", "cpu").stderr
    for shape in (1, 1, 700), (2, 1, 50001):
        assert_agrees(octavo, device, model, {"x": g.normal(*shape)}, FP16_DB)


def test_pooled_indices_and_unpooling(octavo, device):
    g = Graph(8)
    x = g.input("x", g.normal(2, 3, 6, 8), ["batch", 3, "height", "width"])
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = g.multi("MaxPool", "pool", [x], ["pooled", "indices"], **window)
    volume = g.op("Unsqueeze", "volume", x, g.ints("axis", [0]))
    by_columns = g.multi(
        "MaxPool", "columns", [volume], ["unread", "by_columns"], kernel_shape=[2, 3, 2], storage_order=1
    )
    model = g.free_model([g.op("MaxUnpool", "unpool", *pooled, **window), "indices", by_columns[1]])
    build(octavo, model, device, on_host={"pool", "columns", "unpool"})
    assert_agrees(octavo, device, model, g.inputs, np.inf)
