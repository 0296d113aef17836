"""The parts that residual video networks are made of. Activations are [B, T, H, W, C]."""

import jax
from flax import nnx

from pigjax.models.conv import Conv, Triple
from pigjax.models.norm import BatchNorm
from pigjax.models.pool import max_pool


class ConvNorm(nnx.Module):
    """A convolution, batch norm whose scale starts at `scale`, and by default a ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Triple,
        strides: Triple = (1, 1, 1),
        *,
        scale: float = 1.0,
        rngs: nnx.Rngs,
    ) -> None:
        self.conv = Conv(inputs, outputs, size, strides, rngs=rngs)
        self.norm = BatchNorm(outputs, scale=scale)

    def __call__(
        self, x: jax.Array, *, relu: bool = True, shortcut: jax.Array | None = None
    ) -> jax.Array:
        return self.norm(self.conv(x), shortcut, relu=relu)


class Stem(nnx.Module):
    """conv1 and pool1, which leave a quarter of the height and width."""

    def __init__(self, width: int, taps: int, *, rngs: nnx.Rngs) -> None:
        self.first = ConvNorm(3, width, (taps, 7, 7), (1, 2, 2), rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        # ReLU commutes with the maximum, and has a quarter of the work after it.
        return nnx.relu(max_pool(self.first(x, relu=False)))


class Block(nnx.Module):
    """Two convolutions and a shortcut. Only the first looks across `taps` frames."""

    def __init__(self, inputs: int, width: int, taps: int, stride: int, *, rngs: nnx.Rngs) -> None:
        strides = (1, stride, stride)
        self.first = ConvNorm(inputs, width, (taps, 3, 3), strides, rngs=rngs)
        # A zero scale starts the block as its shortcut alone.
        self.second = ConvNorm(width, width, (1, 3, 3), scale=0.0, rngs=rngs)
        self.shortcut = (
            ConvNorm(inputs, width, (1, 1, 1), strides, rngs=rngs)
            if inputs != width or stride != 1
            else None
        )

    def __call__(self, x: jax.Array) -> jax.Array:
        shortcut = x if self.shortcut is None else self.shortcut(x, relu=False)
        return self.second(self.first(x), shortcut=shortcut)


def stage(
    inputs: int, width: int, depth: int, *, taps: int, stride: int, rngs: nnx.Rngs
) -> nnx.Sequential:
    """`depth` blocks, of which the first changes the width and strides in space."""
    first = Block(inputs, width, taps, stride, rngs=rngs)
    return nnx.Sequential(
        first, *(Block(width, width, taps, 1, rngs=rngs) for _ in range(1, depth))
    )
