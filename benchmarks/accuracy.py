"""Top-1 and the logits' SQNR against FP32, for Octavo's default and ONNX Runtime's calibrators."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.peer_models import ORT_CALIBRATORS, by_onnxruntime
from benchmarks.session import Session
from benchmarks.workspace import Pictures, Subject, cached
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import Array
from scripts.harness.table import Row


def oracle_logits(subject: Subject, pictures: Pictures, model: Path, threads: int) -> Array:
    """Unoptimized: without VNNI, ONNX Runtime's INT8 kernels saturate, whatever the calibrator."""

    def compute(path: Path) -> None:
        oracle = Oracle(onnx.load(model), threads)
        np.save(path, np.concatenate([oracle({"input": x})["logits"] for x in pictures.scored_batches()]))

    logits: Array = np.load(cached(subject.file(f"{model.stem}-logits.npy"), compute))
    return logits


def scores(reference: Array, logits: Array, labels: Array | None) -> Row:
    row = {} if labels is None else {"Top-1, %": f"{100 * np.mean(logits.argmax(1) == labels):.2f}"}
    if logits is not reference:
        row["Same class as FP32, %"] = f"{100 * np.mean(logits.argmax(1) == reference.argmax(1)):.2f}"
        row["Logit SQNR, dB"] = f"{sqnr_db(reference, logits):.2f}"
    return row


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        if not (pictures := subject.pictures):
            continue
        reference = oracle_logits(subject, pictures, subject.onnx(), session.threads)
        engine = session.engine(subject, "cpu")
        logits = {
            "FP32": reference,
            "Octavo": session.octavo.run(engine, pictures.scored_folder(), *session.on("cpu"))["logits"],
        }
        for method in ORT_CALIBRATORS if session.peers else ():
            model = by_onnxruntime(subject, method)
            logits[f"ONNX Runtime, {method}"] = oracle_logits(subject, pictures, model, session.threads)
        for name, values in logits.items():
            yield {"Model": subject.label, "Quantizer": name} | scores(reference, values, pictures.labels())
