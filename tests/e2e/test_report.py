"""The pages of `inspect --html` and `compare --html` in a browser, and `inspect --dot` in Graphviz."""

import itertools
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from scripts.harness import exports
from scripts.harness.oracle import Oracle
from scripts.harness.program import ROOT, has_gpu, save_arrays
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_model

DATA = re.compile(r'(?<=id="data">).*?(?=</script>)')
HOSTILE = {
    "stem": '</script><script>alert("stem")</script>',
    "down": "<!--<img src=x onerror=alert(1)>&amp;",
    "body": "a\nb\x1b[31m\\N\\",
    "up": "層\"слой'\u202e];",
}


def save_unet(folder, names=None):
    """With a residual and a skip connection. `names` renames nodes, and the tensors that they write."""
    shapes = {"stem_w": (16, 3, 3, 3), "body_w": (16, 16, 3, 3), "up_w": (16, 16, 2, 2), "y_w": (4, 32, 1, 1)}
    model = save_model(
        folder / "m.onnx",
        """(float[N, 3, 16, 16] x) => (float[N, 4, 16, 16] y) {
            raw = Conv <pads = [1, 1, 1, 1]> (x, stem_w)
            stem = Relu(raw)
            down = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (stem)
            inner = Conv <pads = [1, 1, 1, 1]> (down, body_w)
            body = Add(inner, down)
            up = ConvTranspose <strides = [2, 2]> (body, up_w)
            both = Concat <axis = 1> (up, stem)
            y = Conv(both, y_w)
        }""",
        {name: normal(*shape, seed=len(name)) / 6 for name, shape in shapes.items()},
    )
    names = names or {}
    for node in model.graph.node:
        node.name = names.get(node.output[0], node.name)
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "x.npy", normal(8, 3, 16, 16))
    return model


def build(octavo, *flags, device="cpu"):
    octavo("build", "m.onnx", "-o", "m.engine", "--device", device, *flags)


def inspect(octavo, engine="m.engine", device=None):
    """Writes r.html, and returns the plan. By default for an absent GPU, which saves timing it."""
    device = device or ("cuda" if has_gpu() else "cuda:sm_90")
    return octavo.json("inspect", engine, "--html", "r.html", "--device", device)


def compare(octavo, engine="m.engine"):
    return octavo.json("compare", "m.onnx", engine, "--data", "x.npy", "--html", "r.html", "--device", "cpu")


def data_of(octavo):
    return json.loads(DATA.search((octavo.folder / "r.html").read_text())[0])


def index_of(plan, node):
    return next(i for i, layer in enumerate(plan["layers"]) if node in layer["nodes"])


def box(page, index):
    return page.locator(f'.box[data-layer="{index}"]')


def is_in_view(page, index):
    frame, shape = page.locator("#graph").bounding_box(), box(page, index).bounding_box()
    return all(
        frame[at] <= shape[at] and shape[at] + shape[size] <= frame[at] + frame[size]
        for at, size in (("x", "width"), ("y", "height"))
    )


def layout_faults(page):
    """Boxes that overlap, edges that run upwards, and lines that pass through a box."""
    return page.evaluate(
        """() => {
            const { rows, links } = planGraph.graph;
            const faults = [];
            for (const { boxes } of rows)
                for (const a of boxes)
                    for (const b of boxes)
                        if (a !== b && 2 * Math.abs(a.x - b.x) < a.width + b.width) faults.push(a.item.name);
            for (const { from, to, via } of links) {
                const passed = rows.slice(from.row + 1, to.row).flatMap((row) => row.boxes);
                if (from.y >= to.y || passed.some((box) => Math.abs(box.x - via.x) < box.width / 2))
                    faults.push(`${from.item.name} to ${to.item.name}`);
            }
            return faults;
        }"""
    )


def graphviz(text, form):
    if shutil.which("dot") is None:
        pytest.skip("this machine has no Graphviz; scripts/test.sh installs it")
    result = subprocess.run(["dot", f"-T{form}"], input=text, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout


def test_a_click_shows_the_layer_and_the_charts_show_them_all(octavo, tmp_path, open_page, device):
    save_unet(tmp_path)
    build(octavo, "--calib", "x.npy", "--layer-precision", "up_node:fp32", device=device)
    plan = inspect(octavo, device=device)
    page = open_page(tmp_path / "r.html")
    kernels = [layer for layer in plan["layers"] if layer["kind"] != "view"]
    assert page.title() == "m.engine"
    assert page.locator(".box[data-layer]:not(.kind-view)").count() == len(kernels)
    assert page.locator("#time .mark").count() == len(kernels)
    assert page.locator("#roofline .dot").count() == sum(layer["macs"] > 0 for layer in kernels)
    assert page.locator(".box.reformat").count() == sum(layer["kind"] == "reformat" for layer in kernels) > 0
    colours = [page.locator(f".edge.{tone}").first for tone in ("int8", "fp32")]
    assert len({edge.evaluate("edge => getComputedStyle(edge).stroke") for edge in colours}) == 2
    assert layout_faults(page) == []

    page.get_by_role("button", name="Fit").click()
    layer = plan["layers"][index_of(plan, "inner_node")]
    box(page, index_of(plan, "inner_node")).click()
    details = page.inner_text("#details")
    for fact in (*layer["nodes"], layer["why"][1:], layer["tactic"], "N\u00d716\u00d78\u00d78"):
        assert fact in details
    assert float(re.search(r"Scale (\S+),", details)[1]) == pytest.approx(layer["inputs"][0]["scale"], 1e-4)
    assert re.search(r"Time\s+[\d.]+ [µm]s", details)
    assert page.locator("#details .histogram .limits").count() > 0
    assert page.locator("#time .selected").count() == 1

    finding = page.locator('.finding[data-topic="float"]')
    assert re.search(r"% of the time is in \d float layer.*because", finding.text_content())
    finding.get_by_role("link", name="up_node").click()
    assert "--layer-precision asks for fp32" in page.inner_text("#details")


def test_compare_shows_the_error_and_the_range_that_causes_it(octavo, tmp_path, open_page):
    save_unet(tmp_path)
    (tmp_path / "ranges.json").write_text(json.dumps({"body": 0.5}))
    build(octavo, "--calib", "x.npy", "--ranges", "ranges.json")
    result = compare(octavo)
    page = open_page(tmp_path / "r.html")
    assert page.locator("#error circle").count() == len(result["layers"])
    first = page.locator(".finding").first
    assert f"{result['outputs']['y']['sqnr_db']:.1f} dB" in first.inner_text()
    assert result["advice"]["flags"] == first.locator(".flags").text_content()
    assert "'body'" in page.inner_text('.finding[data-topic="clipping"]')

    first.get_by_role("link").first.click()
    worst, details = result["layers"][0], page.inner_text("#details")
    assert "up_node" in worst["nodes"]
    for fact in (
        "up_node",
        f"{worst['sqnr_db']:.1f} dB built up",
        f"{worst['alone_db']:.1f} dB at",
        "clipped",
    ):
        assert fact in details
    page.select_option("#histograms select", "Most clipped first")
    figure = page.locator("figure").first
    assert figure.locator("figcaption").inner_text() == "body"
    assert (
        figure.locator(".clipped").bounding_box()["width"] > figure.locator(".range").bounding_box()["width"]
    )


@pytest.mark.parametrize("source", ["minmax", "percentile:99", "auto", "compare"])
def test_histograms_are_those_of_the_tensors(octavo, tmp_path, source):
    save_unet(tmp_path)
    build(octavo, "--calib", "x.npy", "--calibrator", source.replace("compare", "percentile:99"))
    if source == "compare":
        octavo("export", "m.engine", "-o", "qdq.onnx")
        octavo("build", "qdq.onnx", "-o", "m.engine", "--device", "cpu")
        compare(octavo)
    else:
        inspect(octavo)
    histograms = data_of(octavo)["extras"]["histograms"]
    assert len(histograms) >= 4

    # `auto` rescales channels, which only the engine's own graph shows; its roundings blur that a little.
    octavo("export", "m.engine", "-o", "qdq.onnx")
    model = onnx.load(tmp_path / ("qdq.onnx" if source == "auto" else "m.onnx"))
    inner = [histogram["tensor"] for histogram in histograms if histogram["tensor"] != "x"]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in inner)
    inputs = {"x": np.load(tmp_path / "x.npy")}
    tensors = inputs | Oracle(model)(inputs)
    for histogram in histograms:
        values = tensors[histogram["tensor"]].ravel()
        low, high, step = histogram["low"], histogram["high"], histogram["scale"]
        assert high - low == pytest.approx(255 * step)
        assert histogram["max"] == pytest.approx(values.max(), rel=0.03)
        clipped = np.mean((values < low - step / 2) | (values > high + step / 2))
        assert histogram["clipped_share"] == pytest.approx(clipped, abs=1e-3)
        ends = histogram["from"], histogram["to"]
        counts, _ = np.histogram(np.clip(values, *ends), len(histogram["shares"]), ends)
        assert np.cumsum(histogram["shares"]) == pytest.approx(np.cumsum(counts) / values.size, abs=0.05)


def test_what_is_missing_is_said(octavo, tmp_path, open_page):
    if has_gpu():
        pytest.skip("this machine has a GPU, which would time the engine")
    plan = inspect(octavo, ROOT / "tests/e2e/stored/format1.engine")
    page = open_page(tmp_path / "r.html")
    for card in ("#time", "#roofline"):
        assert "this machine has no cuda:sm_90" in page.inner_text(card)
    assert "holds no histograms" in page.inner_text("#histograms")
    assert "octavo compare" in page.inner_text("#error")
    page.fill("#search", "body_node")
    assert plan["layers"][index_of(plan, "body_node")]["tactic"] in page.inner_text("#details")


@pytest.mark.parametrize("body", ["Identity(x)", "Flatten <axis = 1> (x)", "LRN <size = 33> (x)"])
def test_plans_with_next_to_nothing(octavo, tmp_path, open_page, body):
    shape = "1, 16" if "Flatten" in body else "1, 4, 2, 2"
    save_model(
        tmp_path / "m.onnx", f"(float[1, 4, 2, 2] x, float[1] unused) => (float[{shape}] y) {{ y = {body} }}"
    )
    build(octavo)
    inspect(octavo, device="cpu" if "LRN" in body else None)
    page = open_page(tmp_path / "r.html")
    assert page.locator(".kind-output").count() == 1
    assert page.locator(".edge").count() > 0
    assert page.locator('.finding[data-topic="host"]').count() == ("LRN" in body)
    assert not re.search("NaN|undefined|Infinity", page.inner_html(".columns") + page.inner_text("header"))


def test_a_chain_shows_its_links(octavo, tmp_path, open_page):
    """Only a GPU's tuner makes chains, so this writes one into the page's data."""
    save_unet(tmp_path)
    build(octavo, "--calib", "x.npy")
    plan = inspect(octavo)
    data, index = data_of(octavo), index_of(plan, "inner_node")
    links = [plan["layers"][index], plan["layers"][index_of(plan, "up_node")]]
    links[1]["sparsity"] = {"eligible": True, "chosen": True, "why": "it timed faster"}
    data["plan"]["layers"][index] |= {"links": links, "lane": 2}
    path = tmp_path / "r.html"
    path.write_text(DATA.sub(lambda _: json.dumps(data), path.read_text(), 1))
    page = open_page(path)
    page.fill("#search", "inner_node")
    for fact in ("chain of 2", "up_node", "2:4: it timed faster", "2, beside other branches"):
        assert fact in page.inner_text("#details")


def test_hostile_names_stay_text(octavo, tmp_path, open_page):
    save_unet(tmp_path, HOSTILE)
    model = tmp_path / "m.onnx"
    model.write_bytes(model.read_bytes().replace(b"y_node", b"y\xff\xfe\x9bde"))
    build(octavo, "--calib", "x.npy", "--calibrator", "percentile:90")
    title = "<b>&lt;<\\title>.engine"
    shutil.copy(tmp_path / "m.engine", tmp_path / title)
    shown = [
        name.replace("\n", "\\x0a").replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
        for name in HOSTILE.values()
    ]
    compare(octavo, title)
    page = open_page(tmp_path / "r.html")
    assert page.inner_text("h1") == title
    assert page.locator("script").count() == 2
    assert page.locator("img").count() == 0
    for name in shown:
        page.fill("#search", name)
        assert name in page.locator("#details .node").all_text_contents()

    text = octavo("inspect", "m.engine", "--dot", "--device", "cpu").stdout
    assert "\x1b" not in text
    drawn = "\n".join(ElementTree.fromstring(graphviz(text, "svg")).itertext())
    for name in (*shown, "y\\xff\\xfe\\x9bde"):
        assert name.replace("\\u202e", "\\xe2\\x80\\xae") in drawn


def test_two_thousand_layers(octavo, tmp_path, open_page):
    """Short residuals, nested skips, and one tensor that is read all the way down."""
    count, lines = 2000, ["t0 = Tanh(x)"]
    for i in range(1, count):
        nested = i > count / 2 and i % 50 == 1
        other = count - i if nested else 0 if i % 30 == 0 else i - 4 if i % 4 == 0 else None
        lines.append(f"t{i} = Tanh(t{i - 1})" if other is None else f"t{i} = Sub(t{i - 1}, t{other})")
    save_model(tmp_path / "m.onnx", f"(float[8] x) => (float[8] t{count - 1}) {{ {' '.join(lines)} }}")
    build(octavo, "--no-fuse", "*", "--threads", 1)
    plan = octavo.json("inspect", "m.engine", "--html", "r.html", "--device", "cpu", "--threads", 1)
    page = open_page(tmp_path / "r.html")
    assert page.locator(".box[data-layer]").count() == len(plan["layers"]) == count
    assert layout_faults(page) == []

    wanted = index_of(plan, "t1777_node")
    assert not is_in_view(page, wanted)
    page.fill("#search", "T1777_node")
    assert is_in_view(page, wanted)
    assert page.locator("#graph .name").count() < 30
    box(page, wanted + 1).click()
    assert page.locator("#details .node").all_inner_texts() == ["t1778_node"]

    page.fill("#search", "t177")
    assert page.locator(".box.match").count() == 11
    assert page.inner_text("#details h2") == "t177_node"
    page.press("#search", "Enter")
    assert page.inner_text("#details h2") == "t1770_node"
    page.fill("#search", "absent")
    assert page.inner_text("#found") == "No such node"

    before = box(page, 1770).bounding_box()
    x, y = before["x"] + 20, before["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y - 100, steps=2)
    page.mouse.up()
    after = box(page, 1770).bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((60, -100), abs=1)
    page.get_by_title("Zoom in").click()
    assert box(page, 1770).bounding_box()["width"] > 1.3 * before["width"]
    page.get_by_role("button", name="Fit").click()
    assert is_in_view(page, 0)
    assert is_in_view(page, count - 1)


def test_a_transformers_graph_hangs_together(octavo, tmp_path, open_page):
    """It has views, merged products, Concats and tensors that are overwritten in place."""
    model = exports.load("detr-script-17-eager-v5")
    onnx.save(model, tmp_path / "m.onnx")
    save_arrays(tmp_path / "x.npz", exports.make_inputs(model, exports.Sizes(2, 19, 6)))
    build(octavo, "--calib", "x.npz", "--calibrator", "minmax")
    plan = inspect(octavo)
    edges = data_of(octavo)["extras"]["edges"]
    written = {tensor["name"] for layer in plan["layers"] for tensor in layer["outputs"]}
    connected = {(reader, place) for _, _, reader, place in edges}
    for i, layer in enumerate(plan["layers"]):
        if layer["kind"] not in ("view", "reformat"):
            assert all(
                (i, k) in connected for k, tensor in enumerate(layer["inputs"]) if tensor["name"] in written
            )
    assert {edge[0] for edge in edges} >= {
        i for i, layer in enumerate(plan["layers"]) if layer["kind"] != "view"
    }

    page = open_page(tmp_path / "r.html")
    assert layout_faults(page) == []
    assert page.locator(".box[data-layer]").count() < len(plan["layers"])
    view = next(layer for layer in plan["layers"] if layer["kind"] == "view" and "Transpose" in layer["name"])
    page.fill("#search", view["name"])
    assert page.locator(".box[data-layer]").count() == len(plan["layers"])
    assert page.locator(".box.selected.kind-view").count() == 1
    assert layout_faults(page) == []


def test_dot_has_the_models_edges(octavo, tmp_path):
    save_unet(tmp_path)
    build(octavo, "--calib", "x.npy")
    plan = octavo.json("inspect", "m.engine", "--dot", "g.dot", "--device", "cpu")
    lines = [line.split() for line in graphviz((tmp_path / "g.dot").read_text(), "plain").splitlines()]
    names = {f"layer{i}": layer["name"].split("+")[0] for i, layer in enumerate(plan["layers"])}
    edges = {tuple(names.get(end, end) for end in line[1:3]) for line in lines if line[0] == "edge"}
    path = [
        "input0",
        "raw_node",
        "down_node",
        "inner_node",
        "up_node",
        "both_node",
        "y_node",
        "y/reformat",
        "output0",
    ]
    assert edges == {*itertools.pairwise(path), ("raw_node", "both_node")}


def test_bad_destinations_are_refused(octavo, tmp_path):
    save_unet(tmp_path)
    build(octavo)
    for flag in ("--html", "--dot"):
        assert "would replace" in refusal(octavo, "inspect", "m.engine", flag, "m.engine")
        assert "absent" in refusal(octavo, "inspect", "m.engine", flag, "absent/r")
    assert "would replace" in refusal(octavo, "inspect", "m.engine", "--html", "r", "--dot", "r")
    assert "both print" in refusal(octavo, "inspect", "m.engine", "--dot", "--json")
    assert "would replace" in refusal(
        octavo, "compare", "m.onnx", "m.engine", "--data", "x.npy", "--html", "x.npy"
    )
