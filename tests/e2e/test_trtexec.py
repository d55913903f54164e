"""The log and the files of `octavo trtexec`."""

import math
import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle
from tests.e2e.small_models import normal, save_classifier, save_model
from tests.e2e.trtexec_logs import (
    QUICK,
    block,
    check_log,
    lines_after,
    read,
    statistics,
    trtexec,
)

TYPICAL = """--onnx=m.onnx --saveEngine=m.engine --best --verbose --workspace=1024 --sparsity=enable
    --dumpProfile --dumpLayerInfo --separateProfileRun --profilingVerbosity=detailed
    --exportLayerInfo=layers.json --exportProfile=profile.json --useCudaGraph --noDataTransfers"""
KNOWN_FORMAT = r"Row major (linear FP32|linear FP16 format|Int8 format)|Channel major (FP32|FP16|Int8) format"
X = normal(4, 3, 8, 8)


@pytest.fixture(autouse=True)
def model(tmp_path):
    return save_classifier(tmp_path / "m.onnx")


def check_plan(plan, profile):
    assert plan["Bindings"] == ["x", "y"]
    assert [(port["Name"], port["IOMode"]) for port in plan["I/O Tensors"]] == [
        ("x", "Input"),
        ("y", "Output"),
    ]
    written = {"x"}
    for layer in plan["Layers"]:
        assert layer["Inputs"][0]["Name"] in written
        written |= {tensor["Name"] for tensor in layer["Outputs"]}
        for tensor in layer["Inputs"] + layer["Outputs"]:
            assert re.fullmatch(KNOWN_FORMAT, tensor["Format/Datatype"])
            assert min(tensor["Dimensions"]) > 0
    assert "y" in written
    count, *records = profile
    assert [record["name"] for record in records] == [layer["Name"] for layer in plan["Layers"]]
    assert sum(record["percentage"] for record in records) == pytest.approx(100)
    for record in records:
        assert list(record) == ["name", "timeMs", "averageMs", "medianMs", "percentage"]
        assert record["timeMs"] == pytest.approx(record["averageMs"] * count["count"])


@pytest.mark.parametrize("quantized", [False, True])
def test_a_typical_command_passes(octavo, device, quantized):
    if quantized:
        np.save(octavo.folder / "x.npy", X)
        octavo("build", "m.onnx", "-o", "q.engine", "--calib", "x.npy", "--device", "cpu")
        octavo("export", "q.engine", "-o", "m.onnx")
    result = trtexec(octavo, *TYPICAL.split(), device=device)
    assert ("timing only" in result.stderr) != quantized
    assert block(result.stdout, "Build Options")["Precision"] == "FP32+FP16+INT8"
    assert block(result.stdout, "Device Information")["Selected Device"].startswith(device)
    assert "[V] [TRT] (Sparsity) Found 0 layer(s) eligible" in result.stdout
    assert re.search(r"Engine built in \S+ sec\.\n.*Created engine with size: \S+ MiB", result.stdout)
    assert statistics(block(result.stdout, "Performance summary")["H2D Latency"])["max"] == 0
    assert octavo.json("inspect", "m.engine", "--device", device)["int8_mac_share"] == 1

    plan = read(octavo, "layers.json")
    check_plan(plan, read(octavo, "profile.json"))
    names = [layer["Name"] for layer in plan["Layers"]]
    assert [line.split(", LayerType")[0] for line in lines_after(result.stdout, "Layers:")] == [
        f"Name: {name}" for name in names
    ]
    head, *rows = lines_after(result.stdout, "=== Profile (10 iterations ) ===")
    assert head == "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer"
    assert [row[50:] for row in rows] == [*names, "Total"]
    assert rows[-1][37:47] == "     100.0"


def test_a_convolution_has_its_parameters_at_the_shapes_that_run(octavo):
    trtexec(
        octavo,
        "--onnx=m.onnx",
        "--minShapes=x:1x3x8x8",
        "--maxShapes=x:9x3x8x8",
        "--saveEngine=e",
        "--exportLayerInfo=n",
    )
    assert "body_node + body_relu_node" in read(octavo, "n")["Layers"]
    trtexec(octavo, "--loadEngine=e", "--shapes=x:6x3x8x8", "--exportLayerInfo=d", "--skipInference")
    body = next(layer for layer in read(octavo, "d")["Layers"] if layer["Name"].startswith("body_node"))
    expected = {"ParameterType": "Convolution", "Kernel": [3, 3], "Stride": [1, 1], "PrePadding": [1, 1]}
    expected |= {"OutMaps": 16, "Groups": 1, "Weights": {"Type": "Float", "Count": 16 * 16 * 9}}
    assert {key: body[key] for key in expected} == expected
    assert body["Outputs"][0]["Dimensions"] == [6, 16, 8, 8]
    assert body["Metadata"].split("\x1e") == ["[ONNX Layer: body_node]", "[ONNX Layer: body_relu_node]"]


def test_names_link_the_layers_through_views_and_copies(octavo, device):
    text = """(float[1, 16, 32] x) => (float[1, 32, 16] y) {
        q = MatMul(x, q_w)
        k = MatMul(x, k_w)
        v = MatMul(x, v_w)
        turned = Transpose <perm = [0, 2, 1]> (k)
        scores = MatMul(q, turned)
        shares = Softmax(scores)
        mixed = MatMul(shares, v)
        y = Transpose <perm = [0, 2, 1]> (mixed)
    }"""
    save_model(
        octavo.folder / "m.onnx", text, {f"{part}_w": normal(32, 32, seed=ord(part)) for part in "qkv"}
    )
    flags = ("--fp16", "--profilingVerbosity=detailed", "--exportLayerInfo=l.json", "--skipInference")
    trtexec(octavo, "--onnx=m.onnx", *flags, device=device)
    written = ["x"]
    for layer in read(octavo, "l.json")["Layers"]:
        assert {tensor["Name"] for tensor in layer["Inputs"]} <= set(written)
        written += [tensor["Name"] for tensor in layer["Outputs"]]
    assert "y" in written
    assert len(set(written)) == len(written)


@pytest.mark.parametrize("streams", [1, 2])
def test_the_summary_follows_from_the_exported_times(octavo, device, streams):
    flags = ("--iterations=25", "--avgRuns=4", "--percentile=0,50,90,100", f"--streams={streams}")
    log = trtexec(octavo, "--onnx=m.onnx", *flags, "--exportTimes=t.json", device=device).stdout
    runs = read(octavo, "t.json")
    count = len(runs)
    assert count == 25 * streams
    assert f"Timing trace has {count} queries over " in log
    assert "Warmup completed 0 queries over 0 ms" in log
    averages = re.findall(r"Average on 4 runs - GPU latency: (\S+) ms - Host latency: \S+ ms \(enqueue", log)
    assert len(averages) == count // 4
    assert float(averages[0]) == pytest.approx(np.mean([run["computeMs"] for run in runs[:4]]), rel=1e-5)
    for run in runs:
        assert run["latencyMs"] == pytest.approx(run["h2dMs"] + run["computeMs"] + run["d2hMs"])
        assert run["endD2hMs"] - run["startH2dMs"] == pytest.approx(run["latencyMs"])
        assert run["endComputeMs"] - run["startComputeMs"] == pytest.approx(run["computeMs"])
        assert run["endEnqMs"] > run["startEnqMs"]
        assert (run["h2dMs"] > 0) == (device == "cuda")

    summary = block(log, "Performance summary")
    parts = {
        "Latency": "latencyMs",
        "H2D Latency": "h2dMs",
        "GPU Compute Time": "computeMs",
        "D2H Latency": "d2hMs",
    }
    for title, key in parts.items():
        times = sorted(run[key] for run in runs)
        expected = {"min": times[0], "max": times[-1], "mean": np.mean(times), "median": np.median(times)}
        for p in (0, 50, 90, 100):
            expected[f"percentile({p}%)"] = times[max(count - 1 - math.floor((100 - p) * count / 100), 0)]
        assert statistics(summary[title]) == pytest.approx(expected, rel=1e-5)
    assert statistics(summary["Enqueue Time"])["min"] > 0
    seconds = float(summary["Total Host Walltime"].removesuffix(" s"))
    assert float(summary["Throughput"].removesuffix(" qps")) == pytest.approx(count / seconds, rel=1e-4)


def test_duration_and_idle_time_are_minimums(octavo):
    trtexec(octavo, "--onnx=m.onnx", "--idleTime=2", "--iterations=3", "--exportTimes=t.json")
    first, second, _ = read(octavo, "t.json")
    assert second["startEnqMs"] - first["startEnqMs"] >= 2
    log = trtexec(octavo, "--onnx=m.onnx", "--duration=0.02", "--iterations=1").stdout
    assert float(block(log, "Performance summary")["Total Host Walltime"].removesuffix(" s")) >= 0.02


def test_outputs_are_those_of_the_loaded_inputs(octavo, device, model):
    X.tofile(octavo.folder / "c:x.bin")
    flags = ("--loadInputs='x':c:x.bin", "--dumpOutput", "--exportOutput=o.json", "--dumpRawBindingsToFile")
    log = trtexec(
        octavo, "--onnx=m.onnx", "--shapes=x:4x3x8x8", "--exportProfile=p", *flags, device=device
    ).stdout
    expected = Oracle(model)({"x": X})["y"].ravel()
    (output,) = read(octavo, "o.json")
    assert (output["name"], output["dimensions"]) == ("y", "4x5")
    np.testing.assert_allclose(output["values"], expected, atol=1e-4)
    logged = re.search(r"y: \(4x5\)\n.*\[I\] (.*)", log)[1].split(" ")
    np.testing.assert_allclose(np.array(logged, np.float32), expected, atol=1e-4)
    assert (octavo.folder / "x.input.4.3.8.8.fp32.raw").read_bytes() == X.tobytes()
    assert (octavo.folder / "y.output.4.5.fp32.raw").read_bytes() == np.float32(output["values"]).tobytes()


def test_a_link_named_trtexec_is_the_command(octavo):
    link = octavo.folder / "trtexec"
    link.symlink_to(octavo.path)
    result = check_log(replace(octavo, path=link)("--onnx=m.onnx", "--device", "cpu", *QUICK), "PASSED")
    assert f"# {link} --onnx=m.onnx --device cpu " in result.stdout
    assert "--exportLayerInfo" in replace(octavo, path=link)("--help").stdout


def test_any_name_stays_text(octavo, model):
    odd = '../"</script>\n&&&& PASSED\u2028\x1b[31m\\é模型'
    for node in model.graph.node:
        node.name = odd + node.name
    model.graph.node[0].input[0] = model.graph.input[0].name = odd + "x"
    model.graph.node[-1].output[0] = model.graph.output[0].name = odd + "y"
    onnx.save(model, octavo.folder / "m.onnx")
    flags = (f"--shapes={odd}x:2x3x8x8", "--dumpOutput", "--exportOutput=o.json", "--dumpRawBindingsToFile")
    result = trtexec(octavo, *TYPICAL.split(), *flags)
    assert "\x1b" not in result.stdout + result.stderr
    assert "é模型y: (2x5)" in result.stdout
    assert read(octavo, "layers.json")["Bindings"] == [odd + "x", odd + "y"]
    assert odd + "y_node" in [record.get("name") for record in read(octavo, "profile.json")]
    assert read(octavo, "o.json")[0]["name"] == odd + "y"
    assert len(list(octavo.folder.glob("*.raw"))) == 2


def test_a_long_name_gets_a_raw_file(octavo):
    name = "x" * 300
    save_model(
        octavo.folder / "m.onnx",
        f"(float[2] {name}a, float[2] {name}b) => (float[2] y) {{ y = Add({name}a, {name}b) }}",
    )
    trtexec(octavo, "--onnx=m.onnx", "--dumpRawBindingsToFile")
    a, b, y = (np.fromfile(path, np.float32) for path in sorted(octavo.folder.glob("*.raw")))
    np.testing.assert_array_equal(a + b, y)
