"""Boxes by frame number, as trackers and annotation tools write them, and their place in time."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pigjax.errors import UserError
from pigjax.formats.crops import Track
from pigjax.formats.picture import MAX_ASPECT, Size
from pigjax.formats.spans import Span, union
from pigjax.formats.tables import check_size, read_table
from pigjax.formats.timing import Timing

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**30  # Of a file of tracks: about a day of ten animals at 25 frames a second.
LONGEST_MISS_S = 0.5  # A tracker that loses an animal for longer has lost sight of it.
_BOX = ("left", "top", "width", "height")
_MOT = "MOT text has rows of frame, id, left, top, width, height"
_MOT_ROW = re.compile(r'\s*"?\d+(?:\.0*)?"? ?([,;\t ])\s*"?-?\d')


@dataclass(frozen=True)
class Boxes:
    """One subject's."""

    frames: np.ndarray  # [N], from 0 and rising.
    boxes: np.ndarray  # [N, 4]: left, top, width and height.
    ends: np.ndarray | None = None  # [N]: the frame before which each one stops, if that is stated.
    labels: Sequence[str] = ()  # [N]: the behaviour from each frame on.
    canvas: Size | None = None  # The size of frame that they were drawn on, if that is stated.

    def track(self, timing: Timing) -> Track:
        left, top, width, height = self.boxes.T
        boxes = np.array([left + width / 2, top + height / 2, width, height], np.float32)
        if self.canvas:
            boxes *= np.tile(np.divide(timing.size, self.canvas)[::-1], 2)[:, None]
        starts, stops = self._spans(timing)
        last = np.flatnonzero(np.append(stops[:-1] < starts[1:], True))  # Of each unbroken run.
        runs = zip(starts[np.append(0, last[:-1] + 1)].tolist(), stops[last].tolist(), strict=True)
        return Track(starts, boxes, union(runs))

    def states(self, timing: Timing) -> Iterator[tuple[str, Span]]:
        rows = zip(self.labels, *(part.tolist() for part in self._spans(timing)), strict=True)
        for label, run in itertools.groupby(rows, key=lambda row: row[0]):
            yield from ((label, span) for span in union(row[1:] for row in run))

    def _spans(self, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
        starts = timing.of_frames(self.frames)
        if self.ends is not None:
            return starts, timing.of_frames(self.ends)
        gaps = np.diff(starts, append=math.inf)
        # A tracker that ran on a frame a second is not missing the animal all the time.
        longest = np.clip(1.5 * np.median(gaps), LONGEST_MISS_S, 2) if len(gaps) > 2 else 0
        return starts, np.where(
            gaps <= longest, np.roll(starts, -1), timing.of_frames(self.frames + 1)
        )


def check_fit(tracks: Mapping[str, Boxes], timing: Timing, where: object) -> None:
    last = max((own.frames[-1] for own in tracks.values()), default=0)
    frames = len(timing.edges) - 1
    if last > 1.05 * frames + 25 and not timing.cut_off_s:
        raise UserError(
            f"{where} has boxes up to frame {last + 1}, and the video has only {frames} frames."
        )


def checked_boxes(rows: np.ndarray, where: str) -> np.ndarray:
    """[N, 4] in which every box has a place and a size."""
    if not (np.isfinite(rows).all() and (rows[:, 2:] >= 0).all()):
        raise UserError(
            f"{where} has a box whose place or size is missing, or whose size is negative."
        )
    return rows


def read_mot(path: Path) -> dict[str, Boxes]:
    """Rows of `frame, id, left, top, width, height, ...`, with frames from 1."""
    check_size(path, path.stat().st_size, MAX_BYTES)
    pieces = defaultdict(list)
    for table in _mot_tables(path):
        counts = table[[0, 1]]
        if not ((counts % 1 == 0) & (counts >= [1, 0]) & (counts < 2**31)).all(axis=None):
            raise UserError(
                f"{path} must count frames from 1, and give each box an id from 0. {_MOT}."
            )
        is_empty = (table[4] <= 0) | (table[5] <= 0)  # Trackers clip a box that leaves the frame.
        for number, rows in table[~is_empty].groupby(1):
            boxes = checked_boxes(rows.iloc[:, 2:].to_numpy("f4"), f"{path}, id {number:.0f},")
            pieces[int(number)].append((rows[0].to_numpy("i4") - 1, boxes))
    tracks = {}
    for number in sorted(pieces):
        frames, boxes = map(np.concatenate, zip(*pieces.pop(number), strict=True))
        order = np.argsort(frames)
        if len(twice := frames[order][1:][np.diff(frames[order]) == 0]):
            raise UserError(f"{path} has two boxes for id {number} in frame {twice[0] + 1}.")
        tracks[str(number)] = Boxes(frames[order], boxes[order])
    return tracks


def _mot_tables(path: Path) -> Iterator["pd.DataFrame"]:
    """Its first six columns, a piece at a time. The first row of numbers shows how it was saved."""
    import pandas as pd  # Slow to import.

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = itertools.islice(iter(lambda: file.readline(10_000), ""), 100)
        starts = enumerate(map(_MOT_ROW.match, lines))
        skipped, first = next(((number, match) for number, match in starts if match), (0, None))
    if not first:
        raise UserError(f"{path} holds no tracks. {_MOT}.")
    try:
        with pd.read_csv(
            path,
            sep=r"\s+" if first[1] == " " else first[1],
            decimal="," if first[1] != "," and "," in first.string else ".",
            header=None,
            skiprows=skipped,
            usecols=range(6),
            dtype=float,
            skipinitialspace=True,
            encoding="utf-8-sig",
            chunksize=50_000,
        ) as tables:
            yield from (table.dropna(how="all") for table in tables)
    except ValueError as error:
        raise UserError(f"{path} cannot be read ({error}). {_MOT}.") from None


def read_regions(path: Path) -> dict[str, Track]:
    """A table of fixed boxes: `region, left, top, width, height`."""
    regions = {}
    for row in read_table(path, ("region", *_BOX)):
        left, top, width, height = map(row.quantity, _BOX)
        if not row["region"] or row["region"] in regions:
            raise row.error("each region needs a name of its own.")
        if min(width, height) < 1 or max(width, height) > MAX_ASPECT * min(width, height):
            raise row.error(f"a region's sides must be from 1, and within {MAX_ASPECT} to 1.")
        box = np.array([[left + width / 2], [top + height / 2], [width], [height]])
        regions[row["region"]] = Track(np.zeros(1), box, [(0, math.inf)], is_region=True)
    if not regions:
        raise UserError(f"{path} lists no regions below its header.")
    return regions
