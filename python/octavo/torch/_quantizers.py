"""Fake quantizers with learned scales, on PyTorch's own operators."""

import torch
from torch import Tensor, nn

# INT8 with zero point 0 is the same grid as UINT8 with this one, so one form serves both.
SIGNED_ZERO = 128
# Without -128 the codes are symmetric, so rounding commutes with a BatchNorm's gain of either sign.
WEIGHT_LIMIT = 127
GROUP, KEPT = 4, 2


class _Quantizer(nn.Module):
    """The scale is the calibrated one times a learned factor.

    Learning the factor's logarithm keeps the scale positive, lets one learning rate suit scales of every
    size, and makes weight decay pull towards the calibrated scale.
    """

    calibrated: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("calibrated", torch.ones(count))
        self.log_factor = nn.Parameter(torch.zeros(count))

    @property
    def scale(self) -> Tensor:
        """The step between two codes."""
        return self.calibrated.float() * self.log_factor.float().exp()

    @torch.no_grad()
    def _restart(self, scale: Tensor) -> None:
        self.calibrated.copy_(scale)
        self.log_factor.zero_()


class ActivationQuantizer(_Quantizer):
    """Rounds a tensor, and those tied to it, to 256 levels. The zero point is not learned."""

    zero_point: Tensor

    def __init__(self) -> None:
        super().__init__(1)
        self.register_buffer("zero_point", torch.zeros(1))

    def set_grid(self, scale: float, zero_point: int) -> None:
        """Starts again from this grid. `zero_point` counts from the lowest code, so INT8 has 128."""
        self._restart(torch.tensor(scale))
        self.zero_point.fill_(zero_point)

    def forward(self, x: Tensor) -> Tensor:
        rounded = torch._fake_quantize_learnable_per_tensor_affine(
            x.float(), self.scale, self.zero_point.float(), 0, 255
        )
        return rounded.to(x.dtype)

    def extra_repr(self) -> str:
        return f"scale={self.scale.item():.4g}, zero_point={self.zero_point.item():.0f}"


class WeightQuantizer(_Quantizer):
    """Masks a product's weights, and rounds them with a scale for each output channel, along `axis`."""

    mask: Tensor

    def __init__(self, weights: Tensor, axis: int) -> None:
        super().__init__(weights.shape[axis])
        self.axis = axis
        self.register_buffer("mask", torch.ones_like(weights, dtype=torch.bool))
        self.fit(weights)

    @torch.no_grad()
    def fit(self, weights: Tensor) -> None:
        """Starts again from the scales that just cover `weights`."""
        amax = (weights * self.mask).abs().movedim(self.axis, 0).flatten(1).amax(1)
        # A channel of zeros may yet learn weights like its neighbours'.
        self._restart(amax.where(amax > 1e-20, amax.max().clamp(min=1e-20)) / WEIGHT_LIMIT)

    @torch.no_grad()
    def prune(self, weights: Tensor, axis: int) -> None:
        """Keeps the two largest of every four successive weights along `axis`."""
        sizes = (weights * self.mask).abs().movedim(axis, -1)
        length = sizes.shape[-1]
        groups = nn.functional.pad(sizes, (0, -length % GROUP), value=-1).unflatten(-1, (-1, GROUP))
        kept = torch.zeros_like(groups, dtype=torch.bool).scatter(-1, groups.topk(KEPT).indices, True)
        self.mask.copy_(kept.flatten(-2)[..., :length].movedim(-1, axis))

    def forward(self, weights: Tensor) -> Tensor:
        scale = self.scale
        masked = weights.float() * self.mask
        rounded = torch._fake_quantize_learnable_per_channel_affine(
            masked, scale, torch.zeros_like(scale), self.axis, -WEIGHT_LIMIT, WEIGHT_LIMIT
        )
        return rounded.to(weights.dtype)

    def codes(self, weights: Tensor) -> Tensor:
        """The integers that `forward` multiplies by the scales."""
        steps = self.forward(weights.float()).movedim(self.axis, -1) / self.scale
        return steps.round().movedim(-1, self.axis).to(torch.int8)

    def extra_repr(self) -> str:
        return f"shape={tuple(self.mask.shape)}, axis={self.axis}, pruned={not self.mask.all()}"
