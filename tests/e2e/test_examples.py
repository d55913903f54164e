"""The demo, the C++ example and the benchmark command work, on the model that the project ships."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from examples.digits.data import generate
from scripts.harness.oracle import Oracle
from scripts.harness.program import ROOT, save_arrays

MODEL = ROOT / "examples/digits/digits.onnx"


def output_of(*command, program):
    environment = os.environ | {"OCTAVO_PROGRAM": str(program)}
    result = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def table_rows(text):
    lines = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line[:1] == "|"
    ]
    return [dict(zip(lines[0], line, strict=True)) for line in lines[2:]]


def test_the_demo_keeps_its_accuracy_in_int8(program, tmp_path):
    printed = output_of(sys.executable, "-m", "examples.digits.demo", "--work", tmp_path, program=program)
    accuracy = {row["Precision"]: float(row["Accuracy on 5000 digits"][:-1]) for row in table_rows(printed)}
    assert accuracy["FP32"] > 90
    assert accuracy["INT8"] > accuracy["FP32"] - 0.5


def test_the_cpp_example_classifies(program, tmp_path):
    example = program.with_name("classify")
    if not example.is_file():
        pytest.skip(f"{example} is built only with -DOCTAVO_TESTS=ON")
    pictures, _ = generate(100, seed=5)
    samples = tmp_path / "samples.npy"
    np.save(samples, pictures)
    classes = output_of(example, MODEL, samples, tmp_path / "digits.engine", samples, program=program).split()
    expected = Oracle(onnx.load(MODEL))({"input": pictures})["logits"].argmax(1)
    assert np.mean(np.array(classes, int) == expected) >= 0.97


def test_the_benchmark_measures_a_users_model(program, tmp_path):
    save_arrays(tmp_path / "samples.npz", {"input": generate(16, seed=5)[0]})
    save_arrays(tmp_path / "unseen.npz", {"input": generate(8, seed=6)[0]})
    model = f"{MODEL}={tmp_path}/samples.npz={tmp_path}/unseen.npz"
    flags = ["--models", "--onnx", model, "--work", tmp_path, "--rounds", 1]
    flags += ["--threads", 1]
    sections = ["--sections", "cpu", "plan", "bits", "layers", "outputs"]
    printed = output_of(sys.executable, "-m", "benchmarks", *flags, *sections, program=program)
    cpu, plan, bits, layers, outputs = (table_rows(section)[0] for section in printed.split("\n## ")[1:])
    assert float(cpu["Faster peer / Octavo"]) > 0
    assert plan["Convolutions in INT8"] == "7 of 7"
    assert set(bits.values()) == {"digits", "same"}
    assert layers["Largest difference, steps"] in ("0", "1")
    assert float(outputs["Worst output, dB"]) > 25
