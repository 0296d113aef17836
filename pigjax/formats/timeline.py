"""From a file's timestamps to a time that starts at 0 and rises, with the losses marked."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

from pigjax.formats.decoder import REORDER, Decoder, Stamped
from pigjax.formats.picture import Picture
from pigjax.formats.video_file import VideoFile

T = TypeVar("T")

# In an undamaged stream, a pause is a loss if it is this long, and this many times the
# frame spacing on both sides. A change of frame rate is therefore not one.
MIN_GAP_S = 0.75
MIN_GAP_FRAMES = 4

_TINY_S = 1e-6
_STRAY_S = 10  # A timestamp this far from two neighbours that agree is wrong.


class Shown(NamedTuple):
    """What is on screen for a while. Without a picture, that time is lost or was not wanted."""

    start_s: float
    stop_s: float
    picture: Picture | None
    is_frame: bool = True  # Or a gap between two.


class _Timed(NamedTuple):
    time_s: float
    frame: Stamped


class Timeline:
    """One pass over a video, as Shown pieces that follow on from each other.

    `wanted(start_s, stop_s)` lets it leave stretches undecoded.
    """

    def __init__(
        self,
        file: VideoFile,
        fps: float | None,
        wanted: Callable[[float, float], bool] = lambda start_s, stop_s: True,
    ) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise ValueError(f"fps must be a positive number, not {fps}")
        self.end_s = 0.0  # Of the pieces so far.
        self.cut_off_s = 0.0  # After the pass: how much is known to be missing beyond the end.
        self._file = file
        self._decoder = Decoder(file, fps)
        self._wanted = wanted
        self._offset_s: float | None = None  # Time minus timestamp.
        self._stated_step_s = 1 / float(file.stream.guessed_rate or 25)

    def __iter__(self) -> Iterator[Shown]:
        frames = _sort_stamps(_drop_stray_stamps(self._decoder.frames(self._wants_stamps)))
        before: deque[float] = deque(maxlen=2)  # The latest spacings of frames.
        step_s = 0.0
        for window in _windows(self._timed(frames), 3):
            start_s, frame = window[0]
            steps = [later.time_s - earlier.time_s for earlier, later in pairwise(window)]
            usual_s = min(before or steps[1:] or steps or [self._default_step_s()])
            step_s = steps[0] if steps else usual_s
            self.end_s = window[1].time_s if steps else _tidy(start_s + step_s)
            if steps and window[1].frame.near_damage:
                longest_s = 1.5 * usual_s
            else:
                beside_s = max([*before][-1:] + steps[1:], default=step_s)
                longest_s = max(MIN_GAP_S, MIN_GAP_FRAMES * beside_s)
            if step_s > longest_s:
                lost_from_s = _tidy(start_s + usual_s)
                yield Shown(start_s, lost_from_s, frame.picture)
                yield Shown(lost_from_s, self.end_s, None, is_frame=False)
            else:
                yield Shown(start_s, self.end_s, frame.picture)
            before.append(step_s)
        self.cut_off_s = self._file.cut_off_s()
        if self._decoder.fps:
            self.cut_off_s *= step_s / self._stated_step_s
        else:
            self.cut_off_s += self._decoder.failed_at_end * step_s

    def _default_step_s(self) -> float:
        return 1 / self._decoder.fps if self._decoder.fps else self._stated_step_s

    def _wants_stamps(self, first_s: float, last_s: float) -> bool:
        offset_s = self._offset_s
        return offset_s is None or self._wanted(first_s + offset_s, last_s + offset_s)

    def _timed(self, frames: Iterable[Stamped]) -> Iterator[_Timed]:
        """Follows the timestamps, and keeps the latest pace where they give no guidance."""
        time_s = -math.inf
        last_stamp_s, since_stamp = math.inf, 0
        steps: deque[float] = deque(maxlen=2)
        for frame in frames:
            stamp_s = frame.stamp_s
            since_stamp += 1
            step_s = min(steps or [self._default_step_s()])
            if stamp_s is None or stamp_s == last_stamp_s:
                time_s = max(0.0, time_s + step_s)
            else:
                if self._offset_s is None or stamp_s < last_stamp_s:  # The start, or a join.
                    self._offset_s = max(0.0, time_s + step_s) - stamp_s
                else:
                    steps.append((stamp_s - last_stamp_s) / since_stamp)
                # Time rises even where the guessed pace has run ahead of the timestamps.
                stamped_s = stamp_s + self._offset_s
                time_s = stamped_s if stamped_s > time_s + _TINY_S else time_s + step_s / 4
                last_stamp_s, since_stamp = stamp_s, 0
            yield _Timed(_tidy(time_s), frame)


def _tidy(time_s: float) -> float:
    """Drops floating-point dust, so that 25 frames at 25 fps last exactly 1 s."""
    return round(time_s, 9)


def _drop_stray_stamps(frames: Iterable[Stamped]) -> Iterator[Stamped]:
    """One garbled timestamp would otherwise add hours to the video."""
    before_s = None
    for frame, *after in _windows(frames, 2):
        stamp_s, after_s = frame.stamp_s, after[0].stamp_s if after else None
        if before_s is not None and stamp_s is not None and after_s is not None:
            distance_s = min(abs(stamp_s - before_s), abs(stamp_s - after_s))
            if distance_s > _STRAY_S + REORDER * abs(after_s - before_s):
                frame.stamp_s = None
        before_s = frame.stamp_s
        yield frame


def _sort_stamps(frames: Iterable[Stamped]) -> Iterator[Stamped]:
    """Deals out nearby timestamps in rising order: remuxers often stamp B-frames as stored."""
    held: deque[Stamped] = deque()
    stamps: list[float] = []

    def release(keep: int) -> Iterator[Stamped]:
        while len(held) > keep:
            frame = held.popleft()
            if frame.stamp_s is not None:
                frame.stamp_s = heapq.heappop(stamps)
            yield frame

    for frame in frames:
        if frame.stamp_s is not None:
            if stamps and frame.stamp_s <= stamps[0]:  # Too far back: a new piece begins.
                yield from release(0)
            heapq.heappush(stamps, frame.stamp_s)
        held.append(frame)
        yield from release(REORDER)
    yield from release(0)


def _windows(items: Iterable[T], size: int) -> Iterator[tuple[T, ...]]:
    """Each item with those that follow it: `size` in all, or fewer near the end."""
    rest = iter(items)
    window = deque(islice(rest, size))
    while window:
        yield tuple(window)
        window.popleft()
        window.extend(islice(rest, 1))
