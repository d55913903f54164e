"""Q/DQ as each tool spells it, and the unusual parameters that the standard allows."""

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tests.e2e.cases import simulate as sim
from tests.e2e.cases.case import Case, family, named
from tests.e2e.cases.graph import Graph, channel_scales
from tests.e2e.cases.sandwich import CODES, PATTERN_DB, head, pattern_case, quantized_input

OFFSET = CODES["offset"]
QDQ = "QuantizeLinear", "DequantizeLinear"


def _residual_classifier(g: Graph, **codes) -> str:
    x = g.qdq("skip", g.conv_relu("conv1", quantized_input(g, 4, 3, 8, 8, **codes), 16), **codes)
    x = g.op("Relu", "relu", g.op("Add", "add", g.batch_norm("bn", g.conv("conv2", x, 16)), x))
    x = g.op("Flatten", "flatten", g.op("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2]))
    weight, bias = g.weight("fc_w", g.kernel(40, 256)), g.const("fc_b", g.normal(40))
    return g.op("Gemm", "fc", g.qdq("flat", x, **codes), weight, bias, transB=1)


def _constants_as_nodes(g: Graph) -> None:
    """pytorch-quantization: parameters are Constant nodes, some behind an Identity."""
    for name in [name for name in g.constants if name.endswith(("_scale", "_zero"))]:
        value = numpy_helper.from_array(g.constants.pop(name))
        g.nodes[:0] = [
            helper.make_node("Constant", [], [f"{name}_value"], f"{name}_constant", value=value),
            helper.make_node("Identity", [f"{name}_value"], [name], f"{name}_identity"),
        ]


def _insert_after(g: Graph, node: NodeProto, kind: str, *operands: str, **attrs) -> None:
    result, node.output[0] = node.output[0], f"{node.name}_raw"
    added = helper.make_node(kind, [node.output[0], *operands], [result], f"{node.name}_{kind}", **attrs)
    g.nodes.insert(g.nodes.index(node) + 1, added)


def _casts_after_quantize(g: Graph) -> None:
    """PyTorch's quantized modules: a Cast to the same type stands between each Q and its DQ."""
    for node in [node for node in g.nodes if node.op_type == "QuantizeLinear"]:
        kind = helper.np_dtype_to_tensor_dtype(g.constants[node.input[2]].dtype)
        _insert_after(g, node, "Cast", to=kind)


def _clips_after_quantize(g: Graph) -> None:
    """PyTorch's QAT with a reduced range: a Clip on the codes of each activation."""
    highest = g.const("highest_code", 200, np.uint8)
    for node in [node for node in g.nodes if node.op_type == "QuantizeLinear"]:
        if node.input[0] not in g.constants:
            _insert_after(g, node, "Clip", "", highest)


def _parameters_as_vectors(g: Graph) -> None:
    for name, value in g.constants.items():
        g.constants[name] = np.atleast_1d(value)


def _no_zero_points(g: Graph) -> None:
    for node in g.nodes:
        if node.op_type == "DequantizeLinear":
            del node.input[2]
        elif node.op_type == "QuantizeLinear":
            del node.input[2]
            node.attribute.append(helper.make_attribute("output_dtype", TensorProto.INT8))


def _microsoft_domain(g: Graph) -> None:
    for node in g.nodes:
        if node.op_type in QDQ:
            node.domain = "com.microsoft"


def _no_names(g: Graph) -> None:
    for node in g.nodes:
        if node.op_type in QDQ:
            node.name = ""


# The opset, the activations' codes, and the edit.
SPELLINGS = {
    "constant_nodes": (13, {}, _constants_as_nodes),
    "casts": (13, OFFSET, _casts_after_quantize),
    "clipped_codes": (13, OFFSET, _clips_after_quantize),
    "vector_parameters": (13, OFFSET, _parameters_as_vectors),
    "output_dtype": (21, {}, _no_zero_points),
    "microsoft_domain": (12, OFFSET, _microsoft_domain),
    "unnamed": (19, {}, _no_names),
}


def spelling(name: str) -> Case:
    opset, codes, edit = SPELLINGS[name]
    g = Graph(601, qdq=True)
    y = _residual_classifier(g, **codes)
    edit(g)
    g.opset = opset
    summary = "However its Q/DQ is spelled, a residual network plans the same."
    return pattern_case(
        summary, g, {"y": y}, ["conv1", "conv2", "fc"], fused=[["conv2", "bn", "add", "relu"]]
    )


def half_precision_scales() -> Case:
    g = Graph(602, qdq=True, opset=19)
    x = g.conv_relu("conv1", quantized_input(g, 2, 16, 6, 6, scale=2**-5), 16)
    y = g.conv("conv2", g.qdq("mid", x, 2**-4), 16)
    g.constants = {k: v.astype(np.float16) if v.dtype == np.float32 else v for k, v in g.constants.items()}
    g.inputs["x"] = g.inputs["x"].astype(np.float16)
    return pattern_case(
        "ModelOpt's default: every float, scales included, is FP16.", g, {"y": y}, ["conv1", "conv2"]
    )


def _stored(g: Graph, name: str, values: np.ndarray, axis: int | None, zero=0, dtype=np.int8) -> str:
    """Integer codes behind a DQ. They use half of the range, so that any zero point near the middle fits."""
    scale = channel_scales(values, axis, levels=63)
    zeros = np.broadcast_to(zero, scale.size).reshape(scale.shape)
    codes = g.const(name, np.rint(values / scale) + zeros, dtype)
    if axis is None:
        return g.op("DequantizeLinear", f"{name}_dq", codes, *g.params(name, scale.item(), zero, dtype))
    params = g.params(name, scale.ravel(), zeros.ravel(), dtype)
    return g.op("DequantizeLinear", f"{name}_dq", codes, *params, axis=axis)


# The axis of the scales, the zero points and the type.
WEIGHT_FORMS = {
    "uint8_centred": (0, 128, np.uint8),
    "uint8_per_tensor": (None, 101, np.uint8),
    "uint8_zero_per_channel": (0, np.arange(16) * 7 + 70, np.uint8),
    "int8_zero_per_channel": (-4, np.arange(16) * 7 - 50, np.int8),
}


def weights(form: str, kind: str) -> Case:
    g = Graph(603, qdq=True)
    group = 16 if kind == "depthwise" else 1
    weight = _stored(g, "w", g.kernel(16, 16 // group, 3, 3), *WEIGHT_FORMS[form])
    y = g.op("Conv", "conv", quantized_input(g, 2, 16, 6, 7, **OFFSET), weight, pads=[1] * 4, group=group)
    return pattern_case("Weights with zero points, on padded inputs with one.", g, {"y": y}, ["conv"])


def weight_scales_along(axis: str) -> Case:
    g = Graph(604, qdq=True)
    index = {"input_channels": 1, "columns": 3}[axis]
    weight = _stored(g, "w", g.kernel(16, 16, 3, 3, axis=index), index)
    y = g.op("Conv", "conv", quantized_input(g, 2, 16, 6, 7), weight, pads=[1] * 4)
    return pattern_case("Scales along a summed axis are honoured, in any precision.", g, {"y": y}, [])


def activation_scales_per_channel(kind: str) -> Case:
    g = Graph(605, qdq=True)
    x = g.conv_relu("expand", quantized_input(g, 2, 8, 6, 7), 24, 1)
    scales = channel_scales(g.value(x), 1, levels=250).ravel() + 1e-3
    params = g.params("wide", scales, 0, np.uint8)
    x = g.op(
        "DequantizeLinear", "wide_dq", g.op("QuantizeLinear", "wide_q", x, *params, axis=1), *params, axis=1
    )
    y = head(g, "head", g.conv_relu("conv", x, 24, group=24 if kind == "depthwise" else 1))
    int8 = ["expand", "head"] + (["conv"] if kind == "depthwise" else [])
    summary = "NNCF scales a depthwise convolution's input per channel, which factors out of its sums."
    return pattern_case(summary, g, {"y": y}, int8, max_reformats=2 if kind == "depthwise" else None)


def bias(form: str) -> Case:
    g = Graph(606, qdq=True)
    x, values = quantized_input(g, 2, 16, 6, 7, zero=128, dtype=np.uint8), g.normal(16)
    weight = g.weight("w", g.kernel(16, 16, 3, 3), axis=None, stored=True)
    if form == "int8":
        offsets = _stored(g, "b", values, None)
    elif form == "float_behind_q":
        offsets = g.qdq("b", g.const("b", values), 0.25)
    else:
        offsets = g.op(
            "DequantizeLinear", "b_dq", g.const("b", values * 1e6, np.int32), g.const("b_scale", [1e-6])
        )
    y = head(g, "head", g.op("Relu", "relu", g.op("Conv", "conv", x, weight, offsets, pads=[1] * 4)))
    summary = "A bias keeps its own scale, whatever the product's is."
    return pattern_case(summary, g, {"y": y}, ["conv", "head"], fused=[["conv", "relu"]])


def shared_weights() -> Case:
    g = Graph(607, qdq=True)
    x, weight = quantized_input(g, 2, 16, 6, 7), g.weight("w", g.kernel(16, 16, 3, 3), stored=True)
    for i in range(2):
        x = g.qdq(f"mid{i}", g.batch_norm(f"bn{i}", g.op("Conv", f"conv{i}", x, weight, pads=[1] * 4)))
    y = g.op("ConvTranspose", "tied", x, weight)
    summary = (
        "Three layers share one weight, and folding a BatchNormalization into one leaves the others alone."
    )
    return pattern_case(summary, g, {"y": y}, ["conv0", "conv1"], fused=[["conv1", "bn1"]])


def product(form: str) -> Case:
    g = Graph(608, qdq=True)
    x = quantized_input(g, *((3, 5, 37) if form in ("batched", "activations") else (37, 37)), **OFFSET)
    if form == "gemm_scaled":
        weight, offsets = g.weight("w", g.kernel(37, 21, axis=1), axis=1), g.const("b", g.normal(1, 21))
        y = g.op("Gemm", "product", x, weight, offsets, alpha=-0.5, beta=2.0)
    elif form == "gemm_transposed":
        y = g.op("Gemm", "product", x, g.weight("w", g.kernel(21, 37)), transA=1, transB=1)
    elif form == "transposed_weight":
        y = g.op("MatMul", "product", x, g.op("Transpose", "turn", g.weight("w", g.kernel(21, 37))))
    elif form == "batched":
        y = g.op("MatMul", "product", x, _stored(g, "w", g.kernel(37, 21, axis=1), -1, 120, np.uint8))
    elif form == "weight_first":
        y = g.op("MatMul", "product", g.weight("w", g.kernel(21, 37)), x)
    else:
        y = g.op("MatMul", "product", x, g.qdq("other", g.input("other", g.normal(3, 37, 9)), zero=-20))
    return pattern_case("A matrix product in INT8.", g, {"y": y}, ["product"], max_reformats=None)


def quantized_on_one_side(side: str) -> Case:
    g = Graph(609, qdq=side == "weights")
    x = g.input("x", g.normal(2, 16, 6, 7))
    y = g.conv("conv", x if side == "weights" else g.qdq("x", x), 16)
    model = g.model({"y": y})
    rounded = sim.fake_int8(model, sim.calibrate(model, g.inputs), [], ["y"])
    summary = "No rounding is invented for the operand that has none."
    return Case(summary, model, g.inputs, 52, float_nodes=["conv"], faulty={"rounded": rounded})


def integers_in_and_out() -> Case:
    g = Graph(610, qdq=True)
    x = g.input("x", g.rng.integers(0, 256, (2, 3, 9, 8), np.uint8))
    x = g.op("DequantizeLinear", "x_dq", x, g.const("x_scale", 2**-7))
    weight = g.op(
        "DequantizeLinear", "w_dq", g.const("w", g.normal(8, 3, 3, 3) * 30, np.int8), g.const("s", 2**-8)
    )
    y = g.op(
        "QuantizeLinear", "y_q", g.op("Conv", "conv", x, weight, pads=[1] * 4), g.const("y_scale", 2**-8)
    )
    model = g.model({"y": y})
    summary = (
        "With scales that are powers of two, every code is exact: ties go to even, and large sums saturate."
    )
    return Case(summary, model, g.inputs, PATTERN_DB, int8_nodes=["conv"], good={"exact": model})


def invalid(fault: str) -> Case:
    g = Graph(611, qdq=True)
    y = g.conv("culprit", quantized_input(g, 1, 16, 6, 6), 16)
    model = g.model({"y": y})
    broken = {
        "groups": lambda: sim.with_attrs(model, "culprit", group=2),
        "bias_length": lambda: sim.with_const(model, "culprit_b", lambda b: b[:-1]),
        "zero_point_length": lambda: sim.with_const(model, "culprit_w_zero", lambda z: z[:-1]),
        "scale_axis": lambda: sim.with_attrs(model, "culprit_w_dq", axis=4),
        "zero_point_type": lambda: sim.with_input(model, "culprit_w_dq", 2, np.zeros(16, np.uint8)),
        "kernel_shape": lambda: sim.with_attrs(model, "culprit", kernel_shape=[5, 5]),
    }[fault]()
    return Case("An invalid model stops the build, which names the node.", broken, g.inputs, refuse="culprit")


CASES = (
    family(spelling, SPELLINGS)
    | family(weights, WEIGHT_FORMS, ["dense", "depthwise"])
    | family(weight_scales_along, ["input_channels", "columns"])
    | family(activation_scales_per_channel, ["depthwise", "dense"])
    | family(bias, ["int8", "float_behind_q", "int32"])
    | family(
        product,
        ["gemm_scaled", "gemm_transposed", "transposed_weight", "batched", "weight_first", "activations"],
    )
    | family(quantized_on_one_side, ["weights", "activations"])
    | family(
        invalid,
        ["groups", "bias_length", "zero_point_length", "scale_axis", "zero_point_type", "kernel_shape"],
    )
    | named(half_precision_scales, shared_weights, integers_in_and_out)
)
