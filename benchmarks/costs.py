"""What calibrating, building and loading cost."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.program import Octavo, ProgramError, has_gpu
from scripts.harness.table import Row

CALIBRATORS = "auto", "minmax", "entropy", "percentile:99.99", "mse"
POLL_SECONDS = 0.02


def _seconds_and_megabytes(command: list[str], log: Path) -> tuple[float, float]:
    """The kernel's own high-water mark. A child's ru_maxrss would count this process's memory too."""
    start, peak_kb = time.perf_counter(), 0
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak_kb = int(found[1])
            time.sleep(POLL_SECONDS)
    if process.returncode:
        raise ProgramError(f"{' '.join(command)}\n{log.read_text()}")
    return time.perf_counter() - start, peak_kb * 1024 / 1e6


def calibration(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        for calibrator in CALIBRATORS if subject.data else ():
            flags = [*subject.calibration_flags(), "--calibrator", calibrator, *session.on("cpu")]
            command = session.octavo.command(
                "build", subject.onnx(), "-o", session.scratch / "timed.engine", *flags
            )
            seconds, megabytes = _seconds_and_megabytes(command, session.scratch / "build.log")
            yield {
                "Model": subject.label,
                "Calibrator": calibrator,
                "Whole build, s": f"{seconds:.1f}",
                "Peak memory, MB": f"{megabytes:.0f}",
            }


def building(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        model, engine = session.quantized_model(subject), session.scratch / "timed.engine"
        for device in "cpu", "cuda" if has_gpu() else "cuda:sm_90":
            caches = session.scratch / f"caches-{subject.label}-{device.replace(':', '-')}"
            caches.mkdir()
            flags = [*subject.shape_flags(1), *session.on(device), "--timing-cache", caches / "timings"]
            row = {"Model": subject.label, "Device": device}
            for heading in "First build, s", "With caches, s":
                start = time.perf_counter()
                session.octavo("build", model, "-o", engine, *flags, env={"OCTAVO_CACHE_DIR": str(caches)})
                row[heading] = f"{time.perf_counter() - start:.1f}"
            if device != "cuda:sm_90":
                row["Load, s"] = (
                    f"{session.bench(engine, subject.batch_file(1), device)['load_ms'] / 1e3:.2f}"
                )
            yield row | {"Engine, MB": f"{engine.stat().st_size / 1e6:.1f}"}


def binding(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    """By the program of binding.cpp, which is built beside Octavo."""
    program = Octavo(session.octavo.path.with_name("binding"))
    for subject in subjects:
        device = "cuda" if has_gpu() else "cpu"
        batch = subject.model.gpu_batches[0] if has_gpu() else 1
        times = json.loads(program(session.engine(subject, device, batch=batch), device).stdout)
        yield {
            "Model": subject.label,
            "Device": device,
            "New shapes": str(times["shapes"]),
            "Median, ms": f"{times['median_ms']:.2f}",
            "95th percentile, ms": f"{times['p95_ms']:.2f}",
            "Slowest, ms": f"{times['most_ms']:.2f}",
        } | ({"Enqueuing its first launch, ms": f"{times['first_launch_ms']:.2f}"} if has_gpu() else {})
