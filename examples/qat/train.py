"""Quantization-aware training wins back what calibration loses. From the top of the repository:

    python -m examples.qat.train

The pictures are the demo's digits as a raw sensor gives them, at exposures up to 10 stops apart. The float
model normalizes each picture after its first convolution, so it does not care. But an INT8 range that covers
the bright pictures rounds the dark ones to nothing, and a calibrator, which sees no labels, prefers that to
clipping. Training learns the better bargain, and adapts the weights to it.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

import octavo
import octavo.torch
from examples.digits import data

STOPS, BATCH = 10, 32
FLOAT_STEPS, TUNING_STEPS = 500, 400

Data = tuple[Tensor, Tensor]


def generate(count: int, seed: int) -> Data:
    pictures, labels = map(torch.from_numpy, data.generate(count, seed))
    stops = STOPS * torch.rand(count, 1, 1, 1, generator=torch.Generator().manual_seed(seed))
    return nn.functional.avg_pool2d(pictures, 2) * 2**stops, labels


def make_network() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.InstanceNorm2d(16), nn.ReLU()]
    for inputs, outputs, stride in (16, 24, 2), (24, 32, 1), (32, 48, 2):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(48 * 4 * 4, len(data.DIGITS)))


def batches(samples: Data, count: int) -> Iterator[Data]:
    for chosen in torch.randint(len(samples[0]), (count, BATCH)):
        yield samples[0][chosen], samples[1][chosen]


def fit(model: nn.Module, optimizer: torch.optim.Optimizer, samples: Data, steps: int) -> None:
    """An ordinary training loop, for both models."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    model.train()
    for pictures, labels in batches(samples, steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pictures), labels).backward()
        optimizer.step()
        schedule.step()
    model.eval()


def main() -> dict[str, float]:
    """Prints and returns percentages."""
    torch.manual_seed(0)
    training, (pictures, labels) = generate(8000, seed=0), generate(2000, seed=1)
    calib = list(batches(training, 16))

    network = make_network()
    fit(network, torch.optim.AdamW(network.parameters(), 4e-3), training, FLOAT_STEPS)
    exported = torch.onnx.export(network, (calib[0][0],), dynamic_shapes=({0: "batch"},), verbose=False)
    assert exported is not None
    engines = {
        "FP32": octavo.build(exported.model_proto, device="cpu"),
        "INT8, calibration alone": octavo.build(exported.model_proto, calib=calib, device="cpu"),
    }

    model = octavo.torch.prepare(network, calib[0][0], calib)
    # The scales have far to go here, so they learn faster than the weights.
    optimizer = torch.optim.AdamW(
        [
            {"params": model.model.parameters()},
            {"params": model.activation_quantizers.parameters(), "lr": 0.05},
        ],
        1e-3,
    )
    fit(model, optimizer, training, TUNING_STEPS)
    engines["INT8, after training"] = octavo.build(model.to_onnx(), device="cpu")

    answers = {
        name: engine.run(pictures)[engine.outputs[0].name].argmax(1) for name, engine in engines.items()
    }
    results = {name: 100 * float(np.mean(top == labels.numpy())) for name, top in answers.items()}
    with torch.no_grad():
        same = answers["INT8, after training"] == model(pictures).argmax(1).numpy()
    results["Agreement with PyTorch"] = 100 * float(np.mean(same))
    for name, percent in results.items():
        print(f"{name:24} {percent:5.1f}%")
    return results


if __name__ == "__main__":
    main()
