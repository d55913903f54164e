"""Accuracy against FP32, for Octavo's default and ONNX Runtime's calibrators."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.caching import cached
from benchmarks.data_sets import DataSet, read_batches
from benchmarks.peer_models import ORT_CALIBRATORS, by_onnxruntime
from benchmarks.session import Session
from benchmarks.workspace import Subject
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import Array
from scripts.harness.table import Row

PER_TOKEN = "last_hidden_state"


def oracle_results(subject: Subject, data: DataSet, model: Path, threads: int) -> Array:
    """Unoptimized: without VNNI, ONNX Runtime's INT8 kernels saturate, whatever the calibrator."""

    def compute(path: Path) -> None:
        oracle, batches = Oracle(onnx.load(model), threads), read_batches(data.scored_folder())
        np.save(path, np.concatenate([oracle(batch)[subject.model.scored] for batch in batches]))

    results: Array = np.load(cached(subject.file(f"{model.stem}-results-{data.every}.npy"), compute))
    return results


def embeddings(tokens: Array, data: DataSet) -> Array:
    """The mean over each sentence's own tokens, at unit length."""
    mask = np.concatenate([batch["attention_mask"] for batch in read_batches(data.scored_folder())])
    sums = np.sum(tokens * mask[..., None], axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def scores(subject: Subject, data: DataSet, reference: Array, results: Array) -> Row:
    labels = data.labels()
    row = {} if labels is None else {"Top-1, %": f"{100 * np.mean(results.argmax(1) == labels):.2f}"}
    if results is reference:
        return row
    if subject.model.scored == "logits":
        row["Same class as FP32, %"] = f"{100 * np.mean(results.argmax(1) == reference.argmax(1)):.2f}"
    if subject.model.scored == PER_TOKEN:
        reference, results = embeddings(reference, data), embeddings(results, data)
        row["Mean cosine to FP32"] = f"{np.mean(np.sum(reference * results, axis=1)):.4f}"
    return row | {"SQNR, dB": f"{sqnr_db(reference, results):.2f}"}


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        if not (data := subject.data):
            continue
        reference = oracle_results(subject, data, subject.onnx(), session.threads)
        yield {"Model": subject.label, "Quantizer": "FP32"} | scores(subject, data, reference, reference)
        engine = session.engine(subject, "cpu")
        results = session.octavo.run(engine, data.scored_folder(), *session.on("cpu"))[subject.model.scored]
        share = session.octavo.json("inspect", engine, *session.on("cpu"))["int8_mac_share"]
        row = {"Model": subject.label, "Quantizer": "Octavo"} | scores(subject, data, reference, results)
        yield row | {"Multiply-adds in INT8, %": f"{100 * share:.1f}"}
        for method in ORT_CALIBRATORS if session.peers else ():
            results = oracle_results(subject, data, by_onnxruntime(subject, method), session.threads)
            row = {"Model": subject.label, "Quantizer": f"ONNX Runtime, {method}"}
            yield row | scores(subject, data, reference, results)
