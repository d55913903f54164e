"""Where ONNX's node tests are thin: whole ranges of arguments, weights of few bits, and rarer operators."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from scripts.harness.engine_runner import EngineRunner
from scripts.harness.oracle import Oracle
from tests.e2e.one_input import MICROSOFT, RANDOM, Builder, codes, floats, ints, reals, single
from tests.e2e.reference_runner import assert_same

ML = "ai.onnx.ml."


@pytest.fixture(scope="module")
def runner():
    with EngineRunner() as started:
        yield started


def model_of(builder):
    model = builder.model((0,))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return model


def run(runner, device, model, x):
    outcome = runner.run(device, model, {"x": x})
    assert outcome.refusal is None, outcome.refusal
    onnx.checker.check_model(outcome.written, full_check=True)
    return outcome.outputs


def apply(runner, device, op, x, *rest, **attributes):
    builder = Builder(29, x)
    name = builder(op, "x", *rest, **attributes)
    return run(runner, device, model_of(builder), x)[name]


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sign": np.sign,
    "Sinh": np.sinh,
    "Tan": np.tan,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_function_is_within_a_few_units_in_the_last_place(runner, device, op, dtype):
    near_one = 1 + np.geomspace(1e-7, 1, 50) * [[-1], [1]]
    sizes = [*np.geomspace(1e-30, 3e38, 700), *np.linspace(0, 89, 700), *near_one.ravel(), 1, np.inf, np.nan]
    x = np.concatenate([sizes, np.negative(sizes)]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(apply(runner, device, op, x), expected, rtol=10 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("real", "whole"), [("f2", "u2"), ("f4", "i4"), ("f8", "u8")])
def test_bit_cast_keeps_every_number(runner, device, real, whole):
    limits = np.finfo(real)
    edges = np.array([0, limits.smallest_subnormal, limits.smallest_normal, 1, 2, limits.max, np.inf], real)
    drawn = np.frombuffer(RANDOM.bytes(8000), real)
    x = np.concatenate([edges, -edges, np.nextafter(edges, edges[0]), drawn[~np.isnan(drawn)]])
    for source, target in ((x, x.view(whole)), (x.view(whole), x)):
        result = apply(runner, device, "BitCast", source, to=helper.np_dtype_to_tensor_dtype(target.dtype))
        np.testing.assert_array_equal(result.view(whole), x.view(whole))


@pytest.mark.parametrize("length", [1, 7, 12, 97, 400])
def test_dft_of_any_length(runner, length):
    x = floats(2, 60, 3, 1).astype(np.float64)
    length, axis = np.array(length), np.array(1)
    spectrum = apply(runner, "cpu", "DFT", x, length, axis, onesided=1)
    expected = np.fft.rfft(x, length, axis=1)
    np.testing.assert_allclose(spectrum.view(np.complex128), expected, atol=1e-11)
    signal = apply(runner, "cpu", "DFT", spectrum, length, axis, onesided=1, inverse=1)
    np.testing.assert_allclose(signal, np.fft.irfft(expected, length, axis=1), atol=1e-11)


def few_bits(bits, *zero_point):
    """Three blocks of 16 along a depth of 40, for 5 columns."""
    weights = (codes(np.uint8, 5, 3, 2 * bits), floats(15), *zero_point)
    return single(
        21, MICROSOFT + "MatMulNBits", floats(2, 3, 40), *weights, K=40, N=5, bits=bits, block_size=16
    )


HUGE = np.array([0, 5, 2**63 - 1, 2**63, 2**64 - 1], np.uint64)
ROWS = np.array([[1, np.nan, -3, 0], [0, 0, 0, 0], [2, 2, 7, -1]], np.float32)
LINEAR = {"coefficients": floats(12).tolist(), "intercepts": [0.5, 0.0, -1.0]}

FORMS = [
    few_bits(4),
    few_bits(4, codes(np.uint8, 10), None, floats(5)),
    few_bits(8, codes(np.uint8, 15)),
    few_bits(4, floats(15)),
    single(21, "DequantizeLinear", codes(np.int8, 3, 7), floats(3, 3), codes(np.int8, 3, 3), block_size=3),
    single(21, "QuantizeLinear", floats(4, 3), reals(1e-5, 1e-3, 1), codes(np.int16, 3)),
    single(13, "Less", HUGE, HUGE[::-1].copy()),
    single(13, "Max", HUGE, HUGE[::-1].copy()),
    single(13, "Clip", HUGE, np.array(HUGE[1]), np.array(HUGE[3])),
    single(14, "Div", HUGE, HUGE[3:4]),
    single(13, "Mod", HUGE, HUGE[1:2]),
    single(12, "Einsum", floats(2, 4, 3, 4), floats(3, 5), equation="biji,jk->kbi"),
    single(12, "Einsum", floats(2, 3, 3, 3), equation="...iii"),
    single(12, "Einsum", floats(2, 4, 3), floats(1, 3, 5), equation="bij,ijk->bk"),
    single(16, "PRelu", ints(-3, 0, 4), ints(2)),
    single(11, "Hardmax", floats(2, 3, 4)),
    single(11, "OneHot", ints(0, -1, 3, -4, 2), np.array(3), reals(7, 9), axis=0),
    single(17, "STFT", floats(2, 90, 1), np.array(7), floats(20), onesided=0),
    single(18, "CenterCropPad", floats(5, 6, 3), ints(2, 9), axes=[0, 1]),
    single(11, "Det", floats(3, 5, 5)),
    single(11, "Unique", np.sign(floats(40, 3)), axis=0, sorted=0, outputs=4),
    single(13, ML + "Scaler", ROWS, offset=[1.0, 2.0, 3.0, 4.0], scale=[0.5, 1.0, 2.0, -1.0]),
    *(single(13, ML + "Normalizer", np.nan_to_num(ROWS), norm=norm) for norm in ("MAX", "L1", "L2")),
    single(13, ML + "Imputer", ROWS, imputed_value_floats=[1.0, 2.0, 3.0, 4.0], replaced_value_float=np.nan),
    single(13, ML + "Imputer", ints(1, 2, 1), imputed_value_int64s=[9], replaced_value_int64=1),
    single(13, ML + "OneHotEncoder", ints(4, 0, 7), cats_int64s=[7, 1, 4]),
    single(
        13, ML + "LabelEncoder", ints(4, 0, 7), keys_int64s=[7, 4], values_floats=[0.5, 2], default_float=9.0
    ),
    single(13, ML + "FeatureVectorizer", floats(3, 4), floats(3, 2), inputdimensions=[3, 4]),
    single(13, ML + "LinearRegressor", floats(6, 4), targets=3, **LINEAR),
    single(
        13,
        ML + "LinearClassifier",
        floats(6, 4),
        classlabels_ints=[5, 3, 8],
        post_transform="SOFTMAX",
        outputs=2,
        **LINEAR,
    ),
]


def check_against_onnx_runtime(runner, device, model, x):
    assert_same(run(runner, device, model, x), Oracle(model)({"x": x}), "the engine", 1e-4, 1e-4)


@pytest.mark.parametrize("builder", FORMS)
def test_form(runner, device, builder):
    check_against_onnx_runtime(runner, device, model_of(builder), builder.x)


@pytest.mark.parametrize("sizes", [(9, 13), (4, 5), (4, 13)])
def test_nearest_resize_to_a_size_at_opset_10(runner, device, sizes):
    """As PyTorch exports it: the scales are a quotient of shapes, so nothing says which way it rounds."""
    add = Builder(10, floats(2, 3, 7, 6))
    given = add("Cast", add("Slice", add("Shape", "x"), ints(2), ints(4)), to=TensorProto.FLOAT)
    add("Resize", "x", add("Concat", reals(1, 1), add("Div", reals(*sizes), given), axis=0))
    check_against_onnx_runtime(runner, device, add.model((2, 3)), add.x)


def test_batch_norm_that_lists_its_statistics_trains_before_opset_14(runner):
    add = Builder(9, floats(4, 3, 5))
    add("Relu", add("BatchNormalization", "x", *np.abs(floats(4, 3)), outputs=5))
    check_against_onnx_runtime(runner, "cpu", model_of(add), add.x)


def test_batch_norm_whose_statistics_have_no_names_does_not_train(runner):
    add = Builder(9, floats(4, 3, 5))
    add("Relu", add("BatchNormalization", "x", *np.abs(floats(4, 3))))
    model = model_of(add)
    expected = Oracle(model)({"x": add.x})
    model.graph.node[0].output.extend([""] * 4)
    assert_same(run(runner, "cpu", model, add.x), expected, "the engine", 1e-4, 1e-4)


@pytest.mark.parametrize(
    "builder",
    [
        single(13, "Pad", floats(9), ints(-3, -2)),
        single(13, "Conv", floats(1, 1, 500), floats(2, 1, 400)),
    ],
)
def test_a_free_size_may_have_to_exceed_its_first_guess(runner, builder):
    model = builder.model((builder.x.ndim - 1,))
    assert runner.layers("cuda:sm_90", model, "fp32")
    check_against_onnx_runtime(runner, "cpu", model, builder.x)


def test_slopes_are_for_channels_before_opset_7(runner):
    add = Builder(6, floats(2, 3, 3))
    name = add("PRelu", "x", reals(0.5, 2, -1))
    expected = np.where(add.x < 0, add.x * reals([0.5], [2], [-1]), add.x)
    np.testing.assert_array_equal(run(runner, "cpu", model_of(add), add.x)[name], expected)


def stored_as(add, array, element_type):
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    add.constants.append(numpy_helper.from_array(array.astype(dtype), f"c{len(add.constants)}"))
    return add.constants[-1].name


@pytest.mark.parametrize(("element_type", "lowest"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_four_bit_weights_and_activations(runner, device, element_type, lowest):
    add = Builder(21, floats(5, 9) * 3)

    def nibbles(*shape):
        return stored_as(add, RANDOM.integers(lowest, lowest + 16, shape), element_type)

    grid = (np.array(0.25, np.float32), nibbles())
    rounded = add("DequantizeLinear", add("QuantizeLinear", "x", *grid), *grid)
    in_blocks = add("DequantizeLinear", nibbles(9, 7), floats(3, 7), nibbles(3, 7), axis=0, block_size=3)
    by_column = add("DequantizeLinear", nibbles(7, 3), np.abs(floats(3)))
    add("MatMul", add("MatMul", rounded, in_blocks), by_column)
    check_against_onnx_runtime(runner, device, model_of(add), add.x)


def test_four_bits_are_refused_where_their_width_would_be_lost(runner):
    add = Builder(21, floats(4))
    zero_point = add("Identity", stored_as(add, np.array(0), TensorProto.INT4))
    add("Cast", add("QuantizeLinear", "x", np.array(0.1, np.float32), zero_point), to=TensorProto.FLOAT)
    assert "fewer than 8 bits" in runner.run("cpu", model_of(add), {"x": add.x}).refusal


def test_bfloat16_weights(runner, device):
    add = Builder(21, floats(5, 9))
    add("MatMul", "x", add("Cast", stored_as(add, floats(9, 3), TensorProto.BFLOAT16), to=TensorProto.FLOAT))
    check_against_onnx_runtime(runner, device, model_of(add), add.x)


def sparse(name, indices):
    values = numpy_helper.from_array(reals(2, -3), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])


def test_sparse_initializers_and_constants(runner):
    add = Builder(21, floats(4, 2, 3))
    name = add("Add", add("Mul", "x", "w"), add("Constant", sparse_value=sparse("", ints([0, 1], [1, 2]))))
    model = model_of(add)
    model.graph.sparse_initializer.append(sparse("w", ints(0, 4)))
    expected = add.x * reals([2, 0, 0], [0, -3, 0]) + reals([0, 2, 0], [0, 0, -3])
    np.testing.assert_array_equal(run(runner, "cpu", model, add.x)[name], expected)
    model.graph.sparse_initializer[0].CopyFrom(sparse("w", ints(0, 6)))
    assert "its index 6 is out of bounds" in runner.run("cpu", model, {"x": add.x}).refusal


def test_random_numbers_have_their_distributions(runner):
    x = np.zeros(20000, np.float32)
    normal = apply(runner, "cpu", "RandomNormalLike", x, mean=3.0, scale=2.0, seed=1.0)
    np.testing.assert_allclose([normal.mean(), normal.std()], [3, 2], atol=0.1)
    uniform = apply(runner, "cpu", "RandomUniformLike", x, low=-1.0, high=3.0, seed=1.0)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 1]), [-1, 0, 3], atol=0.1)
    assert apply(runner, "cpu", "Bernoulli", x + 0.2, seed=1.0).mean() == pytest.approx(0.2, abs=0.02)
    scores = reals([0, -np.inf, np.log(3)])
    classes = apply(runner, "cpu", "Multinomial", scores, sample_size=20000, seed=1.0)
    np.testing.assert_allclose(np.bincount(classes[0]) / 20000, [0.25, 0, 0.75], atol=0.02)


def test_random_numbers_are_no_constants(runner):
    add = Builder(21, floats(8))
    add("Add", "x", add("RandomNormal", shape=[8]))
    outcome = runner.run("cpu", model_of(add), {"x": add.x})
    assert "RandomNormalLike" in {node.op_type for node in outcome.written.graph.node}


def test_an_opset_from_the_future_is_refused(runner):
    add = Builder(runner.newest_opset() + 1, floats(4))
    add("Relu", "x")
    assert f"it has opset {add.opset}" in runner.run("cpu", model_of(add), {"x": add.x}).refusal
