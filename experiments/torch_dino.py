"""The recommended model's encoder in PyTorch, with the same savings as pigjax's."""

import torch
from torch import nn
from torch.nn import functional

from experiments.torch_twin import to_torch
from pigjax.models.dino import HEAD_WIDTH, PATCH, Shape
from pigjax.models.frozen import LUMA
from pigjax.models.network import JOINT, Weights


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=1e-6) for _ in range(2))
        self.query, self.key, self.value, self.mixed = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor, keep: int | None = None) -> torch.Tensor:
        every = self.norm1(x)
        parts = self.query(every[:, :keep]), self.key(every), self.value(every)
        heads = (part.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = x[:, :keep] + self.mixed(attended)
        return x + self.narrow(functional.gelu(self.widen(self.norm2(x))))


class Encoder(nn.Module):
    luma: torch.Tensor

    def __init__(self, shape: Shape, side: int) -> None:
        super().__init__()
        self.patches_after, self.grid = shape.patches_after, side // PATCH
        self.embed = nn.Linear(PATCH * PATCH, shape.width)
        self.first_token = nn.Parameter(torch.randn(1, shape.width))
        self.positions = nn.Parameter(0.1 * torch.randn(self.grid**2, shape.width))
        self.blocks = nn.ModuleList(Block(shape.width) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(shape.width, eps=1e-6)
        self.register_buffer("luma", torch.tensor(LUMA / 255), persistent=False)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        """uint8 [N, S, S, 3] to the class token and the mean patch, [N, 2 C]."""
        grey = (rgb * self.luma).sum(-1)[:, None]
        x = self.embed(functional.unfold(grey, PATCH, stride=PATCH).mT) + self.positions
        x = torch.cat([self.first_token.expand(len(x), -1, -1), x], 1)
        for number, block in enumerate(self.blocks, start=1):
            x = block(x, keep=1 if number == len(self.blocks) else None)
            if number == self.patches_after:
                patches = self.norm(x[:, 1:]).mean(1)
        return torch.cat([self.norm(x[:, 0]), patches], 1)

    def compile_parts(self) -> None:
        self.compile(mode="reduce-overhead", dynamic=False)

    def load(self, weights: Weights) -> None:
        prefix, given = "encoder.", to_torch(weights.params, stream=JOINT)
        state = {n.removeprefix(prefix): a for n, a in given.items() if n.startswith(prefix)}
        positions = functional.interpolate(state["positions"][None], self.grid, mode="bicubic")
        state |= {"positions": positions[0].flatten(1).T, "first_token": state["first_token"].T}
        self.load_state_dict(state)
