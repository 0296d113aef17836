"""A split's frames, decoded once and kept on the devices, where batches are cut from them."""

import bisect
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pigjax.data.preprocessing import Preprocessing
from pigjax.data.records import Records, mapped, read_ahead
from pigjax.devices import Devices
from pigjax.progress import Progress

_RUN = 64  # Frames that travel to the devices together. The host holds only a few such runs.


class Layout(NamedTuple):
    """The clips end to end, each in the top left corner of frames that suit the largest."""

    firsts: list[int]  # Each clip's first frame, and then the end of the last.
    sizes: list[tuple[int, int]]  # Each clip's height and width.
    shape: tuple[int, int, int, int]  # [frames, H, W, C]


def layout_within(budget: int, records: Records, preprocessing: Preprocessing) -> Layout | None:
    """Where every frame would lie, unless they take more than `budget` bytes."""
    firsts = [0, *itertools.accumulate(len(record["frames"]) for record in records)]
    frames, channels = max(firsts[-1], _RUN), preprocessing.channels
    if frames * preprocessing.short_side**2 * channels > budget:
        return None  # Known without reading a clip.
    first_frames = mapped(lambda record: preprocessing.picture(record, 0), records)
    sizes = [frame.shape[:2] for frame in read_ahead(first_frames)]
    height, width = map(max, zip(*sizes, strict=True))
    fits = frames * height * width * channels <= budget
    return Layout(firsts, sizes, (frames, height, width, channels)) if fits else None


class Resident:
    def __init__(
        self, layout: Layout, records: Records, preprocessing: Preprocessing, devices: Devices
    ) -> None:
        self._layout, self._preprocessing = layout, preprocessing
        self._frames = _load(layout, records, preprocessing, devices)
        cut = functools.partial(_squares, side=preprocessing.short_side)
        self._cut = jax.jit(cut, out_shardings=devices.shared)

    def corners(self, clip: int, window: list[int], place: float) -> np.ndarray:
        """Where a view's squares lie: the frame, top and left of each, as int32 [T, 3]."""
        corner = self._preprocessing.corner(self._layout.sizes[clip], place)
        return np.array([(self._layout.firsts[clip] + n, *corner) for n in window], np.int32)

    def views(self, corners: jax.Array) -> jax.Array:
        """[..., T, 3] to uint8 [..., T, S, S, C]."""
        return self._cut(self._frames, corners)


def _squares(frames: jax.Array, corners: jax.Array, side: int) -> jax.Array:
    def square(corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(frames, (*corner, 0), (1, side, side, frames.shape[-1]))[0]

    return jnp.vectorize(square, signature="(3)->(h,w,c)")(corners)


def _load(
    layout: Layout, records: Records, preprocessing: Preprocessing, devices: Devices
) -> jax.Array:
    def decode(start: int) -> np.ndarray:
        run = np.zeros((_RUN, *layout.shape[1:]), np.uint8)
        record = functools.cache(records.__getitem__)  # A record holds the pieces that it has read.
        for frame, number in zip(run, range(start, layout.firsts[-1]), strict=False):
            clip = bisect.bisect_right(layout.firsts, number) - 1
            picture = preprocessing.picture(record(clip), number - layout.firsts[clip])
            frame[: picture.shape[0], : picture.shape[1]] = picture
        return run

    # The last run overlaps the one before it, so that all have one shape.
    starts = [min(start, layout.shape[0] - _RUN) for start in range(0, layout.shape[0], _RUN)]
    write = devices.jit(functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=0), donate=True)
    frames = devices.jit(lambda: jnp.zeros(layout.shape, jnp.uint8))()
    runs = read_ahead(mapped(decode, starts))
    with Progress(desc="Loading", total=len(records)) as progress:
        for start, run in zip(starts, runs, strict=True):
            frames = write(frames.block_until_ready(), run, start)
            progress.update(bisect.bisect_left(layout.firsts, start) - progress.n)
    return frames
