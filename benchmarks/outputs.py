"""The worst output's SQNR of a user's model, on samples that calibration did not see."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.caching import cached
from benchmarks.peer_models import ORT_CALIBRATORS, by_onnxruntime
from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import Arrays, load_arrays, one_by_one, save_arrays
from scripts.harness.table import Row


def _oracle_outputs(subject: Subject, unseen: Path, model: Path, threads: int) -> Arrays:
    def compute(path: Path) -> None:
        oracle = Oracle(onnx.load(model), threads)
        results = [oracle(sample) for sample in one_by_one(load_arrays(unseen))]
        save_arrays(path, {name: np.concatenate([each[name] for each in results]) for name in results[0]})

    return load_arrays(cached(subject.file(f"{model.stem}-outputs.npz"), compute))


def _worst(reference: Arrays, outputs: Arrays) -> Row:
    return {"Worst output, dB": f"{min(sqnr_db(reference[name], outputs[name]) for name in reference):.1f}"}


def _octavo_row(session: Session, subject: Subject, unseen: Path, reference: Arrays, *options: object) -> Row:
    engine, where = session.scratch / "scored.engine", session.on("cpu")
    start = time.perf_counter()
    flags = [*subject.calibration_flags(), *subject.shape_flags(1), *where, *options]
    session.octavo("build", subject.onnx(), "-o", engine, *flags)
    seconds = time.perf_counter() - start
    share = session.octavo.json("inspect", engine, *where)["int8_mac_share"]
    return (
        {"Model": subject.label, "Quantizer": " ".join(map(str, ("Octavo", *options)))}
        | _worst(reference, session.octavo.run(engine, unseen, *where))
        | {"Multiply-adds in INT8, %": f"{100 * share:.1f}", "Build, s": f"{seconds:.0f}"}
    )


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        if not (unseen := subject.model.unseen):
            continue
        reference = _oracle_outputs(subject, unseen, subject.onnx(), session.threads)
        yield _octavo_row(session, subject, unseen, reference)
        if session.min_sqnr is not None:
            yield _octavo_row(session, subject, unseen, reference, "--min-sqnr", session.min_sqnr)
        for method in ORT_CALIBRATORS if session.peers else ():
            outputs = _oracle_outputs(subject, unseen, by_onnxruntime(subject, method), session.threads)
            yield {"Model": subject.label, "Quantizer": f"ONNX Runtime, {method}"} | _worst(
                reference, outputs
            )
