"""Float models that the build itself lowers to INT8 or FP16."""

import struct

import numpy as np

from tests.e2e.cases import simulate as sim
from tests.e2e.cases.case import CALIBRATED, Case, named
from tests.e2e.cases.graph import Graph


def detection_head_concat() -> Case:
    g = Graph(301)
    x = g.conv_relu("body", g.conv_relu("stem", g.input("x", g.normal(1, 4, 10, 10)), 16), 16)
    flat = g.ints("flat", [0, 4, 100])
    boxes, scores = (
        g.op(
            "Sigmoid",
            f"{name}_sigmoid",
            g.op("Reshape", f"{name}_flat", g.conv(name, x, 4, 1), flat),
        )
        for name in ("box", "score")
    )
    boxes = g.op("Mul", "pixels", boxes, g.const("side", 640))
    joined = g.op("Concat", "concat", boxes, scores, axis=1)
    model = g.model({"detections": g.op("Transpose", "rows", joined, perm=[0, 2, 1])})
    calib, layers = {"x": g.normal(48, 4, 10, 10)}, ["stem", "body", "box", "score"]
    return Case(
        "A detector joins boxes of 0 to 640 and scores of 0 to 1 in one output. The body runs in "
        "INT8 and every column, scores included, stays accurate.",
        model,
        g.inputs,
        22,
        build=CALIBRATED,
        calib=calib,
        per_channel_axis=2,
        int8_nodes=["body"],
        good=sim.each_calibrator(model, calib, layers),
        faulty={"one scale for both": sim.fake_int8(model, sim.calibrate(model, calib), layers, [joined])},
    )


def zero_in_calibration() -> Case:
    g = Graph(302)
    frame = g.conv("frame_conv", g.input("frame", g.normal(1, 8, 6, 6)), 16)
    state = g.conv("state_conv", g.input("state", 0.2 * g.normal(1, 8, 6, 6)), 16, gain=5)
    x = g.conv_relu("mix", g.op("Relu", "relu", g.op("Add", "add", frame, state)), 16)
    model = g.model({"y": g.conv("head", x, 8, 1)})
    calib = {"frame": 2 * g.normal(40, 8, 6, 6), "state": np.zeros((40, 8, 6, 6), np.float32)}
    layers, ranges = ["frame_conv", "mix", "head"], sim.calibrate(model, calib)
    return Case(
        "A recurrent state is all zeros in calibration but not at run time. The build succeeds and "
        "invents no range: the layer that reads the state stays float and the body runs in INT8.",
        model,
        g.inputs,
        18,
        build=[*CALIBRATED, "--calibrator", "entropy"],
        calib=calib,
        int8_nodes=["mix"],
        float_nodes=["state_conv"],
        good=sim.each_calibrator(model, calib, layers),
        faulty={
            label: sim.fake_int8(model, ranges | {"state": amax}, [*layers, "state_conv"])
            for label, amax in (("scale of 1", 127), ("tiny scale", 1e-7))
        },
    )


def calibration_cache_gaps() -> Case:
    g = Graph(303)
    x = g.input("images:0", 4 * g.normal(1, 16, 8, 8))
    for i, out in enumerate(("onnx::Conv_12", "block 2/Relu:0", "/block3/Relu_output_0"), 1):
        x = g.op("Relu", f"relu{i}", g.conv(f"conv{i}", x, 16), out=out)
    model = g.model({"y": g.conv("conv4", x, 16, 1)})
    ranges = sim.calibrate(model, {"images:0": 4 * g.normal(8, 16, 8, 8)})
    del ranges["conv2_out"], ranges["block 2/Relu:0"]
    listed = ranges | {"(Unnamed Layer* 7) [Constant]_output": 0.5}
    lines = [f"{name}: {struct.pack('>f', amax / 127).hex()}" for name, amax in listed.items()]
    layers = ["conv1", "conv2", "conv4"]
    return Case(
        "A TensorRT calibration cache with colons in its names, a line for no tensor of the model, "
        "and no line for conv3's input. That one layer stays float and the rest run in INT8.",
        model,
        g.inputs,
        25,
        build=["--precision", "int8", "--ranges", "calib.cache"],
        texts={"calib.cache": "\n".join(["TRT-8601-EntropyCalibration2", *lines])},
        int8_nodes=layers,
        float_nodes=["conv3"],
        good={"gap left float": sim.fake_int8(model, ranges, layers, ["y"])},
        faulty={
            "scale read as amax": sim.fake_int8(model, {k: v / 127 for k, v in ranges.items()}, layers),
            "gap given amax 1": sim.fake_int8(model, ranges | {"block 2/Relu:0": 1}, [*layers, "conv3"]),
        },
    )


def layer_precision_pin() -> Case:
    g = Graph(304)
    units = np.where(np.arange(16) < 2, 1000, 1).astype(np.float32)
    x = g.linear("embed", g.input("x", g.uniform(-1, 1, 24, 16) * units, ["batch", 16]), 32)
    g.constants["embed_w"] /= units[:, None]
    x = g.op("Relu", "hidden_relu", g.linear("hidden", g.op("Relu", "embed_relu", x), 32))
    model = g.model({"y": g.linear("head", x, 16)}, {"y": ["batch", 16]})
    calib = {"x": g.uniform(-1, 1, 384, 16) * units}
    ranges = sim.calibrate(model, calib)
    pins = ["--layer-precision", "embed*:fp32", "--layer-precision", "head:fp16"]
    return Case(
        "An input mixes pixel coordinates with values below 1, and the first and last layers are "
        "pinned to float. The pins hold, the input is never quantized, and the layer between is "
        "INT8.",
        model,
        g.inputs,
        28,
        build=[*CALIBRATED, "--calibrator", "minmax", "--shape", "x:1x16,24x16,64x16", *pins],
        calib=calib,
        int8_nodes=["hidden"],
        float_nodes=["embed", "head"],
        good={"pinned": sim.fake_int8(model, ranges, ["hidden"], ["hidden_relu_out"])},
        faulty={"pin ignored": sim.fake_int8(model, ranges, ["embed", "hidden"])},
    )


def fp16_layer_norm_overflow() -> Case:
    g = Graph(305, opset=13)
    x = g.linear("fc1", g.input("x", g.normal(2, 8, 32)), 48, gain=200)
    centred = g.op("Sub", "centre", x, g.op("ReduceMean", "mean", x, axes=[-1]))
    square = g.op("Pow", "square", centred, g.const("two", 2))
    variance = g.op(
        "Add", "guard", g.op("ReduceMean", "variance", square, axes=[-1]), g.const("epsilon", 1e-12)
    )
    x = g.op("Div", "normalize", centred, g.op("Sqrt", "deviation", variance))
    x = g.op("Mul", "gain", x, g.const("gamma", g.uniform(0.8, 1.2, 48)))
    x = g.op("Add", "shift", x, g.const("beta", 0.1 * g.normal(48)))
    model = g.model({"y": g.linear("fc2", x, 32)})
    rounded = sim.half_constants(model)
    return Case(
        "A layer normalization spelled out in nine nodes sees values in the hundreds, whose "
        "squares overflow FP16. An FP16 build still gives the right result, with no flag from the "
        "user.",
        model,
        g.inputs,
        45,
        build=["--precision", "fp16"],
        good={"variance in FP32": sim.half(rounded, g.inputs, keep=["square", "variance", "guard"])},
        faulty={"all in FP16": sim.half(rounded, g.inputs)},
    )


def fp16_mask_float_min() -> Case:
    g = Graph(306)
    x = g.input("x", g.normal(2, 12, 32))
    mask = g.input("mask", (np.arange(12) < [[12], [5]]).astype(np.int64))
    bias = g.padding_bias(mask, np.finfo(np.float32).min)
    model = g.model({"y": g.attention(x, 2, lambda scores: g.op("Add", "masked", scores, bias))})
    clamped = sim.with_const(model, "mask_fill", lambda _: -65504)
    return Case(
        "Attention is masked by (1 - mask) times the lowest FP32 value, which is -inf in FP16, and "
        "0 times -inf is NaN. An FP16 build still gives the right result.",
        model,
        g.inputs,
        45,
        build=["--precision", "fp16"],
        good={"constant clamped": sim.half(sim.half_constants(clamped), g.inputs)},
        faulty={
            "constant becomes -inf": sim.half_constants(model),
            "mask lost": sim.without(model, "masked"),
        },
    )


CASES = named(
    detection_head_concat,
    zero_in_calibration,
    calibration_cache_gaps,
    layer_precision_pin,
    fp16_layer_norm_overflow,
    fp16_mask_float_min,
)
