"""Two-pathway networks: PMB-SCN (Li et al., 2020, Table 3), and SlowFast 8x8 R50 before it."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import nnx

from pigjax.models.blocks import Block, Bottleneck, Classifier, ConvNorm, Factory, Stem, Tap, stage
from pigjax.models.minis import narrow, shallow, with_minis

SLOWDOWN = 4  # The slow pathway sees every fourth frame of the fast one.
SLOW_TAPS = (1, 1, 3, 3)  # Frames that a slow convolution spans, in res2 to res5.
STRIDES = (1, 2, 2, 2)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Blocks in res2 to res5, and each pathway's widths in conv1 and res2 to res5."""

    depths: tuple[int, ...]
    slow: tuple[int, ...]
    fast: tuple[int, ...]
    block: type[Block | Bottleneck] = Block
    lateral_taps: int = 5

    def mini(self) -> "Architecture":
        widths = narrow(self.slow), narrow(self.fast)
        return Architecture(shallow(self.depths), *widths, self.block, self.lateral_taps)


ARCHITECTURES = with_minis(
    {
        "pmbscn34": Architecture((3, 4, 6, 3), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
        "pmbscn_half": Architecture((3, 4, 6, 3), (64, 64, 128, 256, 512), (8, 8, 16, 32, 64)),
        "pmbscn18": Architecture((2, 2, 2, 2), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
        "slowfast50": Architecture(
            (3, 4, 6, 3), (64, 256, 512, 1024, 2048), (8, 32, 64, 128, 256), Bottleneck, 7
        ),
    }
)
# Not in the paper: the same design with three stages, for the demonstration.
ARCHITECTURES["pmbscn_small"] = Architecture((1, 1, 1), (16, 16, 32, 64), (8, 8, 16, 32))


class Level(nnx.Module):
    """One stage of both pathways, after the lateral connection from fast to slow."""

    def __init__(self, shape: Architecture, index: int, *, rngs: nnx.Rngs) -> None:
        (slow_in, slow_out), (fast_in, fast_out) = shape.slow[index:][:2], shape.fast[index:][:2]
        depth, lateral, size = shape.depths[index], 2 * fast_in, (shape.lateral_taps, 1, 1)
        stage_of = functools.partial(stage, stride=STRIDES[index], block=shape.block, rngs=rngs)
        self.lateral = ConvNorm(fast_in, lateral, size, (SLOWDOWN, 1, 1), rngs=rngs)
        self.slow = stage_of(slow_in + lateral, slow_out, depth, taps=SLOW_TAPS[index])
        self.fast = stage_of(fast_in, fast_out, depth, taps=3)


class SlowFast(Classifier):
    """Classifies normalised clips from what both pathways find."""

    def __init__(
        self, shape: Architecture, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        self.slow_stem = Stem(inputs, shape.slow[0], taps=1, rngs=rngs)
        self.fast_stem = Stem(inputs, shape.fast[0], taps=5, rngs=rngs)
        self.levels = nnx.List(Level(shape, index, rngs=rngs) for index in range(len(shape.depths)))
        super().__init__(shape.slow[-1] + shape.fast[-1], classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None, tap: Tap) -> list[jax.Array]:
        slow = self.slow_stem(jax.lax.slice_in_dim(clips, 0, None, SLOWDOWN, axis=1))
        fast = self.fast_stem(clips)
        for number, level in enumerate(self.levels, start=1):
            # The paper's text says "addition", but only concatenation gives its parameter counts.
            slow = jnp.concatenate([slow, tap(f"lateral{number}", level.lateral(fast))], axis=-1)
            slow = tap(f"res{number + 1}.slow", level.slow(slow))
            fast = tap(f"res{number + 1}.fast", level.fast(fast))
        return [slow, fast]


MODELS: dict[str, Factory] = {
    name: functools.partial(SlowFast, shape) for name, shape in ARCHITECTURES.items()
}
