"""Where a subject is in a video over time, and the crop that follows it."""

import bisect
import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pigjax.formats.spans import Span

MARGIN = 1.3  # An animal's crop is a square of so many times its box's long side.
# Trackers' boxes tremble, which would look like movement. They are averaged over these offsets.
_FOR_PLACE_S, _FOR_SIZE_S = np.linspace(-0.2, 0.2, 9), np.linspace(-1, 1, 17)


@dataclass(frozen=True, eq=False)
class Track:
    times: np.ndarray  # [N], rising.
    boxes: np.ndarray  # [4, N]: centre x and y, width and height, in stored pixels after rotation.
    spans: Sequence[Span]  # When the subject is there.
    is_region: bool = False  # Whether it is a fixed box, which is cut just as it is.

    @functools.cached_property
    def digest(self) -> str:
        parts = (self.times, self.boxes, np.array(self.spans), np.array(self.is_region))
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def box_at(self, time_s: float) -> tuple[float, float, float, float]:
        """The crop's centre x and y, width and height. No absence is interpolated through."""
        if self.is_region:
            return tuple(self.boxes[:, 0].tolist())
        start, stop = self.spans[max(bisect.bisect_right(self.spans, (time_s, math.inf)) - 1, 0)]
        last = self.times[np.searchsorted(self.times, stop) - 1]
        first, end = np.searchsorted(self.times, time_s + _FOR_SIZE_S[[0, -1]])
        near = slice(max(first - 1, 0), end + 1)

        def around(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.interp((time_s + offsets).clip(start, last), self.times[near], values[near])

        x, y = (around(_FOR_PLACE_S, values).mean() for values in self.boxes[:2])
        side = MARGIN * np.maximum(*(around(_FOR_SIZE_S, own) for own in self.boxes[2:])).mean()
        return x, y, max(side, 1), max(side, 1)

    def misses(self, height: int, width: int) -> bool:
        """Whether all that its boxes sweep over lies outside a frame of this size."""
        nearest, furthest = self._swept
        return bool((furthest <= 0).any() or (nearest >= (width, height)).any())

    @functools.cached_property
    def _swept(self) -> tuple[np.ndarray, np.ndarray]:
        centres, sizes = self.boxes[:2], self.boxes[2:]
        return (centres - sizes / 2).min(1), (centres + sizes / 2).max(1)

    def crop(
        self, rgb: np.ndarray, stored: tuple[int, int], time_s: float, side: int
    ) -> np.ndarray:
        """From a frame in true proportions, whose `stored` size may differ, to a short `side`."""
        zoom = np.divide(rgb.shape[1::-1], stored[::-1])
        centre, extent = np.reshape(self.box_at(time_s), (2, 2)) * zoom
        extent = extent if self.is_region else np.full(2, extent.max())
        size = np.round(side * extent / extent.min()).astype(int)
        # Sampling between pixels keeps slow movement smooth; a finer grid keeps it from aliasing.
        fine = size * min(math.ceil(extent.min() / side), 4)
        step = extent / fine
        placing = np.column_stack([np.diag(step), centre - extent / 2 + step / 2 - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        part = cv2.warpAffine(rgb, placing, fine.tolist(), flags=flags)
        return cv2.resize(part, size.tolist(), interpolation=cv2.INTER_AREA)
