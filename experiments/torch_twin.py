"""PMB-SCN in plain PyTorch: the reference for correctness and the peer for speed.

Modules carry the same names as pigjax's, so that weights map across by path.
Clips are [B, 3, T, H, W].
"""

from collections import OrderedDict
from typing import Any

import jax
import numpy as np
import torch
from torch import nn

from pigjax.models.network import Weights
from pigjax.models.slowfast import Architecture


def conv_norm(
    inputs: int, outputs: int, size: tuple[int, int, int], stride: tuple[int, int, int] = (1, 1, 1)
) -> nn.Sequential:
    padding = (size[0] // 2, size[1] // 2, size[2] // 2)
    conv = nn.Conv3d(inputs, outputs, size, stride, padding, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm3d(outputs)))


def stem(width: int, taps: int) -> nn.Sequential:
    layers = nn.Sequential(OrderedDict(first=conv_norm(3, width, (taps, 7, 7), (1, 2, 2))))
    return layers.append(nn.ReLU(inplace=True)).append(
        nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))
    )


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, taps: int, stride: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, width, (taps, 3, 3), (1, stride, stride))
        self.second = conv_norm(width, width, (1, 3, 3))
        self.shortcut: nn.Module = nn.Identity()
        if (inputs, stride) != (width, 1):
            self.shortcut = conv_norm(inputs, width, (1, 1, 1), (1, stride, stride))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


def stage(inputs: int, width: int, depth: int, taps: int, stride: int) -> nn.Sequential:
    rest = [Block(width, width, taps, 1) for _ in range(depth - 1)]
    return nn.Sequential(Block(inputs, width, taps, stride), *rest)


class Level(nn.Module):
    def __init__(self, shape: Architecture, i: int) -> None:
        super().__init__()
        slow, fast, depth, stride = shape.slow, shape.fast, shape.depths[i], 2 if i else 1
        self.lateral = conv_norm(fast[i], 2 * fast[i], (5, 1, 1), (4, 1, 1))
        self.slow = stage(slow[i] + 2 * fast[i], slow[i + 1], depth, 3 if i >= 2 else 1, stride)
        self.fast = stage(fast[i], fast[i + 1], depth, 3, stride)

    def forward(self, slow: torch.Tensor, fast: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.slow(torch.cat([slow, self.lateral(fast).relu_()], 1)), self.fast(fast)


class Twin(nn.Module):
    def __init__(self, shape: Architecture, classes: int, dropout: float) -> None:
        super().__init__()
        self.slow_stem, self.fast_stem = stem(shape.slow[0], 1), stem(shape.fast[0], 5)
        self.levels = nn.ModuleList(Level(shape, i) for i in range(len(shape.depths)))
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(shape.slow[-1] + shape.fast[-1], classes)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        slow, fast = self.slow_stem(clips[:, :, ::4]), self.fast_stem(clips)
        for level in self.levels:
            slow, fast = level(slow, fast)
        return self.head(self.dropout(torch.cat([slow.mean((2, 3, 4)), fast.mean((2, 3, 4))], 1)))


def optimiser(
    model: nn.Module,
    rate: float,
    momentum: float,
    weight_decay: float,
    *,
    nesterov: bool = True,
    fused: bool = False,
) -> torch.optim.SGD:
    """SGD, with no weight decay on batch norm."""
    named = list(model.named_parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for name, p in named if ".norm." not in name], "weight_decay": weight_decay},
        {"params": [p for name, p in named if ".norm." in name]},
    ]
    return torch.optim.SGD(groups, rate, momentum, nesterov=nesterov, fused=fused or None)


def to_torch(
    *states: Any, student: str = "student1", stream: str = "rgb"
) -> dict[str, torch.Tensor]:
    """pigjax's weights, statistics or gradients, under PyTorch's names and in its layouts."""
    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    axes = {1: (0,), 2: (1, 0), 3: (2, 0, 1), 5: (0, 4, 3, 1, 2)}
    tensors = {}
    for state in states:
        for path, value in jax.tree.leaves_with_path(state[student][stream]):
            *modules, name = (
                str(key.key) for key in path if getattr(key, "key", "layers") != "layers"
            )
            array = np.asarray(value).transpose(axes[value.ndim])
            tensors[".".join([*modules, names.get(name, name)])] = torch.tensor(array).contiguous()
    return tensors


def load(
    model: nn.Module, weights: Weights, student: str = "student1", stream: str = "rgb"
) -> None:
    """Gives a model pigjax's weights and statistics, all of them."""
    own, given = model.state_dict(), to_torch(*weights, student=student, stream=stream)
    counters = {name: count for name, count in own.items() if "num_batches" in name}
    # A 2D model's kernels lack the axis of time.
    given = {name: a if a.ndim == own[name].ndim else a.squeeze(2) for name, a in given.items()}
    model.load_state_dict(given | counters)
