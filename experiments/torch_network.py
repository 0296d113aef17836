"""A pigjax job's network in PyTorch, from uint8 crops to logits and loss."""

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from experiments import torch_tsml, torch_twin
from pigjax.data import flow
from pigjax.data.preprocessing import TYPICAL_SPEED
from pigjax.errors import require
from pigjax.models import resnet, slowfast
from pigjax.models.network import CHANNELS, STUDENTS, Weights
from pigjax.storage.description import Description


def check_supported(description: Description) -> None:
    if description.network().is_frozen:
        return
    pmbscns = [name for name in slowfast.ARCHITECTURES if name.startswith("pmbscn")]
    known = pmbscns if description.method == "pmbscn" else [*resnet.ARCHITECTURES]
    for name in description.students:
        require(name in known, "The model", name, f"one of {', '.join(known)} for the PyTorch peer")
    frames = description.preprocessing.frames
    require(description.method == "pmbscn" or frames == 1, "data.frames", frames, "1 for the peer")


class TorchNetwork(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, description: Description, dropout: float, *, channels_last: bool) -> None:
        super().__init__()
        self.description, view = description, description.preprocessing
        self.is_3d, classes = description.method == "pmbscn", len(description.classes)
        last = torch.channels_last_3d if self.is_3d else torch.channels_last
        self.layout = last if channels_last else torch.contiguous_format
        self.places = [
            (s, stream) for s in range(len(description.students)) for stream in description.streams
        ]

        def model(student: int, stream: str) -> nn.Module:
            name, inputs = (
                description.students[student],
                len(range(view.channels)[slice(*CHANNELS[stream])]),
            )
            if self.is_3d:
                return torch_twin.Twin(slowfast.ARCHITECTURES[name], classes, dropout)
            return torch_tsml.ResNet(resnet.ARCHITECTURES[name], inputs, classes)

        self.models = nn.ModuleList(model(*place) for place in self.places)
        self.register_buffer("mean", torch.tensor(view.mean))
        self.register_buffer("std", torch.tensor(view.std))
        self.to(memory_format=self.layout)  # type: ignore[call-overload]

    def inputs(self, crops: torch.Tensor) -> dict[str, torch.Tensor]:
        """uint8 [B, T, H, W, C] to what each stream's models take."""
        normalise = {
            "rgb": lambda codes: (codes / 255 - self.mean) / self.std,
            "flow": lambda codes: flow.speeds(codes) / TYPICAL_SPEED,
        }
        crops = crops if self.is_3d else crops[:, 0]
        return {
            stream: normalise[stream](crops[..., slice(*CHANNELS[stream])])
            .movedim(-1, 1)
            .contiguous(memory_format=self.layout)
            for stream in self.description.streams
        }

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        """[B, students, streams, classes]"""
        inputs = self.inputs(crops)
        logits = [
            m(inputs[stream]) for m, (_, stream) in zip(self.models, self.places, strict=True)
        ]
        return torch.stack(logits, 1).float().unflatten(1, (-1, len(inputs)))

    def loss(self, crops: torch.Tensor, labels: torch.Tensor, alpha: float) -> torch.Tensor:
        logits = self(crops)
        if logits.shape[1] == 2:
            return torch_tsml.mutual_loss(logits, labels, alpha)
        return torch.stack(
            [nn.functional.cross_entropy(own, labels) for own in logits[:, 0].unbind(1)]
        ).sum()

    def compile_parts(self) -> None:
        """With CUDA graphs. Models go one by one, so that twins share a compilation."""
        self.inputs = torch.compile(self.inputs, dynamic=False)  # type: ignore[method-assign]
        for model in self.models:
            model.compile(mode="reduce-overhead", dynamic=False)

    def fold_norms(self) -> None:
        """For inference: each batch norm goes into its convolution's weights."""
        for pair in [module for module in self.modules() if hasattr(module, "norm")]:
            pair.conv, pair.norm = fuse_conv_bn_eval(pair.conv, pair.norm), nn.Identity()  # type: ignore[arg-type, type-var]
        self.to(memory_format=self.layout)  # type: ignore[call-overload]

    def load(self, weights: Weights) -> None:
        for model, (student, stream) in zip(self.models, self.places, strict=True):
            torch_twin.load(model, weights, STUDENTS[student], stream)
