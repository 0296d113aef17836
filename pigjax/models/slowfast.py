"""PMB-SCN: a SlowFast network of two-convolution residual blocks (Li et al., 2020, Table 3)."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import nnx

from pigjax.models.blocks import Classifier, ConvNorm, Factory, Stem, stage

SLOWDOWN = 4  # The slow pathway sees every fourth frame of the fast one.
SLOW_TAPS = (1, 1, 3, 3)  # Frames that a slow convolution spans, in res2 to res5.
STRIDES = (1, 2, 2, 2)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Blocks in res2 to res5, and each pathway's widths in conv1 and res2 to res5."""

    depths: tuple[int, ...]
    slow: tuple[int, ...]
    fast: tuple[int, ...]


ARCHITECTURES = {
    "pmbscn34": Architecture((3, 4, 6, 3), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
    "pmbscn_half": Architecture((3, 4, 6, 3), (64, 64, 128, 256, 512), (8, 8, 16, 32, 64)),
    "pmbscn18": Architecture((2, 2, 2, 2), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
    # Not in the paper: the same design, cut down for a laptop.
    "pmbscn_small": Architecture((1, 1, 1), (16, 16, 32, 64), (8, 8, 16, 32)),
}


class Level(nnx.Module):
    """One stage of both pathways, after the lateral connection from fast to slow."""

    def __init__(self, shape: Architecture, index: int, *, rngs: nnx.Rngs) -> None:
        (slow_in, slow_out), (fast_in, fast_out) = shape.slow[index:][:2], shape.fast[index:][:2]
        depth, stride, lateral = shape.depths[index], STRIDES[index], 2 * fast_in
        self.lateral = ConvNorm(fast_in, lateral, (5, 1, 1), (SLOWDOWN, 1, 1), rngs=rngs)
        self.slow = stage(
            slow_in + lateral, slow_out, depth, taps=SLOW_TAPS[index], stride=stride, rngs=rngs
        )
        self.fast = stage(fast_in, fast_out, depth, taps=3, stride=stride, rngs=rngs)

    def __call__(self, slow: jax.Array, fast: jax.Array) -> tuple[jax.Array, jax.Array]:
        # The paper's text says "addition", but only concatenation gives its parameter counts.
        slow = jnp.concatenate([slow, self.lateral(fast)], axis=-1)
        return self.slow(slow), self.fast(fast)


class SlowFast(Classifier):
    """Classifies normalised clips from what both pathways find."""

    def __init__(
        self, shape: Architecture, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        self.slow_stem = Stem(inputs, shape.slow[0], taps=1, rngs=rngs)
        self.fast_stem = Stem(inputs, shape.fast[0], taps=5, rngs=rngs)
        self.levels = nnx.List(Level(shape, index, rngs=rngs) for index in range(len(shape.depths)))
        super().__init__(shape.slow[-1] + shape.fast[-1], classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        slow = self.slow_stem(jax.lax.slice_in_dim(clips, 0, None, SLOWDOWN, axis=1))
        fast = self.fast_stem(clips)
        for level in self.levels:
            slow, fast = level(slow, fast)
        return [slow, fast]


MODELS: dict[str, Factory] = {
    name: functools.partial(SlowFast, shape) for name, shape in ARCHITECTURES.items()
}
