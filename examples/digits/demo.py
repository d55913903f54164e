"""Calibrates the shipped CNN, and prints its accuracy and speed in FP32 and in INT8."""

import argparse
import os
import shlex
from pathlib import Path

import numpy as np

from examples.digits import data
from scripts.harness.program import ROOT, Octavo, default_program
from scripts.harness.table import markdown

CALIBRATION_SEED, TEST_SEED = 1_000_000, 1_000_001
CALIBRATION_PICTURES, TEST_PICTURES, BATCH = 256, 5000, 50


def main() -> None:
    parser = argparse.ArgumentParser("scripts/demo.sh", description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--work", type=Path, default=ROOT / "build/demo", help="for the data and engines")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    work, model = (
        Path(os.path.relpath(options.work)),
        os.path.relpath(Path(__file__).with_name("digits.onnx")),
    )
    octavo, device = Octavo(default_program()), ["--device", options.device]

    pictures, labels = data.generate(TEST_PICTURES, TEST_SEED)
    np.save(work / "batch.npy", pictures[:BATCH])
    np.save(work / "calibration.npy", data.generate(CALIBRATION_PICTURES, CALIBRATION_SEED)[0])
    shape = ",".join(f"{batch}x3x{data.SIDE}x{data.SIDE}" for batch in (1, BATCH, BATCH))

    rows = []
    for precision, flags in ("FP32", []), ("INT8", ["--calib", str(work / "calibration.npy")]):
        engine = work / f"{precision.lower()}.engine"
        build = ["build", model, "-o", str(engine), "--shape", f"input:{shape}", *flags, *device]
        print(f"$ octavo {shlex.join(build)}", flush=True)
        print(octavo(*build).stdout)
        logits = octavo.run(engine, {"input": pictures}, *device)["logits"]
        timing = octavo.json("bench", engine, "--inputs", work / "batch.npy", *device)
        rows.append(
            {
                "Precision": precision,
                f"Accuracy on {TEST_PICTURES} digits": f"{np.mean(logits.argmax(1) == labels):.2%}",
                f"Batch of {BATCH}, ms": f"{timing['median_ms']:.2f}",
                "Pictures a second": f"{timing['samples_per_s']:.0f}",
                "Engine, kB": f"{engine.stat().st_size / 1e3:.0f}",
            }
        )
    print(markdown(rows))
    print(f"\nTo see the plan: {os.path.relpath(octavo.path)} inspect {engine}")


if __name__ == "__main__":
    main()
