"""ResNets (He et al., 2016), which look at each frame of a clip alone."""

import dataclasses
import functools

import jax
from flax import nnx

from pigjax.models.blocks import Block, Bottleneck, Classifier, Factory, Stem, Tap, stage, through
from pigjax.models.minis import narrow, shallow, with_minis


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The kind of block, how many each stage has, and the widths of the stem and the stages."""

    block: type[Block | Bottleneck]
    depths: tuple[int, ...]
    widths: tuple[int, ...]

    def mini(self) -> "Architecture":
        return Architecture(self.block, shallow(self.depths), narrow(self.widths))


ARCHITECTURES = with_minis(
    {
        "resnet18": Architecture(Block, (2, 2, 2, 2), (64, 64, 128, 256, 512)),
        "resnet34": Architecture(Block, (3, 4, 6, 3), (64, 64, 128, 256, 512)),
        "resnet50": Architecture(Bottleneck, (3, 4, 6, 3), (64, 256, 512, 1024, 2048)),
    }
)
# Not in the paper: the same design with three stages, for the demonstration.
ARCHITECTURES["resnet_small"] = Architecture(Block, (1, 1, 1), (16, 16, 32, 64))


class ResNet(Classifier):
    """A stem, then stages that each, after the first, halve the height and width."""

    def __init__(
        self, shape: Architecture, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        widths = shape.widths
        stage_of = functools.partial(stage, taps=1, block=shape.block, rngs=rngs)
        self.stem = Stem(inputs, widths[0], taps=1, rngs=rngs)
        self.stages = nnx.List(
            stage_of(widths[index], widths[index + 1], depth, stride=2 if index else 1)
            for index, depth in enumerate(shape.depths)
        )
        super().__init__(widths[-1], classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None, tap: Tap) -> list[jax.Array]:
        return [through(self.stages, self.stem(clips), tap, "res", first=2)]


MODELS: dict[str, Factory] = {
    name: functools.partial(ResNet, shape) for name, shape in ARCHITECTURES.items()
}
