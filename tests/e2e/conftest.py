"""Fixtures for tests that drive the built program, which is build/bin/octavo or $OCTAVO_PROGRAM."""

import pytest

from scripts.harness.program import Octavo, default_program, has_gpu


@pytest.fixture(scope="session")
def program():
    path = default_program()
    if not path.is_file():
        pytest.fail(f"{path} is missing: run scripts/build.sh, or set OCTAVO_PROGRAM", pytrace=False)
    return path


@pytest.fixture
def octavo(program, tmp_path):
    """The program, run in the test's own `tmp_path`."""
    return Octavo(program, tmp_path, timeout_s=300)


@pytest.fixture
def gpu():
    if not has_gpu():
        pytest.skip("this machine has no NVIDIA GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"
