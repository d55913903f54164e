"""Fused operators, functions, branches and sizes, as transformers bring them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle
from tests.e2e.one_input import MICROSOFT, Builder, check, floats, ints, single
from tests.e2e.reference_runner import assert_same, run_reference

TOKENS, MEMORY = floats(2, 5, 8), floats(2, 3, 8)
GAIN, SHIFT, BIAS = floats(8), floats(8), floats(8)
PACKED = floats(8, 24) / 3, floats(24)
LENGTHS = np.array([5, 3], np.int32)
PADDING = (np.arange(5) < LENGTHS[:, None]).astype(np.int32)
IDS = np.arange(10, dtype=np.int32).reshape(2, 5)
EMBEDDINGS = floats(10, 8), floats(12, 8), floats(2, 8), GAIN, SHIFT

FORMS = [
    single(17, "SimplifiedLayerNormalization", TOKENS, GAIN, axis=-1, epsilon=0.1),
    single(17, MICROSOFT + "SkipLayerNormalization", TOKENS, "x", GAIN),
    single(17, MICROSOFT + "SkipLayerNormalization", TOKENS, floats(2, 5, 8), GAIN, SHIFT, BIAS, epsilon=0.1),
    single(17, MICROSOFT + "SkipSimplifiedLayerNormalization", TOKENS, floats(5, 8), GAIN, BIAS, epsilon=0.1),
    single(17, MICROSOFT + "EmbedLayerNormalization", IDS, IDS % 2, *EMBEDDINGS, PADDING, outputs=3),
    single(17, MICROSOFT + "EmbedLayerNormalization", IDS, IDS % 2, *EMBEDDINGS, PADDING, 9 - IDS, outputs=2),
    single(17, MICROSOFT + "FusedGemm", TOKENS[0], *PACKED, activation="LeakyRelu", activation_alpha=0.3),
    single(17, MICROSOFT + "FusedMatMul", TOKENS, MEMORY, transB=1, alpha=0.5),
    single(17, MICROSOFT + "FusedMatMul", TOKENS, floats(5, 2, 3), transBatchA=1, transA=1),
    single(17, MICROSOFT + "Attention", TOKENS, *PACKED, num_heads=2, unidirectional=1),
    single(17, MICROSOFT + "Attention", TOKENS, *PACKED, LENGTHS, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    single(17, MICROSOFT + "Attention", TOKENS, *PACKED, PADDING, None, floats(1, 2, 5, 5), num_heads=2),
    single(17, MICROSOFT + "MultiHeadAttention", TOKENS, MEMORY, -MEMORY, floats(24), num_heads=2, scale=0.3),
    single(17, MICROSOFT + "MultiHeadAttention", TOKENS, "x", "x", None, PADDING, num_heads=4),
    single(
        17,
        MICROSOFT + "MultiHeadAttention",
        TOKENS,
        *("x", "x", None, None, None, floats(2, 2, 3, 4), floats(2, 2, 3, 4)),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    single(17, "Einsum", TOKENS, floats(8, 2, 3), equation="btd,dhk->bhtk"),
    single(17, "Einsum", TOKENS, MEMORY, floats(2, 3, 4), equation="...qd,...kd,...kv->...vq"),
    single(17, "Einsum", TOKENS, floats(5, 8, 3), equation="btd, tdk"),
    single(17, "Einsum", TOKENS, floats(4, 2), equation="btd,ij->itb"),
    single(17, "Trilu", TOKENS > 0, np.array(1), upper=0),
]


@pytest.mark.parametrize("builder", FORMS)
def test_fused_forms(builder, tmp_path):
    check(builder, tmp_path, free_axes=(0, 1))


def divide_by_the_last(add):
    add("Div", "x", add("Slice", "x", ints(-1), ints(2**63 - 1), ints(1)))


def pad_to_a_multiple(add):
    missing = add("Mod", add("Neg", add("Shape", "x", start=1, end=2)), ints(4))
    add(
        "Reshape", add("Pad", "x", add("Concat", ints(0, 0, 0, 0), missing, ints(0), axis=0)), ints(0, -1, 32)
    )


def expand_a_shortened_axis(add):
    pooled = add("MaxPool", "x", kernel_shape=[3])
    sizes = add("Abs", add("Concat", ints(-1), add("Shape", "x", start=1, end=2), ints(-1), axis=0))
    sizes = add("Mul", sizes, add("Concat", ints(1, 1), add("Shape", pooled, start=2), axis=0))
    add("Expand", floats(1, 1, 1), add("Where", add("Equal", sizes, ints(-1)), ints(1, 1, 1), sizes))


def test_sequences(tmp_path):
    add = Builder(17, TOKENS)
    chunks = add("SplitToSequence", "x", np.array(3), axis=-1)
    listed = add("SplitToSequence", "x", ints(1, 2, 5), axis=2)
    columns = add("SplitToSequence", "x", axis=2, keepdims=0)
    column = add("Unsqueeze", add("SequenceAt", columns, np.array(4)), ints(2))
    add("Sum", add("SequenceAt", chunks, np.array(-1)), add("SequenceAt", listed, np.array(1)), column)
    check(add, tmp_path, free_axes=(0, 1))


NOTHING = floats(2, 0, 8)


@pytest.mark.parametrize(
    "builder",
    [
        single(17, "Concat", NOTHING, TOKENS, "x", axis=1),
        single(17, "CumSum", NOTHING, np.array(1)),
        single(17, "Einsum", NOTHING, "x", equation="btd,bte->bde"),
        single(17, "Gather", TOKENS, ints(), axis=1),
        single(17, "Gemm", floats(2, 0), floats(0, 8), BIAS),
        single(17, "LayerNormalization", NOTHING, GAIN),
        single(17, "Pad", NOTHING, ints(0, 1, 0, 0, 1, 0)),
        single(18, "ReduceMax", NOTHING, ints(1)),
        single(17, "ReduceSum", NOTHING, ints(1)),
        single(17, "ScatterND", TOKENS, ints().reshape(0, 2), floats(0, 8)),
        single(17, "Softmax", NOTHING, axis=1),
        single(17, "Tile", NOTHING, ints(2, 2, 1)),
        single(17, "Trilu", NOTHING),
    ],
)
def test_empty_tensors(builder, tmp_path):
    check(builder, tmp_path, free_axes=(0, 1))


@pytest.mark.parametrize("build", [divide_by_the_last, pad_to_a_multiple, expand_a_shortened_axis])
def test_shape_arithmetic(build, tmp_path):
    add = Builder(17, TOKENS)
    build(add)
    check(add, tmp_path)


def parse(graph, *functions):
    """Functions are in the domain `own`."""
    opsets = 'opset_import: ["" : 17, "own" : 1]'
    texts = [f'<domain: "own", {opsets}> {function}' for function in functions]
    return onnx.parser.parse_model(f"<ir_version: 10, {opsets}> g {graph} {' '.join(texts)}")


SQUEEZE_IF_ONE = """{
    one = Constant <value_ints = [1]> ()
    sizes = Shape(x)
    size = Gather(sizes, one)
    single = Equal(size, one)
    n = Neg(x)
    y = If(single) <
        then_branch = a () => (squeezed) { squeezed = ReduceMax <axes = [1], keepdims = 0> (n) },
        else_branch = b () => (scaled) <float two = {2}> { scaled = Mul(n, two) }>
}"""
LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
TWICE = """Twice <first> (x, high) => (y, n) {
    n = own.Leaky <slope: float = @first> (x)
    a = own.Leaky(n)
    y = Clip(a, , high)
}"""
CALLS = """(float[N, 3] x) => (float[N, 3] y) <float top = {0.25}> {
    a, n = own.Twice <first = 0.125> (x)
    b, unread = own.Twice <first = 3.0> (n, top)
    y = Add(a, b)
}"""


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (parse("(float[N, 1] x) => (y)" + SQUEEZE_IF_ONE), (2, 1)),
        (parse("(float[N, 3] x) => (y)" + SQUEEZE_IF_ONE), (2, 3)),
        (parse("(float[N, 1] x) => (y) { y = own.F(x) }", "F (x) => (y)" + SQUEEZE_IF_ONE), (2, 1)),
        (parse(CALLS, LEAKY, TWICE), (4, 3)),
    ],
    ids=["then", "else", "branch in a function", "nested calls"],
)
def test_functions_and_branches_are_inlined(model, shape, tmp_path):
    inputs = {"x": floats(*shape)}
    outcome = run_reference(model, inputs, tmp_path / "run")
    assert outcome.refusal is None
    assert_same(outcome.outputs, Oracle(model)(inputs), "the reference", 1e-6, 0)
    onnx.checker.check_model(outcome.written, full_check=True)


CALL = "(float[N, M] x) => (y) { y = own.F(x) }"


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (parse("(float[N, M] x) => (y)" + SQUEEZE_IF_ONE), "number of axes must be known"),
        (parse(CALL, "F (a) => (b) { b = own.F(a) }"), "nest so deeply"),
        (parse(CALL, "F (a) => (b) { b = Fold(a) }"), "Fold (node 'F_0/Fold_0')"),
        (parse(CALL, "F (a) => (b) { b = Add(a, x) }"), "nothing in the model gives"),
        (parse('(float[N, M] x) => (y) { y = Einsum <equation = "ij->k"> (x) }'), "letter that no input has"),
        (parse("(float[N, 3] x) => (y) { y = SplitToSequence <axis = 1> (x) }"), "reading the sequence 'y'"),
    ],
    ids=["two ranks", "recursion", "unknown operator", "outer name", "equation", "sequence"],
)
def test_refusals(model, said, tmp_path):
    assert said in run_reference(model, {"x": floats(2, 3)}, tmp_path / "run").refusal


def test_dimensions_that_must_be_equal_share_a_name(tmp_path):
    model = parse("(float[A, B] a, float[C, D] b, float[E, F] c) => (y) { s = Add(c, b) y = MatMul(a, s) }")
    outcome = run_reference(
        model, {"a": floats(2, 3), "b": floats(3, 4), "c": floats(3, 4)}, tmp_path / "run"
    )
    names = [[dim.dim_param for dim in x.type.tensor_type.shape.dim] for x in outcome.written.graph.input]
    assert names == [["A", "B"], ["B", "D"], ["B", "D"]]
