"""What an engine costs on the GPU to load and to hold, beyond CUDA's own start and context."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import onnx

from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.program import ProgramError
from scripts.harness.table import Row

RUNNING_SECONDS = 0.4  # Long enough for nvidia-smi to see the process.


def _used_megabytes() -> float:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return float(subprocess.run(query, capture_output=True, text=True, check=True).stdout) * 2**20 / 1e6


def _load_seconds_and_megabytes(session: Session, engine: Path) -> tuple[float, float]:
    """The memory is all that the GPU has in use, so nothing else may run on it."""
    bench = ["bench", engine, "--device", "cuda", "--seconds"]
    load_ms = session.octavo.json(*bench, 0)["load_ms"]
    command = session.octavo.command(*bench, RUNNING_SECONDS, "--json")
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, _used_megabytes())
        if process.returncode:
            raise ProgramError(f"{' '.join(command)} exited with {process.returncode}")
        load_ms = min(load_ms, json.loads(process.communicate()[0])["load_ms"])
    return load_ms / 1e3, peak


def _least_engine(session: Session) -> Path:
    model, engine = session.scratch / "least.onnx", session.scratch / "least.engine"
    text = '<ir_version: 8, opset_import: ["": 17]> least (float[4] x) => (float[4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), model)
    session.octavo("build", model, "-o", engine, "--device", "cuda")
    return engine


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    start_seconds, context_megabytes = _load_seconds_and_megabytes(session, _least_engine(session))
    yield {"Model": "CUDA alone", "Load, s": f"{start_seconds:.2f}", "Memory, MB": f"{context_megabytes:.0f}"}
    for subject in subjects:
        batch = subject.model.gpu_batches[0]
        seconds, megabytes = _load_seconds_and_megabytes(
            session, session.engine(subject, "cuda", batch=batch)
        )
        yield {
            "Model": f"{subject.label}, batch {batch}",
            "Load, s": f"+{seconds - start_seconds:.2f}",
            "Memory, MB": f"+{megabytes - context_megabytes:.0f}",
        }
