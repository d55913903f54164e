"""The detector with its decoding and NonMaxSuppression, in the two forms that YOLO exporters write."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.catalogue import Model
from benchmarks.networks import create
from scripts.harness.program import Array

STRIDES = 8, 16, 32
CANDIDATES = 500  # So many scores of the first picture pass the threshold, as in a crowded street.
MOST_KEPT, MOST_OVERLAP = 300, 0.45
CLASS_OFFSET = 7680.0  # Boxes of different classes are moved so far apart.


class Suppress(torch.autograd.Function):
    """Rows of sample, class and box. Tracing needs only their type."""

    @staticmethod
    def forward(_context: Any, *_inputs: Tensor) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)


class EndToEnd(nn.Module):
    """Gives a row for each detection: its sample, four sides, its class and its score."""

    def __init__(self, network: nn.Module, picture: Array, by_class: bool) -> None:
        super().__init__()
        self.network, self.by_class = network, by_class
        centres = [(torch.arange(picture.shape[-1] // stride) + 0.5) * stride for stride in STRIDES]
        self.centres = torch.cat([torch.cartesian_prod(axis, axis).flip(1) for axis in centres]).T
        # Random weights give no confident scores, so the threshold follows from those that they give.
        with torch.no_grad():
            scores = network(torch.from_numpy(picture))[:, 4:]
        self.threshold = float((scores if by_class else scores.amax(1)).flatten().topk(CANDIDATES).values[-1])

    def forward(self, x: Tensor) -> Tensor:
        before, after, scores = (cells := self.network(x))[:, :2], cells[:, 2:4], cells[:, 4:]
        boxes = torch.cat([self.centres - before, self.centres + after], 1).transpose(1, 2)
        limits = torch.tensor([MOST_KEPT]), torch.tensor([MOST_OVERLAP]), torch.tensor([self.threshold])
        if self.by_class:
            kept = Suppress.apply(boxes, scores, *limits)
            sample, label, cell = kept[:, 0], kept[:, 1], kept[:, 2]
            score = scores[sample, label, cell]
        else:
            best, labels = scores.max(1)
            kept = Suppress.apply(
                boxes + labels.unsqueeze(2).float() * CLASS_OFFSET, best.unsqueeze(1), *limits
            )
            sample, cell = kept[:, 0], kept[:, 2]
            label, score = labels[sample, cell], best[sample, cell]
        columns = (
            sample.unsqueeze(1).float(),
            boxes[sample, cell],
            label.unsqueeze(1).float(),
            score.unsqueeze(1),
        )
        return torch.cat(columns, 1)


def write_onnx(model: Model, picture: Array, path: Path) -> None:
    """`picture` is a batch of one, which sets the threshold."""
    network = EndToEnd(create(Model("detector")), picture, model.suppression == "by class").eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, model.side, model.side),),
            path,
            input_names=["input"],
            output_names=["detections"],
            dynamic_axes={"input": {0: "batch"}, "detections": {0: "count"}},
            opset_version=17,
            dynamo=False,
        )
