"""For each operator a model of one node, in each precision that it might run in."""

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

from scripts.harness.node_cases import cases_by_operator

TYPES = {"f": np.float32, "u": np.uint8, "s": np.int8, "i": np.int32, "l": np.int64, "b": np.bool_}
IMAGE, CODES, TOKENS, STEP = "f1x16x8x8", "u1x16x8x8 f u", "f1x8x32", "f u"
WEIGHTS = "s16x16 f s"

# In models, their inputs are constants or follow from shapes.
FROM_SIZES = {"BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "MelWeightMatrix", "Range"}

# Operators of which ONNX has no ordinary node test. An input is a type and sizes, or "-" if it is left
# out. Those with a capital are fed, or else the first that has sizes. The others are constants, full of ones.
SKETCHES: dict[str, tuple[str, dict[str, object]]] = {
    "Attention": ("F1x2x8x32 F1x2x8x32 F1x2x8x32", {}),
    "Cast": (IMAGE, {"to": TensorProto.BOOL}),
    "CastLike": (f"{IMAGE} b", {}),
    "CumSum": (f"{TOKENS} l", {}),
    "Einsum": ("f8x16 f16x16", {"equation": "ij,jk->ik"}),
    "CumProd": (f"{TOKENS} l", {}),
    "EyeLike": ("f8x8", {}),
    "MaxRoiPool": (f"{IMAGE} F2x5", {"pooled_shape": [2, 2]}),
    "MatMul": (f"{TOKENS} f32x32", {}),
    "Trilu": (TOKENS, {}),
    "Where": ("b8 F8 f", {}),
    "Multinomial": ("f2x8", {}),
    "RandomNormal": ("", {"shape": [2, 8]}),
    "RandomNormalLike": (IMAGE, {}),
    "RandomUniform": ("", {"shape": [2, 8]}),
    "RandomUniformLike": (IMAGE, {}),
    "SimplifiedLayerNormalization": (f"{TOKENS} f32", {}),
    "ai.onnx.ml.FeatureVectorizer": ("f2x8 f2x2", {"inputdimensions": [8, 2]}),
    "ai.onnx.ml.Imputer": ("f2x8", {"imputed_value_floats": [1.0]}),
    "ai.onnx.ml.LabelEncoder": ("l8", {"keys_int64s": [1, 2], "values_int64s": [3, 4]}),
    "ai.onnx.ml.LinearClassifier": ("f2x8", {"coefficients": [1.0] * 16, "classlabels_ints": [0, 1]}),
    "ai.onnx.ml.LinearRegressor": ("f2x8", {"coefficients": [1.0] * 8}),
    "ai.onnx.ml.Normalizer": ("f2x8", {}),
    "ai.onnx.ml.OneHotEncoder": ("l8", {"cats_int64s": [1, 2]}),
    "ai.onnx.ml.Scaler": ("f2x8", {"offset": [1.0], "scale": [2.0]}),
    "com.microsoft.Attention": (f"{TOKENS} f32x96 f96", {"num_heads": 1}),
    "com.microsoft.BiasGelu": (f"{TOKENS} f32", {}),
    "com.microsoft.DequantizeLinear": (CODES, {}),
    "com.microsoft.DynamicQuantizeLSTM": (
        f"{TOKENS} s1x32x16 s1x4x16 - - - - - f1 s1 f1 s1",
        {"hidden_size": 4},
    ),
    "com.microsoft.DynamicQuantizeMatMul": (f"f8x16 {WEIGHTS}", {}),
    "com.microsoft.EmbedLayerNormalization": ("i1x8 - f9x32 f9x32 - f32 f32", {}),
    "com.microsoft.FastGelu": (TOKENS, {}),
    "com.microsoft.FusedConv": (f"{IMAGE} f16x16x3x3", {"activation": "Relu"}),
    "com.microsoft.FusedGemm": ("f8x16 f16x16", {"activation": "Relu"}),
    "com.microsoft.FusedMatMul": ("f8x16 f16x16", {}),
    "com.microsoft.Gelu": (TOKENS, {}),
    "com.microsoft.MatMulIntegerToFloat": ("u8x16 s16x16 f f", {}),
    "com.microsoft.MatMulNBits": (f"{TOKENS} u8x1x16 f8", {"K": 32, "N": 8, "bits": 4, "block_size": 32}),
    "com.microsoft.MultiHeadAttention": ("F1x8x32 F1x8x32 F1x8x32", {"num_heads": 1}),
    "com.microsoft.QGemm": (f"u8x16 {STEP} {WEIGHTS}", {}),
    "com.microsoft.QLinearAdd": (f"{CODES} {CODES} {STEP}", {}),
    "com.microsoft.QLinearAveragePool": (f"{CODES} {STEP}", {"kernel_shape": [2, 2]}),
    "com.microsoft.QLinearConcat": (f"f u {CODES} {CODES}", {"axis": 1}),
    "com.microsoft.QLinearGlobalAveragePool": (f"{CODES} {STEP}", {}),
    "com.microsoft.QLinearLeakyRelu": (f"{CODES} {STEP}", {}),
    "com.microsoft.QLinearMul": (f"{CODES} {CODES} {STEP}", {}),
    "com.microsoft.QLinearSigmoid": (f"{CODES} {STEP}", {}),
    "com.microsoft.QLinearSoftmax": (f"{CODES} {STEP}", {"opset": 13}),
    "com.microsoft.QuantizeLinear": (f"{IMAGE} {STEP}", {}),
    "com.microsoft.QuickGelu": (TOKENS, {}),
    "com.microsoft.SkipLayerNormalization": (f"{TOKENS} {TOKENS} f32", {}),
    "com.microsoft.SkipSimplifiedLayerNormalization": (f"{TOKENS} {TOKENS} f32", {}),
}

# Those that take or give what is no tensor. `s` is a sequence of two tensors, and `o` an optional one.
PHRASES = {
    "ConcatFromSequence": "y = ConcatFromSequence <axis = 1> (s)",
    "Optional": "t = Optional(x)  y = OptionalGetElement(t)",
    "OptionalGetElement": "y = OptionalGetElement(o)",
    "OptionalHasElement": "y = OptionalHasElement(o)",
    "SequenceAt": "y = SequenceAt(s, one)",
    "SequenceConstruct": "t = SequenceConstruct(x, x)  y = SequenceAt(t, one)",
    "SequenceEmpty": "t = SequenceEmpty()  y = SequenceLength(t)",
    "SequenceErase": "t = SequenceErase(s)  y = ConcatFromSequence <axis = 1> (t)",
    "SequenceInsert": "t = SequenceInsert(s, x)  y = SequenceAt(t, one)",
    "SequenceLength": "y = SequenceLength(s)",
    "SequenceMap": "t = SequenceMap <body = g (a) => (b) { b = Relu(a) }> (s)  y = SequenceAt(t, one)",
    "SplitToSequence": "t = SplitToSequence(x)  y = SequenceAt(t, one)",
}


def _phrased(operator: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 20]> probe (float[4, 8] x) => (y) <int64 one = {{1}}> {{
            {PHRASES[operator]}  s = SequenceConstruct(x, x)  o = Optional(x)
        }}"""
    )


def _sketched(operator: str) -> onnx.ModelProto:
    sketch, attributes = SKETCHES[operator]
    words = sketch.split()
    names = ["" if word == "-" else f"x{i}" for i, word in enumerate(words)]
    tensors = [
        numpy_helper.from_array(
            np.ones([int(n) for n in word[1:].split("x") if n], TYPES[word[0].lower()]), name
        )
        for word, name in zip(words, names, strict=True)
        if name
    ]
    fed = [tensor for tensor in tensors if words[names.index(tensor.name)][0].isupper()]
    fed = fed or [tensor for tensor in tensors if tensor.dims][:1]
    inputs = [helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in fed]
    domain, _, op_type = operator.rpartition(".")
    node = helper.make_node(op_type, names, ["y"], domain=domain)
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    constants = [tensor for tensor in tensors if tensor not in fed]
    graph = helper.make_graph([node], "probe", inputs, [onnx.ValueInfoProto(name="y")], constants)
    opsets = {"": 26, "ai.onnx.ml": 3, "com.microsoft": 1}
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*item) for item in opsets.items()])


def probes() -> dict[str, onnx.ModelProto]:
    """The node is called "probe", and only its first output is read."""
    models = {
        name: cases[0].with_constants(fed=0 if name in FROM_SIZES else 1).model
        for name, cases in cases_by_operator().items()
    }
    models |= {name: _sketched(name) for name in SKETCHES}
    models |= {name: _phrased(name) for name in PHRASES}
    for model in models.values():
        model.graph.node[0].name = "probe"
        del model.graph.output[1:]
    return models


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.load_from_string(model.SerializeToString())


def in_fp16(probe: onnx.ModelProto) -> onnx.ModelProto:
    model = _copy(probe)
    graph = model.graph
    for info in graph.input:
        info.type.tensor_type.elem_type = TensorProto.FLOAT16
    graph.output[0].ClearField("type")
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                halves = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halves, tensor.name))
    return model


def in_int8(probe: onnx.ModelProto) -> onnx.ModelProto:
    """The first input, and a second that could be weights, come from DequantizeLinear."""
    model = _copy(probe)
    graph, node = model.graph, model.graph.node[0]
    graph.input[0].type.tensor_type.elem_type = TensorProto.INT8
    quantized = [graph.input[0].name]
    for tensor in graph.initializer:
        if node.input[1:2] == [tensor.name] and tensor.data_type == TensorProto.FLOAT and tensor.dims[1:]:
            tensor.CopyFrom(numpy_helper.from_array(np.ones(tensor.dims, np.int8), tensor.name))
            quantized.append(tensor.name)
    graph.initializer.append(numpy_helper.from_array(np.array(0.5, np.float32), "step"))
    node.input[:] = [f"{name} real" if name in quantized else name for name in node.input]
    graph.node.extend(helper.make_node("DequantizeLinear", [x, "step"], [f"{x} real"]) for x in quantized)
    if all(opset.domain for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 20))
    return model
