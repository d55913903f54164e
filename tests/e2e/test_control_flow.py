"""Branches, loops, sequences and functions, against ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest

from scripts.harness import exports
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.plans import all_layers
from scripts.harness.program import save_arrays
from tests.e2e.cases.control_flow import CONSTANTS, FLOWS, floats, merged_decoder, parse
from tests.e2e.engines import exported
from tests.e2e.reference_runner import assert_same, run_reference
from tests.e2e.refusals import refusal, run_refusal
from tests.e2e.small_models import normal
from tests.e2e.trtexec_logs import trtexec


def build(octavo, model, *flags, engine="e"):
    onnx.save(model, octavo.folder / "model.onnx")
    return octavo("build", "model.onnx", "-o", engine, "--threads", 1, *flags)


def products(plan):
    return {x["nodes"][0]: x for x in all_layers(plan["layers"]) if x["kind"] == "gemm" and "links" not in x}


@pytest.mark.parametrize("name", FLOWS)
def test_engines_their_exports_and_the_reference_agree(octavo, name, device):
    model, runs = FLOWS[name].model, FLOWS[name].runs
    build(octavo, model, "--device", device)
    oracle, written = Oracle(model), Oracle(exported(octavo, "e"))
    tolerance = 2e-3 if "fp16" in name else 1e-4
    for index, inputs in enumerate(runs):
        expected = oracle(inputs)
        reference = run_reference(model, inputs, octavo.folder / str(index))
        assert_same(reference.outputs, expected, f"the reference: {reference.refusal}", tolerance, tolerance)
        assert_same(written(inputs), expected, "the export", tolerance, tolerance)
        assert_same(octavo.run("e", inputs, "--device", device), expected, "the engine", tolerance, tolerance)


def test_a_merged_decoder_is_calibrated_in_both_branches(octavo, device):
    with_past = exports.load("gpt2past-script-17-sdpa-v5")
    model = merged_decoder(with_past)
    oracle = Oracle(model)

    def step(batch, tokens, past, seed=0):
        inputs = exports.make_inputs(with_past, exports.Sizes(batch, tokens, past), seed)
        return inputs | {"use_cache_branch": np.array([past > 0])}

    def check(least_db):
        for inputs in (step(2, 6, 0), step(2, 1, 6)):
            actual = octavo.run("e", inputs, "--device", device)
            assert min(sqnr_db(wanted, actual[name]) for name, wanted in oracle(inputs).items()) > least_db

    build(octavo, model, "--device", device)
    check(100)
    assert exported(octavo, "e").ByteSize() < 1.3 * model.ByteSize(), "the branches share their weights"
    (octavo.folder / "calib").mkdir()
    for seed, sizes in enumerate([(1, 30, 0), (1, 20, 0), (1, 25, 9), (1, 25, 3)], start=1):
        save_arrays(octavo.folder / f"calib/{seed}.npz", step(*sizes, seed))
    build(octavo, model, "--device", device, "--calib", "calib")
    check(22)
    plan = octavo.json("inspect", "e", "--device", "cuda:sm_90")
    kinds = [layer["kind"] for layer in all_layers(plan["layers"])]
    assert (kinds.count("if"), kinds.count("attention"), kinds.count("host")) == (1, 4, 0)
    assert {layer["precision"] for layer in products(plan).values()} == {"int8"}


CELLS = parse("""(float[N, 24] x, int64 n, bool c) => (y) {
    [before] a = MatMul(x, W)
    [loop] h = Loop(n, yes, a) <body = b (int64 i, bool on, float[N, 24] p) => (go, q) {
        go = Identity(on) [cell] m = MatMul(p, W) s = Add(m, x) q = Tanh(s) }>
    [choice] y = If(c) <then_branch = a () => (r) { [often] r = MatMul(h, W) },
                        else_branch = b () => (r) { t = Sin(h) [never] r = MatMul(t, W) }>
}""")
CELL_INPUTS = {"x": floats(64, 24), "n": np.array(5), "c": np.array(True)}


def precisions(octavo, *flags):
    plan = octavo.json("inspect", "e", *flags)
    return {name: layer["precision"] for name, layer in products(plan).items()}


def test_every_command_sees_into_calibrated_bodies(octavo, device):
    save_arrays(octavo.folder / "data.npz", CELL_INPUTS)
    on_device = "--device", device, "--threads", 1
    summary = build(octavo, CELLS, "--device", device, "--calib", "data.npz", "--float", "fp32").stdout
    assert "it is inside If 'choice', and no calibration sample ran it" in summary
    assert precisions(octavo, *on_device) == {
        "before": "int8",
        "loop/cell": "int8",
        "choice/then/often": "int8",
        "choice/else/never": "fp32",
    }
    plan = octavo.json("inspect", "e", *on_device)
    assert plan["int8_mac_share"] == pytest.approx(2.5 / 3)
    assert "loop/cell" not in plan["folded"]
    assert "| loop/cell" in octavo("inspect", "e", *on_device).stdout

    actual = octavo.run("e", CELL_INPUTS, *on_device)["y"]
    assert 25 < sqnr_db(Oracle(CELLS)(CELL_INPUTS)["y"], actual) < 60
    quantized = exported(octavo, "e")
    assert sqnr_db(Oracle(quantized)(CELL_INPUTS)["y"], actual) > 45

    timed = octavo.json("bench", "e", "--profile", "--seconds", 0.02, *on_device)
    assert next(layer["ms"] for layer in timed["layers"] if layer["name"] == "loop") > 0
    compared = octavo.json("compare", "model.onnx", "e", "--data", "data.npz", *on_device)
    assert 25 < next(layer["alone_db"] for layer in compared["layers"] if layer["name"] == "loop") < 70
    build(octavo, CELLS, "--device", device, engine="floats")
    assert "loop/cell" in octavo("diff", "floats", "e", "--seconds", 0, *on_device).stdout
    assert octavo.json("diff", "e", "e", "--seconds", 0, *on_device)["layers"] == []


def test_a_body_that_calibration_gives_no_rows_stays_float(octavo):
    model = parse("""(float[N, 24] x, int64[1] n) => (y) {
        kept = Slice(x, at0, n, at0)
        c = Less(n, at1)
        [choice] y = If(c) <then_branch = a () => (r) { [head] r = MatMul(kept, W) },
                            else_branch = b () => (r) { r = Neg(kept) }>
    }""")
    save_arrays(octavo.folder / "data.npz", {"x": floats(8, 24), "n": np.array([0])})
    build(octavo, model, "--device", "cpu", "--calib", "data.npz")
    assert precisions(octavo, "--device", "cpu") == {"choice/then/head": "fp32"}


def test_roundings_in_a_body_obey_constraints(octavo):
    scale = np.abs(CONSTANTS["W"]).max() / np.float32(127)
    model = parse(
        """(float[N, 24] x, int64 n) => (y) {
        weights = DequantizeLinear(codes, scale)
        [loop] y = Loop(n, yes, x) <body = b (int64 i, bool on, float[N, 24] p) => (go, q) {
            go = Identity(on) r = QuantizeLinear(p, step, middle) d = DequantizeLinear(r, step, middle)
            [cell] m = MatMul(d, weights) q = Tanh(m) }>
    }""",
        codes=np.round(CONSTANTS["W"] / scale).astype(np.int8),
        scale=scale,
        step=np.float32(1 / 32),
        middle=np.int8(0),
    )
    inputs = {"x": normal(8, 24), "n": np.array(3)}
    build(octavo, model, "--device", "cpu")
    assert precisions(octavo, "--device", "cpu") == {"loop/cell": "int8"}
    assert sqnr_db(Oracle(model)(inputs)["y"], octavo.run("e", inputs, "--device", "cpu")["y"]) > 50
    for flags in (
        ["--layer-precision", "*/cell:fp32"],
        ["--layer-precision", "loop:fp32"],
        ["--precision", "fp32"],
    ):
        build(octavo, model, "--device", "cpu", *flags)
        assert precisions(octavo, "--device", "cpu") == {"loop/cell": "fp32"}, flags


def test_verdicts_on_sparsity_reach_into_bodies(octavo):
    assert "of 4 products eligible" in build(octavo, CELLS, "--device", "cpu", "--sparsity").stdout
    assert all("sparsity" in x for x in products(octavo.json("inspect", "e", "--device", "cpu")).values())
    log = trtexec(
        octavo, "--onnx=model.onnx", "--buildOnly", "--int8", "--sparsity=force", "--verbose"
    ).stdout
    assert re.search("eligible to use sparse tactics: .*loop/cell", log)


def test_trtexecs_constraints_reach_into_bodies(octavo):
    onnx.save(CELLS, octavo.folder / "model.onnx")
    flags = "--onnx=model.onnx", "--buildOnly", "--saveEngine=e"
    obey, prefer = "--precisionConstraints=obey", "--precisionConstraints=prefer"
    trtexec(octavo, *flags, "--int8", obey, "--layerPrecisions=loop/cell:fp32")
    found = precisions(octavo, "--device", "cpu")
    assert (found["before"], found["loop/cell"]) == ("int8", "fp32")
    warnings = trtexec(octavo, *flags, prefer, "--layerPrecisions=*/cell:int8").stderr
    assert "not met in 1 of the layers; the first, 'loop/cell" in warnings


def test_trtexec_takes_the_float_type_from_products_in_a_body(octavo):
    model = parse(
        """(float16[2, 24] x, int64 n) => (y) {
        y = Loop(n, yes, x) <body = b (int64 i, bool on, float16[2, 24] p) => (go, q) {
            go = Identity(on) q = MatMul(p, W) }>
    }""",
        W=CONSTANTS["W"].astype(np.float16),
    )
    onnx.save(model, octavo.folder / "model.onnx")
    trtexec(octavo, "--onnx=model.onnx", "--buildOnly", "--saveEngine=e")
    assert octavo.json("inspect", "e", "--device", "cpu")["precision"] == "fp16"


def test_symmetric_says_what_it_leaves_in_a_body(octavo):
    model = parse(
        """(float[N, 24] x, int64 n) => (y) {
        y = Loop(n, yes, x) <body = b (int64 i, bool on, float[N, 24] p) => (go, q) {
            go = Identity(on) r = QuantizeLinear(p, half) d = DequantizeLinear(r, half) q = MatMul(d, W) }>
    }"""
    )
    assert "stays unsigned" in build(octavo, model, "--device", "cpu", "--symmetric").stderr


def test_the_page_lists_the_layers_of_a_body(octavo, open_page):
    build(octavo, CELLS, "--device", "cpu")
    octavo("inspect", "e", "--device", "cpu", "--html", "page.html")
    page = open_page(octavo.folder / "page.html")
    page.locator("#layers a[title=choice]").click()
    assert "Layers if false" in page.locator("#details").text_content()
    assert "choice/else/never" in page.locator("#details").text_content()
    page.fill("#search", "loop/cell")
    assert page.inner_text("#details h2") == "loop"


def test_building_does_not_wait_for_an_endless_loop(octavo):
    model = parse("""(float[N, 24] x) => (y) {
        w = Loop("", yes, W) <body = b (int64 i, bool c, float[24, 24] h) => (go, g) { go = Identity(c)
            g = Sin(h) }>
        m = MatMul(x, W)
        y = MatMul(m, w)
    }""")
    build(octavo, model, "--device", "cpu")
    assert "loop" in [layer["kind"] for layer in octavo.json("inspect", "e", "--device", "cpu")["layers"]]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("g = Gather(x, i) row = Identity(g)", "Loop 'loop'"),
        ("g = Identity(h) end = Unsqueeze(i, at0) row = Slice(x, at0, end)", "in the first turn and"),
    ],
    ids=["index", "ragged rows"],
)
def test_a_fault_in_a_turn_names_the_loop(octavo, body, said, device):
    model = parse(f"""(float[3] x, int64 n) => (y, rows) {{
        [loop] y, rows = Loop(n, yes, half) <body = b (int64 i, bool c, float h) => (go, g, row) {{
            go = Identity(c) {body} }}>
    }}""")
    build(octavo, model, "--device", device)
    save_arrays(octavo.folder / "data.npz", {"x": normal(3), "n": np.array(5)})
    assert said in run_refusal(octavo, "e", "data.npz", "--device", device)


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ("y = SequenceConstruct(x)", "the sequence 'y'"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, one)", "no tensor 1 among 1"),
        ("s = SequenceEmpty() y = ConcatFromSequence <axis = 0> (s)", "sequence is empty"),
        (
            "y = Loop(n, yes, x) <body = b (i, c, h) => (go, g) { go = Identity(c) g = Unsqueeze(h, at0) }>",
            "number of axes must be known",
        ),
        (
            "y = Loop(n, yes, x) <body = b (i, c) => (go, g) { go = Identity(c) g = Neg(x) }>",
            "takes 2 inputs",
        ),
        ("y = Loop(n, yes, x) <body = b (i, c, h) => (go, g) { go = Identity(c) g = Neg(z) }>", "gives 'z'"),
    ],
    ids=["sequence output", "position", "empty sequence", "growing rank", "parameters", "unknown name"],
)
def test_refusals(octavo, nodes, said):
    onnx.save(parse(f"(float[3] x, int64 n) => (y) {{ {nodes} }}"), octavo.folder / "model.onnx")
    assert said in refusal(octavo, "build", "model.onnx", "-o", "e", "--device", "cpu")


@pytest.mark.parametrize(
    "nodes",
    [
        """y = If(c) <
            then_branch = t() => (float[1, k] a) { a = Concat <axis = 1> (x, v) },
            else_branch = e() => (float[1, k] b) { u = Add(x, v) s = Shape(u) b = Expand(x, s) }>""",
        """u = If(c) <
            then_branch = t() => (float[1, k] a) { a = Neg(x) },
            else_branch = e() => (float[1, k] b) { b = Add(x, v) }>
        s = Shape(u) y = Expand(x, s)""",
    ],
    ids=["the branch drops an input", "the If is dropped"],
)
def test_sizes_that_a_branch_took_as_equal_are_checked_after_its_node_is_gone(octavo, nodes):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]>'
        f"g (float[1, n] x, float[1, m] v, bool c) => (float[1, k] y) {{ {nodes} }}"
    )
    build(octavo, model, "--device", "cpu")
    inputs = {"x": normal(1, 4), "v": normal(1, 4), "c": np.array(False)}
    assert_same(octavo.run("e", inputs, "--device", "cpu"), Oracle(model)(inputs), "the engine", 1e-6, 1e-6)
    save_arrays(octavo.folder / "in.npz", inputs | {"x": normal(1, 1)})
    message = run_refusal(octavo, "e", "in.npz", "--device", "cpu")
    assert "Add" in message
    assert "m = 4" in message
