"""From videos, or frames in memory, to records. Each video is decoded once, on any free core."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from pigjax.data import flow
from pigjax.data.clips import Clip
from pigjax.data.records import Record
from pigjax.data.workers import merged
from pigjax.errors import require
from pigjax.formats import jpeg
from pigjax.formats.video import Sampled, Span, VideoError, read_spans, sample_frames

MAX_CLIP_S = 1800  # A clip is held whole in memory while it is prepared.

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


class Decoded(NamedTuple):
    record: Record  # JPEG `frames`, and if it was asked for, packed `flow`, made as it is read.
    lost: tuple[Span, ...]


def check_fps(fps: float | None) -> None:
    require(fps is None or 0 < fps < math.inf, "The frame rate", fps, "above 0")


def decode_clips(
    clips: Sequence[Clip], sampling: Sampling, use: Callable[[Decoded], T]
) -> Generator[tuple[int, T | VideoError], None, None]:
    """Each clip's index, and what `use` makes of it on its thread or its error, as they come."""

    def decode(path: Path, indices: list[int]) -> Iterator[tuple[int, T | VideoError]]:
        pending = dict(enumerate(indices))
        results = read_spans(
            path,
            [(clips[index].start_s, clips[index].stop_s) for index in indices],
            rate=sampling.frame_rate,
            short_side=sampling.short_side,
            fps=sampling.fps,
            encode=jpeg.encode,
            max_duration_s=MAX_CLIP_S,
        )
        try:
            for span, clip in results:
                result = clip if isinstance(clip, VideoError) else use(_decoded(clip, sampling))
                yield pending.pop(span), result
        except VideoError as error:
            yield from ((index, error) for index in pending.values())

    return merged([decode(*video) for video in by_video(clips).items()])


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
