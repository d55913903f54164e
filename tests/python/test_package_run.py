"""Running from Python, on the CPU."""

import gc
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import octavo
from tests.python.foreign import Foreign
from tests.python.tiny_models import HEAD, LOOKUP, SUM

A = np.arange(32, dtype=np.float32).reshape(8, 4)


@pytest.fixture(scope="module")
def adder():
    return octavo.build(SUM, device="cpu", threads=1)


def misaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "b", [A[::-1], np.asfortranarray(A), np.broadcast_to(A[0], A.shape), misaligned(A), A[:0], A[:1, ::-1]]
)
def test_any_strides_work(adder, b):
    a = A[: len(b)]
    np.testing.assert_array_equal(adder.run({"a": a, "b": b})["y"], a + b)
    np.testing.assert_array_equal(adder.run({"a": Foreign(a), "b": Foreign(b)})["y"], a + b)


def test_the_data_may_decide_a_shape():
    engine = octavo.build(HEAD, device="cpu", threads=1)
    assert [output.from_data for output in engine.outputs] == [True, False]
    assert engine.output_shapes({"a": (8, 4), "n": (1,)}) == {"y": (-1, 4), "z": (8, 4)}
    runs = {n: engine.run({"a": Foreign(A + n), "n": np.array([n])}) for n in (3, 0, 8)}
    for n, outputs in runs.items():
        assert list(outputs) == ["y", "z"]
        np.testing.assert_array_equal(outputs["y"], A[:n] + n)
        np.testing.assert_array_equal(outputs["z"], -(A + n))
    with pytest.raises(octavo.InputError, match="the data decides"):
        engine.run({"a": A, "n": np.array([2])}, outputs={"y": A[:2].copy()})


def test_dense_tensors_are_not_copied(adder):
    a, y = np.ones((2, 2**16, 4), np.float32)
    tracemalloc.start()
    outputs = adder.run({"a": a, "b": Foreign(a)}, outputs={"y": y})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4
    assert outputs["y"] is y
    assert (y == 2).all()


def test_outputs_may_have_strides_or_overlap_an_input(adder):
    for y in (np.empty((4, 8), np.float32).T, misaligned(A)):
        adder.run({"a": A, "b": A}, outputs={"y": y})
        np.testing.assert_array_equal(y, 2 * A)
    both = np.concatenate([A, A])
    adder.run({"a": both[:8], "b": A}, outputs={"y": both[1:9]})
    np.testing.assert_array_equal(both[1:9], 2 * A)


def test_eight_threads_give_the_bits_of_one(digits_engine, digits):
    pieces = np.split(digits, 8)
    expected = [digits_engine.run(piece)["logits"] for piece in pieces]
    shared = digits_engine.context()

    def work(piece):
        runners = digits_engine.context(), digits_engine, shared
        return [runner.run(piece)["logits"] for runner in runners * 5]

    with ThreadPoolExecutor(8) as pool:
        for results, wanted in zip(pool.map(work, pieces), expected, strict=True):
            np.testing.assert_array_equal(results, [wanted] * len(results))


def test_a_context_and_its_outputs_outlive_the_engine():
    engine = octavo.build(SUM, device="cpu")
    context, first = engine.context(), engine.run({"a": A, "b": A})["y"]
    del engine
    gc.collect()
    second = context.run({"a": A, "b": -A})["y"]
    del context
    np.testing.assert_array_equal(first, 2 * A)
    np.testing.assert_array_equal(second, 0 * A)


def test_python_exits_cleanly_while_daemon_threads_work(digits_model, digits_engine):
    script = """if 1:
        import itertools, pickle, sys, threading, time, numpy, octavo
        engine, x = pickle.load(sys.stdin.buffer), numpy.ones((1, 3, 32, 32), "f")
        def run():
            while True: engine.run(x)
        def build(): octavo.build(sys.argv[1], calib=itertools.repeat(x), device="cpu", threads=1)
        for work in run, run, build: threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)"""
    command = [sys.executable, "-c", script, digits_model]
    result = subprocess.run(command, input=pickle.dumps(digits_engine), capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")


def test_run_data_cuts_and_joins():
    engine = octavo.build(SUM, shape={"a": "3x4", "b": "3x4"}, device="cpu")
    np.testing.assert_array_equal(engine.run_data([(A, A), (A, -A)])["y"], np.concatenate([2 * A, 0 * A]))


def test_a_tuple_of_all_the_inputs_is_one_batch(adder):
    np.testing.assert_array_equal(adder.run_data((A, A))["y"], 2 * A)


def test_a_list_of_samples_is_not_cut_to_its_first(adder):
    sample = {"a": A, "b": A}
    np.testing.assert_array_equal(adder.run_data([(sample, {"label": 1})])["y"], 2 * A)
    with pytest.raises(octavo.InputError, match="batch 0 of data is a list of several dicts"):
        adder.run_data([[sample, sample]])


def test_it_imports_whatever_the_search_path_holds(tmp_path):
    script = "import os, sys; os.chdir(sys.argv[1]); os.rmdir(sys.argv[1]); sys.path += [None]; import octavo"
    (tmp_path / "gone").mkdir()
    subprocess.run([sys.executable, "-c", script, tmp_path / "gone"], check=True)


def test_a_bad_index_raises_and_the_engine_stays_usable():
    engine = octavo.build(LOOKUP, device="cpu")
    with pytest.raises(octavo.InputError, match="'ids' holds the index 7"):
        engine.run(np.array([0, 7]))
    assert engine.run(np.array([2, 0]))["y"].tolist() == [12, 10]


class Copying:
    def __array__(self, dtype=None, copy=None):
        return A.copy()


ONE_ROW = np.lib.stride_tricks.as_strided(A[0].copy(), A.shape, (0, 4))


@pytest.mark.parametrize(
    ("inputs", "options", "kind", "words"),
    [
        (A, {}, TypeError, "a dict with the keys 'a', 'b'"),
        ({"a": A}, {}, ValueError, "'b' is missing"),
        ({"a": A, "c": A}, {}, ValueError, "no input 'c'.*'a', 'b'"),
        ({"a": A, "b": None}, {}, TypeError, "input 'b' is of type NoneType"),
        ({"a": A, "b": A.astype(float)}, {}, TypeError, "input 'b' is float64.*float32"),
        ({"a": A, "b": A.astype(">f4")}, {}, TypeError, "input 'b' is >f4"),
        ({"a": A, "b": A.T}, {}, ValueError, "input 'b' has shape 4x8.*takes"),
        ({"a": A, "b": A}, {"outputs": {"z": A}}, ValueError, "no output 'z'.*'y'"),
        ({"a": A, "b": A}, {"outputs": {"y": A[:2]}}, ValueError, r"output 'y' has shape \(2, 4\).*\(8, 4\)"),
        ({"a": A, "b": A}, {"outputs": {"y": np.broadcast_to(A, A.shape)}}, ValueError, "'y' is read-only"),
        ({"a": A, "b": A}, {"stream": "main"}, TypeError, "stream is of type str"),
        ({"a": A, "b": A}, {"outputs": {"y": ONE_ROW}}, ValueError, "'y' is broadcast"),
        ({"a": A, "b": A}, {"outputs": {"y": Copying()}}, TypeError, "output 'y' is of type Copying"),
        ({"a": A, "b": A}, {"stream": True}, TypeError, "stream is of type bool"),
        ({"a": A, "b": A}, {"stream": 7}, ValueError, "7 is not the handle"),
    ],
)
def test_a_bad_tensor_is_named(adder, inputs, options, kind, words):
    with pytest.raises(kind, match="(?s)" + words) as caught:
        adder.run(inputs, **options)
    assert isinstance(caught.value, octavo.InputError)
