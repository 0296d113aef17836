"""From videos, or frames in memory, to records. Each video is decoded once, on any free core."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from pigjax.data import flow
from pigjax.data.clips import MAX_CLIP_S, Clip
from pigjax.data.records import Record
from pigjax.data.workers import merged
from pigjax.errors import require
from pigjax.formats import jpeg
from pigjax.formats.video import Sampled, Span, VideoError, read_spans, sample_frames

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Which frames are taken from a clip."""

    frame_rate: float
    short_side: int
    fps: float | None = None  # Overrides the videos' own timing.
    flow: bool = False

    def __post_init__(self) -> None:
        check_fps(self.fps)

    @property
    def kinds(self) -> list[str]:
        """Of the pictures in a record."""
        return ["frames", "flow"] if self.flow else ["frames"]


class Decoded(NamedTuple):
    record: Record  # JPEG `frames`, and if it was asked for, packed `flow`, made as it is read.
    lost: tuple[Span, ...]


def check_fps(fps: float | None) -> None:
    require(fps is None or 0 < fps < math.inf, "The frame rate", fps, "above 0")


def decode_clips(
    clips: Sequence[Clip], sampling: Sampling, use: Callable[[Decoded], T]
) -> Generator[tuple[int, T | VideoError], None, None]:
    """Each clip's index, and what `use` makes of it on its thread or its error, as they come."""

    def decode(indices: list[int]) -> Iterator[tuple[int, T | VideoError]]:
        pending = dict(enumerate(indices))
        try:
            for number, clip in decode_video([clips[index] for index in indices], sampling):
                result = clip if isinstance(clip, VideoError) else use(clip)
                yield pending.pop(number), result
        except VideoError as error:
            yield from ((index, error) for index in pending.values())

    return merged([decode(indices) for indices in by_video(clips).values()])


def decode_frames_of(clips: Sequence[Clip], sampling: Sampling) -> list[Sequence[bytes]]:
    """The JPEG frames of a few clips, to show. An unreadable one has none."""
    frames = dict(decode_clips(clips, sampling, lambda clip: clip.record["frames"]))
    return [[] if isinstance(own, VideoError) else own for _, own in sorted(frames.items())]


def decode_video(
    clips: Sequence[Clip], sampling: Sampling
) -> Iterator[tuple[int, Decoded | VideoError]]:
    """The clips of one video, in one pass. A file that cannot be read raises its error."""
    results = read_spans(
        clips[0].path,
        [clip.span for clip in clips],
        rate=sampling.frame_rate,
        short_side=sampling.short_side,
        fps=sampling.fps or clips[0].fps,
        encode=jpeg.encode,
        max_duration_s=MAX_CLIP_S,
        tracks=[clip.track for clip in clips],
    )
    for number, clip in results:
        yield number, clip if isinstance(clip, VideoError) else _decoded(clip, sampling)


def decode_frames(frames: Iterable[np.ndarray], sampling: Sampling) -> Decoded:
    """RGB pictures at `sampling.fps`, treated as a video of them would be."""
    require(sampling.fps is not None, "fps", None, "the frames' rate, as in fps=25")
    clip = sample_frames(
        frames,
        fps=sampling.fps or 0,
        rate=sampling.frame_rate,
        short_side=sampling.short_side,
        encode=jpeg.encode,
        max_duration_s=MAX_CLIP_S,
    )
    return _decoded(clip, sampling)


def by_video(clips: Sequence[Clip]) -> dict[Path, list[int]]:
    """The indices of each video's clips."""
    indices = defaultdict(list)
    for index, clip in enumerate(clips):
        indices[clip.path].append(index)
    return indices


def _decoded(clip: Sampled[bytes], sampling: Sampling) -> Decoded:
    motion = {"flow": flow.of_clip(clip.frames, clip.times)} if sampling.flow else {}
    return Decoded({"frames": clip.frames, **motion}, clip.lost)
