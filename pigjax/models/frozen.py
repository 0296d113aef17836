"""The recommended model: a frozen encoder and fixed measures of motion, under a linear head.

It describes each moment of a view apart, so windows that overlap can share that work.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy.special import softmax

from pigjax.models import dino, motion
from pigjax.models.blocks import Factory, Tap, untapped

CELLS = 4  # Of flow, along a patch's side.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_AT_REST = 0.0025  # With less energy than this, all patches count alike.


class FrozenClassifier(nnx.Module):
    """Its clips hold RGB from 0 to 1, of which it sees only the brightness, and then flow."""

    def __init__(
        self, shape: dino.Shape, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        self.width = shape.width
        self.encoder = dino.Encoder(shape, rngs=rngs)
        self.head = nnx.Linear(len(self.importance), classes, rngs=rngs)

    @property
    def importance(self) -> np.ndarray:
        """Each summary feature's share of the variance that the head is fitted to.

        Every kind of feature has the same, however many it has, but mean motion has three times it.
        """
        looks = np.full(3 * self.width, 1 / self.width)
        moves = np.full(motion.WIDTH, 1 / motion.WIDTH)
        shares = np.concatenate([3 * moves, looks, moves, looks, moves, looks])
        return shares / shares.sum()

    def __call__(
        self,
        clips: jax.Array,
        key: jax.Array | None = None,
        regions: None = None,
        tap: Tap = untapped,
    ) -> jax.Array:
        """[B, T, S, S, C] to logits [B, classes]."""
        return self.head(summarise(self.describe(clips, tap)))

    def describe(self, clips: jax.Array, tap: Tap = untapped) -> jax.Array:
        """[B, T, S, S, C] to each moment's features, [B, T, D]."""
        moments, side = jax.lax.collapse(clips, 0, 2), clips.shape[2] // dino.PATCH
        flow = jax.lax.slice_in_dim(moments, 3, None, axis=-1)
        moves, speed = motion.describe(flow, CELLS * side)
        grey = (jax.lax.slice_in_dim(moments, 0, 3, axis=-1) * LUMA).sum(-1).astype(clips.dtype)
        whole, patches = self.encoder(grey)
        by_clip = patches.reshape(*clips.shape[:2], *patches.shape[1:])
        patches = tap("patches", by_clip).reshape(patches.shape)
        energy = speed.reshape(-1, side, CELLS, side, CELLS).mean((2, 4)) ** 2 + _AT_REST
        moving = jnp.einsum("nhw,nhwc->nc", energy / energy.sum((1, 2), keepdims=True), patches)
        features = jnp.concatenate([moves, whole, patches.mean((1, 2)), moving], axis=-1)
        return features.reshape(*clips.shape[:2], -1)


class Head(NamedTuple):
    """The last layer in NumPy, which takes any number of windows without compiling."""

    kernel: np.ndarray  # [3 D, classes]
    bias: np.ndarray

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        """[..., 3 D] to probabilities [..., classes]."""
        return softmax(summaries @ self.kernel + self.bias, axis=-1)


def summarise(moments: Any) -> Any:
    """[B, T, D] to [B, 3 D], in JAX or NumPy: each feature's mean, spread and trend."""
    count = moments.shape[1]
    trend = np.cos(np.pi * (np.arange(count, dtype=np.float32) + 0.5) / count) / count
    centred = moments - moments.mean(1, keepdims=True)
    spread = ((centred * centred).mean(1) + 1e-12) ** 0.5
    parts = [moments.mean(1), spread, (centred * trend[:, None]).sum(1)]
    return moments.__array_namespace__().concat(parts, axis=-1)


SHAPES = {"dino_motion": dino.Shape(384, 12, 9), "dino_motion_mini": dino.Shape(64, 2, 1)}
MODELS: dict[str, Factory] = {
    name: functools.partial(FrozenClassifier, shape) for name, shape in SHAPES.items()
}
