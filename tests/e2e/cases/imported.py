"""Models that arrive already quantized, in the forms that real tools write."""

import numpy as np

from tests.e2e.cases import simulate as sim
from tests.e2e.cases.case import Case, named
from tests.e2e.cases.graph import Graph, channel_scales, run


def uint8_zero_points() -> Case:
    g = Graph(201, qdq=True)
    x = g.qdq("x", g.input("x", g.uniform(-1, 2, 1, 8, 10, 10)), zero=87, dtype=np.uint8)
    x = g.qdq("mid", g.conv_relu("conv1", x, 16), zero=61, dtype=np.uint8)
    x = g.qdq("late", g.conv("conv2", x, 16), zero=-19)
    model = g.model({"y": g.conv("conv3", x, 8)})
    return Case(
        "Padded convolutions on UINT8 and INT8 activations whose zero points are not zero. They "
        "run in INT8, padding means the real value 0, and the Relu clamps at the zero point.",
        model,
        g.inputs,
        36,
        int8_nodes=["conv1", "conv2", "conv3"],
        faulty={
            "zero point ignored": sim.with_input(model, "late_dq", 2, np.int8(0)),
            "padded with code 0": sim.padded_with(model, "conv1", -87 * g.constants["x_scale"]),
            "Relu dropped": sim.without(model, "conv1_relu"),
        },
    )


def int32_bias_dq() -> Case:
    g = Graph(202, qdq=True)
    x = g.qdq("x", g.input("x", g.normal(4, 8, 6, 6)))
    weight = g.weight("conv_w", g.kernel(16, 8, 3, 3), stored=True)
    x = g.op("Conv", "conv", x, weight, g.int32_bias("conv_b", g.normal(16), "x", "conv_w"))
    x = g.qdq("flat", g.op("Flatten", "flatten", g.op("Relu", "relu", x)))
    weight = g.weight("fc_w", g.kernel(32, 256), stored=True)
    bias = g.int32_bias("fc_b", g.normal(32), "flat", "fc_w")
    model = g.model({"y": g.op("Gemm", "fc", x, weight, bias, transB=1)})
    return Case(
        "A Conv and a Gemm whose INT8 weights and INT32 biases are stored behind DQ nodes with no "
        "Q. Both build and run in INT8.",
        model,
        g.inputs,
        40,
        int8_nodes=["conv", "fc"],
        faulty={
            "bias dropped": sim.with_const(model, "fc_b", np.zeros_like),
            "first bias scale used for all": sim.with_const(model, "conv_b_scale", lambda s: s * 0 + s[0]),
        },
    )


def deconv_scale_axis() -> Case:
    g = Graph(203, qdq=True)
    x = g.qdq("x", g.input("x", g.normal(1, 16, 5, 5)))
    outputs = {}
    for name, axis in ("per_output", 1), ("per_input", 0):
        weight = g.weight(f"{name}_w", g.kernel(16, 16, 4, 4, axis=axis), axis)
        bias = g.const(f"{name}_b", 0.3 * g.normal(16))
        attrs = {"kernel_shape": [4, 4], "strides": [2, 2], "pads": [1] * 4}
        outputs[f"y_{name}"] = g.op("ConvTranspose", name, x, weight, bias, **attrs)
    model = g.model(outputs)
    return Case(
        "Two square ConvTransposes, with weight scales along output channels (axis 1) and along "
        "input channels (axis 0). Both honour their axis; only the first has to be INT8.",
        model,
        g.inputs,
        35,
        int8_nodes=["per_output"],
        good={
            "fp16": sim.half(model, g.inputs),
            "axis 0 requantized along axis 1": sim.with_input(
                model, "per_input", 1, _requantized(g.value("per_input_w_dq_out"), 1)
            ),
        },
        faulty={
            "axis 1 read as 0": sim.with_attrs(model, "per_output_w_dq", axis=0),
            "axis 0 read as 1": sim.with_attrs(model, "per_input_w_dq", axis=1),
        },
    )


def _requantized(weights: np.ndarray, axis: int) -> np.ndarray:
    scale = channel_scales(weights, axis)
    return np.rint(weights / scale) * scale


def zero_weight_scale() -> Case:
    g = Graph(204, qdq=True)
    x = g.qdq("x", g.input("x", g.normal(1, 16, 8, 8)))
    alive = np.arange(16) % 5 != 2
    weight = g.weight("pruned_w", g.kernel(16, 16, 3, 3) * alive[:, None, None, None])
    bias = g.const("pruned_b", g.uniform(0.5, 1.5, 16))
    x = g.op("Relu", "relu", g.op("Conv", "pruned", x, weight, bias, pads=[1] * 4))
    model = g.model({"y": g.conv("head", g.qdq("mid", x), 8, 1)})
    return Case(
        "Three pruned output channels have all-zero weights and a weight scale of exactly 0. The "
        "model builds in INT8 and those channels give their bias.",
        model,
        g.inputs,
        40,
        int8_nodes=["pruned", "head"],
        faulty={"bias lost with the scale": sim.with_const(model, "pruned_b", lambda b: b * alive)},
    )


def depthwise_swish_odd_channels() -> Case:
    g = Graph(205, qdq=True)
    x = g.conv_relu("expand", g.qdq("x", g.input("x", g.normal(2, 3, 12, 10))), 13, 1)
    x = g.conv("depthwise", g.qdq("wide", x), 13, 5, group=13, strides=[2, 2], pads=[1, 1, 2, 2])
    x = g.swish("swish", g.batch_norm("bn", x))
    model = g.model({"y": g.conv("reduce", g.qdq("mid", x), 7, 1)})
    return Case(
        "A mobile block of 3, 13 and 7 channels, whose strided depthwise Conv has uneven padding "
        "and is followed by BatchNormalization and Swish. It all runs in INT8, fused.",
        model,
        g.inputs,
        38,
        int8_nodes=["expand", "depthwise", "reduce"],
        fused=[["depthwise", "bn", "swish_sigmoid", "swish_mul"]],
        faulty={
            "padding on the wrong side": sim.with_attrs(model, "depthwise", pads=[2, 2, 1, 1]),
            "last channel lost": sim.with_const(
                model, "depthwise_w", lambda w: np.concatenate([w[:12], 0 * w[12:]])
            ),
        },
    )


def concat_and_add_scales() -> Case:
    g = Graph(206, qdq=True)
    x = g.qdq("x", g.input("x", g.normal(1, 16, 8, 8)))
    large = g.qdq("large", g.conv("conv_large", x, 16, gain=2.5))
    total = g.qdq("total", g.op("Relu", "relu", g.op("Add", "add", large, x)))
    small = g.qdq("small", g.conv_relu("conv_small", x, 8, 1, gain=0.7))
    joined = g.qdq("joined", g.op("Concat", "concat", total, small, x, axis=1))
    model = g.model({"y": g.conv("head", joined, 16, 1)})
    return Case(
        "An Add and a Concat whose every input and output has a scale of its own. Each input is "
        "rescaled, and the convolutions around them run in INT8.",
        model,
        g.inputs,
        38,
        int8_nodes=["conv_large", "conv_small", "head"],
        faulty={
            "Concat copies codes": sim.with_input(model, "small_dq", 1, "joined_scale"),
            "Add sums codes": sim.with_input(model, "large_dq", 1, "x_scale"),
        },
    )


def qlinear_operators() -> Case:
    g = Graph(207, opset=13)
    first, second, third = (
        g.params(name, scale, zero, np.uint8)
        for name, scale, zero in (("x", 1 / 64, 120), ("mid", 0.021173, 0), ("y", 0.061931, 131))
    )
    x = g.input("x", (g.rng.integers(-120, 136, (8, 4, 8, 8)) / 64).astype(np.float32))
    x = g.op("QuantizeLinear", "quantize", x, *first)
    weight = g.const("conv_w", g.rng.integers(-63, 64, (16, 4, 3, 3)), np.int8)
    weight_params = g.params("conv_w", g.uniform(0.002, 0.006, 16))
    bias = g.const("conv_b", g.rng.integers(-6000, 6000, 16), np.int32)
    x = g.op("QLinearConv", "conv", x, *first, weight, *weight_params, *second, bias, pads=[1] * 4)
    x = g.op("Flatten", "flatten", g.op("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2]))
    weight = g.const("fc_w", np.clip(np.rint(109 + 35 * g.normal(256, 32)), 0, 255), np.uint8)
    x = g.op("QLinearMatMul", "fc", x, *second, weight, *g.params("fc_w", 0.0021, 109, np.uint8), *third)
    model = g.model({"y": g.op("DequantizeLinear", "dequantize", x, *third)})
    return Case(
        "A model in operator form: QLinearConv, MaxPool on UINT8, and QLinearMatMul with UINT8 "
        "weights whose zero point is 109. It builds and runs in INT8.",
        model,
        g.inputs,
        30,
        int8_nodes=["conv", "fc"],
        good={"multiplier off by 2^-11": sim.with_const(model, "conv_w_scale", lambda s: s * (1 + 2**-11))},
        faulty={
            "weight zero point taken as 128": sim.with_const(model, "fc_w_zero", lambda _: 128),
            "bias dropped": sim.with_const(model, "conv_b", np.zeros_like),
        },
    )


def dynamic_quantize_matmul() -> Case:
    g = Graph(208, opset=13)
    x = g.input("x", g.normal(2, 9, 48) + 1, ["batch", "length", 48])
    exact = []
    for name, shape in ("fc1", (48, 64)), ("fc2", (64, 24)):
        parts = [f"{name}_{part}" for part in ("codes", "scale", "zero")]
        codes, scale, zero = g.multi("DynamicQuantizeLinear", f"{name}_quantize", [x], parts)
        kernel = g.kernel(*shape, axis=1)
        steps = channel_scales(kernel, 1, levels=63)
        weight = g.const(f"{name}_w", np.rint(kernel / steps), np.int8)
        weight_scale, weight_zero = g.params(f"{name}_w", steps.ravel())
        sums = g.op(
            "Cast",
            f"{name}_cast",
            g.op("MatMulInteger", name, codes, weight, zero, weight_zero),
            to=1,
        )
        x = g.op("Mul", f"{name}_rescale", sums, g.op("Mul", f"{name}_scales", scale, weight_scale))
        x = g.op("Add", f"{name}_add", x, g.const(f"{name}_b", 0.2 * g.normal(shape[1])))
        x = g.op("Tanh", f"{name}_tanh", x)
        exact += [f"{name}_quantize", f"{name}_cast", f"{name}_scales"]
    model = g.model({"y": x}, {"y": ["batch", "length", 24]})
    return Case(
        "Two dynamically quantized layers: DynamicQuantizeLinear, MatMulInteger, Cast and Mul. The "
        "scale and zero point are found at run time and the products run in INT8.",
        model,
        g.inputs,
        40,
        build=["--shape", "x:1x1x48,2x16x48,4x32x48"],
        int8_nodes=["fc1", "fc2"],
        good={"fp16": sim.half(model, g.inputs, keep=exact)},
        faulty={"zero point taken as 128": sim.with_input(model, "fc1", 2, np.uint8(128))},
    )


def full_range_products() -> Case:
    g = Graph(209, opset=13)
    weights = g.rng.integers(90, 128, (64, 32)) * g.rng.choice([-1, 1], (64, 32))
    weights[g.rng.random(weights.shape) < 0.1] = -128
    weight = g.op("DequantizeLinear", "w_dq", g.const("w", weights, np.int8), *g.params("w", 1 / 512))
    unsigned, signed = (
        g.rng.integers(160, 256, (16, 64)),
        g.rng.choice([-128, -127, 101, 127], (16, 64)),
    )
    outputs = {}
    for name, codes, dtype in ("unsigned", unsigned, np.uint8), ("signed", signed, np.int8):
        x = g.qdq(name, g.input(f"x_{name}", (codes / 64).astype(np.float32)), 1 / 64, 0, dtype)
        outputs[f"y_{name}"] = g.op("MatMul", f"matmul_{name}", x, weight)
    model = g.model(outputs)
    right = run(model, g.inputs)
    pairs = (unsigned[:, :, None] * weights).reshape(16, 32, 2, 32).sum(2)
    moved = (np.sign(signed)[:, :, None] * weights).astype(np.int8) * np.abs(signed)[:, :, None]
    return Case(
        "MatMuls on codes at the ends of the UINT8 and INT8 ranges, -128 included. The sums are "
        "exact on every processor: no 16-bit intermediate may saturate.",
        model,
        g.inputs,
        60,
        int8_nodes=["matmul_unsigned", "matmul_signed"],
        faulty={
            "pairs saturate at 16 bits": right | {"y_unsigned": pairs.clip(-32768, 32767).sum(1) / 32768},
            "-128 negated in 8 bits": right | {"y_signed": moved.sum(1) / 32768},
        },
    )


def refuse_scale_length() -> Case:
    g = Graph(210, qdq=True)
    x = g.qdq("x", g.input("x", g.normal(1, 8, 6, 6)))
    weight = g.weight("stem_weight", g.kernel(12, 8, 3, 3), stored=True)
    model = g.model({"y": g.op("Conv", "conv", x, weight)})
    return Case(
        "Invalid: a weight's DQ has 12 scales for an axis of length 8. The build stops and names "
        "that node or one of its tensors.",
        sim.with_attrs(model, "stem_weight_dq", axis=1),
        g.inputs,
        refuse="stem_weight",
    )


CASES = named(
    uint8_zero_points,
    int32_bias_dq,
    deconv_scale_axis,
    zero_weight_scale,
    depthwise_swish_odd_channels,
    concat_and_add_scales,
    qlinear_operators,
    dynamic_quantize_matmul,
    full_range_products,
    refuse_scale_length,
)
