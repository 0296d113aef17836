"""The views of a clip that a model is tested on."""

import functools
from typing import NamedTuple

import numpy as np

from pigjax.data.preprocessing import Preprocessing, Record


class Views(NamedTuple):
    """A short or square clip repeats views, and each is computed only once."""

    distinct: list[list[np.ndarray]]  # Each T frames, uint8 [S, S, C].
    order: list[int]  # For each of windows x crops views, its place in `distinct`.


def evenly_spaced_views(
    record: Record, preprocessing: Preprocessing, windows: int, crops: int
) -> Views:
    """Windows from a clip's start to its end, times squares from edge to edge. One is central."""
    length = len(record["frames"])
    picture = functools.cache(functools.partial(preprocessing.picture, record))
    height, width, _ = picture(0).shape
    starts = [round(place * preprocessing.last_start(length)) for place in _spread(windows)]
    places = _spread(crops) if height != width else [0.0] * crops
    numbers: dict[tuple[int, float], int] = {}
    order = [
        numbers.setdefault((start, place), len(numbers)) for start in starts for place in places
    ]
    distinct = [
        preprocessing.square([picture(n) for n in preprocessing.window(length, start)], place)
        for start, place in numbers
    ]
    return Views(distinct, order)


def _spread(count: int) -> list[float]:
    return [0.5] if count == 1 else np.linspace(0, 1, count).tolist()
