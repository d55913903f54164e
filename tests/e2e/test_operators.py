"""The reference operators against ONNX's own node tests, and against their page in the manual."""

import importlib
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

from tests.e2e.reference_runner import assert_same, describe, listed_operators, run_reference

# The modules of onnx.backend.test.case.node.
MODULES = """
    abs add and_ argmax argmin attention averagepool batch_normalization cast castlike ceil celu clip concat
    constant constantofshape conv convinteger convtranspose cos cumsum depthtospace dequantizelinear div
    dropout dynamicquantizelinear einsum elu equal erf exp expand flatten floor gather gatherelements gathernd
    gelu gemm globalaveragepool globalmaxpool greater greater_or_equal hardsigmoid hardswish identity
    instance_normalization isinf isnan layernormalization leakyrelu less less_or_equal log logsoftmax lrn
    matmul matmulinteger max maxpool mean min mish mod mul neg not_ or_ pad pow prelu qlinearconv
    qlinearmatmul quantizelinear rangeop reciprocal reduce_log_sum reduce_log_sum_exp reducel1 reducel2
    reducemax reducemean reducemin reduceprod reducesum reducesumsquare relu reshape resize rmsnormalization
    rotaryembedding round scatternd selu shape sigmoid sin size slice softmax softplus softsign spacetodepth
    split sqrt squeeze sub sum swish tanh thresholdedrelu tile transpose trilu unsqueeze upsample where xor
"""

# The only refusals that pass. The manual names each.
LIMITS = re.compile(
    "Octavo does not support (the element type|tensors of strings|quantization in blocks|quantizing to"
    "|dequantizing|.* in training mode|keep_aspect_ratio_policy on free sizes"
    "|an Einsum that takes a diagonal|a ScatterND with the reduction 'mean')"
)

# Their inputs after the first decide a shape, or must be constants for another reason.
NEED_CONSTANTS = re.compile(
    "CumSum|Dropout|Expand|Pad|Reduce.*|Reshape|Resize|Slice|Split|Squeeze|Tile|Unsqueeze|Upsample"
)

# Outputs that only training or unpooling would read are left out.
ONE_OUTPUT = {"BatchNormalization", "Dropout", "LayerNormalization", "MaxPool"}

# This case counts the part of a window that hangs over the padding. ONNX Runtime does not, nor does Octavo;
# test_operator_forms.py compares the two.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def cases_of(module):
    importlib.import_module(f"{node_cases.__name__}.{module}")
    source = Path(node_cases.__file__).with_name(f"{module}.py").read_text()
    return [
        case
        for case in node_cases._NodeTestCases
        if "_expanded" not in case.name
        and case.name != DISPUTED
        and f'"{case.model.graph.node[0].op_type}"' in source
        and all(info.type.HasField("tensor_type") for info in case.model.graph.input)
    ]


def arrays_of(infos, data):
    arrays = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in data]
    return {info.name: array for info, array in zip(infos, arrays, strict=True)}


def prepare(case, free):
    """With `free`, the first input has free sizes and the others are constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, op = model.graph, model.graph.node[0].op_type
    inputs = arrays_of(graph.input, case.data_sets[0][0])
    expected = arrays_of(graph.output, case.data_sets[0][1])
    if op in ONE_OUTPUT:
        del graph.output[1:]
        expected = {graph.output[0].name: expected[graph.output[0].name]}
    fed = len(inputs)
    if op in {"ConstantOfShape", "Range"}:
        fed = 0
    elif free or NEED_CONSTANTS.fullmatch(op):
        fed = 1
    for name in list(inputs)[fed:]:
        graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    if free:
        for info in graph.input[:fed]:
            array = inputs[info.name]
            info.CopyFrom(describe(info.name, array, tuple(np.flatnonzero(np.array(array.shape) != 1))))
    return model, inputs, expected


def relative_tolerance(case):
    """FP16 Attention's expected values round a Softmax's exponentials, sum and quotient, each in turn."""
    graph = case.model.graph
    half = graph.input and graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    return case.rtol + (3 * 2**-11 if half and graph.node[0].op_type == "Attention" else 0)


@pytest.mark.parametrize("module", MODULES.split())
def test_onnx_node_cases(module, tmp_path):
    passed = 0
    for case in cases_of(module):
        for free in (False, True):
            name = case.name + ("_free" if free else "")
            model, inputs, expected = prepare(case, free)
            if any(array.dtype.isbuiltin != 1 or array.dtype.kind in "OU" for array in inputs.values()):
                continue
            outcome = run_reference(model, inputs, tmp_path / name)
            if outcome.refusal:
                assert LIMITS.search(outcome.refusal), f"{name}: {outcome.refusal}"
                continue
            # The cases' own 1e-7 is below FP32's rounding of sums that cancel.
            assert_same(outcome.outputs, expected, name, relative_tolerance(case), max(case.atol, 1e-6))
            onnx.checker.check_model(outcome.written, full_check=True)
            passed += 1
    assert passed > 0


def test_the_manual_lists_exactly_the_operators():
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    documented = {}
    for heading, kept in (("Operators", True), ("Operators that are replaced", False)):
        section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        for row in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
            documented |= dict.fromkeys(re.findall(r"`([\w.]+)`", row), kept)
    assert documented == listed_operators()
