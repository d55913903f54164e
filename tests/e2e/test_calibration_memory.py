"""Ten times the calibration data needs no more memory."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.e2e.small_models import normal, save_model

SIDE = 112
FEW = 50


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    picture = np.random.default_rng(0).integers(0, 256, (1, SIDE, 3), np.uint8).repeat(SIDE, 0)
    Image.fromarray(picture).save(folder / "one.png")
    for count in FEW, 10 * FEW:
        samples = np.broadcast_to(picture.transpose(2, 0, 1) / np.float32(255), (count, 3, SIDE, SIDE))
        np.save(folder / f"{count}.npy", samples)
        np.savez_compressed(folder / f"{count}.npz", x=samples)
        (folder / f"{count}").mkdir()
        for index in range(count):
            (folder / f"{count}/{index}.png").hardlink_to(folder / "one.png")
    yield folder
    for path in folder.glob("*.npy"):
        path.unlink()


def peak_megabytes(octavo, *arguments):
    """A process starts with its parent's peak, so a small one stands between this one and the program."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", measure, *octavo.command(*arguments)]
    result = subprocess.run(command, cwd=octavo.folder, capture_output=True, text=True, check=True)
    return int(result.stdout.split()[-1]) / 1024


@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        ("", "--preprocess unit"),
        (".npz", "--calibrator minmax"),
        (".npy", "--calibrator entropy"),
        (".npy", "--calibrator percentile:99.9"),
        (".npy", "--calibrator mse"),
        (".npy", "--min-sqnr 20"),
    ],
)
def test_memory_does_not_grow_with_the_data(octavo, data, suffix, flags):
    save_model(
        octavo.folder / "model.onnx",
        f"""(float[N, 3, {SIDE}, {SIDE}] x) => (float[N, 8, 14, 14] y) {{
            a = Conv <strides = [8, 8]> (x, first) b = Relu(a) y = Conv(b, second)
        }}""",
        {"first": normal(8, 3, 3, 3), "second": normal(8, 8, 1, 1)},
    )
    build = ("build", "model.onnx", "-o", "model.engine", "--device", "cpu", "--threads", 1, *flags.split())
    few, many = (peak_megabytes(octavo, *build, "--calib", data / f"{n}{suffix}") for n in (FEW, 10 * FEW))
    # It gains 68 MB of samples. A search keeps up to 32 of each kind, which are 10 MB.
    assert many < few + (12 if "--min-sqnr" in flags else 2)
