"""Classifies a folder of pictures with a pretrained ResNet-50, in FP32 and in INT8."""

import argparse
import sys
from pathlib import Path

import numpy as np
from timm.data import ImageNetInfo

from benchmarks.catalogue import RESNET50
from benchmarks.samples import picture_files
from benchmarks.workspace import Subject
from scripts.harness.program import ROOT, Octavo, ProgramError, default_program
from scripts.harness.table import markdown

SHOWN_PICTURES = 20


def main() -> None:
    parser = argparse.ArgumentParser("examples/resnet50/run.sh", description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of JPEG or PNG files")
    parser.add_argument("--calib", type=Path, help="a hundred or so like them (default: the same folder)")
    parser.add_argument("--device", default="auto", help="auto (the default), cpu or cuda")
    parser.add_argument(
        "--work", type=Path, default=ROOT / "build/resnet50", help="for the model and engines"
    )
    options = parser.parse_args()
    if not options.pictures.is_dir() or not (files := picture_files(options.pictures)):
        parser.error(f"{options.pictures} is not a folder of JPEG or PNG files")

    model = Subject(RESNET50, options.work, data=None).onnx()
    octavo, device = Octavo(default_program()), ["--device", options.device]
    imagenet = ["--preprocess", "imagenet"]
    classes, timings = {}, []
    for precision, flags in ("FP32", []), ("INT8", ["--calib", options.calib or options.pictures, *imagenet]):
        engine = options.work / f"{precision.lower()}.engine"
        print(f"Building {engine}", flush=True)
        shape = "input:1x3x224x224,1x3x224x224,16x3x224x224"
        print(octavo("build", model, "-o", engine, "--shape", shape, *flags, *device).stdout)
        classes[precision] = octavo.run(engine, options.pictures, *imagenet, *device)["logits"].argmax(1)
        timing = octavo.json("bench", engine, *device)
        timings.append(
            {
                "Precision": precision,
                "Device": timing["device"],
                "One picture, ms": f"{timing['median_ms']:.2f}",
            }
        )

    describe = ImageNetInfo().index_to_description
    rows = [
        {"Picture": file.name} | {precision: describe(found[i]) for precision, found in classes.items()}
        for i, file in enumerate(files[:SHOWN_PICTURES])
    ]
    same = np.count_nonzero(classes["FP32"] == classes["INT8"])
    print(markdown(rows))
    print(f"\nINT8 gives FP32's class for {same} of {len(files)} pictures.\n")
    print(markdown(timings))


if __name__ == "__main__":
    try:
        main()
    except ProgramError as error:
        sys.exit(str(error))
