"""Optical flow, as a speed that does not depend on a video's frame rate or size.

Its unit is the frame's short side a second, x to the right and y down. A byte holds the signed
square root, which keeps slow movement fine and fast movement in range.
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import cv2
import jax
import numpy as np

from pigjax.data.records import Lazy
from pigjax.formats import jpeg

MAX_SPEED = 2.0
_STILL = 127.5  # Between two bytes, so that 255 - x is exactly the opposite speed.

Array = TypeVar("Array", np.ndarray, jax.Array)


def of_clip(frames: Sequence[bytes], times: Sequence[float]) -> Sequence[bytes]:
    """The packed flow from each JPEG frame to the next new one; the last repeats the one before.

    `times` says when each picture first appeared, so frames that repeat one share a time.
    A field is computed when it is read, since prediction needs only a few.
    """
    _, firsts, picture_of = np.unique(times, return_index=True, return_inverse=True)
    grey = functools.lru_cache(2)(lambda picture: jpeg.decode_grey(frames[int(firsts[picture])]))
    height, width = grey(0).shape
    short_side = min(height, width)
    method: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    method.setFinestScale(int(np.log2(max(short_side / 60, 1))))  # Works at 60 to 120 pixels.

    @functools.cache
    def field(picture: int) -> bytes:
        if len(firsts) == 1:
            return _pack(np.zeros((height, width, 2)))
        seconds = times[firsts[picture + 1]] - times[firsts[picture]]
        return _pack(method.calc(grey(picture), grey(picture + 1), None) / (short_side * seconds))

    return Lazy(len(frames), lambda n: field(min(picture_of[n], len(firsts) - 2)))


def unpack(packed: bytes) -> np.ndarray:
    """uint8 [H, W, 2]."""
    return cv2.merge(np.vsplit(jpeg.decode_grey(packed), 2))


def speeds(codes: Array) -> Array:
    """Unpacked bytes as short sides a second."""
    root = codes / _STILL - 1
    return MAX_SPEED * root * abs(root)


def _pack(speed: np.ndarray) -> bytes:
    """[H, W, 2] as one grey JPEG, with x above y."""
    root = np.copysign(cv2.sqrt(np.abs(speed) / MAX_SPEED), speed).clip(min=-1)
    codes = cv2.convertScaleAbs(root, alpha=_STILL, beta=_STILL)  # It rounds, and stops at 255.
    return jpeg.encode_grey(np.vstack(cv2.split(codes)))
