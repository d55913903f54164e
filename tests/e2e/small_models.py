"""Models just large enough to exercise the commands and the data readers."""

import numpy as np
import onnx
import onnx.parser


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def save_model(path, text, weights=None):
    """From ONNX's text form. Each node is named after its first output, with "_node" added."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> model ' + text)
    for node in model.graph.node:
        node.name = node.output[0] + "_node"
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return model


def fixed_weights(*shape):
    """From a formula, because the stored engines outlive any release's random numbers."""
    return (0.3 * np.sin(np.arange(np.prod(shape)) ** 2)).astype(np.float32).reshape(shape)


def save_classifier(path, batch="N"):
    return save_model(
        path,
        f"""(float[{batch}, 3, 8, 8] x) => (float[{batch}, 5] y) {{
            stem = Conv <pads = [1, 1, 1, 1]> (x, stem_w)
            stem_relu = Relu(stem)
            body = Conv <pads = [1, 1, 1, 1]> (stem_relu, body_w)
            body_relu = Relu(body)
            pooled = GlobalAveragePool(body_relu)
            flat = Flatten(pooled)
            y = Gemm <transB = 1> (flat, head_w)
        }}""",
        {
            "stem_w": fixed_weights(16, 3, 3, 3),
            "body_w": fixed_weights(16, 16, 3, 3),
            "head_w": fixed_weights(5, 16),
        },
    )


def save_chooser(path):
    """Finds the elements that have the sign of the sum."""
    return save_model(
        path,
        """(float[4] x) => (int64[1, K] places) {
            zero = Constant <value = float {0}> ()
            sum = ReduceSum <keepdims = 0> (x)
            positive = Greater(sum, zero)
            chosen = If (positive) <
                then_branch = above () => (bool[4] a) { a = Greater(x, zero) },
                else_branch = below () => (bool[4] b) { b = Less(x, zero) }>
            places = NonZero(chosen)
        }""",
    )


def build_copier(octavo, shape, *flags, element="float"):
    """An engine whose output y is its input x, so that a test sees what the data reader made."""
    save_model(
        octavo.folder / "copy.onnx", f"({element}[{shape}] x) => ({element}[{shape}] y) {{ y = Identity(x) }}"
    )
    octavo("build", "copy.onnx", "-o", "copy.engine", *flags)
    return "copy.engine"


def save_network(path, batch="N", seed=1, uneven=False, **changed):
    """With `uneven`, the channels between stem and body differ enough for `auto` to rescale them."""
    gains = np.geomspace(1, 0.03 if uneven else 1, 16, dtype=np.float32)
    weights = {
        "stem_w": 0.2 * normal(16, 3, 3, 3, seed=seed) * gains[:, None, None, None],
        "stem_b": 0.1 * normal(16, seed=seed + 1) * gains,
        "body_w": 0.1 * normal(16, 16, 3, 3, seed=seed + 2) / gains[:, None, None],
        "tail_w": 0.3 * normal(16, 16, 1, 1, seed=seed + 3),
        "head_w": 0.1 * normal(5, 1024, seed=seed + 4),
    }
    return save_model(
        path,
        f"""(float[{batch}, 3, 8, 8] x) => (float[{batch}, 5] y) {{
            stem = Conv <pads = [1, 1, 1, 1]> (x, stem_w, stem_b)
            stem_relu = Relu(stem)
            body = Conv <pads = [1, 1, 1, 1]> (stem_relu, body_w)
            body_relu = Relu(body)
            tail = Conv(body_relu, tail_w)
            flat = Flatten(tail)
            y = Gemm <transB = 1> (flat, head_w)
        }}""",
        weights | changed,
    )
