"""What is past a limit of docs/limits.md is refused by name, within 4 GB of address space."""

import io
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.external_data_helper import set_external_data

from tests.e2e.png_files import png_file
from tests.e2e.small_models import build_copier, normal, save_model

BUILD = ("build", "model.onnx", "-o", "model.engine", "--device", "cpu", "--threads", 1)
OPEN_FILES = 64


def capped(octavo, *arguments, status=2, memory=4 << 30):
    """The message. The cap on processor time makes a hang a failure."""

    def set_caps():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    result = subprocess.run(
        octavo.command(*arguments), cwd=octavo.folder, capture_output=True, text=True, preexec_fn=set_caps
    )
    assert result.returncode == status, result.stderr
    assert status == 0 or "try: " in result.stderr
    return result.stderr


def field(tag, content):
    """One of protobuf's, for files that its own library would not write."""
    head, number = bytearray([tag << 3 | 2]), len(content)
    while number >= 0x80:
        head.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*head, number]) + content


def save_graph(octavo, graph):
    model = helper.make_model(helper.make_graph([], "", [], []), opset_imports=[helper.make_opsetid("", 17)])
    (octavo.folder / "model.onnx").write_bytes(model.SerializeToString() + field(7, graph))


def save_text(octavo, body, inputs="float[N, 1] x", **constants):
    arrays = {name: np.array(values) for name, values in constants.items()}
    return save_model(octavo.folder / "model.onnx", f"({inputs}) => (float[] y) {{ {body} }}", arrays)


@pytest.mark.parametrize(("count", "limit"), [(500_001, "500000 nodes"), (2**24 + 1, "16777216 fields")])
def test_too_many_nodes(octavo, count, limit):
    save_graph(octavo, field(1, b"") * count)
    assert limit in capped(octavo, *BUILD)


def test_branches_that_nest_too_deeply(octavo):
    graph = b""
    for _ in range(5000):
        attribute = field(1, b"then_branch") + field(6, graph)
        graph = field(1, field(1, b"x") + field(2, b"y") + field(4, b"If") + field(5, attribute))
    save_graph(octavo, graph)
    assert "32 levels" in capped(octavo, *BUILD)


@pytest.mark.parametrize(("callee", "limit"), [(0, "32 levels"), (1, "500000 nodes")])
def test_functions_that_call_themselves_or_each_the_next_twice(octavo, callee, limit):
    functions = "".join(
        f'<domain: "own"> f{i} (a) => (c) {{ b = own.f{i + callee}(a) c = own.f{i + callee}(b) }}'
        for i in range(30)
    )
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17, "own" : 1]> g (float[1] x) => (float[1] y) { y = own.f0(x) }'
        + functions
        + '<domain: "own"> f30 (a) => (c) { c = Relu(a) }'
    )
    onnx.save(model, octavo.folder / "model.onnx")
    assert limit in capped(octavo, *BUILD)


def test_json_that_nests_too_deeply(octavo):
    save_text(octavo, "y = Relu(x)")
    (octavo.folder / "ranges.json").write_text('{"x": ' + "[" * 10**6 + "]" * 10**6 + "}")
    assert "32 levels" in capped(octavo, *BUILD, "--ranges", "ranges.json")


@pytest.mark.parametrize(
    "step", ["t = Mul(s, s) u = Add(t, n)", "t = Div(s, n) u = Add(t, s)", "u = Div(s, n)"]
)
def test_sizes_whose_formula_explodes(octavo, step):
    steps = (step.replace("(s", f"(u{i}").replace(" s)", f" u{i})") for i in range(300))
    body = " ".join(text.replace("t", f"t{i}").replace("u =", f"u{i + 1} =") for i, text in enumerate(steps))
    start = "n = Shape <end = 1> (x) u0 = Shape <start = 1> (x)"
    save_text(octavo, f"{start} {body} y = ConstantOfShape(u300)", "float[N, M] x")
    assert "formula" in capped(octavo, *BUILD)


@pytest.mark.parametrize(
    ("body", "inputs", "limit"),
    [
        ("y = Relu(x)", f"float[{', '.join('1' * 33)}] x", "33 axes, and the limit is 32"),
        ("y = Unsqueeze(x, axes)", "float[N, 1] x", "42 axes, and the limit is 32"),
        ("y = Relu(x)", "float[1000000, 1000000] x", str(2**36)),
        ("y = Expand(x, huge)", "float[1, 1] x", str(2**36)),
        ("y = ConstantOfShape(huge)", "float[1, 1] x", str(2**30)),
    ],
)
def test_tensors_that_are_too_large(octavo, body, inputs, limit):
    save_text(octavo, body, inputs, axes=range(40), huge=[10**6, 10**6])
    assert limit in capped(octavo, *BUILD)


def test_constants_that_are_too_large_together_are_computed_when_the_engine_runs(octavo):
    """Folded, the hundred would take 5 GB."""
    fill = "c{0} = ConstantOfShape <value = float[1] {{{0}}}> (size) s{1} = Add(s{0}, c{0})"
    body = " ".join(fill.format(i, i + 1) for i in range(100))
    save_text(octavo, f"s0 = Relu(x) {body} y = ReduceMax(s100)", "float[1, 1] x", size=[3000, 4000])
    capped(octavo, *BUILD, status=0)
    assert (octavo.folder / "model.engine").stat().st_size < 1 << 20
    assert octavo.run("model.engine", {"x": np.ones((1, 1), np.float32)})["y"] == 1 + sum(range(100))


@pytest.mark.parametrize(
    "node", ["MatMul(c, c)", "MaxPool <kernel_shape = [1500, 1500]> (c)", "Conv <pads = [9, 9, 9, 9]> (c, c)"]
)
def test_a_node_that_is_too_much_work_is_not_folded(octavo, node):
    """The shape is refused once the model is simplified, which spares the test that node's run."""
    save_text(
        octavo,
        f"c = ConstantOfShape(size) d = {node} y = Add(x, d)",
        size=[1, 1, 3000, 3000],
        inputs="float[1] x",
    )
    assert "too much work" in capped(octavo, *BUILD, "--verbose", "--precision", "int8")


def test_a_sample_that_unpacks_to_too_much(octavo):
    engine = build_copier(octavo, "N, M")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (1, 2**30 - 64)}
    )
    packer = zlib.compressobj(9, wbits=-15)
    first, zeros = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH)
        for part in (header.getvalue(), bytes(1 << 22))
    )
    # Stored, and then marked as deflated: packing 4 GB would take long.
    with zipfile.ZipFile(octavo.folder / "bomb.npz", "w") as archive:
        archive.writestr("x.npy", first + zeros * 1024)
    content = bytearray((octavo.folder / "bomb.npz").read_bytes())
    entry = content.rindex(b"PK\1\2")
    struct.pack_into("<H", content, entry + 10, zipfile.ZIP_DEFLATED)
    struct.pack_into("<I", content, entry + 24, len(header.getvalue()) + 2**32 - 256)
    (octavo.folder / "bomb.npz").write_bytes(content)
    assert str(2**30) in capped(
        octavo, "run", engine, "--inputs", "bomb.npz", "--outputs", "y.npz", "--threads", 1
    )


def test_a_picture_of_too_many_pixels(octavo):
    header = struct.pack(">2I5B", 50000, 50000, 8, 2, 0, 0, 0)
    (octavo.folder / "bomb.png").write_bytes(png_file(header, bytes(99)))
    run = ("run", build_copier(octavo, "1, 3, 8, 8"), "--inputs", "bomb.png", "--outputs", "y.npz")
    assert str(2**28) in capped(octavo, *run, "--preprocess", "unit", "--threads", 1)


def test_running_out_of_memory_is_said_and_is_not_the_users_fault(octavo):
    save_text(octavo, "y = Expand(x, size)", size=[1, 2**30])
    capped(octavo, *BUILD[:-4], "--device", "cpu", "--threads", 1, status=0)
    np.save(octavo.folder / "x.npy", normal(1, 1))
    assert "memory" in capped(
        octavo, "run", "model.engine", "--inputs", "x.npy", "--outputs", "y.npz", "--threads", 1, status=1
    )
    assert not (octavo.folder / "y.npz").exists()


def test_a_long_chain_of_views_does_not_exhaust_the_stack(octavo):
    body = " ".join(f"s{i + 1} = Concat <axis = 0> (s{i}, x)" for i in range(8000))
    save_text(octavo, f"s0 = Neg(x) {body} y = Neg(s8000)", "float[1] x")
    capped(octavo, *BUILD, status=0)
    y = octavo.run("model.engine", {"x": np.ones(1, np.float32)})["y"]
    assert y.tolist() == [1] + [-1] * 8000


def test_an_archive_of_more_arrays_than_files_may_be_open(octavo):
    arrays = {f"x{i}": np.full((2, 1), i, np.float32) for i in range(OPEN_FILES + 1)}
    save_text(
        octavo, f"y = Concat <axis = 1> ({', '.join(arrays)})", ", ".join(f"float[N, 1] {x}" for x in arrays)
    )
    np.savez_compressed(octavo.folder / "x.npz", **arrays)
    capped(octavo, *BUILD, status=0)
    capped(octavo, "run", "model.engine", "--inputs", "x.npz", "--outputs", "y.npz", "--threads", 1, status=0)
    assert np.load(octavo.folder / "y.npz")["y"].tolist() == 2 * [list(range(len(arrays)))]


@pytest.mark.parametrize(
    "location",
    ["../weights", "link", "absent/../link", "above/weights", "beside/../weights", "{folder}/weights"],
)
def test_external_data_does_not_come_from_outside_the_folder(octavo, location):
    """In the system's reading "beside/../weights" is the file outside; in Octavo's it is the one inside."""
    folder = octavo.folder / "model"
    folder.mkdir()
    (octavo.folder / "other").mkdir()
    np.float32([1]).tofile(folder / "weights")
    np.float32([2]).tofile(octavo.folder / "weights")
    for link, target in {"link": "../weights", "above": "..", "beside": "../other"}.items():
        (folder / link).symlink_to(target)
    save_text(octavo, "y = Add(x, w)", w=np.float32([0]))
    model = onnx.load(octavo.folder / "model.onnx")
    set_external_data(model.graph.initializer[0], location.format(folder=octavo.folder))
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    build = ("build", "model/model.onnx", *BUILD[2:])
    if location.startswith("beside"):
        capped(octavo, *build, status=0)
        assert octavo.run("model.engine", {"x": np.zeros((1, 1), np.float32)})["y"] == 1
    else:
        assert "outside the model's folder" in capped(octavo, *build)
