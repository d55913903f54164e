"""What the INT8 engines of whole models look like, and whether they give the right bits."""

from collections.abc import Iterator

from benchmarks.session import Session
from benchmarks.workspace import CHECKED_BATCH, Subject
from scripts.harness.agreement import layer_agreement
from scripts.harness.plans import inner_reformats
from scripts.harness.program import has_gpu
from scripts.harness.table import Row


def _devices() -> list[str]:
    return ["cpu", "cuda"] if has_gpu() else ["cpu"]


def plans(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        for device in "cpu", "cuda" if has_gpu() else "cuda:sm_90":
            plan = session.octavo.json("inspect", session.engine(subject, device), *session.on(device))
            layers = plan["layers"]
            convolutions = [layer["precision"] for layer in layers if "conv" in layer["kind"]]
            yield {
                "Model": subject.label,
                "Device": device,
                "Multiply-adds in INT8, %": f"{100 * plan['int8_mac_share']:.1f}",
                "Convolutions in INT8": f"{convolutions.count('int8')} of {len(convolutions)}",
                "Layers that run": str(sum(layer["kind"] != "view" for layer in layers)),
                "Reformats": str(sum(layer["kind"] == "reformat" for layer in layers)),
                "Of them not at an input or output": str(len(inner_reformats(plan))),
            }


def same_bits(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        engine = session.engine(subject, "cpu")
        most = 1 if subject.model.file else CHECKED_BATCH
        wanted = session.octavo.run(engine, subject.batch_file(most), "--device", "cpu", "--threads", 1)
        runs = [("cpu", threads, min(batch, most)) for threads, batch in ((2, most), (3, 3), (2, 1))]
        runs += [("cuda", 1, batch) for batch in sorted({most, 1})] if has_gpu() else []
        row = {"Model": subject.label}
        for device, threads, batch in runs:
            got = session.octavo.run(
                engine, subject.batch_file(batch), "--device", device, "--threads", threads
            )
            same = all(got[name].tobytes() == array[:batch].tobytes() for name, array in wanted.items())
            where = f"CPU, {threads} threads" if device == "cpu" else "GPU"
            row[f"{where}, batch {batch}"] = "same" if same else "differs"
        yield row


def agreement(session: Session, subjects: list[Subject]) -> Iterator[Row]:
    for subject in subjects:
        for device in _devices():
            found = layer_agreement(session.octavo, session.engine(subject, device), subject.batch(1), device)
            yield {
                "Model": subject.label,
                "Device": device,
                "Quantized tensors": str(len(found.steps)),
                "Largest difference, steps": str(max(found.steps.values())),
                "Codes that differ, per million": f"{1e6 * found.differing_share:.0f}",
                "Float outputs, dB": f"{found.output_db:.0f}",
            }
