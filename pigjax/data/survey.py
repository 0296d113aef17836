"""What a set of clips really holds, found by decoding every video."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pigjax.data.clips import MAX_CLIP_S, Clip
from pigjax.data.decoding import by_video
from pigjax.data.workers import worker_pool
from pigjax.formats.video import LOST, VideoError, VideoInfo, probe, too_long
from pigjax.progress import Progress

_DURATION_EDGES_S = (0, 2, 4, 6, 8, 10, 30, math.inf)


@dataclasses.dataclass(frozen=True)
class Finding:
    clip: Clip
    frames: int | None = None
    duration_s: float | None = None
    width: int | None = None
    height: int | None = None
    lost: tuple[tuple[float, float], ...] = ()
    error: str | None = None  # Why training would leave the clip out.


def survey(clips: Sequence[Clip], fps: float | None = None) -> list[Finding]:
    """A finding for each clip, in order."""

    def examine(path: Path, indices: list[int]) -> dict[int, Finding]:
        try:
            video = probe(path, fps=fps or clips[indices[0]].fps)
        except VideoError as error:
            return {index: Finding(clips[index], error=error.cause) for index in indices}
        return {index: _within(video, clips[index]) for index in indices}

    videos, findings = by_video(clips), {}
    with Progress(desc="Decoding", total=len(clips)) as progress, worker_pool() as pool:
        for found in pool.map(examine, videos, videos.values()):
            findings.update(found)
            progress.update(len(found))
    return [findings[index] for index in range(len(clips))]


def duration_counts(findings: Sequence[Finding]) -> pd.DataFrame:
    """How many readable clips of each class (a row) fall in each range of duration (a column)."""
    readable = [finding for finding in findings if not finding.error]
    names = [
        f"{low}-{high} s" if high < math.inf else f"over {low} s"
        for low, high in itertools.pairwise(_DURATION_EDGES_S)
    ]
    ranges = pd.cut([finding.duration_s for finding in readable], _DURATION_EDGES_S, labels=names)
    labels = pd.Series([finding.clip.label or "(no class)" for finding in readable])
    return pd.crosstab(labels, ranges).rename_axis(index=None, columns=None)


def _within(video: VideoInfo, clip: Clip) -> Finding:
    start_s, stop_s = clip.start_s, min(clip.stop_s, video.duration_s)
    lost = video.lost_within(start_s, clip.stop_s)
    if start_s >= stop_s:
        return Finding(clip, error=f"it starts after the video, which ends at {stop_s:g} s")
    if any(first <= start_s and last >= stop_s for first, last in lost):
        return Finding(clip, error=f"it {LOST}")
    first_frame, end_frame = np.searchsorted(video.times, [start_s - 1e-6, stop_s - 1e-6])
    duration_s = round(stop_s - start_s, 6)
    is_long = clip.label and duration_s > MAX_CLIP_S  # A recording without a class is no clip.
    error = f"it {too_long(MAX_CLIP_S)}" if is_long else None
    frames = max(int(end_frame - first_frame), 1)
    return Finding(clip, frames, duration_s, video.width, video.height, lost, error)
