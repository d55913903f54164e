"""ONNX operators, under the type of layer that does most of their work in TensorRT. Others are IDENTITY."""

from ._enums import LayerType

_OPERATORS = {
    LayerType.CONVOLUTION: "Conv ConvInteger FusedConv QLinearConv",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.MATRIX_MULTIPLY: """Gemm MatMul MatMulInteger FusedGemm FusedMatMul QGemm QLinearMatMul
        Attention MultiHeadAttention DynamicQuantizeMatMul MatMulIntegerToFloat""",
    LayerType.EINSUM: "Einsum",
    LayerType.QUANTIZE: "QuantizeLinear DynamicQuantizeLinear",
    LayerType.DEQUANTIZE: "DequantizeLinear",
    LayerType.POOLING: "MaxPool AveragePool LpPool QLinearAveragePool",
    LayerType.SCALE: "BatchNormalization",
    LayerType.NORMALIZATION: """InstanceNormalization LayerNormalization RMSNormalization
        EmbedLayerNormalization SimplifiedLayerNormalization SkipLayerNormalization
        SkipSimplifiedLayerNormalization GroupNormalization""",
    LayerType.LRN: "LRN",
    LayerType.SOFTMAX: "Softmax LogSoftmax QLinearSoftmax",
    LayerType.ACTIVATION: """Relu Clip LeakyRelu Sigmoid HardSigmoid HardSwish Gelu Tanh Elu Celu Selu
        Softplus Softsign Mish Swish ThresholdedRelu BiasGelu FastGelu QuickGelu QLinearSigmoid
        QLinearLeakyRelu""",
    LayerType.PARAMETRIC_RELU: "PRelu",
    LayerType.UNARY: """Abs Neg Floor Ceil Round Sqrt Reciprocal Exp Log Erf Not IsNaN IsInf Sign
        Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh""",
    LayerType.ELEMENTWISE: """Add Sub Mul Div Pow Mod Min Max Sum Mean Equal Less LessOrEqual Greater
        GreaterOrEqual And Or Xor RotaryEmbedding QLinearAdd QLinearMul""",
    LayerType.SELECT: "Where Trilu",
    LayerType.REDUCE: """ReduceMean ReduceSum ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare
        ReduceLogSum ReduceLogSumExp GlobalMaxPool GlobalAveragePool QLinearGlobalAveragePool""",
    LayerType.TOPK: "TopK ArgMax ArgMin",
    LayerType.CUMULATIVE: "CumSum",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.SHUFFLE: "Reshape Flatten Squeeze Unsqueeze Transpose DepthToSpace SpaceToDepth",
    LayerType.SLICE: "Slice Split SplitToSequence Pad Expand Tile",
    LayerType.CONCATENATION: "Concat QLinearConcat",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.SCATTER: "Scatter ScatterElements ScatterND TensorScatter",
    LayerType.NMS: "NonMaxSuppression",
    LayerType.NON_ZERO: "NonZero",
    LayerType.GRID_SAMPLE: "GridSample",
    LayerType.ONE_HOT: "OneHot",
    LayerType.SHAPE: "Shape Size",
    LayerType.FILL: "ConstantOfShape Range",
    LayerType.CAST: "Cast CastLike",
    LayerType.CONSTANT: "Constant",
    LayerType.CONDITION: "If",
    LayerType.IDENTITY: "Identity Dropout SequenceAt",
}
LAYER_TYPES = {operator: kind for kind, operators in _OPERATORS.items() for operator in operators.split()}
