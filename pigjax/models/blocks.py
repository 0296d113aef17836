"""The parts that the networks share. Activations are [B, T, H, W, C]."""

import abc
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from pigjax.models.conv import Conv, Triple
from pigjax.models.norm import BatchNorm
from pigjax.models.pool import max_pool

# (input channels, classes, *, dropout, rngs) to a `Classifier`.
Factory = Callable[..., nnx.Module]
# It is shown each stage's output by name, and returns what the model goes on with.
Tap = Callable[[str, jax.Array], jax.Array]


def untapped(stage: str, x: jax.Array) -> jax.Array:
    return x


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
        x = self.conv(x, training=not self.norm.use_running_average)
        return self.norm(x, shortcut, relu=relu)


class Stem(nnx.Module):
    """conv1 and pool1, which leave a quarter of the height and width."""

    def __init__(self, inputs: int, width: int, taps: int, *, rngs: nnx.Rngs) -> None:
        self.first = ConvNorm(inputs, width, (taps, 7, 7), (1, 2, 2), rngs=rngs)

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
        self.shortcut = projection(inputs, width, strides, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.second(self.first(x), shortcut=_projected(x, self.shortcut))


class Bottleneck(nnx.Module):
    """A block that does its 3x3 convolution, and its stride, at a quarter of the width."""

    def __init__(self, inputs: int, width: int, taps: int, stride: int, *, rngs: nnx.Rngs) -> None:
        narrow, strides = width // 4, (1, stride, stride)
        self.first = ConvNorm(inputs, narrow, (taps, 1, 1), rngs=rngs)
        self.second = ConvNorm(narrow, narrow, (1, 3, 3), strides, rngs=rngs)
        self.third = ConvNorm(narrow, width, (1, 1, 1), scale=0.0, rngs=rngs)
        self.shortcut = projection(inputs, width, strides, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.third(self.second(self.first(x)), shortcut=_projected(x, self.shortcut))


def projection(inputs: int, width: int, strides: Triple, *, rngs: nnx.Rngs) -> ConvNorm | None:
    """What brings a block's input to the shape of its output, where the two differ."""
    if inputs == width and strides == (1, 1, 1):
        return None
    return ConvNorm(inputs, width, (1, 1, 1), strides, rngs=rngs)


def _projected(x: jax.Array, shortcut: ConvNorm | None) -> jax.Array:
    return x if shortcut is None else shortcut(x, relu=False)


def stage(
    inputs: int,
    width: int,
    depth: int,
    *,
    taps: int,
    stride: int,
    block: Callable[..., Callable] = Block,
    rngs: nnx.Rngs,
) -> nnx.Sequential:
    """`depth` blocks, of which the first changes the width and strides in space."""
    first = block(inputs, width, taps, stride, rngs=rngs)
    return nnx.Sequential(
        first, *(block(width, width, taps, 1, rngs=rngs) for _ in range(1, depth))
    )


def through(
    stages: Iterable[Callable], x: jax.Array, tap: Tap, name: str, first: int = 1
) -> jax.Array:
    """Runs stages in turn, and numbers their outputs from `first`."""
    for number, layers in enumerate(stages, first):
        x = tap(f"{name}{number}", layers(x))
    return x


class Classifier(nnx.Module):
    """How every model ends. Models compute in their clips' dtype; weights stay float32."""

    def __init__(self, width: int, classes: int, *, dropout: float, rngs: nnx.Rngs) -> None:
        self.dropout = nnx.Dropout(dropout)
        self.head = nnx.Linear(width, classes, kernel_init=nnx.initializers.normal(0.01), rngs=rngs)

    def __call__(
        self,
        clips: jax.Array,
        key: jax.Array | None = None,
        regions: jax.Array | None = None,
        tap: Tap = untapped,
    ) -> jax.Array:
        """[B, T, H, W, C] to float32 logits, [B, classes]. Training needs the dropout key.

        `regions` [B, V, 3, 2] say where V views of each clip start and stop, as shares of its
        length, height and width. The logits are then theirs: [B, V, classes].
        """
        pooled = [_mean_over(x, regions) for x in self.features(clips, key, tap)]
        return self.head(self.dropout(jnp.concatenate(pooled, axis=-1), rngs=key))

    @abc.abstractmethod
    def features(self, clips: jax.Array, key: jax.Array | None, tap: Tap) -> Sequence[jax.Array]:
        """The last maps, each [B, t, h, w, c], with `width` channels in all."""


def _mean_over(x: jax.Array, regions: jax.Array | None) -> jax.Array:
    """A cell of the map counts by how much of it lies in the region."""
    if regions is None:
        return x.mean((1, 2, 3), dtype=jnp.float32)
    shares = []
    for axis, cells in enumerate(x.shape[1:4]):
        start, stop = regions[:, :, axis, :1], regions[:, :, axis, 1:]
        shares.append(jnp.diff(jnp.linspace(0, 1, cells + 1).clip(start, stop)) / (stop - start))
    return jnp.einsum("bthwc,bvt,bvh,bvw->bvc", x, *shares, precision="highest")
