"""TSML with ResNets in plain PyTorch: the peer for speed.

Modules carry the same names as pigjax's, so that weights map across by path.
Frames are [B, C, H, W].
"""

import itertools
from collections import OrderedDict

import torch
from torch import nn
from torch.nn import functional

from pigjax.models import blocks
from pigjax.models.resnet import Architecture


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs)))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        self.third = None
        if is_bottleneck:
            self.first = conv_norm(inputs, width // 4, 1)
            self.second = conv_norm(width // 4, width // 4, 3, stride)
            self.third = conv_norm(width // 4, width, 1)
        else:
            self.first, self.second = (
                conv_norm(inputs, width, 3, stride),
                conv_norm(width, width, 3),
            )
        same = (inputs, stride) == (width, 1)
        self.shortcut = nn.Identity() if same else conv_norm(inputs, width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.second(self.first(x).relu_())
        return ((y if self.third is None else self.third(y.relu_())) + self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, shape: Architecture, inputs: int, classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(OrderedDict(first=conv_norm(inputs, shape.widths[0], 7, 2)))
        self.stem.extend([nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)])
        self.stages, kind = nn.Sequential(), shape.block is blocks.Bottleneck
        for index, (before, width) in enumerate(itertools.pairwise(shape.widths)):
            rest = [Block(width, width, 1, kind) for _ in range(1, shape.depths[index])]
            self.stages.append(nn.Sequential(Block(before, width, 2 if index else 1, kind), *rest))
        self.head = nn.Linear(shape.widths[-1], classes)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.head(self.stages(self.stem(frames)).mean((2, 3)))


def mutual_loss(logits: torch.Tensor, labels: torch.Tensor, alpha: float) -> torch.Tensor:
    """From logits [B, 2 students, streams, classes]."""
    own = logits.log_softmax(-1)
    divergence = functional.kl_div(own, own.flip(1).detach(), reduction="none", log_target=True)
    truth = own.gather(-1, labels.view(-1, 1, 1, 1).expand(*own.shape[:-1], 1))
    first, second = (divergence.sum(-1) - truth[..., 0]).mean(0).sum(-1)
    return (1 - alpha) * first + alpha * second
