"""TSML with four ResNet-50s in plain PyTorch: the peer for speed. Frames are [B, C, H, W]."""

import torch
from torch import nn
from torch.nn import functional


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.narrow, self.middle = conv_norm(inputs, width, 1), conv_norm(width, width, 3, stride)
        self.widen = conv_norm(width, 4 * width, 1)
        same = inputs == 4 * width
        self.shortcut = nn.Identity() if same else conv_norm(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.widen(self.middle(self.narrow(x).relu_()).relu_()) + self.shortcut(x)).relu_()


def resnet50(inputs: int, classes: int) -> nn.Sequential:
    layers = nn.Sequential(conv_norm(inputs, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    inputs = 64
    for width, depth in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(depth):
            layers.append(Bottleneck(inputs, width, 2 if width > 64 and block == 0 else 1))
            inputs = 4 * width
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)])


class Twins(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.models = nn.ModuleList(resnet50(inputs, classes) for inputs in (3, 3, 2, 2))

    def loss(self, rgb: torch.Tensor, flow: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Both streams' mutual-learning loss, at alpha 0.5."""
        inputs = (rgb, rgb, flow, flow)
        log_p = [model(x).log_softmax(1) for model, x in zip(self.models, inputs, strict=True)]
        losses = [
            functional.nll_loss(own, labels)
            + functional.kl_div(own, log_p[n ^ 1].detach(), reduction="batchmean", log_target=True)
            for n, own in enumerate(log_p)
        ]
        return torch.stack(losses).sum() / 2
