"""When the machine fails, nothing is lost and the message says what happened. The GPU is a stand-in."""

import fcntl
import os
import re
import resource
import subprocess

import numpy as np
import pytest

from tests.e2e.container import read_sections, read_table
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_classifier, save_model
from tests.python.fake_libraries import fake_gpu, make_nvrtc

BUILD = ("build", "m.onnx", "-o", "e")
TRTEXEC = "trtexec --duration=0 --warmUp=0 --iterations=2 --device=cpu --threads=1"
OLD = b"the old file"


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", normal(9, 3, 8, 8))
    (tmp_path / "e").write_bytes(OLD)
    return save_classifier(tmp_path / "m.onnx")


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return fake_gpu(tmp_path_factory.mktemp("gpu"))


@pytest.fixture
def machine(libraries, tmp_path):
    return libraries | {"OCTAVO_CACHE_DIR": str(tmp_path / "cache")}


def with_full_disk(octavo, *arguments):
    return subprocess.run(
        octavo.command(*arguments),
        cwd=octavo.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (32, 32)),
    )


@pytest.mark.parametrize(
    "command",
    [
        "build m.onnx -o e",
        "run good --inputs x.npy --outputs e",
        "export good -o e",
        "export good --ranges e",
        "inspect good --dot e",
        "diff good good --seconds 0 --html e",
        f"{TRTEXEC} --onnx=m.onnx --saveEngine=e",
        *(f"{TRTEXEC} --loadEngine=good --export{what}=e" for what in ("Times", "Output", "LayerInfo")),
    ],
)
def test_a_full_disk_leaves_the_old_file(octavo, tmp_path, command):
    flags = ("--device", "cpu", "--threads", 1)
    octavo("build", "m.onnx", "-o", "good", "--calib", "x.npy", "--calibrator", "minmax", *flags)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = with_full_disk(octavo, *command.split(), *(() if command.startswith("trtexec") else flags))
    assert result.returncode == 1
    assert re.search("cannot write the .* 'e': File too large", result.stdout + result.stderr)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_leaves_the_caches_and_does_not_stop_a_build(octavo, tmp_path):
    octavo(*BUILD, "--timing-cache", "t", "--device", "cpu")
    before = (tmp_path / "t").read_bytes()
    result = with_full_disk(octavo, "build", "m.onnx", "-o", "e", "--timing-cache", "t", "--device", "cpu")
    assert "warning: cannot write the timing cache 't'" in result.stderr
    assert (tmp_path / "t").read_bytes() == before


def test_devices_and_pipes_are_written_into(octavo, tmp_path):
    octavo(*TRTEXEC.split(), "--onnx=m.onnx", "--saveEngine=/dev/null", "--exportTimes=/dev/null")
    assert "No space left on device" in octavo("build", "m.onnx", "-o", "/dev/full", status=1).stderr
    octavo(*BUILD)
    command = octavo.command("run", "e", "--inputs", "x.npy", "--outputs", "/dev/stdout")
    (tmp_path / "y.npz").write_bytes(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], octavo.run("e", "x.npy")["y"])


def test_what_a_killed_writer_left_is_removed_but_not_a_living_ones_file(octavo, tmp_path):
    (tmp_path / ".octavo-1-0.part").write_text("half an engine")
    (tmp_path / "e").chmod(0o600)
    with (tmp_path / ".octavo-2-0.part").open("w") as living:
        fcntl.flock(living, fcntl.LOCK_EX)
        octavo(*BUILD)
    assert [path.name for path in tmp_path.glob(".*")] == [".octavo-2-0.part"]
    assert (tmp_path / "e").stat().st_mode & 0o777 == 0o600


def test_builds_that_share_their_caches_lose_no_entry(octavo, tmp_path, machine):
    def start(batch, caches):
        flags = ("--device", "cuda", "--precision", "fp16", "--shape", f"x:{batch}x3x8x8")
        return subprocess.Popen(
            octavo.command(
                "build", "m.onnx", "-o", f"e{batch}", *flags, "--timing-cache", f"{caches}.timings"
            ),
            cwd=tmp_path,
            env=os.environ | machine | {"OCTAVO_CACHE_DIR": caches},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )

    def entries(caches):
        (table,) = read_sections((tmp_path / f"{caches}.timings").read_bytes(), b"OCTAVO-T")
        return set(read_table(table)), {path.name for path in (tmp_path / caches / "kernels").iterdir()}

    batches = (1, 2, 64)
    for build in [start(batch, caches) for batch in batches for caches in ("shared", f"own{batch}")]:
        assert (build.communicate()[1], build.returncode) == (b"", 0)
    timings, kernels = zip(*(entries(f"own{batch}") for batch in batches), strict=True)
    assert len(set.union(*timings)) > max(map(len, timings))
    assert entries("shared") == (set.union(*timings), set.union(*kernels))


def test_trouble_with_a_cache_is_told_and_changes_no_engine(octavo, tmp_path, machine):
    def warnings(**more):
        result = octavo(*BUILD, "--device", "cuda", "--timing-cache", "t", env=machine | more)
        engines.add((tmp_path / "e").read_bytes())
        return result.stderr

    engines = set()
    assert warnings() == ""
    for path in (tmp_path / "t", *(tmp_path / "cache/kernels").iterdir()):
        path.write_bytes(path.read_bytes()[:-1])
    told = warnings()
    assert (told.count("had damaged entries"), told.count("starting it afresh")) == (1, 1)
    assert warnings() == ""
    # Not even root can write in /proc.
    for folder in ("/proc/self", "m.onnx"):
        assert warnings(OCTAVO_CACHE_DIR=folder).count("until OCTAVO_CACHE_DIR names a folder") == 1
    assert len(engines) == 1
    assert "kept only in the engine" in octavo(*BUILD, "--timing-cache", "/proc/self/t").stderr


def test_a_read_only_timing_cache_is_left_as_it_is(octavo, tmp_path):
    octavo(*BUILD, "--timing-cache", "t", "--device", "cpu", "--threads", 1)
    (tmp_path / "t").chmod(0o444)
    before = (tmp_path / "t").stat()
    told = octavo(*BUILD, "--timing-cache", "t", "--device", "cpu", "--threads", 2).stderr
    assert "the timing cache 't' is read-only" in told
    assert os.path.samestat((tmp_path / "t").stat(), before)


def test_too_little_gpu_memory(octavo, tmp_path, machine):
    text = "(float[N, 1024] x) => (float[N, 1024] y) { y = MatMul(x, w) }"
    save_model(tmp_path / "m.onnx", text, {"w": normal(1024, 1024)})
    np.save(tmp_path / "x.npy", normal(4096, 1024))
    build = ("build", "m.onnx", "--precision", "fp16", "--shape", "x:4096x1024", "--device", "cuda", "-o")
    octavo(*build, "good", env=machine)
    run = ("run", "good", "--inputs", "x.npy", "--device", "cuda", "--outputs")
    # The weights take 2 MiB, and the input 16.
    for command, has, needs in [(build, 1, 2), (build, 9, 16), (run, 1, 2), (run, 9, 16)]:
        told = octavo(*command, "e", env=machine | {"FAKE_GPU_MEBIBYTES": str(has)}, status=1).stderr
        assert re.search(rf"another {needs}\.\d+ MiB were needed, and [\d.]+ of its {has} MiB are free", told)
        assert "try: free some" in told
        assert (tmp_path / "e").read_bytes() == OLD


@pytest.mark.parametrize(
    ("setting", "cause", "warns"),
    [
        ({"FAKE_DRIVER_VERSION": "11080"}, "is for CUDA 11.8", True),
        ({"FAKE_DRIVER_STATUS": "803"}, "does not start", True),
        ({"FAKE_DRIVER_STATUS": "100"}, "does not start", False),  # It finds no GPU.
    ],
)
def test_a_driver_that_will_not_do(octavo, machine, setting, cause, warns):
    told = octavo(*BUILD, "--device", "cuda", env=machine | setting, status=2).stderr
    assert cause in told
    assert "--device cpu" in told
    assert (cause in octavo(*BUILD, env=machine | setting).stderr) == warns
    assert octavo.json("inspect", "e", "--device", "cpu")["device"] == "cpu"


def test_an_nvrtc_that_will_not_do(octavo, tmp_path, machine):
    make_nvrtc(tmp_path / "old/libnvrtc.so.11.2", major=11)
    make_nvrtc(tmp_path / "half/libnvrtc.so.13", status=7)
    make_nvrtc(tmp_path / "for older chips/libnvrtc.so.12", major=12, status=5)
    octavo("build", "m.onnx", "-o", "good", "--device", "cuda", env=machine | {"OCTAVO_CACHE_DIR": "other"})
    for setting, causes in [
        ({"OCTAVO_NVRTC": "./nowhere"}, ["was not found", "pip install nvidia-cuda-nvrtc`"]),
        ({"OCTAVO_NVRTC": "./old"}, ["is version 11.8", "needs 12 or later"]),
        ({"OCTAVO_NVRTC": "./m.onnx"}, ["cannot be loaded"]),
        ({"OCTAVO_NVRTC": "./half"}, ["libnvrtc-builtins.so.13.8"]),
        ({"OCTAVO_NVRTC": "./for older chips"}, ["12.8 cannot compile for sm_90"]),
        ({"FAKE_DRIVER_VERSION": "12040"}, ["libnvrtc.so.12", "nvidia-cuda-nvrtc-cu12"]),
    ]:
        told = octavo(*BUILD, "--device", "cuda", env=machine | setting, status=2).stderr
        assert all(cause in told for cause in causes), told
        assert (tmp_path / "e").read_bytes() == OLD
    without = machine | {"OCTAVO_NVRTC": "./nowhere"}
    assert "running on the CPU" in octavo(*BUILD, env=without).stderr
    assert octavo("run", "good", "--inputs", "x.npy", "--outputs", "y.npz", env=without).stderr == ""


def test_bytes_after_an_engines_end(octavo, tmp_path):
    octavo(*BUILD)
    (tmp_path / "e").write_bytes((tmp_path / "e").read_bytes() + b"\n")
    assert "engine 'e' is damaged" in refusal(octavo, "inspect", "e")
