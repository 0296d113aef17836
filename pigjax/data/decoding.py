"""Decodes lists of clips on every core, each video once."""

import dataclasses
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import joblib

from pigjax.data import flow
from pigjax.data.clips import Clip
from pigjax.errors import require
from pigjax.formats import jpeg
from pigjax.formats.video import Sampled, Span, VideoError, read_spans
from pigjax.progress import Progress

MAX_CLIP_S = 1800  # A clip is held whole in memory while it is prepared.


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
    record: dict[str, list[bytes]]  # JPEG `frames`, and packed `flow` if it was asked for.
    lost: tuple[Span, ...]


def check_fps(fps: float | None) -> None:
    require(fps is None or 0 < fps < math.inf, "The frame rate", fps, "above 0")


def decode_clips(
    clips: Sequence[Clip],
    sampling: Sampling,
    keep: Callable[[int, Decoded | VideoError], None],
) -> None:
    """Gives `keep` each clip's index and its record or its error, from several threads."""
    stopped = threading.Event()

    def as_record(clip: Sampled[bytes]) -> Decoded:
        motion = {"flow": flow.of_clip(clip.frames, clip.times)} if sampling.flow else {}
        return Decoded({"frames": clip.frames, **motion}, clip.lost)

    def decode(path: Path, indices: list[int]) -> None:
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
            for span, result in results:
                if stopped.is_set():
                    return
                keep(
                    pending.pop(span),
                    result if isinstance(result, VideoError) else as_record(result),
                )
                progress.update()
        except VideoError as error:
            for index in pending.values():
                keep(index, error)
            progress.update(len(pending))

    videos = by_video(clips)
    with Progress(desc="Preparing", total=len(clips)) as progress, worker_pool() as pool:
        try:
            list(pool.map(decode, videos, videos.values()))
        finally:
            stopped.set()  # Or Ctrl-C would wait for the end of a long recording.


def by_video(clips: Sequence[Clip]) -> dict[Path, list[int]]:
    """The indices of each video's clips."""
    indices = defaultdict(list)
    for index, clip in enumerate(clips):
        indices[clip.path].append(index)
    return indices


def worker_count() -> int:
    """The cores that this process may use. Past 16, threads only queue for the interpreter."""
    return min(joblib.cpu_count(), 16)


def worker_pool() -> ThreadPoolExecutor:
    """Threads suffice: FFmpeg and OpenCV release the interpreter lock."""
    return ThreadPoolExecutor(worker_count())
