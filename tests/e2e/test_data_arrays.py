"""Arrays as NumPy saves them give the clean file's result, or a message that says what is wrong."""

import io
import os
import zipfile

import numpy as np
import pytest

from scripts.harness.oracle import Oracle
from tests.e2e.refusals import run_refusal
from tests.e2e.small_models import build_copier, normal, save_classifier, save_model

X = normal(7, 2, 3)


def save_zip64(path, x):
    """Every size and offset in its 64-bit form, as in an archive of several gigabytes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        np.savez(path, labels=np.arange(7), x=x)


def save_version_2(file, x):
    np.lib.format.write_array(file, x, version=(2, 0))


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def save_zipped_folder(file, x, method=zipfile.ZIP_DEFLATED):
    """As macOS packs a folder."""
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.mkdir("data")
        archive.writestr("data/.DS_Store", "")
        archive.writestr("data/x.npy", npy_bytes(x))
        archive.writestr("__MACOSX/data/._x.npy", "attributes")
        archive.comment = b"a comment"


def save_appended(file, x):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", npy_bytes(-x))
        with pytest.warns(UserWarning, match="Duplicate"):
            archive.writestr("x.npy", npy_bytes(x))


SAVERS = {
    "zipped folder": save_zipped_folder,
    "appended": save_appended,
    "npy": np.save,
    "npy 2.0": save_version_2,
    "npz": lambda file, x: np.savez(file, x=x),
    "unnamed": np.savez,
    "with labels": lambda file, x: np.savez(file, names=np.array(["cat"]), x=x),
    "compressed": lambda file, x: np.savez_compressed(file, x=x),
    "zip64": save_zip64,
    "fortran": lambda file, x: np.savez_compressed(file, x=np.asfortranarray(x)),
    "big-endian": lambda file, x: np.save(file, x.astype(">f4")),
    "float64": lambda file, x: np.save(file, x.astype(np.float64)),
}


@pytest.mark.parametrize("form", SAVERS)
def test_every_way_of_saving(octavo, tmp_path, form):
    with (tmp_path / "my данные").open("wb") as file:
        SAVERS[form](file, X)
    y = octavo.run(build_copier(octavo, "N, 2, 3"), "my данные")["y"]
    np.testing.assert_array_equal(y, X, strict=True)


def test_a_folder_is_read_in_order_of_name_and_may_lack_batch_axes(octavo, tmp_path):
    (tmp_path / "data/b").mkdir(parents=True)
    np.save(tmp_path / "data/c.npy", X[6])
    np.savez(tmp_path / "data/b/1.npz", x=X[2:6])
    np.save(tmp_path / "data/a.npy", X[:2])
    (tmp_path / "data/notes.txt").write_text("not data")
    np.testing.assert_array_equal(octavo.run(build_copier(octavo, "3, 2, 3"), "data")["y"], X)


@pytest.mark.parametrize("shape", ["1x2x3", "4x2x3", "16x2x3", "1x2x3,2x2x3,3x2x3", "4x2x3,4x2x3,5x2x3"])
def test_any_number_of_samples_runs_in_pieces(octavo, shape):
    engine = build_copier(octavo, "N, 2, 3", "--shape", f"x:{shape}")
    np.testing.assert_array_equal(octavo.run(engine, {"x": X})["y"], X)


def test_data_larger_than_the_readers_batches(octavo):
    x = np.arange(5 << 20, dtype=np.float32).reshape(20, -1)
    np.testing.assert_array_equal(octavo.run(build_copier(octavo, f"3, {1 << 18}"), {"x": x})["y"], x)


def test_integers_are_converted_only_if_they_fit(octavo, tmp_path):
    ids = np.array([[1, -2]], np.int32)
    y = octavo.run(build_copier(octavo, "N, 2", element="int64"), {"x": ids})["y"]
    np.testing.assert_array_equal(y, ids.astype(np.int64), strict=True)
    np.save(tmp_path / "large.npy", np.array([[1, 1 << 40]]))
    assert "does not fit" in run_refusal(octavo, build_copier(octavo, "N, 2", element="int32"), "large.npy")


def test_an_input_without_samples_goes_whole_to_every_piece(octavo, tmp_path):
    save_model(
        tmp_path / "m.onnx", "(float[N, 2, 3] x, float[3] gain) => (float[N, 2, 3] y) { y = Mul(x, gain) }"
    )
    octavo("build", "m.onnx", "-o", "e", "--shape", "x:1x2x3,2x2x3,2x2x3")
    gain = normal(3, seed=1)
    np.testing.assert_array_equal(octavo.run("e", {"x": X, "gain": gain})["y"], X * gain)


def test_a_sequence_along_axis_0_does_not_continue_in_the_next_file(octavo, tmp_path):
    text = "(float[T, 1, 4] x) => (float[T, 1, 1, 4] y) { y = GRU <hidden_size = 4> (x, w, r) }"
    oracle = Oracle(
        save_model(tmp_path / "m.onnx", text, {"w": normal(1, 12, 4), "r": normal(1, 12, 4, seed=1)})
    )
    sequences = [normal(5, 1, 4), normal(7, 1, 4, seed=1)]
    (tmp_path / "data").mkdir()
    for number, sequence in enumerate(sequences):
        np.save(tmp_path / f"data/{number}.npy", sequence)
    octavo("build", "m.onnx", "-o", "e")
    expected = np.concatenate([oracle({"x": sequence})["y"] for sequence in sequences])
    np.testing.assert_allclose(octavo.run("e", "data")["y"], expected, atol=1e-4)


def test_an_output_that_mixes_samples_is_never_joined_from_pieces(octavo, tmp_path):
    save_model(
        tmp_path / "m.onnx",
        "(float[N, 2, 3] x) => (float[2, 3] y) { y = ReduceMax <axes = [0], keepdims = 0> (x) }",
    )
    np.save(tmp_path / "x.npy", X)
    octavo("build", "m.onnx", "-o", "free")
    np.testing.assert_array_equal(octavo.run("free", "x.npy")["y"], X.max(axis=0))
    octavo("build", "m.onnx", "-o", "bounded", "--shape", "x:1x2x3,2x2x3,4x2x3")
    assert "output 'y' cannot be joined" in run_refusal(octavo, "bounded", "x.npy")


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"image": X}, "no array for input 'x'; it holds 'image'"),
        ({"x": X[:, :1]}, "shape 7x1x3 for input 'x', which takes [N, 2, 3]"),
        ({"x": np.stack([X, X])}, "numpy.concatenate"),
        ({"x": X.astype(np.uint8)}, "uint8 for input 'x', which takes float32"),
        ({"x": X.astype(np.complex64)}, "element type '<c8'"),
        ({"x": np.array([X[0], X[0, 0]], dtype=object)}, "Python objects"),
        ({}, "bad.npz"),
    ],
)
def test_wrong_arrays_are_refused(octavo, tmp_path, arrays, expected):
    np.savez(tmp_path / "bad.npz", **arrays)
    assert expected in run_refusal(octavo, build_copier(octavo, "N, 2, 3"), "bad.npz")


def test_inputs_must_agree_on_the_number_of_samples(octavo, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[N, 3] a, float[N, 3] b) => (float[N, 3] y) { y = Add(a, b) }")
    octavo("build", "m.onnx", "-o", "e")
    np.savez(tmp_path / "ab.npz", a=normal(4, 3), b=normal(5, 3))
    assert "4 samples for input 'a' but 5 for 'b'" in run_refusal(octavo, "e", "ab.npz")
    np.save(tmp_path / "a.npy", normal(4, 3))
    assert "keys are 'a', 'b'" in run_refusal(octavo, "e", "a.npy")


def test_missing_and_damaged_files_are_named(octavo, tmp_path):
    engine = build_copier(octavo, "N, 2, 3")
    np.savez(tmp_path / "good.npz", x=X)
    good = (tmp_path / "good.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(good[:-30])
    (tmp_path / "changed.npz").write_bytes(good.replace(X[3].tobytes(), X[4].tobytes()))
    (tmp_path / "text.npy").write_text("1, 2, 3")
    (tmp_path / "empty").mkdir()
    for name in ("missing.npz", "cut.npz", "changed.npz", "text.npy", "empty"):
        assert f"'{name}'" in run_refusal(octavo, engine, name)


def test_what_only_looks_like_numpys_files_is_told_apart(octavo, tmp_path):
    engine = build_copier(octavo, "N, 2, 3")
    (tmp_path / "two").write_bytes(npy_bytes(X) * 2)
    save_zipped_folder(tmp_path / "bzip2", X, zipfile.ZIP_BZIP2)
    with zipfile.ZipFile(tmp_path / "torch", "w") as archive:
        archive.writestr("tensor/data.pkl", "")
    np.savez(tmp_path / "many.npz", *range(100))
    os.mkfifo(tmp_path / "fifo")
    causes = {"two": "several are saved", "bzip2": "another method", "torch": "torch.save"}
    for name, cause in (causes | {"many.npz": "'arr_15', and 84 more", "fifo": "is a pipe"}).items():
        assert cause in run_refusal(octavo, engine, name)


def test_a_corrupt_calibration_value_is_named(octavo, tmp_path):
    save_classifier(tmp_path / "m.onnx")
    x = normal(20, 3, 8, 8)
    for value, named in [(-9, False), (-100, True), (1e30, True)]:
        x[13, 1, 2, 3] = value
        np.save(tmp_path / "x.npy", x)
        told = octavo("build", "m.onnx", "-o", "e", "--calib", "x.npy").stderr
        assert (f"'x' reaches {abs(value):g} in sample 13 of 'x.npy'" in told) == named
