"""The single-pathway video ResNets of Tran et al., 2018: R3D, MCx, rMCx and R(2+1)D."""

import dataclasses
import functools
from typing import Any, Literal

import jax
from flax import nnx

from pigjax.models.blocks import (
    Block,
    Classifier,
    ConvNorm,
    Factory,
    Tap,
    projection,
    stage,
    through,
)
from pigjax.models.conv import Triple
from pigjax.models.minis import narrow, shallow, with_minis

# Where a (2+1)D network works out its middle width: torchvision once a block, the authors always.
Factoring = Literal["block", "convolution"] | None


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Blocks in res2 to res5, and in conv1 and res2 to res5 the frames spanned and the widths."""

    depths: tuple[int, ...]
    taps: tuple[int, ...] = (3, 3, 3, 3, 3)
    factoring: Factoring = None
    widths: tuple[int, ...] = (64, 64, 128, 256, 512)

    def mini(self) -> "Architecture":
        return dataclasses.replace(self, depths=shallow(self.depths), widths=narrow(self.widths))


ARCHITECTURES = with_minis(
    {
        "r3d18": Architecture((2, 2, 2, 2)),
        "r3d34": Architecture((3, 4, 6, 3)),
        "mc4": Architecture((2, 2, 2, 2), taps=(3, 3, 3, 1, 1)),
        "rmc4": Architecture((2, 2, 2, 2), taps=(1, 1, 1, 3, 3)),
        "r2plus1d18": Architecture((2, 2, 2, 2), factoring="block"),
        "r2plus1d34": Architecture((3, 4, 6, 3), factoring="convolution"),
    }
)


class Factored(nnx.Module):
    """A `ConvNorm` in two steps: across space to the `middle` width, and then across time."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Triple,
        strides: Triple = (1, 1, 1),
        *,
        middle: int,
        scale: float = 1.0,
        rngs: nnx.Rngs,
    ) -> None:
        self.space = ConvNorm(inputs, middle, (1, *size[1:]), (1, *strides[1:]), rngs=rngs)
        self.time = ConvNorm(
            middle, outputs, (size[0], 1, 1), (strides[0], 1, 1), scale=scale, rngs=rngs
        )

    def __call__(self, x: jax.Array, *, shortcut: jax.Array | None = None) -> jax.Array:
        return self.time(self.space(x), shortcut=shortcut)


def _middle(inputs: int, outputs: int) -> int:
    """The width at which the two steps have the parameters of one 3x3x3 convolution."""
    return 27 * inputs * outputs // (9 * inputs + 3 * outputs)


class VideoBlock(Block):
    """Both convolutions look across `taps` frames, and then the first strides in time too."""

    def __init__(
        self,
        inputs: int,
        width: int,
        taps: int,
        stride: int,
        *,
        factoring: Factoring,
        rngs: nnx.Rngs,
    ) -> None:
        def layer(own_inputs: int, **options: Any) -> Any:
            if factoring:
                options["middle"] = _middle(inputs if factoring == "block" else own_inputs, width)
            kind = Factored if factoring else ConvNorm
            return kind(own_inputs, width, (taps, 3, 3), **options, rngs=rngs)

        strides = (stride if taps > 1 else 1, stride, stride)
        self.first, self.second = layer(inputs, strides=strides), layer(width, scale=0.0)
        self.shortcut = projection(inputs, width, strides, rngs=rngs)


class VideoResNet(Classifier):
    """A stem without pooling, then stages that each, after the first, halve what they span."""

    def __init__(
        self, shape: Architecture, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        widths, taps = shape.widths, shape.taps
        first = (
            functools.partial(Factored, middle=45 * widths[0] // 64)
            if shape.factoring
            else ConvNorm
        )
        self.stem = nnx.Dict(first=first(inputs, widths[0], (taps[0], 7, 7), (1, 2, 2), rngs=rngs))
        block = functools.partial(VideoBlock, factoring=shape.factoring)
        stage_of = functools.partial(stage, block=block, rngs=rngs)
        self.stages = nnx.List(
            stage_of(widths[n], widths[n + 1], depth, taps=taps[n + 1], stride=2 if n else 1)
            for n, depth in enumerate(shape.depths)
        )
        super().__init__(widths[-1], classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None, tap: Tap) -> list[jax.Array]:
        return [through(self.stages, self.stem["first"](clips), tap, "res", first=2)]


MODELS: dict[str, Factory] = {
    name: functools.partial(VideoResNet, shape) for name, shape in ARCHITECTURES.items()
}
