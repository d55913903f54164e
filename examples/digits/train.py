"""Trains the demo's model and writes digits.onnx beside this file.

With scripts/requirements/models.txt installed, from the top of the repository:

    python -m examples.digits.train
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.networks import block, write_onnx
from examples.digits import data

STEPS, BATCH = 800, 64


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(block(width, width, nn.ReLU()), block(width, width, nn.Identity()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + x)


def main() -> None:
    torch.manual_seed(0)
    network = nn.Sequential(
        block(3, 32, nn.ReLU(), stride=2),
        block(32, 32, nn.ReLU()),
        block(32, 64, nn.ReLU(), stride=2),
        Residual(64),
        block(64, 96, nn.ReLU(), stride=2),
        block(96, 96, nn.ReLU()),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(96, len(data.DIGITS)),
    ).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=STEPS)
    for step in range(STEPS):
        # The demo calibrates and scores on seeds beyond these.
        pictures, labels = map(torch.from_numpy, data.generate(BATCH, seed=step))
        loss = nn.functional.cross_entropy(network(pictures.to(memory_format=torch.channels_last)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 99:
            print(f"step {step + 1}: loss {loss.item():.3f}")
    write_onnx(network.eval(), data.SIDE, "logits", Path(__file__).with_name("digits.onnx"))


if __name__ == "__main__":
    main()
