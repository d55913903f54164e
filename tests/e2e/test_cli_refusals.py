"""Bad input exits with status 2, names the cause and the remedy, and loses nothing."""

import os
import subprocess

import numpy as np
import pytest

from scripts.harness.program import has_gpu
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_classifier, save_model

BUILD = ("build", "m.onnx", "-o", "e")


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", normal(9, 3, 8, 8))
    return save_classifier(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--precision int8", "--calib"),
        ("--precision int4", "'int4'"),
        ("--float int8", "--float"),
        ("--calib x.npy --calibrator best", "'best'"),
        ("--calib x.npy --calibrator percentile:101", "101"),
        ("--calib missing.npz", "'missing.npz'"),
        ("--calib x.npy --preprocess imagenet", "only for pictures"),
        ("--ranges missing.json", "'missing.json'"),
        ("--shape x:1x3x8", "[N, 3, 8, 8]"),
        ("--shape x:1x3x8x8,2x3x8x8", "MIN,OPT,MAX"),
        ("--shape x:4x3x8x8,2x3x8x8,8x3x8x8", "4, 2 and 8"),
        ("--shape x:-1x3x8x8", "--shape"),
        ("--shape x:1x4x8x8", "stem_node"),
        ("--shape image:1x3x8x8", "name one of 'x'"),
        ("--shape x:1x3x8x8 --shape x:2x3x8x8", "twice"),
        ("--layer-precision Body:fp32", "'body_node'"),
        ("--layer-precision body", "GLOB:PRECISION"),
        ("--layer-precision body:int8", "body_node"),
        ("--output-precision nothing*:fp32", "'nothing*' matches no node"),
        ("--output-precision body:int8", "fp32 or fp16"),
        ("--no-fuse nothing", "'nothing' matches no node"),
        ("--io-format x:int4", "NAME:TYPE"),
        ("--io-format z:fp16", "'z'"),
        ("--io-format x:int8", "'x'"),
        ("--workspace lots", "'lots'"),
        ("--workspace 5X", "'5X'"),
        ("--timing-cache x.npy", "not an Octavo timing cache"),
        ("--device tpu", "'tpu'"),
        ("--threads -1", "--threads"),
        ("--fast", "--fast"),
    ],
)
def test_bad_build_flags(octavo, tmp_path, flags, expected):
    assert expected in refusal(octavo, *BUILD, *flags.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "x.npy"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "a command is needed"),
        ("biuld", "biuld"),
        ("build m.onnx", "--output"),
        ("build missing.onnx -o f", "'missing.onnx'"),
        ("build x.npy -o f", "x.npy"),
        ("build m.onnx -o missing/f", "'missing/f'"),
        ("build m.onnx -o ./m.onnx", "would replace"),
        ("inspect missing", "'missing'"),
        ("inspect m.onnx", "not an Octavo engine"),
        ("run e --inputs x.npy --outputs .", "a folder"),
        ("bench e --shape x:2x3x9x9", "'x'"),
        ("bench e --shape z:1", "'z'"),
        ("bench e --seconds -1", "--seconds"),
        ("export e", "-o MODEL.onnx"),
        ("export e --ranges r.json", "no ranges"),
    ],
)
def test_bad_commands(octavo, arguments, expected):
    octavo(*BUILD)
    assert expected in refusal(octavo, *arguments.split())


def test_a_cut_model(octavo, tmp_path):
    whole = (tmp_path / "m.onnx").read_bytes()
    for size in (0, 1, 100, len(whole) // 2, len(whole) - 1):
        (tmp_path / "m.onnx").write_bytes(whole[:size])
        assert "m.onnx" in refusal(octavo, *BUILD)


def test_all_unsupported_operators_are_listed_at_once(octavo, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { a = acme.Twist(x) y = acme.Shout(a) }")
    message = refusal(octavo, *BUILD)
    assert "Twist" in message
    assert "Shout" in message


def test_a_cut_or_changed_engine(octavo, tmp_path):
    octavo(*BUILD)
    whole = (tmp_path / "e").read_bytes()
    for at in (0, 9, 20, len(whole) // 2, len(whole) - 1):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            (tmp_path / "e").write_bytes(damaged)
            assert "engine 'e'" in refusal(octavo, "inspect", "e")


def test_bad_calibration_data_leaves_the_old_engine(octavo, tmp_path):
    (tmp_path / "e").write_text("the old engine")
    x = normal(9, 3, 8, 8)
    x[6, 1, 2, 3] = np.nan
    for array, expected in [
        (x, "NaN in sample 6 of 'bad.npy'"),
        (x[:0], "no samples"),
        (x.transpose(0, 2, 3, 1), "transpose(0, 3, 1, 2)"),
        (np.ones(x.shape, np.uint8), "takes float32"),
    ]:
        np.save(tmp_path / "bad.npy", array)
        assert expected in refusal(octavo, *BUILD, "--calib", "bad.npy")
    assert (tmp_path / "e").read_text() == "the old engine"


def test_weights_that_do_not_fit_their_groups(octavo, tmp_path):
    text = "(float[1, 6, 8, 8] x) => (float[1, 4, 8, 8] y) { y = Conv <group = 4> (x, w) }"
    save_model(tmp_path / "m.onnx", text, {"w": normal(4, 2, 1, 1)})
    assert "'y_node'" in refusal(octavo, *BUILD)


def test_useless_ranges_are_reported_and_fail_only_a_constraint(octavo, tmp_path):
    (tmp_path / "r.json").write_text('{"x": 4, "stem_relu": 0, "body_rel": 3, "flat": Infinity}')
    result = octavo(*BUILD, "--ranges", "r.json")
    assert "'body_rel' (nearest: 'body_relu'" in result.stderr
    assert "'stem_relu' is zero" in result.stdout
    assert "'flat' is infinite" in result.stdout
    assert "'body_node'" in refusal(octavo, *BUILD, "--ranges", "r.json", "--layer-precision", "body:int8")


def test_an_infinite_sample_is_named_and_sets_no_range(octavo, tmp_path):
    x = normal(9, 3, 8, 8)
    x[3:5, 0, 0, 0] = np.inf
    np.save(tmp_path / "x.npy", x)
    result = octavo(*BUILD, "--calib", "x.npy")
    assert result.stderr.count("infinity in sample") == 1
    assert "sample 3 of 'x.npy'" in result.stderr
    assert "'x' is infinite" in result.stdout


@pytest.mark.skipif(has_gpu(), reason="this machine has an NVIDIA GPU")
def test_cuda_without_a_driver(octavo):
    assert "--device cpu" in refusal(octavo, *BUILD, "--device", "cuda")
    octavo(*BUILD, "--device", "cuda:sm_90")
    assert "cpu" in refusal(octavo, "bench", "e", "--device", "cuda:sm_90")


def test_a_killed_build_leaves_the_old_engine(octavo, tmp_path):
    (tmp_path / "e").write_text("the old engine")
    os.mkfifo(tmp_path / "ranges.json")
    build = subprocess.Popen(octavo.command(*BUILD, "--ranges", "ranges.json"), cwd=tmp_path)
    with (tmp_path / "ranges.json").open("w"):  # Returns once the build is waiting for its ranges.
        build.kill()
        build.wait()
    assert (tmp_path / "e").read_text() == "the old engine"
    assert not list(tmp_path.glob(".*"))


def test_a_closed_pipe_is_an_error_and_not_a_signal(octavo, tmp_path):
    octavo(*BUILD)
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(octavo.command("inspect", "e"), cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    assert result.returncode == 1
