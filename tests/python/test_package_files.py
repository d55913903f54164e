"""Files and arrays as users have them, through Python. tests/e2e has every form that the readers take."""

import json

import numpy as np
import pytest

import octavo
from tests.python.tiny_models import SUM

X = np.arange(8, dtype=np.float32).reshape(2, 4)


def test_paths_and_encodings(tmp_path, digits_model, digits, digits_engine):
    folder = tmp_path / "мои 文件 \udcff"
    folder.mkdir()
    (folder / "ranges").write_text(json.dumps(digits_engine.ranges(), indent=1), "utf-16", newline="\r\n")
    np.savez_compressed(folder / "data.npz", np.asfortranarray(digits.astype(">f8")))
    octavo.build(digits_model, ranges=folder / "ranges", device="cpu", threads=1).save(folder / "engine")
    logits = octavo.load(folder / "engine", "cpu", threads=1).run_data(folder / "data.npz")["logits"]
    clean = octavo.build(digits_model, ranges=digits_engine.ranges(), device="cpu", threads=1)
    np.testing.assert_array_equal(logits, clean.run(digits)["logits"])


def test_names_that_are_not_utf8_are_as_in_pythons_file_names():
    model = SUM.SerializeToString().replace(b"\x01a", b"\x01\xe9").replace(b"\x01y", b"\x01\xff")
    engine = octavo.build(model, shape={"\udce9": (2, 4), "b": (2, 4)}, device="cpu")
    assert [tensor.name for tensor in engine.inputs] == ["\udce9", "b"]
    for run in (engine.run, engine.run_data):
        np.testing.assert_array_equal(run({"\udce9": X, "b": X})["\udcff"], 2 * X)
    assert len(engine.inspect()["inputs"]) == 2


def test_a_mask_is_never_ignored():
    engine = octavo.build(SUM, device="cpu")
    for run in (engine.run, engine.run_data):
        with pytest.raises(octavo.InputError, match="masked values"):
            run({"a": np.ma.masked_greater(X, 6), "b": X})
        np.testing.assert_array_equal(run({"a": np.ma.masked_greater(X, 9), "b": X})["y"], 2 * X)
