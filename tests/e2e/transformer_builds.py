"""Builds the stored exports of transformers into the engine `e`."""

import onnx

from scripts.harness import exports
from scripts.harness.exports import Sizes, make_inputs
from scripts.harness.program import save_arrays


def build_export(octavo, name, device, *flags):
    model = exports.load(name)
    onnx.save(model, octavo.folder / "model.onnx")
    octavo("build", "model.onnx", "-o", "e", "--device", device, *flags)
    return model


def save_calibration(octavo, name):
    (octavo.folder / "calib").mkdir()
    model = exports.load(name)
    for seed, tokens in enumerate([4, 11, 23], start=1):
        save_arrays(
            octavo.folder / f"calib/{tokens}.npz", make_inputs(model, Sizes(4, tokens, past=seed), seed)
        )
    return "--calib", "calib"
