"""The wheel and the CMake package, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scripts.harness.program import ROOT
from tests.e2e.small_models import save_chooser, save_classifier

FROZEN = Path(__file__).parent / "frozen"

# What every Linux with Python has.
SYSTEM_LIBRARIES = ("linux-vdso", "ld-linux", "libc.", "libm.", "libgcc_s.", "libstdc++.")


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "OCTAVO"))}
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=clean, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def foreign_libraries(binary, home):
    lines = run("ldd", binary, cwd=home).splitlines()
    return [
        line for line in lines if str(home) not in line and not any(name in line for name in SYSTEM_LIBRARIES)
    ]


@pytest.fixture
def work(tmp_path, digits_model, digits):
    shutil.copy(digits_model, tmp_path / "model.onnx")
    np.save(tmp_path / "samples.npy", digits)
    return tmp_path


def test_the_wheel_runs_the_readme_in_a_new_environment(work, digits, digits_engine):
    wheel = next((ROOT / "build/wheel").glob("octavo-*.whl"), None)
    if wheel is None:
        pytest.skip("scripts/wheel.sh has not run")
    assert wheel.stat().st_size < 15e6
    python = work / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=work)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-compile",
        wheel,
        cwd=work,
    )
    (site,) = work.glob("venv/lib/*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):  # Its one dependency, without a download.
        (site / folder.name).symlink_to(folder)
    for binary in (*site.glob("octavo/_core*.so"), site / "octavo/bin/octavo"):
        assert foreign_libraries(binary, work) == []

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    after = "import sys; assert 'torch' not in sys.modules; np.save('logits.npy', outputs['logits'])"
    run(python, "-c", example + after, cwd=work)
    logits = np.load(work / "logits.npy")
    np.testing.assert_allclose(logits, digits_engine.run(digits[: len(logits)])["logits"], atol=1)
    assert "int8" in run(work / "venv/bin/octavo", "inspect", "model.engine", cwd=work)


@pytest.fixture
def prefix(work):
    """Where Octavo is installed."""
    if not (ROOT / "build/liboctavo.so").exists():
        pytest.skip("scripts/build.sh has not run")
    run("cmake", "--install", ROOT / "build", "--prefix", work / "first", cwd=work)
    return (work / "first").rename(work / "moved")


def test_a_program_builds_against_the_cmake_package(work, prefix, digits, digits_engine):
    shutil.copytree(ROOT / "examples/cpp", work / "source")
    run("cmake", "-S", "source", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=work)
    run("cmake", "--build", "out", cwd=work)
    assert foreign_libraries(work / "out/classify", work) == []
    printed = run(work / "out/classify", "model.onnx", "samples.npy", "model.engine", "samples.npy", cwd=work)
    assert np.mean(np.array(printed.split(), int) == digits_engine.run(digits)["logits"].argmax(1)) > 0.9
    assert "int8" in run(prefix / "bin/octavo", "inspect", "model.engine", cwd=work)


@pytest.mark.parametrize("source", sorted(FROZEN.glob("*.cpp")), ids=lambda path: path.name)
def test_an_earlier_releases_program_still_compiles_and_passes(work, prefix, source):
    (work / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(Frozen LANGUAGES CXX)
        find_package(Octavo REQUIRED)
        add_executable(frozen "{source}")
        target_link_libraries(frozen PRIVATE Octavo::octavo)
    """)
    run("cmake", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=work)
    run("cmake", "--build", "out", cwd=work)
    save_classifier(work / "m.onnx")
    save_chooser(work / "chooser.onnx")
    assert run(work / "out/frozen", cwd=work) == "passed\n"


@pytest.mark.parametrize("script", sorted(FROZEN.glob("*.py")), ids=lambda path: path.name)
def test_an_earlier_releases_script_still_passes(tmp_path, script):
    save_classifier(tmp_path / "m.onnx")
    save_chooser(tmp_path / "chooser.onnx")
    assert run(sys.executable, script, cwd=tmp_path) == "passed\n"
