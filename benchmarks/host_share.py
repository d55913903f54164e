"""How much of an INT8 engine's time on the GPU goes to the host. host_time.cpp has the method."""

import json
from collections.abc import Iterator

from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.program import Octavo
from scripts.harness.table import Row


def _share(times: dict[str, float]) -> str:
    return f"{100 * (1 - times['kernels_ms'] / times['whole_ms']):.1f}"


def _row(session: Session, subject: Subject, batch: int) -> Row:
    engine, inputs = session.engine(subject, "cuda", "int8", batch), subject.batch_file(batch)
    session.save_profile(engine, inputs, "cuda")
    hosted = [layer for layer in session.layers(engine, "cuda") if layer["kind"] in ("host", "if", "loop")]
    times = json.loads(Octavo(session.octavo.path.with_name("host_time"))(engine, "cuda", inputs).stdout)
    repeated, changing = times["repeated"], times["changing"]
    return {
        "Model": subject.label,
        "Batch": str(batch),
        "Host layers": str(len(hosted)),
        "Latency, ms": f"{repeated['whole_ms']:.3f}",
        "Host, %": _share(repeated),
        "With changing inputs, ms": f"{changing['whole_ms']:.3f}",
        "Then host, %": _share(changing),
        "Rows of the result": f"{changing['fewest_rows']} to {changing['most_rows']}",
    }


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        for batch in subject.model.gpu_batches:
            yield _row(session, subject, batch)
