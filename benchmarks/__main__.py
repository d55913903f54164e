"""Exports the models, runs Octavo and its peers in turns, and prints Markdown tables."""

import argparse
import importlib.metadata
import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks import accuracy, checks, costs, cpu, footprint, gpu, host_share, outputs
from benchmarks.caching import note
from benchmarks.catalogue import HOST_MODELS, MODELS, Model
from benchmarks.data_sets import DataSet, Pictures, Sentences
from benchmarks.session import CpuCase, Session
from benchmarks.workspace import Subject
from scripts.harness.program import ROOT, Octavo, ProgramError, default_program, has_gpu
from scripts.harness.table import Row, markdown

SECTIONS: dict[str, tuple[str, Callable[[Session, list[Subject]], Iterator[Row]]]] = {
    "gpu": ("GPU latency, inputs resident on the device", gpu.measure),
    "footprint": ("Loading and holding an INT8 engine on the GPU", footprint.measure),
    "host": ("The host's share of an INT8 engine's time on the GPU", host_share.measure),
    "cpu": ("CPU latency", cpu.measure),
    "accuracy": ("Accuracy on the samples that did not calibrate", accuracy.measure),
    "outputs": ("The worst output's SQNR on unseen samples", outputs.measure),
    "calibration": ("Calibrating on real data, on the CPU", costs.calibration),
    "build": ("Building from the Q/DQ model, and loading", costs.building),
    "binding": ("Binding a shape that the context has not seen", costs.binding),
    "plan": ("INT8 plans", checks.plans),
    "bits": ("One engine's output bits, against the CPU on 1 thread", checks.same_bits),
    "layers": ("Each layer against ONNX Runtime, on identical inputs", checks.agreement),
}

GPU_SECTIONS = {"gpu", "footprint", "host"}
KNOWN_MODELS = {model.name: model for model in MODELS + HOST_MODELS}


def known_model(text: str) -> Model:
    name, _, batches = text.partition(":")
    if name not in KNOWN_MODELS:
        raise argparse.ArgumentTypeError(f"'{name}' is none of {', '.join(KNOWN_MODELS)}")
    model = KNOWN_MODELS[name]
    return replace(model, gpu_batches=tuple(map(int, batches.split(",")))) if batches else model


def users_model(text: str) -> Model:
    file, *data = (Path(part).resolve() for part in text.split("=", 2))
    for path in file, *data:
        if not path.is_file():
            raise argparse.ArgumentTypeError(f"{path} is not a file")
    return Model(file.stem, file=file, data=data[0] if data else None, unseen=data[1] if data[1:] else None)


def cpu_case(text: str) -> CpuCase:
    match = re.fullmatch(r"([1-9]\d*):([1-9]\d*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a thread count and a batch size, such as 16:8")
    return CpuCase(*map(int, match.groups()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks/run.sh", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, help="default: all that this machine can run")
    add(
        "--models",
        nargs="*",
        type=known_model,
        metavar="NAME[:BATCH,...]",
        help=f"of {', '.join(KNOWN_MODELS)}; the batch sizes are for the GPU",
    )
    add(
        "--onnx",
        nargs="+",
        type=users_model,
        default=[],
        metavar="FILE[=SAMPLES.npz[=UNSEEN.npz]]",
        help="more models, run at batch 1; without samples they get normal noise",
    )
    add(
        "--pictures", type=Path, metavar="FOLDER", help="for the trained classifiers; 207.jpg shows class 207"
    )
    add("--sentences", type=Path, metavar="FOLDER", help="for the trained text models: calib.tsv and dev.tsv")
    add("--score-every", type=int, default=1, metavar="N", help="score only one sample in N")
    add("--min-sqnr", type=float, metavar="DB", help="in the outputs section, also build with this target")
    add("--random-weights", action="store_true", help="download nothing, and calibrate on made-up samples")
    add("--no-peers", action="store_true", help="measure Octavo alone")
    add("--precisions", nargs="+", choices=["int8", "fp16", "fp32"], default=["int8", "fp16"])
    add("--threads", type=int, default=2, help="for every runtime on the CPU (default 2)")
    add(
        "--cpu-cases",
        nargs="+",
        type=cpu_case,
        default=[],
        metavar="THREADS:BATCH",
        help="for the cpu section, instead of --threads at batch 1",
    )
    add("--rounds", type=int, default=5, help="turns that each runtime takes on the CPU (default 5)")
    add("--profiles", type=Path, metavar="FOLDER", help="save each layer's time and tactic here")
    add("--program", type=Path, default=default_program())
    add("--work", type=Path, default=ROOT / "build/benchmarks", help="keeps the models and the peers' files")
    options = parser.parse_args()
    if not options.program.is_file():
        parser.error(f"{options.program} is missing: run scripts/build.sh")
    for folder in options.pictures, options.sentences:
        if folder and not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    if GPU_SECTIONS & set(options.sections or []) and not has_gpu():
        parser.error("the gpu, footprint and host sections need an NVIDIA GPU")
    return options


def data_for(model: Model, options: argparse.Namespace) -> DataSet | None:
    source = getattr(options, model.reads, None)
    if not source or not model.trained:
        return None
    work = options.work.resolve() / f"{model.reads}-{source.resolve().name}"
    kind = Pictures if model.reads == "pictures" else Sentences
    return kind(source.resolve(), work, model, options.score_every)


def prepare(options: argparse.Namespace, usual: list[Model]) -> list[Subject]:
    work, chosen = options.work.resolve(), usual if options.models is None else options.models
    models = [replace(model, trained=False) if options.random_weights else model for model in chosen]
    subjects = [Subject(model, work, data_for(model, options)) for model in models + options.onnx]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(Subject.onnx, subjects))
    return subjects


def describe_machine(threads: int) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [f"{processor[1] if processor else os.uname().machine}, {threads} threads"]
    for information in Path("/proc/driver/nvidia/gpus").glob("*/information"):
        parts += re.findall(r"Model:\s*(.*)", information.read_text())
    for package in "onnxruntime", "openvino", "nncf", "torch":
        parts += [f"{package} {found.version}" for found in importlib.metadata.distributions(name=package)]
    return "; ".join(dict.fromkeys(parts)) + f". Load average at the start: {os.getloadavg()[0]:.1f}."


def main() -> int:
    options = parse_arguments()
    print(describe_machine(options.threads), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(
            octavo=Octavo(options.program.resolve()),
            scratch=Path(scratch),
            threads=options.threads,
            rounds=options.rounds,
            peers=not options.no_peers,
            precisions=options.precisions,
            profiles=options.profiles,
            min_sqnr=options.min_sqnr,
            cpu_cases=options.cpu_cases,
        )
        for name in options.sections or [name for name in SECTIONS if name not in GPU_SECTIONS or has_gpu()]:
            title, measure = SECTIONS[name]
            subjects = prepare(options, HOST_MODELS if name == "host" else MODELS)
            rows = []
            try:
                for row in measure(session, subjects):
                    note(str(row))
                    rows.append(row)
            except ProgramError as error:
                session.failures.append(str(error))
                note(str(error))
            table = (
                markdown(rows) if rows else "Not measured: it needs a trained model and its data, or failed."
            )
            print(f"\n## {title}\n\n{table}", flush=True)
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())
