"""What a model sees of a clip. Training and prediction share this one definition."""

import dataclasses
from collections.abc import Sequence

import cv2
import dm_pix as pix
import jax
import jax.numpy as jnp
import numpy as np

from pigjax.data import flow
from pigjax.data.decoding import Sampling
from pigjax.data.records import Record
from pigjax.errors import require
from pigjax.formats import jpeg

TYPICAL_SPEED = 0.2  # In short sides a second. It brings flow near the scale of normalised RGB.


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """A view is `frames` consecutive frames at `frame_rate`, cut to a square of `short_side`.

    Its channels are RGB, and then x and y of the flow at each of `flow_stack` frames from there on.
    In a view of `moments`, each frame comes where the flow of the one before ends, and is squeezed
    whole into the square.
    """

    frames: int
    frame_rate: float
    short_side: int
    crop_size: int  # Training crops views further, to this.
    mean: Sequence[float]  # Of red, green and blue, from 0 to 1.
    std: Sequence[float]
    flow_stack: int = 0
    crop_at_test: bool = False  # Whether test views are cut to `crop_size` too, at their centre.
    moments: bool = False

    def __post_init__(self) -> None:
        require(1 <= self.frames <= 1024, "data.frames", self.frames, "from 1 to 1024")
        require(0 < self.frame_rate <= 240, "data.frame_rate", self.frame_rate, "above 0, to 240")
        require(16 <= self.crop_size <= 2048, "data.crop_size", self.crop_size, "from 16 to 2048")
        fits = self.crop_size <= self.short_side <= 4096
        require(fits, "data.short_side", self.short_side, "from data.crop_size to 4096")
        require(len(self.mean) == 3, "data.mean", self.mean, "three numbers")
        require(len(self.std) == 3 and min(self.std) > 0, "data.std", self.std, "three, above 0")

    @property
    def channels(self) -> int:
        return 3 + 2 * self.flow_stack

    @property
    def view_shape(self) -> tuple[int, int, int, int]:
        """[T, S, S, C]"""
        return self.frames, self.short_side, self.short_side, self.channels

    @property
    def test_side(self) -> int:
        return self.crop_size if self.crop_at_test else self.short_side

    @property
    def test_shape(self) -> tuple[int, int, int, int]:
        return self.frames, self.test_side, self.test_side, self.channels

    @property
    def step(self) -> int:
        """From one of a view's frames to the next, in the record's frames."""
        return self.flow_stack if self.moments else 1

    @property
    def span(self) -> int:
        """The record's frames that a window covers."""
        return self.frames * self.step

    def sampling(self, fps: float | None) -> Sampling:
        """What a record must hold. `fps` overrides the video's timing."""
        return Sampling(self.frame_rate, self.short_side, fps, flow=self.flow_stack > 0)

    def last_start(self, length: int) -> int:
        """The latest frame at which a window of a clip can start."""
        return max(length - self.span, 0)

    def window(self, length: int, start: int) -> list[int]:
        """A window's frame numbers. A short clip holds its last frame, or crowds its moments."""
        if self.moments:
            return self.spread(start, min(start + self.span, length))
        return _held(length, start, self.frames)

    def spread(self, start: int, stop: int) -> list[int]:
        """A view's worth of moments, evenly from one frame to another. Each has all its flow."""
        return (
            np.linspace(start, max(stop - self.step, start), self.frames)
            .round()
            .astype(int)
            .tolist()
        )

    def picture(self, record: Record, number: int) -> np.ndarray:
        """A frame with all its channels: uint8 [H, W, C]."""
        rgb, stack = jpeg.decode(record["frames"][number]), self.flow_stack
        flows = [
            flow.unpack(record["flow"][n]) for n in _held(len(record["frames"]), number, stack)
        ]
        if self.moments:
            square = (self.short_side, self.short_side)
            rgb, *flows = (
                cv2.resize(x, square, interpolation=cv2.INTER_LINEAR) for x in (rgb, *flows)
            )
        return cv2.merge([rgb, *flows]) if flows else rgb

    def corner(self, size: Sequence[int], place: float) -> tuple[int, int]:
        """The top and left of a frame's square, at `place` from 0 to 1 along its long side."""
        top, left = (round(place * (side - self.short_side)) for side in size)
        return top, left

    def square(self, frame: np.ndarray, place: float) -> np.ndarray:
        """[H, W, C] to [S, S, C]."""
        top, left = self.corner(frame.shape[:2], place)
        return frame[top : top + self.short_side, left : left + self.short_side]

    def normalise(self, views: jax.Array, dtype: jnp.dtype) -> jax.Array:
        """uint8 [..., C] to the model's input."""
        colours = jax.lax.slice_in_dim(views, 0, 3, axis=-1)
        codes = jax.lax.slice_in_dim(views, 3, None, axis=-1)
        rgb = (colours / 255 - np.array(self.mean)) / np.array(self.std)
        motion = [flow.speeds(codes) / TYPICAL_SPEED] if self.flow_stack else []
        return jnp.concatenate([rgb, *motion], axis=-1).astype(dtype)

    def augment(self, views: jax.Array, seeds: jax.Array) -> jax.Array:
        """Crops and flips each of [B, T, S, S, C] by its own seed, alike in all its frames."""

        def augment_one(view: jax.Array, seed: jax.Array) -> jax.Array:
            crop_key, flip_key = jax.random.split(jax.random.key(seed))
            size = (len(view), self.crop_size, self.crop_size, self.channels)
            view = pix.random_crop(crop_key, view, size)
            return jnp.where(jax.random.bernoulli(flip_key), self.mirror(view), view)

        # The barrier keeps the crop from being redone for each tap of the first convolutions.
        return jax.lax.optimization_barrier(jax.vmap(augment_one)(views, seeds))

    def mirror(self, view: jax.Array) -> jax.Array:
        """Flips [T, H, W, C] left to right, which turns the flow's x round."""
        view = pix.flip_left_right(view)
        is_x = np.array([False] * 3 + [True, False] * self.flow_stack)
        return jnp.where(is_x, 255 - view, view) if self.flow_stack else view


def _held(length: int, start: int, count: int) -> list[int]:
    return [min(frame, length - 1) for frame in range(start, start + count)]
