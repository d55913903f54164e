"""Latency on the GPU, inputs resident, in INT8 and FP16, beside torch.compile in FP16."""

from collections.abc import Iterator

from benchmarks.caching import note
from benchmarks.catalogue import Model
from benchmarks.peer_models import trunk_by_onnxruntime
from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.program import ProgramError
from scripts.harness.table import Row


def _octavo_row(session: Session, subject: Subject, batch: int) -> Row:
    row, ms = {"Model": subject.label, "Batch": str(batch)}, {}
    inputs = subject.batch_file(batch)
    for precision in session.precisions:
        try:
            engine = session.engine(subject, "cuda", precision, batch)
            ms[precision] = session.bench(engine, inputs, "cuda")["median_ms"]
            row[f"Octavo {precision.upper()}, ms"] = f"{ms[precision]:.3f}"
            session.save_profile(engine, inputs, "cuda")
            if subject.model.pruned:
                engine = session.engine(subject, "cuda", precision, batch, sparsity=True)
                sparse_ms = session.bench(engine, inputs, "cuda")["median_ms"]
                row[f"{precision.upper()} with --sparsity, ms"] = f"{sparse_ms:.3f}"
                session.save_profile(engine, inputs, "cuda")
        except ProgramError as error:  # Time on a GPU is dear: keep the other measurements.
            session.failures.append(str(error))
            note(str(error))
    if {"int8", "fp16"} <= ms.keys():
        row["FP16 / INT8"] = f"{ms['fp16'] / ms['int8']:.2f}"
    return row


def _trunk_row(session: Session, subject: Subject, batch: int) -> Row:
    engine = session.scratch / "trunk.engine"
    flags = [
        *subject.shape_flags(batch),
        "--device",
        "cuda",
        "--timing-cache",
        session.scratch / "cuda.timings",
    ]
    session.octavo("build", trunk_by_onnxruntime(subject), "-o", engine, *flags)
    ms = session.bench(engine, subject.batch_file(batch), "cuda")["median_ms"]
    return {"INT8 trunk alone, ms": f"{ms:.3f}"}


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    rows: dict[tuple[Model, int], Row] = {}
    for subject in subjects:
        for batch in subject.model.gpu_batches:
            rows[subject.model, batch] = _octavo_row(session, subject, batch)
            if subject.model.has_trunk:
                rows[subject.model, batch] |= _trunk_row(session, subject, batch)
            yield rows[subject.model, batch]
    if session.peers and (jobs := [job for job in rows if not job[0].file]):
        from benchmarks.torch_peer import time_all

        # The rows are already out, so a run that is cut short here still shows Octavo's figures.
        for job, ms in time_all(jobs).items():
            rows[job]["torch.compile FP16, ms"] = f"{ms:.3f}"
