"""What the sections of one run share: its settings, and engines that are built once."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.caching import note
from benchmarks.workspace import Subject
from scripts.harness.program import Octavo

BLOCK_SECONDS = 0.6  # How long a runtime is timed in one turn.
SUSTAINED_SECONDS = 2  # A GPU's clocks sink under a lasting load.


class CpuCase(NamedTuple):
    threads: int
    batch: int


@dataclass(frozen=True)
class Session:
    octavo: Octavo
    scratch: Path  # Engines never outlive a run, so a table cannot describe an older program.
    threads: int
    rounds: int
    peers: bool
    precisions: list[str]
    profiles: Path | None
    min_sqnr: float | None
    cpu_cases: list[CpuCase] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    calibrated: dict[str, Path] = field(default_factory=dict)  # By label, the engine that was calibrated.

    def on(self, device: str) -> list[object]:
        return ["--device", device, *(["--threads", self.threads] if device == "cpu" else [])]

    def engine(
        self, subject: Subject, device: str, precision: str = "int8", batch: int = 1, sparsity: bool = False
    ) -> Path:
        """With default options, tuned at `batch`."""
        target = f"cpu{self.threads}" if device == "cpu" else device
        path = self.scratch / f"{subject.label}-{target}-{precision}-{batch}{'-sparse' * sparsity}.engine"
        if not path.exists():
            note(f"building {path.name}")
            flags = [*subject.shape_flags(batch), "--precision", precision, *["--sparsity"] * sparsity]
            model = subject.onnx()
            if precision == "int8" and subject.label in self.calibrated:
                model = self.quantized_model(subject)
            elif precision == "int8":
                flags += subject.calibration_flags()
            cache = self.scratch / f"{device}.timings"
            start = time.perf_counter()
            self.octavo("build", model, "-o", path, *flags, *self.on(device), "--timing-cache", cache)
            note(f"built it in {time.perf_counter() - start:.1f} s")
            if precision == "int8":
                self.calibrated.setdefault(subject.label, path)
        return path

    def quantized_model(self, subject: Subject) -> Path:
        """A model is calibrated once. Its other engines are built from this export."""
        engine = self.calibrated.get(subject.label) or self.engine(subject, "cpu")
        path = self.scratch / f"{subject.label}-qdq.onnx"
        if not path.exists():
            self.octavo("export", engine, "-o", path, "--device", "cpu")
        return path

    def bench(self, engine: Path, inputs: Path, device: str, *flags: object) -> Any:
        seconds = BLOCK_SECONDS if device == "cpu" or "--profile" in flags else SUSTAINED_SECONDS
        return self.octavo.json(
            "bench", engine, "--inputs", inputs, "--seconds", seconds, *self.on(device), *flags
        )

    def layers(self, engine: Path, device: str) -> Any:
        return self.octavo.json("inspect", engine, *self.on(device))["layers"]

    def save_profile(self, engine: Path, inputs: Path, device: str) -> None:
        """Adds each layer's time, kind and tactic to one file a device, a line an engine."""
        if not self.profiles:
            return
        times = {
            layer["name"]: layer["ms"] for layer in self.bench(engine, inputs, device, "--profile")["layers"]
        }
        layers = [
            {key: layer[key] for key in ("name", "kind", "precision", "tactic")}
            | {
                "ms": times.get(layer["name"]),
                "shapes": [t["shape"] for t in layer["inputs"] + layer["outputs"]],
            }
            for layer in self.layers(engine, device)
        ]
        self.profiles.mkdir(parents=True, exist_ok=True)
        with (self.profiles / f"{device}.jsonl").open("a") as file:
            print(json.dumps({"engine": engine.stem, "layers": layers}), file=file)
