"""The benchmark's networks, in PyTorch."""

import warnings
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from benchmarks.catalogue import Model
from benchmarks.samples import synthetic_pictures


def block(source: int, target: int, activation: nn.Module, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(source, target, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(target), activation)


def double_block(source: int, target: int) -> nn.Module:
    return nn.Sequential(block(source, target, nn.ReLU()), block(target, target, nn.ReLU()))


def learned_upsampling(source: int, target: int) -> nn.Module:
    transposed = nn.ConvTranspose2d(source, target, 2, 2, bias=False)
    return nn.Sequential(transposed, nn.BatchNorm2d(target), nn.ReLU())


class UNet(nn.Module):
    """Five levels. The decoder grows twice by ConvTranspose, then by bilinear and by nearest Resize."""

    def __init__(self, classes: int = 4) -> None:
        super().__init__()
        widths = [3, 32, 64, 128, 256, 512]
        self.encoders = nn.ModuleList(double_block(*pair) for pair in pairwise(widths))
        self.pool = nn.MaxPool2d(2)
        self.growers = nn.ModuleList(
            [
                learned_upsampling(512, 256),
                learned_upsampling(256, 128),
                nn.Sequential(block(128, 64, nn.ReLU(), 1), nn.Upsample(scale_factor=2, mode="bilinear")),
                nn.Sequential(block(64, 32, nn.ReLU(), 1), nn.Upsample(scale_factor=2)),
            ]
        )
        self.decoders = nn.ModuleList(double_block(2 * width, width) for width in widths[-2:0:-1])
        self.head = nn.Conv2d(32, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encode in self.encoders:
            x = encode(self.pool(x) if skips else x)
            skips.append(x)
        for grow, decode, skip in zip(self.growers, self.decoders, skips[-2::-1], strict=True):
            x = decode(torch.cat([grow(x), skip], 1))
        return self.head(x)


def silu_block(source: int, target: int, size: int = 3, stride: int = 1) -> nn.Module:
    return block(source, target, nn.SiLU(), size, stride)


class SplitStage(nn.Module):
    """Half of the channels pass a chain of bottlenecks, and every partial result is joined."""

    def __init__(self, source: int, target: int, depth: int, residual: bool) -> None:
        super().__init__()
        self.half_width, self.residual = target // 2, residual
        half = self.half_width
        self.enter = silu_block(source, target, 1)
        self.chain = nn.ModuleList(
            nn.Sequential(silu_block(half, half), silu_block(half, half)) for _ in range(depth)
        )
        self.leave = silu_block((2 + depth) * half, target, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split([self.half_width] * 2, 1))
        for link in self.chain:
            parts.append(parts[-1] + link(parts[-1]) if self.residual else link(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = silu_block(width, width // 2, 1)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.leave = silu_block(2 * width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(self.pool(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class DetectionHead(nn.Module):
    """Four distances to a box's sides, in pixels, and a score for each class, at each cell."""

    def __init__(self, width: int, stride: int, classes: int) -> None:
        super().__init__()
        self.reach = 16.0 * stride
        self.boxes = nn.Sequential(silu_block(width, 64), silu_block(64, 64), nn.Conv2d(64, 4, 1))
        self.scores = nn.Sequential(silu_block(width, 128), silu_block(128, 128), nn.Conv2d(128, classes, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.boxes(x).sigmoid() * self.reach, self.scores(x).sigmoid()], 1).flatten(2)


class Detector(nn.Module):
    """A YOLO-style detector of the "small" size: a trunk, a pyramid run both ways, and three heads."""

    def __init__(self, classes: int = 80) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(
                silu_block(width // 2, width, stride=2), SplitStage(width, width, depth, True)
            )

        self.stride8 = nn.Sequential(silu_block(3, 32, stride=2), stage(64, 1), stage(128, 2))
        self.stride16 = stage(256, 2)
        self.stride32 = nn.Sequential(stage(512, 1), PoolPyramid(512))
        self.grow = nn.Upsample(scale_factor=2)
        self.up16, self.up8 = SplitStage(768, 256, 1, False), SplitStage(384, 128, 1, False)
        self.shrink8, self.shrink16 = silu_block(128, 128, stride=2), silu_block(256, 256, stride=2)
        self.down16, self.down32 = SplitStage(384, 256, 1, False), SplitStage(768, 512, 1, False)
        self.heads = nn.ModuleList(DetectionHead(16 * stride, stride, classes) for stride in (8, 16, 32))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.stride8(x)
        middle = self.stride16(fine)
        coarse = self.stride32(middle)
        middle = self.up16(torch.cat([self.grow(coarse), middle], 1))
        fine = self.up8(torch.cat([self.grow(middle), fine], 1))
        middle = self.down16(torch.cat([self.shrink8(fine), middle], 1))
        coarse = self.down32(torch.cat([self.shrink16(middle), coarse], 1))
        return torch.cat([head(x) for head, x in zip(self.heads, (fine, middle, coarse), strict=True)], 2)


OWN_NETWORKS: dict[str, Callable[[], nn.Module]] = {"unet": UNet, "detector": Detector}


def normalize_activations(network: nn.Module) -> None:
    """Gives random weights the statistics that training would: else activations vanish or explode."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.4, 1.0)
            nn.init.normal_(module.bias, 0.2, 0.2)
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(synthetic_pictures((4, 3, 128, 128), seed=0)))


def create(model: Model) -> nn.Module:
    torch.manual_seed(0)
    if model.hub_name:
        network = timm.create_model(model.hub_name, pretrained=model.trained)
    else:
        network = OWN_NETWORKS[model.name]()
    if not model.trained:
        normalize_activations(network)
    return network.eval()


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """In these networks a BatchNorm is registered right after its convolution."""
    for parent in list(network.modules()):
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, norm, transpose=layer.transposed))
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))  # timm's may hold one.
    return network


def write_onnx(network: nn.Module, side: int, output: str, path: Path) -> None:
    """For square RGB pictures, with a free batch size."""
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter needs no other package, and gives nodes the names of their modules.
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, side, side),),
            path,
            input_names=["input"],
            output_names=[output],
            dynamic_axes={"input": {0: "batch"}, output: {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
