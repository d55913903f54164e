"""What ONNX's node tests leave out, against ONNX Runtime: old opsets, com.microsoft, and free sizes."""

import itertools

import numpy as np
import onnx
import pytest

from tests.e2e.one_input import MICROSOFT, Builder, check, codes, floats, ints, reals, single


def u8(scale, zero_point):
    return np.array(scale, np.float32), np.array(zero_point, np.uint8)


def s8(scale, zero_point):
    return np.array(scale, np.float32), np.array(zero_point, np.int8)


IMAGE = floats(2, 4, 7, 6)
CHANNELS = [floats(4), floats(4), floats(4), np.abs(floats(4))]

FLOAT_FORMS = [
    single(7, "BatchNormalization", IMAGE, *CHANNELS, spatial=1, momentum=0.9),
    single(7, "Clip", IMAGE, min=-0.5, max=0.25),
    single(7, "Clip", IMAGE, max=0.25),
    single(7, "Dropout", IMAGE, ratio=0.5),
    single(7, "Gemm", floats(3, 5), floats(4, 5), floats(4), transB=1, alpha=0.5),
    single(7, "PRelu", IMAGE, floats(4, 1, 1)),
    single(7, "Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0]),
    single(9, "Upsample", IMAGE, reals(1, 1, 2, 2.5), mode="linear"),
    single(10, "Resize", IMAGE, reals(1, 1, 0.6, 0.5)),
    single(10, "Resize", IMAGE, reals(1, 1, 1.5, 2)),
    single(10, "Resize", IMAGE, reals(1, 1, 0.6, 1.5)),
    single(10, "Resize", IMAGE, reals(1, 1, 0.6, 2), mode="linear"),
    single(11, "Resize", IMAGE, reals(), reals(), ints(2, 4, 9, 13), mode="linear"),
    single(9, "Pad", IMAGE, pads=[0, 0, 1, 2, 0, 1, 3, 0], value=1.5),
    single(9, "Pad", IMAGE, pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
    single(13, "Pad", IMAGE, ints(0, -1, 2, -2, 0, 1, -3, 1)),
    single(13, "Pad", IMAGE, ints(0, 0, 3, -2, 0, 0, -3, 2), mode="edge"),
    single(9, "Slice", IMAGE, starts=[1, -4], ends=[2**63 - 1, -1], axes=[1, 3]),
    single(13, "Slice", IMAGE, ints(-1, 5), ints(-(2**63), 0), ints(2, 3), ints(-2, -3)),
    single(11, "Split", IMAGE, axis=2, split=[2, 1, 4], outputs=3),
    single(11, "Split", IMAGE, axis=-1, outputs=3),
    single(11, "Squeeze", floats(3, 1, 2, 1), axes=[-1]),
    single(11, "Squeeze", floats(3, 1, 2, 1)),
    single(11, "Unsqueeze", IMAGE, axes=[5, 0]),
    single(11, "ReduceSum", IMAGE, axes=[1, -1], keepdims=0),
    single(13, "ReduceMean", IMAGE, axes=[2, 3]),
    single(11, "Softmax", IMAGE),
    single(11, "Softmax", floats(2, 5, 1, 1)),
    single(11, "LogSoftmax", IMAGE, axis=2),
    single(11, "DepthToSpace", IMAGE, blocksize=2, mode="CRD"),
    single(13, "SpaceToDepth", floats(2, 3, 4, 6), blocksize=2),
    single(13, "Tile", IMAGE, ints(2, 1, 1, 3)),
    single(13, "Conv", IMAGE, floats(6, 2, 3, 2), floats(6), group=2, dilations=[2, 1], pads=[0, 2, 1, 0]),
    single(13, "Conv", IMAGE, floats(3, 4, 4, 3), auto_pad="SAME_LOWER", strides=[2, 3]),
    single(13, "Conv", floats(2, 3, 11), floats(4, 3, 4), auto_pad="SAME_UPPER"),
    single(
        13,
        "ConvTranspose",
        IMAGE,
        floats(4, 3, 3, 3),
        floats(6),
        group=2,
        strides=[2, 3],
        output_padding=[1, 2],
    ),
    single(13, "ConvTranspose", IMAGE, floats(4, 2, 3, 4), auto_pad="SAME_UPPER", strides=[2, 2]),
    single(13, "ConvTranspose", IMAGE, floats(4, 2, 3, 4), auto_pad="SAME_LOWER", strides=[2, 2]),
    single(13, "ConvTranspose", IMAGE, floats(4, 2, 3, 3), output_shape=[14, 12], strides=[2, 2]),
    single(12, "MaxPool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    single(
        19,
        "AveragePool",
        IMAGE,
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        count_include_pad=1,
    ),
    single(13, "Softplus", floats(3, 4) * 100),
    single(13, MICROSOFT + "Gelu", IMAGE),
    single(13, MICROSOFT + "BiasGelu", IMAGE, floats(6)),
    single(13, MICROSOFT + "FastGelu", IMAGE, floats(6)),
    single(13, MICROSOFT + "QuickGelu", IMAGE),
    single(13, MICROSOFT + "FusedConv", IMAGE, floats(3, 4, 3, 3), floats(3), activation="Relu"),
    single(
        13,
        MICROSOFT + "FusedConv",
        IMAGE,
        floats(3, 4, 1, 1),
        None,
        floats(2, 3, 7, 6),
        activation="Clip",
        activation_params=[0.0, 1.0],
    ),
    single(
        13,
        MICROSOFT + "DynamicQuantizeMatMul",
        IMAGE,
        codes(np.int8, 6, 3) // 2,
        *s8([0.01, 0.02, 0.03], [0, 1, -2]),
        floats(3),
    ),
    single(
        13,
        MICROSOFT + "MatMulIntegerToFloat",
        codes(np.uint8, 3, 6),
        codes(np.uint8, 6, 2),
        reals(0.1),
        reals(0.01, 0.02),
        u8(1, 7)[1],
    ),
    single(13, MICROSOFT + "QuantizeLinear", IMAGE, *s8(0.02, 3)),
    single(13, MICROSOFT + "DequantizeLinear", codes(np.int8, 3, 4), *s8(0.02, 3)),
    single(
        13,
        "ConvInteger",
        codes(np.uint8, 2, 4, 5, 5),
        codes(np.uint8, 4, 2, 3, 3),
        u8(1, 9)[1],
        u8(1, 120)[1],
        group=2,
        pads=[1] * 4,
    ),
]

CODES = (codes(np.uint8, 2, 4, 7, 6), *u8(0.05, 120))
OTHER = (codes(np.uint8, 1, 4, 1, 1), *u8(0.03, 100))
MATRIX = (codes(np.uint8, 5, 8), *u8(0.05, 120))
BIAS = np.array([900, -4000, 17], np.int32)


def weights(*shape):
    """Seven bits, since ONNX Runtime's products saturate on AVX2."""
    return (codes(np.int8, *shape) // 2, *s8([0.01, 0.02, 0.015], [0, 0, 0]))


QUANTIZED_FORMS = [
    single(10, "QLinearConv", *CODES, *weights(3, 4, 3, 3), *u8(0.2, 128), BIAS, pads=[1, 0, 1, 2]),
    single(10, "QLinearConv", *CODES, *weights(3, 4, 1, 1)[:2], s8(1, 0)[1], *u8(0.1, 128)),
    single(10, "QLinearMatMul", *CODES, *weights(6, 3), *u8(0.1, 128)),
    single(13, MICROSOFT + "QGemm", *MATRIX, *weights(3, 8), BIAS, *u8(0.1, 128), transB=1, alpha=0.5),
    single(13, MICROSOFT + "QGemm", *MATRIX, *weights(8, 3), BIAS),
    single(13, MICROSOFT + "QLinearAdd", *CODES, *OTHER, *u8(0.08, 110)),
    single(13, MICROSOFT + "QLinearMul", *CODES, *OTHER, *u8(0.1, 128)),
    single(13, MICROSOFT + "QLinearSigmoid", *CODES, *u8(1 / 256, 0)),
    single(13, MICROSOFT + "QLinearSigmoid", codes(np.int8, 9), *s8(0.05, 0), *s8(1 / 256, -128)),
    single(13, MICROSOFT + "QLinearLeakyRelu", *CODES, *u8(0.03, 40), alpha=0.2),
    single(
        13, MICROSOFT + "QLinearAveragePool", *CODES, *u8(0.04, 125), kernel_shape=[3, 2], pads=[1, 0, 1, 1]
    ),
    single(
        13, MICROSOFT + "QLinearAveragePool", *CODES, *u8(0.04, 125), kernel_shape=[3, 2], channels_last=1
    ),
    single(13, MICROSOFT + "QLinearGlobalAveragePool", *CODES, *u8(0.01, 125), channels_last=0),
    single(13, MICROSOFT + "QLinearGlobalAveragePool", *CODES, *u8(0.01, 125), channels_last=1),
]


@pytest.mark.parametrize("builder", FLOAT_FORMS)
def test_form(builder, tmp_path):
    check(builder, tmp_path)


@pytest.mark.parametrize("builder", QUANTIZED_FORMS)
def test_quantized_form_is_within_one_step(builder, tmp_path):
    check(builder, tmp_path, steps=1)


@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax(opset, tmp_path):
    add = Builder(13, CODES[0])
    add(MICROSOFT + "QLinearSoftmax", "x", *CODES[1:], *u8(1 / 256, 0), axis=2, opset=opset)
    check(add, tmp_path, steps=1)


def test_qlinear_concat(tmp_path):
    add = Builder(13, CODES[0])
    add(MICROSOFT + "QLinearConcat", *u8(0.06, 128), "x", *CODES[1:], "x", *OTHER[1:], axis=1)
    check(add, tmp_path, steps=1)


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
MODES = [
    *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
]


@pytest.mark.parametrize(("coordinates", "mode"), list(itertools.product(COORDINATES, MODES)))
def test_resize(coordinates, mode, tmp_path):
    add = Builder(19, IMAGE)
    mode = {**mode, "coordinate_transformation_mode": coordinates}
    add(
        "Resize",
        add("Resize", "x", None, reals(1, 1, 2, 1.75), **mode),
        None,
        None,
        ints(2, 4, 5, 23),
        **mode,
    )
    check(add, tmp_path)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
def test_nearest_resize_at_ties(coordinates, rounding, tmp_path):
    add = Builder(19, floats(14))
    mode = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    add("Concat", *(add("Resize", "x", None, None, ints(size), **mode) for size in range(2, 50)), axis=0)
    check(add, tmp_path)


def flatten_as_pytorch_does(add):
    batch = add("Unsqueeze", add("Gather", add("Shape", "x"), np.array(0, np.int64)), ints(0))
    add("Reshape", "x", add("Concat", batch, ints(-1), axis=0))


def upsample_through_floats(add):
    sizes = add("Cast", add("Slice", add("Shape", "x"), ints(2), ints(4)), to=onnx.TensorProto.FLOAT)
    doubled = add("Cast", add("Floor", add("Mul", sizes, reals(2))), to=onnx.TensorProto.INT64)
    add("Resize", "x", None, None, add("Concat", add("Shape", "x", end=2), doubled, axis=0), mode="linear")


def pad_a_skip_to_fit(add):
    pooled = add("MaxPool", "x", kernel_shape=[2, 2], strides=[2, 2])
    grown = add("ConvTranspose", pooled, floats(4, 2, 2, 2), strides=[2, 2])
    missing = add("Sub", add("Shape", "x", start=2), add("Shape", grown, start=2))
    before = add("Div", missing, ints(2))
    pads = add("Concat", ints(0, 0), before, ints(0, 0), add("Sub", missing, before), axis=0)
    add("Concat", "x", add("Pad", grown, pads), axis=1)


def expand_as_pytorch_does(add):
    sizes = add("Concat", add("Shape", "x", end=1), ints(-1, -1, -1), axis=0)
    sizes = add("Where", add("Equal", sizes, ints(-1)), ints(1, 1, 1, 1), sizes)
    add("Concat", add("Expand", floats(1, 1, 7, 6), sizes), "x", axis=1)


def cut_a_table_to_length(add):
    length = add("Shape", "x", start=3)
    positions = add("Range", np.array(0, np.int64), add("Squeeze", length), np.array(1, np.int64))
    add(
        "Add",
        add("Add", "x", add("Slice", floats(50), ints(0), length)),
        add("Gather", floats(50), positions),
    )


def shuffle_channels(add):
    sizes = add(
        "Concat", ints(0, 2), add("Div", add("Shape", "x", start=1, end=2), ints(2)), ints(-1), axis=0
    )
    add("Reshape", add("Transpose", add("Reshape", "x", sizes), perm=[0, 2, 1, 3]), add("Shape", "x"))


@pytest.mark.parametrize(
    "build",
    [
        flatten_as_pytorch_does,
        upsample_through_floats,
        pad_a_skip_to_fit,
        expand_as_pytorch_does,
        cut_a_table_to_length,
        shuffle_channels,
    ],
)
def test_shape_arithmetic(build, tmp_path):
    add = Builder(17, IMAGE)
    build(add)
    check(add, tmp_path)
