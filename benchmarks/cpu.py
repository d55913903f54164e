"""Latency on the CPU beside ONNX Runtime and OpenVINO on their fastest INT8 form of the model."""

import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx

from benchmarks.caching import note
from benchmarks.peer_models import by_nncf, by_onnxruntime, dynamically_by_onnxruntime
from benchmarks.session import BLOCK_SECONDS, CpuCase, Session
from benchmarks.workspace import Subject
from scripts.harness.oracle import Oracle
from scripts.harness.program import Arrays
from scripts.harness.table import Row

Inference = Callable[[], object]
Timer = Callable[[], float]  # The median latency of one block of runs, in milliseconds.
Contender = tuple[str, str]  # A runtime, and a form of the model.

SETTLE_SECONDS = 0.1  # Lets the previous contender's worker threads stop spinning.
LEAST_RUNS = 3
OURS = "Octavo", "INT8"


def _onnxruntime(model: Path, inputs: Arrays, threads: int) -> Inference:
    return partial(Oracle(onnx.load(model), threads, optimize=True), inputs)


def _openvino(model: Path, inputs: Arrays, threads: int) -> Inference:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: array.shape for name, array in inputs.items()})
    # Without the precision hint, some processors would run what is not quantized in BF16.
    hints = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(network, "CPU", hints).create_infer_request()
    request.infer(inputs)
    return partial(request.infer, share_outputs=True)


def _time_block(infer: Inference) -> float:
    infer()
    latencies: list[float] = []
    deadline = time.perf_counter() + BLOCK_SECONDS
    while len(latencies) < LEAST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        infer()
        latencies.append((time.perf_counter() - start) * 1e3)
    return statistics.median(latencies)


def _peer_timers(subject: Subject, case: CpuCase) -> dict[Contender, Timer]:
    """By peer and form. A form that a peer cannot make or load is left out, with a note."""
    qdq = partial(by_onnxruntime, subject)
    ort_forms: dict[str, Callable[[], Path]] = {"QDQ": qdq, "QOperator": partial(qdq, form="QOperator")}
    openvino_forms: dict[str, Callable[[], Path]] = {"QDQ": qdq, "NNCF": partial(by_nncf, subject)}
    if subject.model.transformer:
        ort_forms["dynamic"] = partial(dynamically_by_onnxruntime, subject, fused=False)
        ort_forms["fused, dynamic"] = partial(dynamically_by_onnxruntime, subject, fused=True)
    if subject.is_quantized():
        ort_forms = openvino_forms = {"as given": subject.onnx}
    peers = [("ONNX Runtime", _onnxruntime, ort_forms)]
    if importlib.util.find_spec("openvino"):
        peers.append(("OpenVINO", _openvino, openvino_forms))
    timers: dict[Contender, Timer] = {}
    for peer, load, forms in peers:
        for form, make in forms.items():
            try:
                infer = load(make(), subject.batch(case.batch), case.threads)
                infer()
            except Exception as error:  # The peers' errors have no narrower base class.
                note(f"{peer} fails on the {form} form of {subject.label}: {error}")
            else:
                timers[peer, form] = partial(_time_block, infer)
    return timers


def _octavo_timers(session: Session, subject: Subject, batch: int) -> dict[Contender, Timer]:
    inputs = subject.batch_file(batch)

    def time_engine(engine: Path) -> float:
        return float(session.bench(engine, inputs, "cpu")["median_ms"])

    timers: dict[Contender, Timer] = {}
    for precision in {"fp32" if p == "fp16" else p: None for p in session.precisions}:
        engine = session.engine(subject, "cpu", precision, batch)
        timers["Octavo", precision.upper()] = partial(time_engine, engine)
        session.save_profile(engine, inputs, "cpu")
    return timers


def _comparison(ms: dict[Contender, float]) -> Row:
    row = {f"Octavo {form}, ms": f"{value:.2f}" for (who, form), value in ms.items() if who == "Octavo"}
    theirs = {key: value for key, value in ms.items() if key[0] != "Octavo"}
    for (peer, form), value in theirs.items():
        if value == min(other for key, other in theirs.items() if key[0] == peer):
            row[f"{peer} INT8, ms"] = f"{value:.2f} ({form})"
    if theirs and OURS in ms:
        row["Faster peer / Octavo"] = f"{min(theirs.values()) / ms[OURS]:.2f}"
    return row


def measure(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    cases = session.cpu_cases or [CpuCase(session.threads, 1)]
    for subject in subjects:
        timers = {
            case: (_peer_timers(subject, case) if session.peers else {})
            | _octavo_timers(replace(session, threads=case.threads), subject, case.batch)
            for case in cases
        }

        # Taking turns spreads any other load on the machine over all contenders.
        blocks: dict[Timer, list[float]] = {timer: [] for each in timers.values() for timer in each.values()}
        for _ in range(session.rounds):
            for timer, medians in blocks.items():
                time.sleep(SETTLE_SECONDS)
                medians.append(timer())
        ms = {
            case: {who: statistics.median(blocks[timer]) for who, timer in each.items()}
            for case, each in timers.items()
        }

        for case in timers:
            row = {"Model": subject.label}
            if session.cpu_cases:
                row |= {"Threads": str(case.threads), "Batch": str(case.batch)}
            row |= _comparison(ms[case])
            alone = ms.get(CpuCase(1, case.batch), {})
            if case.threads > 1 and OURS in alone:
                row["Octavo on 1 thread / Octavo"] = f"{alone[OURS] / ms[case][OURS]:.1f}"
            yield row
