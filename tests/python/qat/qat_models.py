"""Small networks of the kinds that users fine-tune, each with a task that it can learn in a few steps."""

import torch
from torch import nn
from torch.nn import functional as F

CLASSES = 4


def block(inputs, outputs, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.branch = nn.Sequential(block(inputs, outputs, stride), block(outputs, outputs)[:2])
        self.skip = nn.Identity()
        if stride > 1:
            self.skip = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
        with torch.no_grad():
            self.branch[0][1].weight[::3] *= -1  # Folding such a gain turns the weights over.

    def forward(self, x):
        y = self.branch(x)
        y += self.skip(x)
        return y.relu_()


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(block(3, 16), nn.MaxPool2d(3, 2, 1))
        self.blocks = nn.Sequential(Residual(16, 16, 1), Residual(16, 32, 2))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES))

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))

    @staticmethod
    def batch(count):
        x = torch.randn(count, 3, 12, 12) + torch.randn(count, 3, 1, 1)
        means = x.mean((2, 3)) > 0
        return x, 2 * means[:, 0] + means[:, 1]


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top, self.middle, self.bottom = block(3, 16), block(16, 16), block(16, 16)
        self.up = nn.Sequential(nn.ConvTranspose2d(16, 16, 2, 2), nn.BatchNorm2d(16), nn.ReLU())
        self.join = block(32, 16)
        self.head = nn.Conv2d(32, CLASSES, 1)

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(F.max_pool2d(top, 2))
        bottom = self.bottom(F.avg_pool2d(middle, 2))
        joined = self.join(torch.cat([self.up(bottom), middle], 1))
        return self.head(torch.cat([F.interpolate(joined, scale_factor=2), top], 1))

    @staticmethod
    def batch(count):
        x = torch.randn(count, 3, 8, 8)
        return x, 2 * (x[:, 0] > 0) + (x[:, 1] > 0)


class Transformer(nn.Module):
    WIDTH, HEADS, TOKENS = 32, 2, 8

    def __init__(self):
        super().__init__()
        width = self.WIDTH
        self.embed = nn.Embedding(16, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, tokens):
        x = self.embed(tokens)
        parts = self.qkv(self.norms[0](x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.HEADS, -1)).transpose(1, 2) for part in parts)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        x = x + self.dropout(self.mlp(self.norms[1](x)))
        return self.head(self.norms[2](x))

    @classmethod
    def batch(cls, count):
        tokens = torch.randint(16, (count, cls.TOKENS))
        return tokens, (tokens + (tokens == 0).any(1, keepdim=True)) % CLASSES


def scores(logits, network):
    """With the classes on axis 1."""
    return logits.transpose(1, 2) if network is Transformer else logits


def train(model, network, steps):
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    model.train()
    for _ in range(steps):
        x, labels = network.batch(16)
        optimizer.zero_grad()
        F.cross_entropy(scores(model(x), network), labels).backward()
        optimizer.step()
    return model.eval()
