"""What a model sees of a clip. Training and prediction share this one definition."""

import dataclasses
from collections.abc import Sequence

import dm_pix as pix
import jax
import jax.numpy as jnp
import numpy as np

from pigjax.errors import require


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """A view is `frames` consecutive frames at `frame_rate`, cut to a square of `short_side`."""

    frames: int
    frame_rate: float
    short_side: int
    crop_size: int  # Training crops views further, to this.
    mean: float
    std: float

    def __post_init__(self) -> None:
        require(1 <= self.frames <= 1024, "data.frames", self.frames, "from 1 to 1024")
        require(0 < self.frame_rate <= 240, "data.frame_rate", self.frame_rate, "above 0, to 240")
        require(16 <= self.crop_size <= 2048, "data.crop_size", self.crop_size, "from 16 to 2048")
        fits = self.crop_size <= self.short_side <= 4096
        require(fits, "data.short_side", self.short_side, "from data.crop_size to 4096")
        require(self.std > 0, "data.std", self.std, "above 0")

    def last_start(self, length: int) -> int:
        """The latest frame at which a window of a clip can start."""
        return max(length - self.frames, 0)

    def window(self, length: int, start: int) -> list[int]:
        """A window's frame numbers. A clip shorter than the window holds its last frame."""
        return [min(frame, length - 1) for frame in range(start, start + self.frames)]

    def square(self, frames: Sequence[np.ndarray], place: float) -> list[np.ndarray]:
        """Cuts frames [H, W, 3] square, at `place` from 0 to 1 along their long side."""
        top, left = (round(place * (side - self.short_side)) for side in frames[0].shape[:2])
        return [f[top : top + self.short_side, left : left + self.short_side] for f in frames]

    def normalise(self, views: jax.Array, dtype: jnp.dtype) -> jax.Array:
        """uint8 pixels to the model's input."""
        return ((views / 255 - self.mean) / self.std).astype(dtype)

    def augment(self, views: jax.Array, key: jax.Array) -> jax.Array:
        """Crops and flips each of [B, T, S, S, 3] at random, alike in all its frames."""

        def augment_one(view: jax.Array, key: jax.Array) -> jax.Array:
            crop_key, flip_key = jax.random.split(key)
            view = pix.random_crop(crop_key, view, (len(view), self.crop_size, self.crop_size, 3))
            return pix.random_flip_left_right(flip_key, view)

        return jax.vmap(augment_one)(views, jax.random.split(key, len(views)))
