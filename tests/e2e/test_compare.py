"""`octavo compare`, with ONNX Runtime as the oracle for its figures, and a new build for its advice."""

import json
import shlex
import subprocess

import numpy as np
import onnx
import pytest

from scripts.harness import exports
from scripts.harness.oracle import Oracle, inner_tensor, sqnr_db
from scripts.harness.ort_quantizer import quantize_static
from scripts.harness.plans import layer_with
from scripts.harness.program import save_arrays
from tests.e2e.engines import exported
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_model, save_network

X = normal(24, 3, 8, 8)
LAYERS = ("stem", "body", "tail", "y")


@pytest.fixture
def model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return save_network(tmp_path / "m.onnx")


def build(octavo, *flags, model="m.onnx"):
    octavo("build", model, "-o", "e", "--device", "cpu", *flags)


def compare(octavo, *flags, model="m.onnx", data="x.npy", device="cpu"):
    result = octavo("compare", model, "e", "--data", data, "--device", device, "--json", *flags)
    assert result.stderr == ""
    report = json.loads(result.stdout)
    assert report["layers"] == sorted(report["layers"], key=lambda layer: layer["alone_db"])
    return report


def pasted_advice(octavo):
    """The last line of the text, as a shell splits it."""
    text = octavo("compare", "m.onnx", "e", "--data", "x.npy", "--device", "cpu").stdout
    assert all(c == "\n" or c.isprintable() for c in text)
    script = "printf '%s\\0' " + text.splitlines()[-1]
    return (
        subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]
    )


def engine_db(octavo, model):
    return sqnr_db(Oracle(model)({"x": X})["y"], octavo.run("e", "x.npy", "--device", "cpu")["y"])


def tensor_in(model, name):
    return inner_tensor(model, name, {"x": X})


def build_with_range(octavo, name, factor):
    build(octavo, "--calib", "x.npy", "--calibrator", "minmax")
    octavo("export", "e", "--ranges", "ranges.json")
    ranges = json.loads((octavo.folder / "ranges.json").read_text())
    if isinstance(ranges[name], dict):
        ranges[name]["amax"] = [amax * factor for amax in ranges[name]["amax"]]
    else:
        ranges[name] = np.multiply(ranges[name], factor).tolist()
    (octavo.folder / "ranges.json").write_text(json.dumps(ranges))
    build(octavo, "--ranges", "ranges.json")


def test_outputs_and_top1_are_those_of_the_engine(octavo, tmp_path, model, device):
    octavo("build", "m.onnx", "-o", "e", "--calib", "x.npy", "--device", device)
    exact, own = Oracle(model)({"x": X})["y"], octavo.run("e", "x.npy", "--device", device)["y"]
    labels = np.where(np.arange(len(X)) % 3 == 0, 4, exact.argmax(1))
    np.save(tmp_path / "labels.npy", labels.astype(np.uint8))
    np.savetxt(tmp_path / "labels.txt", labels, fmt="%d", newline="\r\n")
    np.savez(tmp_path / "labels.npz", x=X, labels=labels.astype(np.float32))
    np.savetxt(tmp_path / "labels.csv", labels, fmt='"%e"', encoding="utf-16")
    for file in ("labels.npy", "labels.txt", "labels.npz", "labels.csv"):
        report = compare(octavo, "--labels", file, device=device)
        assert report["outputs"] == {"y": {"sqnr_db": pytest.approx(sqnr_db(exact, own), abs=0.01)}}
        assert report["top1"] == {
            "output": "y",
            "fp32": np.mean(exact.argmax(1) == labels),
            "engine": np.mean(own.argmax(1) == labels),
            "agreement": np.mean(own.argmax(1) == exact.argmax(1)),
        }
    assert report["advice"]["flags"] == ""
    assert report["advice"]["text"].startswith("Nothing is needed")


def test_a_layer_alone_is_an_engine_with_all_others_in_float(octavo, model):
    flags = ("--calib", "x.npy", "--calibrator", "percentile:99.5")
    build(octavo, *flags)
    report, qdq = compare(octavo), exported(octavo, "e")
    built_up = sqnr_db(tensor_in(model, "body_relu"), tensor_in(qdq, "body_relu"))
    assert layer_with(report, "body_node")["sqnr_db"] == pytest.approx(built_up, abs=0.05)
    read, scale = tensor_in(model, "stem_relu"), tensor_in(qdq, "stem_relu_dequantized").max() / 255
    assert layer_with(report, "body_node")["clipped_share"] == pytest.approx(
        np.mean(read > 255.5 * scale), 0.02
    )
    for name in LAYERS:
        build(octavo, *flags, *(f"--layer-precision={other}:fp32" for other in LAYERS if other != name))
        alone = sqnr_db(Oracle(model)({"x": X})["y"], Oracle(exported(octavo, "e"))({"x": X})["y"])
        assert layer_with(report, f"{name}_node")["alone_db"] == pytest.approx(alone, abs=0.05)


def test_what_auto_rescales_is_no_error(octavo, tmp_path, model):
    model = save_network(tmp_path / "m.onnx", uneven=True)
    build(octavo, "--calib", "x.npy")
    assert sqnr_db(tensor_in(model, "stem_relu"), tensor_in(exported(octavo, "e"), "stem_relu")) < 10
    report = compare(octavo)
    assert all(25 < layer["sqnr_db"] < 60 and 25 < layer["weights_db"] < 70 for layer in report["layers"])
    together = -10 * np.log10(sum(10 ** (-layer["alone_db"] / 10) for layer in report["layers"]))
    assert together == pytest.approx(engine_db(octavo, model), abs=1.5)


@pytest.mark.parametrize(
    ("name", "factor", "fault", "cause"),
    [
        ("stem_relu", 80, "activations", "wide_range"),
        ("stem_relu", 0.1, "activations", "clipping"),
        ("body_w", 40, "weights", "wide_range"),
        ("body_w", 0.2, "weights", "clipping"),
    ],
)
def test_a_bad_range_is_found_and_the_advice_mends_it(octavo, model, name, factor, fault, cause):
    build_with_range(octavo, name, factor)
    assert engine_db(octavo, model) < 18
    report = compare(octavo)
    worst = report["layers"][0]
    assert ("body_node" in worst["nodes"], worst["fault"], worst["cause"]) == (True, fault, cause)
    if fault == "activations":
        assert (worst["tensor"], worst["range_used"]) == (name, pytest.approx(1 / factor, 0.01))
    flags = pasted_advice(octavo)
    assert flags == ["--layer-precision", "body_node:fp16"] == shlex.split(report["advice"]["flags"])
    build(octavo, "--ranges", "ranges.json", *flags)
    assert engine_db(octavo, model) == pytest.approx(report["advice"]["expected_db"], abs=0.1)
    assert engine_db(octavo, model) > 28


@pytest.mark.parametrize("name", ["*", 'it\'s [0]? "$(a)" \\:fp32', "-x", "\x1b[2J\né", "層"])
def test_advice_names_just_that_node_whatever_its_name(octavo, tmp_path, model, name):
    model.graph.node[2].name = name
    onnx.save(model, tmp_path / "m.onnx")
    build_with_range(octavo, "stem_relu", 80)
    assert name in compare(octavo)["layers"][0]["nodes"]
    build(octavo, "--ranges", "ranges.json", *pasted_advice(octavo))
    layers = octavo.json("inspect", "e", "--device", "cpu")["layers"]
    products = [layer for layer in layers if layer["macs"] > 0]
    assert [name in layer["nodes"] for layer in products if layer["precision"] != "int8"] == [True]


def test_a_higher_target_takes_more_layers(octavo, model):
    flags = ("--calib", "x.npy", "--calibrator", "minmax")
    build(octavo, *flags)
    target = engine_db(octavo, model) + 3
    advice = compare(octavo, "--target", target)["advice"]
    assert 1 < len(advice["layer_precision"]) < len(LAYERS)
    build(octavo, *flags, *shlex.split(advice["flags"]))
    assert engine_db(octavo, model) > target


def test_a_quantized_model_or_its_float_original(octavo, tmp_path, model):
    quantize_static(tmp_path / "m.onnx", tmp_path / "q.onnx", {"x": X})
    build(octavo, model="q.onnx")
    original, own = compare(octavo), compare(octavo, model="q.onnx")
    assert original["outputs"]["y"]["sqnr_db"] == pytest.approx(engine_db(octavo, model), abs=0.01)
    # The quantized file has only the rounded weights.
    assert all(layer["weights_db"] < 60 for layer in original["layers"])
    assert all(layer["weights_db"] > 90 for layer in own["layers"])
    assert own["outputs"]["y"]["sqnr_db"] > original["outputs"]["y"]["sqnr_db"]

    flags = shlex.split(compare(octavo, "--target", 80, model="q.onnx")["advice"]["flags"])
    build(octavo, *flags, model="q.onnx")
    assert compare(octavo, model="q.onnx")["outputs"]["y"]["sqnr_db"] > 80

    save_network(tmp_path / "other.onnx", seed=9)
    build(octavo, model="q.onnx")
    assert "not built from" in refusal(octavo, "compare", "other.onnx", "e", "--data", "x.npy")


def test_a_trained_models_reference_has_its_unrounded_weights(octavo, tmp_path, model):
    weights = {"w": normal(4, 3, 3, 3), "gain": normal(4), "shift": normal(4), "one": np.ones(4, np.float32)}
    grids = {"s": np.float32(0.04), "ws": np.float32(0.5), "z": np.int8(0)}
    form = """(float[N, 3, 8, 8] x) => (float[N, 4, 6, 6] y)
        {{ {} y = BatchNormalization(sums, gain, shift, shift, one) }}"""
    plain = save_model(tmp_path / "m.onnx", form.format("sums = Conv(x, w)"), weights)
    nodes = """xq = QuantizeLinear(x, s, z) xd = DequantizeLinear(xq, s, z)
        wq = QuantizeLinear(w, ws, z) wd = DequantizeLinear(wq, ws, z) sums = Conv(xd, wd)"""
    save_model(tmp_path / "m.onnx", form.format(nodes), weights | grids)
    build(octavo)
    report = compare(octavo)
    assert report["outputs"]["y"]["sqnr_db"] == pytest.approx(engine_db(octavo, plain), abs=0.01)
    assert report["layers"][0]["fault"] == "weights"
    assert "stay rounded" in report["advice"]["text"]


def test_overflow_of_fp16_is_traced_to_its_first_layer(octavo, tmp_path, model, device):
    # Only the last sample overflows.
    x = np.concatenate([X[:-1], 2000 * X[-1:]])
    np.save(tmp_path / "x.npy", x)
    save_network(tmp_path / "m.onnx", body_w=10 * normal(16, 16, 3, 3), tail_w=1e-3 * normal(16, 16, 1, 1))
    build_flags = ("build", "m.onnx", "-o", "e", "--precision", "fp16", "--device", device)
    octavo(*build_flags)
    report = compare(octavo, device=device)
    (overflow,) = report["overflows"]
    assert (overflow["layer"], overflow["tensor"]) == (layer_with(report, "body_node")["name"], "body_relu")
    assert overflow["peak"] > 65504

    octavo(*build_flags, *shlex.split(report["advice"]["flags"]))
    layers = octavo.json("inspect", "e", "--device", "cuda:sm_90")["layers"]
    types = {tensor["name"]: tensor["dtype"] for layer in layers for tensor in layer["outputs"]}
    assert types["body_relu"] == "float32"
    assert "fp16" in {layer["precision"] for layer in layers}
    report = compare(octavo, device=device)
    assert report["overflows"] == []
    assert report["outputs"]["y"]["sqnr_db"] > 40


@pytest.mark.parametrize(
    ("batch", "flags"),
    [
        (7, ()),
        ("N", ("--shape", "x:5x3x8x8,5x3x8x8,9x3x8x8")),
        ("N", ("--io-format", "x:uint8:nhwc")),
        ("N", ("--io-format", "x:same:nhwc", "--io-format", "y:fp16")),
        ("N", ("--io-format", "y:int8")),
    ],
)
def test_batches_and_formats_change_no_figure(octavo, tmp_path, model, batch, flags):
    save_network(tmp_path / "m.onnx", batch)
    build(octavo, "--calib", "x.npy", "--calibrator", "minmax", *flags)
    report, qdq = compare(octavo), Oracle(exported(octavo, "e"))
    rows = batch if batch != "N" else 1
    own = np.concatenate([qdq({"x": np.repeat(x[None], rows, 0)})["y"][:1] for x in X])
    assert report["samples"] == report["alone_samples"] == len(X)
    assert report["outputs"]["y"]["sqnr_db"] == pytest.approx(
        sqnr_db(Oracle(model)({"x": X})["y"], own), abs=0.2
    )


def test_layers_may_be_measured_on_fewer_samples(octavo, model):
    build(octavo, "--calib", "x.npy")
    report = compare(octavo, "--layer-samples", 5)
    assert (report["samples"], report["alone_samples"], report["probed_samples"]) == (len(X), 5, 5)


@pytest.mark.parametrize("name", ["bert-script-17-sdpa-v5", "gpt2past-dynamo-23-sdpa-v5"])
def test_a_transformer_with_samples_of_different_lengths(octavo, tmp_path, name):
    model = exports.load(name)
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "data").mkdir()
    batches = [exports.make_inputs(model, exports.Sizes(2, n, past=2), n) for n in (12, 25)]
    for i, batch in enumerate(batches):
        save_arrays(tmp_path / f"data/{i}.npz", batch)
    build(octavo, "--calib", "data")
    report, output = compare(octavo, data="data"), model.graph.output[0].name
    exact = np.concatenate([Oracle(model)(batch)[output].ravel() for batch in batches])
    own = np.concatenate([octavo.run("e", batch, "--device", "cpu")[output].ravel() for batch in batches])
    assert report["outputs"][output]["sqnr_db"] == pytest.approx(sqnr_db(exact, own), abs=0.1)
    assert all((layer["alone_db"] < 100) == (layer["precision"] == "int8") for layer in report["layers"])
    assert min(layer["sqnr_db"] for layer in report["layers"]) > 20


def test_outputs_saved_from_another_runtime(octavo, tmp_path, model):
    build(octavo, "--calib", "x.npy")
    exact, own = Oracle(model)({"x": X})["y"], octavo.run("e", "x.npy", "--device", "cpu")["y"]
    saved = (exact + 0.1 * normal(*exact.shape)).astype(np.float16)
    np.savez(tmp_path / "saved.npz", y=saved)
    figures = compare(octavo, "--reference", "saved.npz")["outputs"]["y"]
    assert figures["against_reference_db"] == pytest.approx(sqnr_db(saved, own), abs=0.01)
    assert figures["reference_db"] == pytest.approx(sqnr_db(exact, saved), abs=0.01)

    for arrays, expected in [
        ({"logits": saved}, "no array for output 'y'; it holds 'logits'"),
        ({"y": saved[:, :4]}, "shape 1x4"),
        ({"y": saved[1:]}, "fewer samples"),
        ({"y": np.tile(saved, (2, 1))}, "more samples"),
    ]:
        save_arrays(tmp_path / "saved.npz", arrays)
        assert expected in refusal(
            octavo, "compare", "m.onnx", "e", "--data", "x.npy", "--reference", "saved.npz"
        )


def test_another_model_is_refused(octavo, tmp_path, model):
    build(octavo, "--calib", "x.npy")

    def message():
        text = refusal(octavo, "compare", "other.onnx", "e", "--data", "x.npy")
        assert "not built from this model" in text
        return text

    save_network(tmp_path / "other.onnx", stem_b=np.zeros(16, np.float32))
    assert "'stem_b'" in message()
    save_network(tmp_path / "other.onnx", batch=2)
    assert "'x'" in message()
    model.graph.node[3].op_type = "Neg"
    onnx.save(model, tmp_path / "other.onnx")
    assert "dB" in message()
    model.graph.node[3].name = "renamed"
    onnx.save(model, tmp_path / "other.onnx")
    assert "'renamed'" in message()


@pytest.mark.parametrize("flags", [(), ("--calib", "x.npy")])
def test_a_model_that_is_merely_near_is_refused(octavo, tmp_path, flags):
    np.save(tmp_path / "x.npy", X)
    weights = normal(4, 3, 3, 3)

    def save(path, slope=0.1, name="w", values=weights):
        text = f"""(float[N, 3, 8, 8] x) => (float[N, 4, 6, 6] y)
            {{ sums = Conv(x, {name}) y = LeakyRelu <alpha = {slope}> (sums) }}"""
        save_model(tmp_path / path, text, {name: values})

    save("m.onnx")
    build(octavo, *flags)
    for change in {"slope": 0.2}, {"name": "tuned", "values": weights + 0.01 * normal(4, 3, 3, 3, seed=1)}:
        save("other.onnx", **change)
        assert "not built from this model" in refusal(octavo, "compare", "other.onnx", "e", "--data", "x.npy")
    save("other.onnx", name="renamed")
    assert compare(octavo, model="other.onnx")["outputs"] == compare(octavo)["outputs"]


def test_bad_labels_and_missing_data_are_refused(octavo, tmp_path, model):
    build(octavo)
    command = ("compare", "m.onnx", "e", "--data", "x.npy", "--labels", "labels")
    for text, expected in [
        ("1\n" * 23, "23 labels for 24 samples"),
        ("", "0 labels"),
        ("1\n" * 23 + "5", "classes 0 to 4"),
        ("-1\n" * 24, "is -1"),
        ("cat\n", "'cat'"),
        ("1\n\n2.5", "line 3 has '2.5'"),
    ]:
        (tmp_path / "labels").write_text(text)
        assert expected in refusal(octavo, *command)
    np.save(tmp_path / "scores.npy", normal(24, 5))
    assert "float32" in refusal(octavo, *command[:-1], "scores.npy")
    assert "--data" in refusal(octavo, *command[:3])
    assert "--target" in refusal(octavo, *command[:5], "--target", "nan")
    np.save(tmp_path / "x.npy", X[:0])
    assert "no samples" in refusal(octavo, *command[:5])
