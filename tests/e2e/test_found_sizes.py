"""Shapes that depend on the inputs' values, through every command and against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import save_arrays
from tests.e2e.refusals import refusal, run_refusal
from tests.e2e.small_models import normal, save_model

CONSTANTS = {
    "w": normal(8, 4, 3, 3, seed=1) / 6,
    "v": normal(8, 8, 3, 3, seed=2) / 8,
    "matrix": normal(6, 5, seed=3),
    "bias": normal(6, seed=4),
    "bar": np.array(1.5, np.float32),
    "start": np.array(0),
    "stride": np.array(1),
    "lead": np.array([2, 8]),
    **{name: np.array([n]) for name, n in {"zero": 0, "one": 1, "two": 2, "three": 3, "back": -2}.items()},
}
# For each: the shape of its input n, the rank of y, the nodes after c = Conv(x), which is [2, 8, 6, 6], and
# values of n to run with.
MODELS = {
    "reshape": ("[2]", 2, "r = Reshape(c, n) y = Softmax(r)", [[2, -1], [0, 288], [96, 6]]),
    "reshape_product": ("[3]", 3, "r = Reshape(c, n) y = MatMul(r, matrix)", [[2, -1, 6], [12, 8, 6]]),
    "reshape_conv": ("[4]", 4, "r = Reshape(c, n) y = Conv(r, v)", [[2, 8, 4, 9], [1, 8, 8, 9]]),
    "slice": (
        "[1]",
        4,
        "s = Slice(c, one, n, two) y = Conv <pads = [1, 1, 1, 1]> (s, v)",
        [[4], [-1], [99], [2]],
    ),
    "slice_back": ("[1]", 4, "s = Slice(c, n, zero, three, back) y = Relu(s)", [[4], [-1], [0], [-9]]),
    "slice_twice": (
        "[1]",
        4,
        """a = Slice(c, zero, n, three) m = Shape <start = 3> (a) k = Sub(m, two) b = Slice(c, k, n, three)
           y = Concat <axis = 3> (c, a, b)""",
        [[5], [1], [0]],
    ),
    "stretch": ("[1]", 4, "s = Slice(c, zero, n, three) y = Add(s, bias)", [[6], [1]]),
    "stretch_both": (
        "[1]",
        4,
        "a = Slice(c, zero, n, three) b = Slice(c, n, three, three) y = Mul(a, b)",
        [[1], [2]],
    ),
    "expand": ("[4]", 4, "m = ReduceMax <axes = [3]> (c) y = Expand(m, n)", [[1, 1, 1, 5], [2, 8, 6, 0]]),
    "tile": ("[4]", 4, "y = Tile(c, n)", [[1, 2, 1, 3], [2, 1, 1, 1]]),
    "tile_one_axis": ("[1]", 4, "s = Concat <axis = 0> (two, one, n, one) y = Tile(c, s)", [[3], [0]]),
    "pad": ("[8]", 4, "y = Pad(c, n)", [[0, 0, 1, 2, 0, 0, 3, 0], [1, 0, -1, 0, 0, 2, 0, 0]]),
    "resize": (
        "[2]",
        4,
        's = Concat <axis = 0> (lead, n) r = Resize <mode = "linear"> (c, , , s) y = Conv(r, v)',
        [[9, 12], [3, 5]],
    ),
    "squeeze": ("[1]", 4, "u = Unsqueeze(c, n) r = Relu(u) y = Squeeze(r, n)", [[0], [-2]]),
    "reduce": ("[1]", 4, "m = ReduceSum(c, n) y = Sub(c, m)", [[1], [3]]),
    "split": ("[2]", 4, "a, b = Split <axis = 1> (c, n) y = Concat <axis = 1> (b, a)", [[3, 5], [0, 8]]),
    "range": ("", 4, "r = Range(start, n, stride) y = Gather <axis = 2> (c, r)", [4, 0, 1]),
    "fill": (
        "[2]",
        2,
        "f = ConstantOfShape(n) m = ReduceMax <keepdims = 0> (c) y = Add(f, m)",
        [[2, 3], [1, 7]],
    ),
}
X = normal(2, 4, 6, 6)


def save_case(path, name):
    shape, rank, nodes, _ = MODELS[name]
    text = f"""(float[2, 4, 6, 6] x, int64{shape} n) => (float[{", ".join("?" * rank)}] y) {{
        c = Conv <pads = [1, 1, 1, 1]> (x, w) {nodes} }}"""
    return save_model(path, text, CONSTANTS)


@pytest.mark.parametrize("name", MODELS)
def test_values_decide_shapes(octavo, tmp_path, device, name):
    oracle = Oracle(save_case(tmp_path / "m.onnx", name))
    octavo("build", "m.onnx", "-o", "e", "--device", device)
    for n in MODELS[name][3]:
        inputs = {"x": X, "n": np.array(n)}
        actual, expected = octavo.run("e", inputs, "--device", device)["y"], oracle(inputs)["y"]
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["reshape_product", "reshape_conv", "slice", "resize", "expand"])
def test_the_host_reads_only_the_sizes(octavo, tmp_path, name):
    save_case(tmp_path / "m.onnx", name)
    octavo("build", "m.onnx", "-o", "e", "--device", "cpu")
    plan = octavo.json("inspect", "e")
    assert plan["outputs"][0]["from_data"]
    assert ["moves no data" in layer["why"] for layer in plan["layers"] if layer["kind"] == "host"] == [True]


def test_the_constants_in_a_shape_stay_known(octavo, tmp_path):
    save_case(tmp_path / "m.onnx", "tile_one_axis")
    octavo("build", "m.onnx", "-o", "e", "--device", "cpu")
    assert "[4, 8, 6*found(y_node), 6]" in octavo("inspect", "e", "--device", "cpu").stdout


@pytest.mark.parametrize(
    ("name", "n", "blamed"),
    [
        ("reshape", [5, 7], "r_node"),
        ("reshape", [-1, -1], "r_node"),
        ("reshape_conv", [2, 4, 8, 9], "found2(r_node) = 4"),
        ("reshape_conv", [18, 8, 1, 4], "window"),
        ("stretch", [3], "y_node"),
        ("expand", [2, 7, 6, 1], "y_node"),
        ("fill", [-1, 2], "f_node"),
        ("fill", [2**30, 2**30], "f_node"),
    ],
)
def test_values_that_give_no_shape_are_refused(octavo, tmp_path, name, n, blamed):
    save_case(tmp_path / "m.onnx", name)
    octavo("build", "m.onnx", "-o", "e", "--device", "cpu")
    save_arrays(tmp_path / "in.npz", {"x": X, "n": np.array(n)})
    assert blamed in run_refusal(octavo, "e", "in.npz")


def test_bench_needs_values_that_give_a_shape(octavo, tmp_path):
    save_case(tmp_path / "m.onnx", "reshape")
    octavo("build", "m.onnx", "-o", "e")
    assert "--inputs" in refusal(octavo, "bench", "e")
    save_arrays(tmp_path / "in.npz", {"x": X, "n": np.array([2, -1])})
    assert octavo.json("bench", "e", "--inputs", "in.npz", "--seconds", 0)["median_ms"] > 0


def test_a_free_bound_stops_at_the_end_of_computed_data(octavo, tmp_path):
    text = """(float[1, 6] x, float[1, length] t) => (float[1, ?] y) {
        n = Shape <start = 1> (t) y = Slice(x, zero, n, one) }"""
    oracle = Oracle(save_model(tmp_path / "m.onnx", text, CONSTANTS))
    octavo("build", "m.onnx", "-o", "e")
    for length in (4, 9):
        inputs = {"x": normal(1, 6), "t": normal(1, length)}
        np.testing.assert_array_equal(octavo.run("e", inputs)["y"], oracle(inputs)["y"])


# Keeps the rows of a picture's features whose largest is above a bar, and runs a head on them.
FILTER = """(float[1, 4, 6, 6] x) => (float[?, 5] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, w)
    rows = Reshape(c, by_six)
    best = ReduceMax <axes = [1], keepdims = 0> (rows)
    above = Greater(best, bar)
    places = NonZero(above)
    flat = Squeeze(places, zero)
    kept = Gather(rows, flat)
    y = MatMul(kept, matrix)
}"""


def test_every_command_takes_a_model_that_filters(octavo, tmp_path, device):
    oracle = Oracle(save_model(tmp_path / "m.onnx", FILTER, CONSTANTS | {"by_six": np.array([-1, 6])}))
    pictures = normal(40, 4, 6, 6)
    pictures[[0, 7]] = 0  # These keep nothing.
    np.save(tmp_path / "x.npy", pictures)
    expected = [oracle({"x": picture[None]})["y"] for picture in pictures]
    on = ("--device", device)

    octavo("build", "m.onnx", "-o", "float", *on)
    outputs = octavo.run("float", "x.npy", *on)
    assert outputs["y.rows"].tolist() == [len(rows) for rows in expected]
    np.testing.assert_allclose(outputs["y"], np.concatenate(expected), atol=1e-4)
    assert list(octavo.run("float", {"x": pictures[:1]}, *on)) == ["y"]

    octavo("build", "m.onnx", "-o", "int8", "--calib", "x.npy", *on)
    octavo("inspect", "int8", "--html", "plan.html", *on)
    assert "found(" in octavo("inspect", "int8", *on).stdout
    timings = octavo.json("bench", "int8", "--profile", "--copies", "--seconds", 0, *on)
    assert all(layer["ms"] >= 0 for layer in timings["layers"])

    rounded = octavo.run("int8", "x.npy", *on)
    resized = int(np.sum(rounded["y.rows"] != outputs["y.rows"]))
    assert resized > 0
    comparison = octavo.json("compare", "m.onnx", "int8", "--data", "x.npy", "--html", "error.html", *on)
    assert comparison["outputs"]["y"]["resized_runs"] == resized
    assert 0 < comparison["outputs"]["y"]["sqnr_db"] < 30
    assert "another size" in octavo("diff", "float", "int8", "--data", "x.npy", "--seconds", 0, *on).stdout

    octavo("export", "int8", "-o", "qdq.onnx")
    onnx.checker.check_model(tmp_path / "qdq.onnx", full_check=True)
    exported = Oracle(onnx.load(tmp_path / "qdq.onnx"))({"x": pictures[1:2]})["y"]
    assert sqnr_db(exported, octavo.run("int8", {"x": pictures[1:2]}, *on)["y"]) > 40

    octavo("build", "m.onnx", "-o", "searched", "--calib", "x.npy", "--min-sqnr", 30, *on)
    assert sqnr_db(outputs["y"], octavo.run("searched", "x.npy", *on)["y"]) > 30
    assert (
        "y: (" in octavo("trtexec", "--loadEngine=int8", "--dumpOutput", "--duration=0", "--warmUp=0").stdout
    )


# Each is valid ONNX at any sizes, and simplifying removes the node that assumed more of them: its nodes, the
# shapes of x that keep to the assumption and that break it, and the node to blame.
ASSUMED = {
    "expand": ("s = Shape(x) t = Gather(s, turned) e = Expand(x, t) y = Relu(e)", (3, 3), (1, 3), "e_node"),
    "neutral": (
        "s = Shape(x) t = Gather(s, turned) z = ConstantOfShape(t) e = Add(x, z) y = Relu(e)",
        (3, 3),
        (1, 3),
        "e_node",
    ),
    "table": (
        "n = Shape <start = 1> (x) e = Slice(matrix, zero, n) s = Shape(e) y = ConstantOfShape(s)",
        (1, 4),
        (1, 9),
        "e_node",
    ),
    "first": ("e = Slice(x, zero, one, one) s = Shape(e) y = ConstantOfShape(s)", (2, 3), (2, 0), "e_node"),
    "branch": (
        """k = Size(x) c = Greater(k, start) y = If(c) <else_branch = b () => (q) { q = Neg(x) },
           then_branch = a () => (p) { s = Shape(x) t = Gather(s, turned)
               [e] e = Expand(x, t) p = Relu(e) }>""",
        (3, 3),
        (1, 3),
        "y_node/then/e",
    ),
}


@pytest.mark.parametrize("name", ASSUMED)
def test_an_assumption_outlives_its_node(octavo, tmp_path, name):
    nodes, fitting, breaking, blamed = ASSUMED[name]
    text = f"(float[rows, columns] x, float scalar) => (float[?, ?] y) {{ {nodes} }}"
    oracle = Oracle(save_model(tmp_path / "m.onnx", text, CONSTANTS | {"turned": np.array([1, 0])}))
    octavo("build", "m.onnx", "-o", "e", "--device", "cpu")
    inputs = {"x": normal(*fitting), "scalar": np.array(0, np.float32)}
    np.testing.assert_array_equal(octavo.run("e", inputs, "--device", "cpu")["y"], oracle(inputs)["y"])
    save_arrays(tmp_path / "in.npz", inputs | {"x": normal(*breaking)})
    assert blamed in run_refusal(octavo, "e", "in.npz", "--device", "cpu")
