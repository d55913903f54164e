"""Building, saving, describing and comparing from Python."""

import json
import pickle
import subprocess
import sys
import threading
import traceback

import numpy as np
import onnx
import pytest
from PIL import Image

import octavo
from scripts.harness.oracle import Oracle
from tests.python.tiny_models import SUM

CPU = {"device": "cpu", "threads": 1}
QUICK = {"calibrator": "minmax", **CPU}


def program(*arguments):
    command = [sys.executable, "-m", "octavo", *map(str, arguments), "--device", "cpu", "--threads", "1"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_model_is_a_path_bytes_or_a_proto(digits_model, digits):
    expected = Oracle(onnx.load(digits_model))({"input": digits})["logits"]
    for model in (str(digits_model), digits_model.read_bytes(), onnx.load(digits_model)):
        logits = octavo.build(model, **CPU).run({"input": digits})["logits"]
        np.testing.assert_allclose(logits, expected, atol=1e-3)


def reusing_one_buffer(digits):
    buffer = np.empty_like(digits[:4])
    for piece in np.split(digits, 8):
        buffer[...] = piece
        yield buffer


@pytest.mark.parametrize(
    "form",
    [
        lambda digits: {"input": digits},
        lambda digits: ({"input": piece, "path": "a.png"} for piece in np.split(digits, 4)),
        lambda digits: [[piece, np.arange(8)] for piece in np.split(digits, 4)],
        lambda digits: iter(np.asfortranarray(digits, np.float64)),
        reusing_one_buffer,
    ],
)
def test_any_iterable_calibrates_alike(digits_model, digits, digits_engine, form):
    assert octavo.build(digits_model, calib=form(digits), **QUICK).ranges() == digits_engine.ranges()


def test_ranges_and_rules_are_dicts(digits_model, digits_engine):
    node = next(layer for layer in digits_engine.inspect()["layers"] if layer["kind"] == "conv")["nodes"][0]
    ranges = digits_engine.ranges() | {"input": np.float32(2.54)}
    assert octavo.build(digits_model, ranges=ranges, **CPU).ranges()["input"] == pytest.approx(2.54)
    plan = octavo.build(
        digits_model, ranges=ranges, layer_precision={node: "fp32"}, log=print, **CPU
    ).inspect()
    assert [layer["precision"] for layer in plan["layers"] if node in layer["nodes"]] == ["fp32"]


def test_shapes_and_formats(digits_model, digits_engine):
    shapes = [(batch, 3, 32, 32) for batch in (1, 2, 4)]
    engine = octavo.build(
        digits_model,
        ranges=digits_engine.ranges(),
        shape={"input": shapes},
        io_format={"input": "int8:nhwc"},
        workspace="64M",
        **CPU,
    )
    (given,) = engine.inputs
    assert (given.dtype, given.shape[1:], given.opt[0], given.max[0]) == (np.int8, (32, 32, 3), 2, 4)
    assert given.scale > 0
    assert engine.output_shapes({"input": (3, 32, 32, 3)}) == {"logits": (3, 10)}


def test_a_metric_steers_the_search(digits_model, digits):
    def closeness(samples):
        for sample in samples:
            np.testing.assert_array_equal(sample.inputs["input"][0], digits[sample.index])
        return -max(np.abs(s.outputs["logits"] - s.expected["logits"]).max() for s in samples)

    search = octavo.build(digits_model, calib=digits, metric=closeness, min_metric=-0.05, **QUICK).inspect()[
        "search"
    ]
    assert search["score_before"] < -0.05 <= search["score_after"]
    assert search["moved"]


@pytest.mark.parametrize("culprit", ["calib", "metric", "progress", "log"])
def test_a_callbacks_exception_reaches_the_caller(digits_model, digits, culprit):
    failure = LookupError("mine")

    def fail(*_):
        raise failure

    options = {"calib": digits, culprit: fail, "min_metric": 1 if culprit == "metric" else None}
    if culprit == "calib":
        options["calib"] = (digits if first else fail() for first in (True, False))
    with pytest.raises(LookupError) as caught:
        octavo.build(digits_model, **options, **QUICK)
    assert caught.value is failure
    assert traceback.extract_tb(failure.__traceback__)[-1].name == "fail"


def test_ctrl_c_stops_work_that_makes_no_callback_and_other_threads_run(digits_engine):
    script = """if 1:
        import os, pickle, signal, sys, threading
        engine = pickle.load(sys.stdin.buffer)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        engine.bench(seconds=3600)"""
    result = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(digits_engine), capture_output=True, timeout=20
    )
    assert result.stderr.endswith(b"KeyboardInterrupt\n")


def test_callbacks_run_on_the_callers_thread(digits_model, digits):
    threads = set()

    def note(*_):
        threads.add(threading.get_ident())

    octavo.build(digits_model, calib=digits, log=note, progress=note, device="cpu", threads=2)
    assert threads == {threading.get_ident()}


def test_warnings_name_keywords():
    with pytest.warns(octavo.OctavoWarning, match="symmetric= does nothing without calib=") as caught:
        octavo.build(SUM, symmetric=True, **CPU)
    assert caught[0].filename == __file__


def test_files_bytes_and_pickles_hold_the_same_engine(digits_engine, digits, tmp_path):
    digits_engine.save(tmp_path / "engine")
    assert (tmp_path / "engine").read_bytes() == digits_engine.to_bytes()
    copies = [octavo.load(source, **CPU) for source in (tmp_path / "engine", digits_engine.to_bytes())]
    for copy in [*copies, pickle.loads(pickle.dumps(digits_engine))]:
        np.testing.assert_array_equal(copy.run(digits)["logits"], digits_engine.run(digits)["logits"])


def test_reports_are_the_programs_json(digits_model, digits_engine, digits, tmp_path):
    int8, fp32, data = tmp_path / "int8", tmp_path / "fp32", tmp_path / "data.npy"
    digits_engine.save(int8)
    octavo.build(digits_model, **CPU).save(fp32)
    np.save(data, digits[:4])
    assert digits_engine.inspect() == json.loads(program("inspect", int8, "--json"))
    compared = octavo.compare(digits_model, digits_engine, digits[:4], html=tmp_path / "page.html")
    assert compared == json.loads(program("compare", digits_model, int8, "--data", data, "--json"))
    assert "<html" in (tmp_path / "page.html").read_text()
    printed = json.loads(program("diff", fp32, int8, "--seconds", 0, "--json"))
    assert octavo.diff(fp32, digits_engine, seconds=0)["layers"] == printed["layers"] != []
    assert digits_engine.bench(seconds=0)["median_ms"] > 0


def test_compare_takes_labels_and_a_reference(digits_model, digits_engine, digits):
    logits = digits_engine.run(digits[:4])["logits"]
    result = octavo.compare(
        digits_model, digits_engine, digits[:4], labels=logits.argmax(1), reference=logits
    )
    assert result["top1"]["engine"] == 1
    assert result["outputs"]["logits"]["against_reference_db"] == 200


def test_labels_that_are_no_list_are_named(digits_model, digits_engine, digits):
    with pytest.raises(octavo.InputTypeError, match="labels is of type int"):
        octavo.compare(digits_model, digits_engine, digits, labels=5)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_pictures_are_decoded(digits_engine, tmp_path, suffix):
    Image.new("RGB", (32, 32), (51, 51, 51)).save(tmp_path / f"grey.{suffix}")
    logits = digits_engine.run_data(tmp_path, preprocess=octavo.Preprocessing(mean=[0.1], std=[0.5]))[
        "logits"
    ]
    np.testing.assert_array_equal(logits, digits_engine.run(np.full((1, 3, 32, 32), 0.2, "f"))["logits"])


def test_a_model_is_described_before_a_build():
    info = octavo.describe_model(SUM)
    assert [(tensor.name, tensor.shape) for tensor in info.inputs] == [("a", ("n", 4)), ("b", ("n", 4))]
    (node,) = octavo.describe_model(SUM, shape={"a": (3, 4), "b": (3, 4)}).nodes
    assert node.outputs[0].shape == (3, 4)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"model": None}, TypeError, "the model is of type NoneType"),
        ({"model": b""}, ValueError, "<bytes>"),
        ({"model": "absent.onnx"}, ValueError, "absent.onnx"),
        ({"precision": "int4"}, ValueError, "precision cannot be 'int4'.*fp32, fp16, int8"),
        ({"precision": "int8"}, ValueError, "pass calib="),
        ({"device": "tpu"}, ValueError, "no device 'tpu'"),
        ({"threads": -1}, ValueError, "threads cannot be -1"),
        ({"calib": 5}, TypeError, "calib is of type int"),
        ({"calib": []}, ValueError, "no samples"),
        ({"calib": [{"a": np.ones((1, 4))}]}, ValueError, "batch 0 of calib has no 'b'"),
        (
            {"calib": [(np.ones((1, 4)), np.ones((1, 5)))]},
            ValueError,
            "batch 0 of calib has shape 1x5 for input 'b'",
        ),
        ({"calib": [(np.ones((1, 4)), np.array(["x"]))]}, TypeError, "'b' in batch 0 of calib"),
        ({"ranges": {"a": float("nan")}}, ValueError, r"ranges\['a'\]"),
        ({"shape": {"a": (1.5, 4)}}, TypeError, r"shape\['a'\]"),
        ({"shape": {"c": (1, 4)}}, ValueError, "'c'"),
        ({"layer_precision": {"none*": "fp32"}}, ValueError, "none"),
        ({"io_format": {"a": "int8:hwcn"}}, ValueError, r"layout of io_format\['a'\]"),
        ({"metric": len}, ValueError, "min_metric"),
        ({"force_sparsity": "no"}, TypeError, "force_sparsity is of type str.*True or False"),
        ({"workspace": True}, TypeError, "workspace is of type bool"),
        ({"min_sqnr": True}, TypeError, "min_sqnr is of type bool"),
        ({"shape": {"a": b"1x4"}}, TypeError, r"shape\['a'\] is of type bytes"),
        ({"no_fuse": "\ud800"}, ValueError, "no_fuse cannot be"),
    ],
)
def test_a_bad_option_is_named(options, kind, words):
    with pytest.raises(kind, match="(?s)" + words) as caught:
        octavo.build(**{"model": SUM, **CPU, **options})
    assert isinstance(caught.value, octavo.InputError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_damaged_bytes_are_refused(digits_engine):
    with pytest.raises(octavo.InputError, match="cut short"):
        octavo.load(digits_engine.to_bytes()[:-100])
