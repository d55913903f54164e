"""What ONNX Runtime's quantizer writes, and the integer operators with parameters that it never uses."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from scripts.harness.ort_quantizer import quantize_static
from tests.e2e.cases import simulate as sim
from tests.e2e.cases.case import Case, family
from tests.e2e.cases.graph import Graph
from tests.e2e.cases.networks import NETWORKS, PRODUCTS, network
from tests.e2e.cases.sandwich import PATTERN_DB

QLINEAR_PRODUCTS = "QLinearConv", "QLinearMatMul", "QGemm"
INTEGER_PRODUCTS = "ConvInteger", "MatMulInteger"

# Flipped roundings build up through a whole network, and the last Q coarsens the output.
NETWORK_DB = 24

# Without VNNI, ONNX Runtime's own UINT8 by INT8 kernels saturate unless the weights have seven bits.
SETTINGS = {
    "qdq": {},
    "qdq_signed": {"activations": "QInt8", "per_channel": False, "ActivationSymmetric": True},
    "qdq_unsigned": {"weights": "QUInt8", "AddQDQPairToWeight": True, "DedicatedQDQPair": True},
    "operators": {"form": "QOperator", "reduce_range": True},
    "operators_unsigned": {"form": "QOperator", "weights": "QUInt8", "per_channel": False},
}


def _quantized(name: str, quantize) -> tuple[onnx.ModelProto, dict]:
    source = network(name)
    with tempfile.TemporaryDirectory() as scratch:
        before, after = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(source.model, before)
        quantize(before, after, source.calib)
        return onnx.load(after), source.inputs


def _nodes(model: onnx.ModelProto, kinds) -> list[str]:
    return [node.name for node in model.graph.node if node.op_type in kinds]


def onnxruntime_static(name: str, setting: str) -> Case:
    model, inputs = _quantized(name, lambda *files: quantize_static(*files, **SETTINGS[setting]))
    # The operator form has no ConvTranspose, so the quantizer leaves that in float.
    kinds = {*PRODUCTS, *QLINEAR_PRODUCTS} - ({"ConvTranspose"} if "form" in SETTINGS[setting] else set())
    summary = "A network from ONNX Runtime's static quantizer runs as it is, with its products in INT8."
    return Case(summary, model, inputs, NETWORK_DB, int8_nodes=_nodes(model, kinds))


def onnxruntime_dynamic(name: str) -> Case:
    def quantize(before, after, _):
        logging.disable(logging.WARNING)
        quantize_dynamic(before, after, weight_type=QuantType.QUInt8)
        logging.disable(logging.NOTSET)

    model, inputs = _quantized(name, quantize)
    exact = _nodes(model, ("DynamicQuantizeLinear", "Cast", "Mul"))
    return Case(
        "A dynamically quantized network finds its scales at run time and multiplies in INT8.",
        model,
        inputs,
        NETWORK_DB,
        int8_nodes=_nodes(model, INTEGER_PRODUCTS),
        good={"fp16": sim.half(model, inputs, keep=exact)},
    )


def _codes(g: Graph, *shape: int) -> np.ndarray:
    return g.rng.integers(0, 256, shape, np.uint8)


def integer_sums(form: str) -> Case:
    g = Graph(801, opset=13)
    zero, weight_zero = g.const("x_zero", 77, np.uint8), g.const("w_zero", 140, np.uint8)
    if form in ("conv", "grouped_conv"):
        group = 1 if form == "conv" else 4
        x, weight = (
            g.input("x", _codes(g, 2, 12, 7, 6)),
            g.const("w", _codes(g, 20, 12 // group, 3, 3), np.uint8),
        )
        y = g.op("ConvInteger", "product", x, weight, zero, weight_zero, pads=[1, 0, 2, 1], group=group)
    elif form == "long_sums":  # Beyond 2^24, where FP32 would round them.
        x = g.input("x", _codes(g, 5, 2001) | 128)
        y = g.op("MatMulInteger", "product", x, g.const("w", _codes(g, 2001, 9) | 128, np.uint8))
    elif form == "zero_per_column":
        x, weight = g.input("x", _codes(g, 2, 5, 33)), g.const("w", _codes(g, 33, 9), np.uint8)
        y = g.op("MatMulInteger", "product", x, weight, zero, g.const("zeros", _codes(g, 9), np.uint8))
    else:
        x, other = g.input("x", _codes(g, 2, 5, 33)), g.input("other", _codes(g, 2, 33, 9))
        y = g.op("MatMulInteger", "product", x, other, zero, weight_zero)
    model = g.model({"y": y})
    return Case("INT32 sums are exact.", model, g.inputs, PATTERN_DB, int8_nodes=["product"])


def microsoft(kind: str) -> Case:
    g = Graph(802, opset=13)
    source, target = g.params("x", 0.0213, 117, np.uint8), g.params("y", 0.0171, 101, np.uint8)
    floats = g.input("x", (_codes(g, 3, 6, 7, 20).astype(np.float32) - 117) * np.float32(0.0213))
    x, domain = g.op("QuantizeLinear", "quantize", floats, *source), {"domain": "com.microsoft"}
    weight = [
        g.const("w", _codes(g, 20, 24), np.uint8),
        *g.params("w", g.uniform(1e-3, 3e-3, 24), 125, np.uint8),
    ]
    bias = g.const("b", g.normal(24))
    if kind == "DynamicQuantizeMatMul":
        y = g.op(kind, "op", floats, *weight, bias, **domain)
    elif kind == "MatMulIntegerToFloat":
        y = g.op(kind, "op", x, weight[0], source[0], weight[1], source[1], weight[2], bias, **domain)
    elif kind == "QGemm":
        rows = g.op("Flatten", "rows", x, axis=3)
        y = g.op(
            kind,
            "op",
            rows,
            *source,
            *weight,
            g.const("sums", g.normal(24) * 9000, np.int32),
            alpha=0.5,
            **domain,
        )
    else:
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]} if kind == "QLinearAveragePool" else {}
        y = g.op(kind, "op", x, *source, *target, channels_last=1, **window, **domain)
        y = g.op("DequantizeLinear", "dequantize", y, *target)
    summary = "An operator that ONNX Runtime's optimizer writes runs in INT8."
    return Case(summary, g.model({"y": y}), g.inputs, PATTERN_DB, int8_nodes=["op"])


FUSED_BY_THE_OPTIMIZER = (
    "DynamicQuantizeMatMul",
    "MatMulIntegerToFloat",
    "QGemm",
    "QLinearAveragePool",
    "QLinearGlobalAveragePool",
)

CASES = (
    family(onnxruntime_static, NETWORKS, SETTINGS)
    | family(onnxruntime_dynamic, ["residual", "mobile", "perceptron"])
    | family(integer_sums, ["conv", "grouped_conv", "long_sums", "zero_per_column", "activations"])
    | family(microsoft, FUSED_BY_THE_OPTIMIZER)
)
