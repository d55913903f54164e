"""The models that the benchmark knows."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Model:
    name: str
    side: int = 224
    gpu_batches: tuple[int, ...] = (1,)
    hub_name: str = ""  # An ImageNet classifier of timm's.
    trained: bool = False
    file: Path | None = None  # A user's model, which is taken as it is.
    data: Path | None = None  # Its samples.

    @property
    def label(self) -> str:
        return self.name if self.trained or self.file else f"{self.name}-random"


RESNET50 = Model("resnet50", 224, (128, 8, 1), "resnet50.a1_in1k", trained=True)
MODELS = [
    RESNET50,
    Model("resnet18", 224, (128, 1), "resnet18.a1_in1k", trained=True),
    Model("mobilenetv2", 224, (128, 1), "mobilenetv2_100"),
    Model("unet", 256, (32, 1)),
    Model("detector", 640, (32, 1)),
]
