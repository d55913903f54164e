"""Polygraphy, unchanged, with octavo.tensorrt as its `tensorrt`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import octavo
from scripts.harness.program import has_gpu

pytest.importorskip("polygraphy", reason="scripts/requirements/polygraphy.txt is not installed")

SHAPE = "input:[8,3,32,32]"


def joined(first, variable):
    return os.pathsep.join(filter(None, [str(first), os.environ.get(variable)]))


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def environment(request, tmp_path_factory):
    alias = subprocess.check_output([sys.executable, "-m", "octavo.tensorrt"], text=True).strip()
    environment = {**os.environ, "PYTHONPATH": joined(alias, "PYTHONPATH")}
    if request.param == "cuda":
        if not has_gpu():
            pytest.skip("this machine has no NVIDIA GPU")
        return environment
    folder = tmp_path_factory.mktemp("cudart")
    source = Path(__file__).with_name("host_cudart.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libcudart.so"], check=True)
    return {**environment, "LD_LIBRARY_PATH": joined(folder, "LD_LIBRARY_PATH"), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def polygraphy(environment, tmp_path):
    def run(*arguments):
        command = [
            sys.executable,
            "-c",
            "import sys, polygraphy.tools as tools; sys.exit(tools.main())",
            *arguments,
        ]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_it_agrees_with_onnx_runtime(polygraphy, digits_model):
    log = polygraphy("run", digits_model, "--trt", "--onnxrt", "--atol=1e-4", "--save-engine=model.engine")
    assert "All outputs matched" in log
    log = polygraphy("inspect", "model", "model.engine", "--show", "layers")
    assert "logits [dtype=float32, shape=(1, 10)]" in log
    assert "Conv" in log


def test_it_calibrates_and_then_reads_its_cache(polygraphy, digits_model, digits, tmp_path):
    np.save(tmp_path / "digits.npy", digits)
    loader = "import numpy as np\ndef load_data():\n"
    loader += "    return [{'input': x} for x in np.split(np.load('digits.npy'), 4)]"
    (tmp_path / "loader.py").write_text(loader)
    int8 = [
        "run",
        digits_model,
        "--trt",
        "--int8",
        "--calibration-cache=model.cache",
        "--data-loader-script=loader.py",
    ]
    int8 += [f"--trt-{bound}-shapes={SHAPE}" for bound in ("min", "opt", "max")]
    near = ["--onnxrt", "--check-error-stat=mean", "--atol=0.3", "--rtol=0"]
    log = polygraphy(*int8, *near, "--save-engine=model.engine", "--save-timing-cache=timings")
    assert "Passed: 4/4 iterations" in log
    assert (tmp_path / "model.cache").read_text().startswith("TRT-101600-EntropyCalibration2\n")
    first = octavo.load(tmp_path / "model.engine")
    assert first.inspect()["int8_mac_share"] > 0.99

    (tmp_path / "loader.py").write_text(loader.replace("'input': x", "'input': 0 * x"))
    polygraphy(*int8, "--save-engine=again.engine", "--load-timing-cache=timings")
    again = octavo.load(tmp_path / "again.engine")
    np.testing.assert_array_equal(again.run(digits[:8])["logits"], first.run(digits[:8])["logits"])
