"""The order in which runs reach the CUDA driver, with a driver that only prints it."""

import os
import re
import subprocess
import sys

import pytest

import octavo
from scripts.harness.program import ROOT
from tests.python.fake_libraries import make_driver
from tests.python.tiny_models import SUM

STREAMS = {"0": "", "1": "default", "2": "thread", "9": "own", "100000": "current", "200000": "named"}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """By the headings of fake_gpu_runs.py."""
    folder = tmp_path_factory.mktemp("driver")
    make_driver(folder)
    # Compiled here, since NVRTC expects more of a driver than this one has.
    try:
        octavo.build(SUM, device="cuda:sm_90", log=lambda *_: None).save(folder / "engine")
    except octavo.InputError as error:
        if "NVRTC" not in error.cause:
            raise
        pytest.skip(error.cause)
    result = subprocess.run(
        [sys.executable, "-m", "tests.python.fake_gpu_runs", folder / "engine"],
        cwd=ROOT,
        env=os.environ | {"LD_LIBRARY_PATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    named = re.sub(r" (\d+)", lambda match: f" {STREAMS[match[1]]}".rstrip(), result.stdout)
    return {lines[0]: lines[1:] for lines in map(str.splitlines, named.split("# ")[1:])}


def test_a_run_is_one_launch_on_the_current_stream_even_if_addresses_alternate(calls):
    assert calls["again"] == ["await current", "launch current", "record current"]


def test_a_named_stream_follows_the_current_one_and_is_followed_by_it(calls):
    before, after = ["record current", "await named"], ["record named", "await current"]
    assert calls["named"] == [*before, "await named", "launch named", "record named", *after]


def test_waiting_does_not_touch_the_callers_stream(calls):
    assert calls["wait"] == ["await own", "finish own"]


def test_host_arrays_are_copied_around_the_launch(calls):
    steps = [call for call in calls["host"] if call.startswith(("copy", "launch"))]
    assert steps == ["copy thread", "copy thread", "launch thread", "copy thread"]
    assert calls["host"][-1] == "finish thread"


def test_an_unknown_librarys_result_is_finished(calls):
    assert "finish own" in calls["foreign"][calls["foreign"].index("launch default") :]
