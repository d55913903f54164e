"""Models of one or two nodes."""

import onnx.parser


def _model(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)


SUM = _model("sum (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { y = Add(a, b) }")
LOOKUP = _model(
    "lookup (int64[n] ids) => (float[n] y) <float[3] table = {10, 11, 12}> { y = Gather(table, ids) }"
)
HEAD = _model(
    "head (float[8, 4] a, int64[1] n) => (float[?, 4] y, float[8, 4] z) <int64[1] zero = {0}>"
    "{ y = Slice(a, zero, n) z = Neg(a) }"
)
