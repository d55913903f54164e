"""How much of an INT8 engine's time on the GPU goes to the host, by `octavo bench --profile`."""

import json
from collections.abc import Iterator

from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.program import Octavo
from scripts.harness.table import Row


def _row(session: Session, subject: Subject, batch: int) -> Row:
    engine, inputs = session.engine(subject, "cuda", "int8", batch), subject.batch_file(batch)
    timings = session.bench(engine, inputs, "cuda", "--profile")
    session.save_profile(engine, inputs, "cuda")
    hosted = {layer["name"] for layer in session.layers(engine, "cuda") if layer["kind"] == "host"}
    host_ms = sum(layer["ms"] for layer in timings["layers"] if layer["name"] in hosted)
    row = {
        "Model": subject.label,
        "Batch": str(batch),
        "Latency, ms": f"{timings['median_ms']:.3f}",
        "Host layers": str(len(hosted)),
        "Their time, ms": f"{host_ms:.3f}",
        "Of the latency, %": f"{100 * host_ms / timings['median_ms']:.1f}",
    }
    if not subject.model.suppression:
        return row
    # A profile repeats one input, so it cannot show what a new count costs.
    counts = json.loads(Octavo(session.octavo.path.with_name("new_counts"))(engine, "cuda", inputs).stdout)
    return row | {
        "Detections": f"{counts['fewest']} to {counts['most']}",
        "Launch and wait, ms": f"{counts['repeated_ms']:.3f}",
        "With a new count, ms": f"{counts['new_ms']:.3f}",
    }


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        for batch in subject.model.gpu_batches:
            yield _row(session, subject, batch)
