"""Writes sound files for the fuzzers to start from: `seeds.py FOLDER [TARGET...]`."""

import io
import itertools
import json
import re
import struct
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from scripts.harness.program import ROOT, Octavo, default_program

Seeds = Iterator[tuple[str, bytes]]

SECTION_BREAK = b"\n--section--\n"  # As in targets.h.
LARGEST_MODEL = 3000
FORMS_OF_AN_OPERATOR = 4
# A name such as w4x2 is a constant of that shape.
NETWORKS = {
    "convolutions": """(float[N, 2, 4, W] x) => (float[N, 3] y) <float[4] scales = {1, 1, 2, 2}> {
        a = Conv <pads = [1, 1, 1, 1], strides = [1, 1], dilations = [1, 1]> (x, w4x2x3x3, w4)
        b = BatchNormalization(a, w4, w4, w4, w4)
        c = Relu(b)
        d = Conv <group = 4> (c, w4x1x1x1)
        e = Add(c, d)
        f = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (e)
        g = Resize <mode = "nearest"> (f, , scales)
        h = ConvTranspose <strides = [2, 2]> (f, w4x1x2x2)
        i = Concat <axis = 1> (g, h)
        j = GlobalAveragePool(i)
        k = Flatten(j)
        y = Gemm <transB = 1> (k, w3x5)
    }""",
    "attention": """(float[N, T, 4] x) => (float[N, T, 4] y)
        <int64[4] apart = {0, 0, 2, 2}, int64[3] joined = {0, 0, 4}> {
        a = LayerNormalization(x, w4, w4)
        b = MatMul(a, w4x4)
        c = Reshape(b, apart)
        q = Transpose <perm = [0, 2, 1, 3]> (c)
        k = Transpose <perm = [0, 2, 3, 1]> (c)
        d = MatMul(q, k)
        e = Softmax(d)
        f = MatMul(e, q)
        g = Transpose <perm = [0, 2, 1, 3]> (f)
        h = Reshape(g, joined)
        y = own.Update(h, x)
    }
    <domain: "own", opset_import: ["" : 20]> Update (a, b) => (c) { g = Gelu(a) c = Add(g, b) }""",
    "control": """(float[N, 4] x) => (float[N, 4] y) <int64 turns = {3}, bool always = {1}> {
        a = MatMul(x, w4x4)
        b, rows = Loop(turns, always, a) <body = turn (int64 i, bool go, float[N, 4] c) => (bool on, d, row) {
            on = Identity(go)
            d = Add(c, x)
            row = Relu(c)
        }>
        top = ReduceMax <keepdims = 0> (rows)
        large = Greater(top, w1)
        y = If(large) <then_branch = first () => (e) { e = Neg(b) }, else_branch = second () => (f) {
            f = Mul(b, a)
        }>
    }""",
    "volumes": """(float[N, 2, 4, 4, W] x) => (float[N, 2, D, H, V] y) {
        a = Conv <pads = [1, 1, 1, 1, 1, 1], strides = [1, 1, 1], dilations = [1, 1, 1]> (x, w4x2x3x1x3)
        b = InstanceNormalization(a, w4, w4)
        c = AveragePool <kernel_shape = [2, 2, 2], strides = [2, 2, 2], ceil_mode = 1> (b)
        d = MaxPool <kernel_shape = [1, 2, 2], auto_pad = "SAME_UPPER"> (c)
        y = ConvTranspose <strides = [2, 2, 2], output_padding = [0, 1, 0]> (d, w4x2x2x2x1)
    }""",
    "speech": """(float[N, 1, T] x) => (float[] y) {
        a = Conv <strides = [2]> (x, w4x1x2)
        b = Transpose <perm = [2, 0, 1]> (a)
        c, d = LSTM <hidden_size = 2, direction = "bidirectional"> (b, w2x8x4, w2x8x2, w2x16)
        e, f = GRU <hidden_size = 1, linear_before_reset = 1> (d, w1x3x2, w1x3x1)
        y = Einsum <equation = "tdnh,en...->nt"> (c, f)
    }""",
    "detector": """(float[N, 6, 4] x) => (float[] y) <int64[1] most = {3}, int64 last = {2}> {
        a = MatMul(x, w4x2)
        b = Transpose <perm = [0, 2, 1]> (a)
        c = NonMaxSuppression(x, b, most, w1)
        d = Gather <axis = 1> (c, last)
        e = Gather <axis = 1> (x, d)
        f, places = TopK(e, most)
        g = NonZero(f)
        h = Transpose(g)
        y = GatherND(f, h)
    }""",
}


def sections_of(container: bytes) -> bytes:
    (count,) = struct.unpack_from("<I", container, 12)
    at, sections = 16 + 8 * count, []
    for size in struct.unpack_from(f"<{count}Q", container, 16):
        at += -at % 64
        sections.append(container[at : at + size])
        at += size
    return SECTION_BREAK.join(sections)


def npy(array: np.ndarray, version: tuple[int, int] | None = None) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def arrays() -> Seeds:
    x = np.arange(24, dtype=np.float32).reshape(8, 3)
    forms = {
        "float": npy(x),
        "fortran": npy(np.asfortranarray(x.reshape(4, 3, 2))),
        "big-endian": npy(x.astype(">i8"), (2, 0)),
        "half": npy(x[0].astype(np.float16), (3, 0)),
        "truth": npy(x > 4),
        "scalar": npy(np.array(1.5)),
    }
    yield from forms.items()
    for method, wide in itertools.product((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), (False, True)):
        file = io.BytesIO()
        # Past this limit zipfile writes the 64-bit records of an archive over 2 GB.
        limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 8 if wide else zipfile.ZIP64_LIMIT  # type: ignore[attr-defined]
        with zipfile.ZipFile(file, "w") as archive:
            for name, form in (("x.npy", "fortran" if wide else "float"), ("labels.npy", "truth")):
                archive.writestr(zipfile.ZipInfo(name), forms[form], method)
        zipfile.ZIP64_LIMIT = limit  # type: ignore[attr-defined]
        yield f"npz-{method}-{int(wide)}", file.getvalue()


def options() -> Seeds:
    commands = [
        "x:1x3x8x8,2x3x8x8,4x3x8x8 input:0:1x128",
        "/head/*:fp32 conv:int8",
        "x:uint8:nhwc y:fp16 z:same:nchw",
        "imagenet 0.485,0.456,0.406 58.4",
        "1.5GiB",
        "percentile:99.99",
        "cuda:sm_90a",
        "--onnx=m.onnx --shapes=x:1x3,'a:0':scalar,*:2 --fp16 --sparsity=force --device cuda:1 --threads 2",
        "--duration=-1 --warmUp=10 --streams=2 --iterations=5 --percentile=50,99.9 --avgRuns=3 --idleTime=1",
        "--noDataTransfers --useDLACore=-1 --tacticSources=+CUDNN --memPoolSize=workspace:0.5G -h",
    ]
    for index, command in enumerate(commands):
        yield str(index), command.replace(" ", "\n").encode()


def ranges() -> Seeds:
    own = json.dumps(
        {"x": 1.5, "y": [-1, "2e3"], "z": {"min": 0, "max": 2, "peak": float("inf")}, "none": None}
        | {"w": {"amax": [[1], [2]], "layer": "conv", "folded": True}, "octavo:readers": {"x": ["conv", ""]}}
    )
    table = {"CLS": "TensorsData", "data": {"x": {"lowest": {"data": [-1]}, "highest": {"data": [2]}}}}
    cache = "TRT-8601-EntropyCalibration2\r\nx: 3c010a14\r\n\r\ninput:0 \U0001f600: 3d8b1d0a\r\n"
    yield "json", own.encode()
    yield "json-utf16", own.encode("utf-16")
    yield "tensors", json.dumps(table).encode("utf-8-sig")
    yield "cache", cache.encode()
    yield "cache-utf16", cache.encode("utf-16-be")
    yield "lines", b"x:1.5\ny 2e-400\n"
    # The root's offset, two layouts, the root, its list of one pair, the pair, and the pair's two strings.
    layouts = struct.pack("<I3H2x4H", 20, 6, 8, 4, 8, 12, 4, 8)
    yield "flatbuffer", layouts + struct.pack("<7II4sI4s", 16, 4, 1, 4, 24, 8, 12, 1, b"x", 3, b"1.5")


def timings() -> Seeds:
    stored = (ROOT / "tests/e2e/stored/format1.timings").read_bytes()
    yield "sealed", stored
    yield "sections", sections_of(stored)


def with_constants(model: onnx.ModelProto, inputs: list, first: int) -> onnx.ModelProto:
    """The model with its inputs from `first` on as initializers, which decide shapes and are folded."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.graph.name = result.producer_name = ""
    for info, value in list(zip(model.graph.input, inputs, strict=False))[first:]:
        tensor = result.graph.initializer.add()
        tensor.CopyFrom(value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(value))
        tensor.name = info.name
    del result.graph.input[first:]
    for output in result.graph.output:
        output.ClearField("type")
    return result


def node_tests() -> Seeds:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    forms: dict[str, set] = {}
    for case in cases:
        inputs, node = case.data_sets[0][0], case.model.graph.node[0]
        form = (len(node.input), len(node.output), *(each.name + each.s.hex() for each in node.attribute))
        seen = forms.setdefault(node.op_type, set())
        plain = all(isinstance(each, np.ndarray | np.generic | onnx.TensorProto) for each in inputs)
        if "_expanded" in case.name or not plain or form in seen or len(seen) == FORMS_OF_AN_OPERATOR:
            continue
        folded, computed = (with_constants(case.model, inputs, first) for first in (0, 1))
        if len(seen) % 2 == 1 and computed.graph.input:
            for dim in computed.graph.input[0].type.tensor_type.shape.dim[::2]:
                dim.dim_param = f"n{dim.dim_value}"
        for kind, model in (("folded", folded), ("computed", computed)):
            if model.ByteSize() <= LARGEST_MODEL:
                seen.add(form)
                yield f"{case.name.removeprefix('test_')}-{kind}", model.SerializeToString()


def small_networks() -> Seeds:
    random = np.random.default_rng(0)
    for name, text in NETWORKS.items():
        model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 20, "own": 1]> model ' + text)
        for weights in sorted(set(re.findall(r"\bw[\dx]+\b", text))):
            values = random.uniform(0.1, 1, [int(size) for size in weights[1:].split("x")])
            model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), weights))
        yield name, model.SerializeToString()


def cases() -> Seeds:
    from tests.e2e.cases import control_flow, exporters, imported, lowered, operator_forms, patterns

    modules = exporters, imported, lowered, operator_forms, patterns
    made = {name: make().model for module in modules for name, make in module.CASES.items()}
    made |= {name.replace(" ", "_"): flow.model for name, flow in control_flow.FLOWS.items()}
    for name, model in made.items():
        if model.ByteSize() <= 4 * LARGEST_MODEL:
            yield f"case-{name}", model.SerializeToString()


def models() -> Seeds:
    yield from small_networks()
    yield from cases()
    yield from node_tests()


def engines() -> Seeds:
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        octavo = Octavo(default_program(), folder)
        for name, model in small_networks():
            (folder / "model.onnx").write_bytes(model)
            source = onnx.load_from_string(model).graph.input[0]
            sizes = [dim.dim_value or 4 for dim in source.type.tensor_type.shape.dim[1:]]
            np.save(folder / "x.npy", random.standard_normal((8, *sizes), np.float32))
            shapes = ",".join("x".join(map(str, (batch, *sizes))) for batch in (1, 2, 8))
            for kind, flags in {
                "float": ("--shape", f"x:{shapes}", "--io-format", "y:fp16", "--workspace", "1M"),
                "int8": ("--calib", "x.npy", "--min-sqnr", 10),
            }.items():
                octavo("build", "model.onnx", "-o", "engine", "--device", "cpu", "--threads", 1, *flags)
                yield f"{name}-{kind}", sections_of((folder / "engine").read_bytes())
        yield "sealed", (folder / "engine").read_bytes()
    # An engine's nodes are taken as they are, so these reach the shape rules without the hooks of an import.
    manifest = {"built_for": "cpu", "precision": "fp16", "float": "fp16", "user_nodes": []}
    manifest |= {key: {} for key in ("shapes", "io_formats", "notes", "aliases")}
    for name, model in node_tests():
        if name.endswith("computed"):
            yield name, SECTION_BREAK.join([json.dumps(manifest).encode(), model, b"", b"", b""])


TARGETS = {
    "arrays": arrays,
    "engine": engines,
    "onnx": models,
    "options": options,
    "ranges": ranges,
    "timings": timings,
}

if __name__ == "__main__":
    for target in sys.argv[2:] or TARGETS:
        destination = Path(sys.argv[1], target)
        destination.mkdir(parents=True, exist_ok=True)
        for seed, content in TARGETS[target]():
            (destination / f"seed-{seed}").write_bytes(content)
