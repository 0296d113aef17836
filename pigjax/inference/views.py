"""The views of a clip that a model is tested on, and the cuts of the clip that it runs on."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pigjax.data.preprocessing import Preprocessing
from pigjax.data.records import Record

PASS_WINDOWS = 3  # One pass spans at most this many window lengths, which bounds its memory.

Corner = tuple[int, int, int]  # A view's first frame, top and left.


class Viewing(NamedTuple):
    """Windows from a clip's start to its end, times squares from edge to edge. One is central."""

    windows: int = 1
    crops: int = 1
    one_pass: bool = False  # Whether views that overlap share a cut, which changes their edges.

    @property
    def views(self) -> int:
        return self.windows * self.crops


class Cut(NamedTuple):
    """A box of a clip that goes through the network once."""

    frames: list[np.ndarray]  # uint8 [H, W, C]. Cuts that overlap in time hold the same objects.
    regions: np.ndarray  # [V, 3, 2]: its views, as the models take them.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.frames), *self.frames[0].shape)


class Views(NamedTuple):
    """A short or square clip repeats views, and each is computed only once."""

    cuts: list[Cut]
    order: list[tuple[int, int]]  # The cut and the region of each of windows x crops views.


def view_corners(
    length: int,
    size: Sequence[int],
    preprocessing: Preprocessing,
    viewing: Viewing,
    starts: Sequence[int] = (),
) -> list[Corner]:
    """Of all the views of a clip that has `length` frames of this height and width."""
    starts = starts or _starts(length, preprocessing, viewing.windows)
    squares = [preprocessing.corner(size, place) for place in _spread(viewing.crops)]
    margin = (preprocessing.short_side - preprocessing.test_side) // 2
    return [(start, top + margin, left + margin) for start in starts for top, left in squares]


def cut_views(
    record: Record, preprocessing: Preprocessing, viewing: Viewing, starts: Sequence[int] = ()
) -> Views:
    length, side = len(record["frames"]), preprocessing.test_side
    picture = functools.cache(functools.partial(preprocessing.picture, record))
    corners = view_corners(length, picture(0).shape[:2], preprocessing, viewing, starts)
    view = np.array([preprocessing.frames, side, side])

    @functools.cache
    def part(number: int, top: int, left: int, height: int, width: int) -> np.ndarray:
        return picture(number)[top : top + height, left : left + width]

    def cut(group: Sequence[Corner]) -> Cut:
        origin = np.min(group, axis=0)
        offsets = group - origin
        extent = offsets.max(0) + view
        # Lengths go in steps of half a window, since each new shape is compiled.
        extent[0] += (view[0] - extent[0]) % max(view[0] // 2, 1)
        numbers = np.arange(origin[0], origin[0] + extent[0]).clip(max=length - 1)
        regions = np.stack([offsets, offsets + view], axis=-1) / extent[:, None]
        return Cut([part(n, *origin[1:], *extent[1:]) for n in numbers.tolist()], regions)

    # By square and then by time, so that neighbours in a batch have most frames in common.
    alone = [[corner] for corner in sorted(set(corners), key=lambda c: (c[1:], c[0]))]
    groups = _passes(corners, preprocessing.frames) if viewing.one_pass else alone
    places = {c: (n, region) for n, group in enumerate(groups) for region, c in enumerate(group)}
    return Views([cut(group) for group in groups], [places[corner] for corner in corners])


def cut_moments(
    record: Record, preprocessing: Preprocessing, viewing: Viewing, starts: Sequence[int] = ()
) -> Views:
    """A cut for each moment that any window has. The order is by window, and then by time.

    A third of a clip's test views span all of it, since a long event may show its kind only so.
    """
    length, whole = len(record["frames"]), np.array([[[0, 1]] * 3])
    overviews = 0 if starts else viewing.windows // 3
    starts = starts or _starts(length, preprocessing, viewing.windows - overviews)
    windows = [preprocessing.window(length, start) for start in starts]
    windows += [preprocessing.spread(0, length)] * overviews
    moments, order = np.unique(np.ravel(windows), return_inverse=True)
    cuts = [Cut([preprocessing.picture(record, number)], whole) for number in moments.tolist()]
    return Views(cuts, [(cut, 0) for cut in order.tolist()])


def _starts(length: int, preprocessing: Preprocessing, count: int) -> list[int]:
    last, step = preprocessing.last_start(length), preprocessing.step
    return [round(at * last / step) * step for at in _spread(count)]


def _passes(corners: Sequence[Corner], frames: int) -> list[list[Corner]]:
    """Groups views that follow one another with no gap, as far as a pass reaches."""
    groups: list[list[Corner]] = []
    for start, views in itertools.groupby(sorted(set(corners)), key=lambda corner: corner[0]):
        joins = groups and start < groups[-1][-1][0] + frames
        if not (joins and start + frames <= groups[-1][0][0] + PASS_WINDOWS * frames):
            groups.append([])
        groups[-1].extend(views)
    return groups


def _spread(count: int) -> list[float]:
    return [0.5] if count == 1 else np.linspace(0, 1, count).tolist()
